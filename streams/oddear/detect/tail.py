"""How rare a high score is, also beyond the highest that has been seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddear.arrays import Floats

LEAST_SCALE = 0.1
"""Keeps a bank of identical clips from making the slightest difference impossible."""
IGNORED_SHARE = 0.15

_QUANTILES = np.linspace(0, 1, 33)


@dataclass(frozen=True)
class Tail:
    """Empirical up to a high quantile, and exponential beyond it.

    The exponential's scale is only estimated, and averaging over the scales that the sample
    allows gives a Lomax tail: the smaller the sample, the slower it falls.
    """

    body: Floats
    """Evenly spaced quantiles of the values below the tail."""
    share: float
    """Of the values that lie in the tail."""
    scale: float
    count: int
    """How many values the scale rests on."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        return cls._fit(values, min(len(values) // 2, round(3 * math.sqrt(len(values)))), 0)

    @classmethod
    def fit_roughly(cls, values: Floats) -> Self:
        """Counts the highest values but ignores their size, so that anomalies hardly move it."""
        rough = cls._fit(values, len(values) // 2, int(IGNORED_SHARE * len(values) + 0.5))
        return cls(rough.body, rough.share, rough.scale, count=1000)

    @classmethod
    def _fit(cls, values: Floats, count: int, ignored: int) -> Self:
        values, total = np.sort(values).astype(float), len(values)
        body, known = values[: total - count], max(count - ignored, 1)
        excess = np.minimum(values[total - count :], values[-1 - ignored]) - body[-1]
        scale = max(float(excess.sum()) / known, LEAST_SCALE)
        return cls(np.quantile(body, _QUANTILES), (count + 1) / (total + 1), scale, known)

    def probability(self, score: float) -> float:
        if (excess := score - self.body[-1]) > 0:
            return float(self.share * (1 + excess / (self.scale * self.count)) ** -self.count)
        return self.share + (1 - self.share) * float(
            np.interp(-score, -self.body[::-1], _QUANTILES)
        )

    def level(self, probability: float) -> float:
        """The score that is this rare; the start of the tail for any commoner one."""
        growth = max(self.share / max(probability, 1e-100), 1) ** (1 / self.count) - 1
        return float(self.body[-1] + self.scale * self.count * growth)
