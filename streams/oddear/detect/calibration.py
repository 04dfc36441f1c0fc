"""Turns scores into tail probabilities, from the scores of recent normal clips."""

import math
from typing import Self

import numpy as np

from oddear.arrays import Floats, State
from oddear.detect.tail import Tail

BLOCK = 4
"""Clips are cut into blocks of about this many windows, so that all lengths inform one tail."""
KEPT_BLOCKS = 8192

_COLUMNS = {"peaks": np.float32, "floors": np.float32, "windows": np.uint8, "sources": np.int64}


class Calibration:
    def __init__(self) -> None:
        self._blocks = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._new: list[tuple[float, float, int, int]] = []

    def __len__(self) -> int:
        return len(self._blocks["peaks"])

    def add(self, source: int, scores: Floats) -> None:
        for block in np.array_split(scores, max(1, round(len(scores) / BLOCK))):
            self._new.append((float(block.max()), float(block.min()), len(block), source))

    def refresh(self, *, now: bool = False) -> None:
        if not self._new or (not now and len(self._new) < len(self) // 32):
            return
        for (name, old), new in zip(
            self._blocks.items(), zip(*self._new, strict=True), strict=True
        ):
            self._blocks[name] = np.concatenate([old, np.array(new, old.dtype)])[-KEPT_BLOCKS:]
        self._new = []
        self._fit()

    def remove(self, source: int) -> None:
        self._new = [block for block in self._new if block[-1] != source]
        kept = self._blocks["sources"] != source
        if kept.any() and not kept.all():
            self._blocks = {name: column[kept] for name, column in self._blocks.items()}
            self._fit()

    def _fit(self) -> None:
        self.peaks = Tail.fit(self._blocks["peaks"])
        self.floors = Tail.fit(self._blocks["floors"])
        self._windows = float(self._blocks["windows"].mean())

    def probability(self, scores: Floats) -> float:
        blocks = len(scores) / self._windows
        each = min(self.peaks.probability(float(scores.max())), 1 - 1e-12)
        return max(-math.expm1(blocks * math.log1p(-each)), 1e-300)

    def state(self) -> State:
        return {"blocks": dict(self._blocks), "new": list(self._new)}

    @classmethod
    def restore(cls, state: State) -> Self:
        self = cls()
        self._blocks, self._new = dict(state["blocks"]), [tuple(block) for block in state["new"]]
        if len(self):
            self._fit()
        return self
