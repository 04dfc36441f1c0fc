"""Offline ranking: every window against a bank drawn from the same audio, or from known-good."""

from collections.abc import Collection
from dataclasses import fields

import numpy as np

from oddear.arrays import Ints, Views
from oddear.detect.clusters import refit
from oddear.detect.scorer import Scorer, Scores
from oddear.detect.settings import DetectSettings

_BATCH = 128


def rank(
    views: Views,
    sources: Ints,
    settings: DetectSettings,
    baseline: tuple[Views, Ints] | None = None,
    *,
    vouched: Collection[int] = (),
    barred: Collection[int] = (),
) -> tuple[Scores, Scorer]:
    """Scores windows against each other, or against `baseline`; the bank holds a sample of them.

    Sources in `vouched` count as normal in either case; those in `barred` stay out of the bank.
    """
    rng = np.random.default_rng(0)
    allowed = ~np.isin(sources, list(barred))
    trusted = np.isin(sources, list(vouched))
    known, known_sources = baseline or (views, sources)
    others = np.arange(len(known_sources)) if baseline else np.flatnonzero(allowed & ~trusted)

    size = settings.bank_size
    first = rng.permutation(np.flatnonzero(allowed & trusted))[: max(size // 2, size - len(others))]
    rest = np.sort(rng.permutation(others)[: size - len(first)])
    scorer = Scorer.filled(
        settings,
        {name: np.concatenate([views[name][first], known[name][rest]]) for name in views},
        np.concatenate([sources[first], known_sources[rest]]),
    )
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    scorer.vouch(scorer.slots if baseline else np.arange(len(first)))
    return _score_all(scorer, views, sources), scorer


def _score_all(scorer: Scorer, views: Views, sources: Ints) -> Scores:
    batches = [slice(at, at + _BATCH) for at in range(0, max(len(sources), 1), _BATCH)]
    parts = [scorer.score({name: v[b] for name, v in views.items()}, sources[b]) for b in batches]
    return Scores(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Scores)))
