"""Offline ranking: every window against a bank drawn from the same audio, or from known-good."""

from dataclasses import fields

import numpy as np

from oddear.arrays import Ints, Views
from oddear.detect.clusters import refit
from oddear.detect.scorer import Scorer, Scores
from oddear.detect.settings import DetectSettings


def rank(
    views: Views,
    sources: Ints,
    settings: DetectSettings,
    baseline: tuple[Views, Ints] | None = None,
) -> tuple[Scores, Scorer]:
    known, known_sources = baseline or (views, sources)
    rows = np.sort(np.random.default_rng(0).permutation(len(known_sources))[: settings.bank_size])
    scorer = Scorer(settings)
    scorer.insert({name: v[rows] for name, v in known.items()}, known_sources[rows])
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    parts = [
        scorer.score({name: v[at : at + 256] for name, v in views.items()}, sources[at : at + 256])
        for at in range(0, len(sources), 256)
    ]
    return Scores(
        *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Scores))
    ), scorer
