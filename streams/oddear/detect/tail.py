"""How rare a high score is, also beyond the highest that has been seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddear.arrays import Floats

LEAST_SCALE = 0.1
"""Keeps a bank of identical clips from making the slightest difference impossible."""
IGNORED_SHARE = 0.2
USUAL_SHAPE, SHAPE_SPREAD = 0.12, 0.12
"""The prior on the tail's shape: 0 is exponential, and real audio is somewhat heavier."""

_QUANTILES = np.linspace(0, 1, 33)
_BENDS = np.linspace(0.001, 1, 21)


@dataclass(frozen=True)
class Tail:
    """Empirical up to a high quantile, and generalised Pareto beyond it.

    An excess x over that quantile is taken as exponential in ln(1 + bend x) / bend. Its scale is
    only estimated, and averaging over the scales that the sample allows makes the tail fall the
    slower, the smaller the sample: so a young baseline errs on the quiet side.
    """

    body: Floats
    """Evenly spaced quantiles of the values below the tail."""
    share: float
    """Of the values that lie in the tail."""
    bend: float
    scale: float
    count: int
    """How many values the scale rests on."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        count = min(len(values) // 2, round(3 * math.sqrt(len(values))))
        body, share, excess = _split(values, count)
        bends = _BENDS / max(float(excess.mean()), LEAST_SCALE)
        scales = np.maximum(np.log1p(bends[:, None] * excess).mean(axis=1) / bends, LEAST_SCALE)
        shapes = bends * scales
        costs = count * (np.log(scales) + shapes) + ((shapes - USUAL_SHAPE) / SHAPE_SPREAD) ** 2 / 2
        best = costs.argmin()
        return cls(body, share, float(bends[best]), float(scales[best]), len(excess))

    @classmethod
    def fit_roughly(cls, values: Floats) -> Self:
        """Exponential, and blind to the size of the highest values, which may be anomalies."""
        body, share, excess = _split(values, len(values) // 2)
        known = max(len(excess) - round(IGNORED_SHARE * len(values)), 1)
        scale = float(np.minimum(excess, excess[known - 1]).sum()) / known
        return cls(body, share, 1e-6, max(scale, LEAST_SCALE), count=known)

    def probability(self, score: float) -> float:
        if (excess := score - self.body[-1]) <= 0:
            below = float(np.interp(-score, -self.body[::-1], _QUANTILES))
            return self.share + (1 - self.share) * below
        straightened = math.log1p(self.bend * excess) / self.bend
        return float(self.share * (1 + straightened / (self.scale * self.count)) ** -self.count)

    def level(self, probability: float) -> float:
        """The score that is this rare; the start of the tail for any commoner one."""
        growth = max(self.share / max(probability, 1e-100), 1) ** (1 / self.count) - 1
        excess = math.expm1(min(self.bend * self.scale * self.count * growth, 100)) / self.bend
        return float(self.body[-1] + excess)


def _split(values: Floats, count: int) -> tuple[Floats, float, Floats]:
    """The body's quantiles, the tail's share, and the sorted excesses of the `count` highest."""
    values, count = np.sort(values).astype(float), max(count, 1)
    body = values[: max(len(values) - count, 1)]
    return (
        np.quantile(body, _QUANTILES),
        (count + 1) / (len(values) + 1),
        values[-count:] - body[-1],
    )
