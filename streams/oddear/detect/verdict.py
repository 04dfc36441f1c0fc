"""What the detector says of one clip, and why."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from oddear.arrays import Bools, Floats, Ints, Views
from oddear.detect.scorer import Scorer, Scores
from oddear.embed.texture import describe_difference

Label = Literal["normal", "rare", "anomaly"]


@dataclass(frozen=True)
class Verdict:
    """The defaults are those of a clip that there was nothing to compare with."""

    scores: Floats | None = None
    """`[windows, 3]`: LOF, HDBSCAN and combined."""
    odd: bool = False
    score: float | None = None
    tail_probability: float | None = None
    oddest: int | None = None
    """The index of the highest window."""
    reasons: list[str] = field(default_factory=list)
    cluster: int | None = None
    map: tuple[float, float] | None = None
    refit: int = 0
    nearest_source: int | None = None


def as_columns(scores: Scores) -> Floats:
    return np.column_stack([scores.lof, scores.hdbscan, scores.combined])


def take(views: Views, rows: Ints | Bools | slice) -> Views:
    return {name: vectors[rows] for name, vectors in views.items()}


def explain(
    scorer: Scorer,
    views: Views,
    scores: Floats,
    nearest: Ints,
    tail_probability: float,
    *,
    odd: bool,
    mapped: bool,
) -> Verdict:
    """`nearest` holds the slots nearest to the highest window; `cluster` is the scorer's label."""
    oddest = int(scores[:, 2].argmax())
    lof, hdbscan, score = scores[oddest].tolist()
    near = nearest[nearest >= 0]
    reasons = []
    if odd:
        if lof >= min(score / 2, hdbscan):
            reasons.append("unlike its nearest neighbours")
        if hdbscan >= min(score / 2, lof):
            reasons.append("outside every cluster of normal sound")
        if len(near):
            usual = scorer.textures[near].astype(np.float32)
            reasons += describe_difference(views["texture"][oddest].astype(np.float32), usual)
    cluster = place = None
    if mapped and len(near):
        clustered = near[scorer.clusters[near] >= 0]
        cluster = int(scorer.clusters[clustered[0]]) if len(clustered) else None
        x, y = np.median(scorer.map[near[:3]], axis=0).tolist()
        place = round(x, 3), round(y, 3)
    return Verdict(
        scores=scores,
        odd=odd,
        score=score,
        tail_probability=tail_probability,
        oddest=oddest,
        reasons=reasons,
        cluster=cluster,
        map=place,
        nearest_source=int(scorer.sources[near[0]]) if len(near) else None,
    )
