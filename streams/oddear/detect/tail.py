"""How rare a high score is, also beyond the highest that has been seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddear.arrays import Floats

LEAST_SCALE = 0.1


@dataclass(frozen=True)
class Tail:
    body: Floats
    share: float
    scale: float
    count: float

    @classmethod
    def fit(cls, values: Floats) -> Self:
        values = np.sort(values).astype(float)
        while True:
            n = len(values)
            m = min(n // 2, round(2.5 * math.sqrt(n)))
            start = values[n - m - 1]
            excess = values[n - m :] - start
            robust = max(float(np.median(excess)) / math.log(2), LEAST_SCALE) if m else 1
            kept = int(np.searchsorted(values, start + robust * (math.log(max(m, 1)) + 4), "right"))
            if kept == n:
                break
            values = values[:kept]
        body = np.quantile(values[: n - m], np.linspace(0, 1, 33))
        scale = max(float(excess.mean()), LEAST_SCALE) if m else 1
        return cls(body, (m + 1) / (n + 1), scale, max(m, 2))

    def probability(self, score: float) -> float:
        if (excess := score - self.body[-1]) > 0:
            return float(self.share * (1 + excess / (self.scale * self.count)) ** -self.count)
        return float(np.interp(-score, -self.body[::-1], np.linspace(self.share, 1, 33)))

    def level(self, probability: float) -> float:
        growth = max(self.share / max(probability, 1e-100), 1) ** (1 / self.count) - 1
        return float(self.body[-1] + self.scale * self.count * growth)
