"""Turns scores into tail probabilities, from the scores of recent normal clips."""

import math
from typing import Self

import numpy as np

from oddear.arrays import Floats, State
from oddear.detect.tail import Tail

BLOCK = 4
"""Clips are cut into blocks of about this many windows, so that all lengths inform one tail."""
KEPT_BLOCKS = 8192

STRANGE = 0.1
"""A score that under this share of normal blocks reach is strange, though not yet odd."""
RARE = 0.01
"""Whatever the false-alarm rate, a clip with a tail probability under this is not learned."""
PLAIN = 1e-4

_COLUMNS = {"peaks": np.float32, "floors": np.float32, "windows": np.uint8, "sources": np.int64}
_MOST_CREDIT = 3


class Calibration:
    peaks: Tail
    """Of each block's highest score."""
    floors: Tail
    """Of each block's lowest score, which only a lasting sound raises."""

    def __init__(self) -> None:
        self._blocks = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._new: list[tuple[float, float, int, int]] = []
        self._credit = 2.0

    def __len__(self) -> int:
        return len(self._blocks["peaks"])

    def probability(self, scores: Floats) -> float:
        """The share of normal clips with this many windows whose highest score is as high."""
        blocks = len(scores) / self._block_windows
        # Neighbouring windows are alike, so fewer of them do not lower the chance in proportion.
        chances = blocks ** (self._independence if blocks > 1 else 0.6)
        each = min(self.peaks.probability(float(scores.max())), 1 - 1e-12)
        return float(f"{max(-math.expm1(chances * math.log1p(-each)), 1e-300):.6g}")

    def strange(self, scores: Floats) -> Floats:
        """1 for each strange window, and 0 for the others."""
        return (scores > self.peaks.level(STRANGE)).astype(float)

    def offer(self, source: int, scores: Floats, probability: float) -> None:
        """Takes rare clips only about as often as chance brings them.

        Without them the threshold would sink, and with all of them a fault would lift it.
        """
        self._credit = min(self._credit + 1.5 * RARE, _MOST_CREDIT)
        if probability < RARE:
            if probability < PLAIN or self._credit < 1:
                return
            self._credit -= 1
        self.add(source, scores)
        if len(self._new) >= len(self) // 32:
            self.fit()

    def add(self, source: int, scores: Floats) -> None:
        """It counts from the next `fit`."""
        for block in np.array_split(scores, max(1, round(len(scores) / BLOCK))):
            self._new.append((float(block.max()), float(block.min()), len(block), source))

    def fit(self) -> None:
        for at, (name, old) in enumerate(self._blocks.items()):
            new = np.array([block[at] for block in self._new], old.dtype)
            self._blocks[name] = np.concatenate([old, new])[-KEPT_BLOCKS:]
        self._new = []
        self._fit_tails()

    def remove(self, source: int) -> None:
        self._new = [block for block in self._new if block[-1] != source]
        kept = self._blocks["sources"] != source
        if kept.any() and not kept.all():
            self._blocks = {name: column[kept] for name, column in self._blocks.items()}
            self._fit_tails()

    def _fit_tails(self) -> None:
        self.peaks, self.floors = Tail.fit(self._blocks["peaks"]), Tail.fit(self._blocks["floors"])
        self._block_windows = float(self._blocks["windows"].mean())
        self._independence = self._measure_independence()

    def _measure_independence(self) -> float:
        """A clip of n blocks has n to this power chances: 1 if its blocks are unrelated."""
        peaks, sources = self._blocks["peaks"], self._blocks["sources"]
        starts = np.flatnonzero(np.diff(sources, prepend=~sources[:1]))
        lengths = np.diff(starts, append=len(sources))
        level = np.quantile(peaks, 1 - min(max(20 / len(peaks), 0.02), 0.1))
        highs = np.add.reduceat(peaks > level, starts, dtype=int)[lengths > 1]
        if not (seen := np.count_nonzero(highs)):
            return 1
        lengths = lengths[lengths > 1]
        powers = np.linspace(1, 0, 21)
        calm = 1 - highs.sum() / lengths.sum()
        expected = (1 - calm ** (lengths[:, None] ** powers)).sum(axis=0)
        # With few long clips to go by, it leans to the quiet side.
        return float(1 - (1 - powers[np.abs(expected - seen).argmin()]) * seen / (seen + 5))

    def state(self) -> State:
        return {"blocks": dict(self._blocks), "new": list(self._new), "credit": self._credit}

    @classmethod
    def restore(cls, state: State) -> Self:
        self = cls()
        self._blocks, self._credit = dict(state["blocks"]), state["credit"]
        self._new = [tuple(block) for block in state["new"]]
        if len(self):
            self._fit_tails()
        return self
