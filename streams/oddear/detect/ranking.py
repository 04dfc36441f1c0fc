"""Offline ranking: every window against a bank drawn from the same audio, or from known-good."""

from collections.abc import Callable, Collection
from dataclasses import fields

import numpy as np

from oddear.arrays import Floats, Ints, Views
from oddear.detect.clusters import refit
from oddear.detect.scorer import Scorer, Scores
from oddear.detect.settings import DetectSettings

_BATCH = 128
_OUTLYING = 2.5
"""A cluster whose typical row scores above this is a fault that recurs."""


def rank(
    views: Views,
    sources: Ints,
    settings: DetectSettings,
    baseline: tuple[Views, Ints] | None = None,
    *,
    vouched: Collection[int] = (),
    barred: Collection[int] = (),
    family: Callable[[Ints], Ints] = np.asarray,
) -> tuple[Scores, Scorer, Ints]:
    """Scores windows against each other, or against `baseline`; the bank holds a sample of them.

    Sources in `vouched` count as normal in either case; those in `barred` stay out of the bank.
    Sources of one `family` are never each other's neighbours. The bank knows only their family, so
    each slot's own source is returned too.
    """
    rng = np.random.default_rng(0)
    allowed = ~np.isin(sources, list(barred))
    trusted = np.isin(sources, list(vouched))
    known, known_sources = baseline or (views, sources)
    others = np.arange(len(known_sources)) if baseline else np.flatnonzero(allowed & ~trusted)

    size = settings.bank_size
    first = rng.permutation(np.flatnonzero(allowed & trusted))[: max(size // 2, size - len(others))]
    rest = np.sort(rng.permutation(others)[: size - len(first)])
    banked = {name: np.concatenate([views[name][first], known[name][rest]]) for name in views}
    banked_sources = np.concatenate([sources[first], known_sources[rest]])
    scorer = Scorer.filled(settings, banked, family(banked_sources))
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    scorer.vouch(scorer.slots if baseline else np.arange(len(first)))
    if not baseline:
        _evict_outlying_clusters(scorer, _score_all(scorer, banked, family(banked_sources)).hdbscan)
    return _score_all(scorer, views, family(sources)), scorer, banked_sources


def _evict_outlying_clusters(scorer: Scorer, scores: Floats) -> None:
    """While they are in the bank, a recurring fault's windows vouch for each other under LOF."""
    slots = scorer.slots
    labels = np.where(scorer.vouched[slots], -1, scorer.clusters[slots])
    for label in np.unique(labels[labels >= 0]):
        if np.median(scores[labels == label]) > _OUTLYING:
            scorer.evict(slots[labels == label])
    scorer.rescale()


def _score_all(scorer: Scorer, views: Views, sources: Ints) -> Scores:
    batches = [slice(at, at + _BATCH) for at in range(0, max(len(sources), 1), _BATCH)]
    parts = [scorer.score({name: v[b] for name, v in views.items()}, sources[b]) for b in batches]
    return Scores(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Scores)))
