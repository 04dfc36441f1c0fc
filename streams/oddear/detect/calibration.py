"""Turns scores into tail probabilities, from the scores of recent normal clips."""

import math
from collections.abc import Callable, Mapping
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
_OUTLYING = 0.004
_TAMED = 0.003
_PRESSURE_CLIPS, _OUTBREAK, _CRAWL = 30, 0.09, 11
_SUSPECT = 0.015
"""Any higher, and a young baseline that is a little off would stay in an outbreak for good."""
_ROUNDS = 3
# A clip that is odd in one way is often so in the other, so the shares may add up to over 1.
_BRIEF_SHARE, _LASTING_SHARE = 0.9, 0.3

type Block = tuple[float, float, int, int]


def _blocks_of(source: int, scores: Floats) -> list[Block]:
    values, count = scores.tolist(), max(1, round(len(scores) / BLOCK))
    cuts = (
        values[at * len(values) // count : (at + 1) * len(values) // count] for at in range(count)
    )
    return [(max(cut), min(cut), len(cut), source) for cut in cuts]


class Calibration:
    peaks: Tail
    """Of each block's highest score."""
    floors: Tail
    """Of each block's lowest score, which only a lasting sound raises."""

    def __init__(self) -> None:
        self._blocks = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._new: list[Block] = []
        self._credit = 1.0
        self._pressure = 0.0
        """The recent share of clips that were rare or nearly so."""
        self._offers = 0

    def __len__(self) -> int:
        return len(self._blocks["peaks"])

    @classmethod
    def of(cls, clips: Mapping[int, Floats]) -> Self:
        """From the scores of clips by source, among which there may be anomalies."""
        blocks = {source: _blocks_of(source, scores) for source, scores in clips.items()}
        kept, self = dict.fromkeys(clips, 1.0), cls()
        for _ in range(_ROUNDS):
            self = cls()
            self._new = [block for source in kept for block in blocks[source]]
            self._fit(Tail.fit_roughly)
            chances = {source: min(self._chances(blocks[source])) for source in clips}
            kept = {s: chance for s, chance in chances.items() if chance >= _OUTLYING} or kept
        outliers = sorted((s for s in clips if s not in kept), key=lambda s: -chances[s])
        clean = cls()
        clean._new = [block for source in kept for block in blocks[source]]
        clean._new += [self._tamed(blocks[s]) for s in outliers[: int(RARE * len(clips))]]
        clean._fit()
        return clean

    def probability(self, scores: Floats) -> float:
        """The share of normal clips of this length that are as odd, for a moment or for longer."""
        brief, lasting = self._chances(_blocks_of(0, scores))
        either = min(brief / _BRIEF_SHARE, lasting / _LASTING_SHARE, (1 + brief) / 2)
        return float(f"{max(either, 1e-300):.6g}")

    def _chances(self, blocks: list[Block]) -> tuple[float, float]:
        peaks, floors, windows, _ = zip(*blocks, strict=True)
        length = sum(windows) / self._block_windows
        # Neighbouring windows are alike, so fewer of them do not lower the chance in proportion.
        tries = length ** (self._independence if length > 1 else 0.6)

        def at_least_once(each: float) -> float:
            return -math.expm1(tries * math.log1p(-min(each, 1 - 1e-12)))

        lasting = at_least_once(self.floors.probability(max(floors))) if length > 0.7 else 1
        return at_least_once(self.peaks.probability(max(peaks))), lasting

    @property
    def in_outbreak(self) -> bool:
        """Lately, far more clips have been rare than chance explains."""
        return self._pressure > _OUTBREAK

    def strange(self, scores: Floats) -> Floats:
        """1 for each strange window, and 0 for the others."""
        return (scores > self.peaks.level(STRANGE)).astype(float)

    def offer(self, source: int, scores: Floats, probability: float) -> bool:
        """Learns from a clip as far as is safe, and says whether the bank may learn it too.

        Rare clips are taken only about as often as chance brings them: without them the threshold
        would sink, and with all of them a recurring fault would lift it. While there are far too
        many, the near misses are suspect as well, and learning slows to a crawl.
        """
        blocks = _blocks_of(source, scores)
        self._offers += 1
        self._pressure += ((probability < _SUSPECT) - self._pressure) / _PRESSURE_CLIPS
        if self.in_outbreak and self._offers % _CRAWL:
            return probability >= 2 * STRANGE
        self._credit = min(self._credit + 1.5 * RARE, _MOST_CREDIT)
        if probability >= RARE:
            self._new += blocks
        elif probability >= PLAIN and self._credit >= 1:
            self._credit -= 1
            self._new.append(self._tamed(blocks))
        if len(self._new) > len(self) // 32:
            self._fit()
        return probability >= RARE

    def _tamed(self, blocks: list[Block]) -> Block:
        """All that a rare clip adds: one block, and that no higher than chance soon brings."""
        peaks, floors, windows, sources = zip(*blocks, strict=True)
        peak = min(max(peaks), self.peaks.level(_TAMED))
        return peak, min(max(floors), self.floors.level(_TAMED)), windows[0], sources[0]

    def remove(self, source: int) -> None:
        self._new = [block for block in self._new if block[-1] != source]
        kept = self._blocks["sources"] != source
        if kept.any() and not kept.all():
            self._blocks = {name: column[kept] for name, column in self._blocks.items()}
            self._fit_tails()

    def _fit(self, fit: Callable[[Floats], Tail] = Tail.fit) -> None:
        # Scores from when the bank was small say less of today's, so the oldest blocks go early.
        fresh = len(self._new) // 2 if len(self) > 100 else len(self._new)
        kept = min(len(self) + fresh, KEPT_BLOCKS)
        for at, (name, old) in enumerate(self._blocks.items()):
            new = np.array([block[at] for block in self._new], old.dtype)
            self._blocks[name] = np.concatenate([old, new])[-kept:]
        self._new = []
        self._fit_tails(fit)

    def _fit_tails(self, fit: Callable[[Floats], Tail] = Tail.fit) -> None:
        self.peaks, self.floors = fit(self._blocks["peaks"]), fit(self._blocks["floors"])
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
        kinship = 1 - powers[np.abs(expected - seen).argmin()]
        # It leans to the quiet side, and the more so with few long clips to go by.
        return float(1 - kinship * 0.7 * seen / (seen + 5))

    def state(self) -> State:
        return {
            "blocks": dict(self._blocks),
            "new": list(self._new),
            "gate": [self._credit, self._pressure, self._offers],
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        self = cls()
        self._blocks = dict(state["blocks"])
        self._credit, self._pressure, self._offers = state["gate"]
        self._new = [tuple(block) for block in state["new"]]
        if len(self):
            self._fit_tails()
        return self
