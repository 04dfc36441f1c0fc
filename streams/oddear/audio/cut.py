"""Cuts audio into seconds and windows, on a grid that does not depend on how it arrived."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Floats
from oddear.audio.resample import resample

# Far past any real signal, yet its powers still fit a float32.
_LOUDEST = 1e6


@dataclass(frozen=True)
class Cut:
    """A second or a window. `start` and `end` count frames from the beginning of the clip."""

    is_window: bool
    start: int
    end: int
    samples: Floats
    """`[frames, channels]`. A last, short second reaches back before `start` to be whole."""


class Cutter:
    """Cuts one unbroken run of frames, and holds only the last window's worth."""

    def __init__(self, rate: int, start: int, window_seconds: float, hop_seconds: float) -> None:
        self.rate, self.grid = rate, (window_seconds, hop_seconds)
        self.start = self.end = start
        self._window = round(window_seconds * rate)
        self._hop = max(1, round(hop_seconds * rate))
        self._blocks: list[Floats] = []
        self._seconds_end = self._windows_end = start
        self._next_window = math.ceil(start / self._hop) * self._hop

    @property
    def needed(self) -> int:
        """The first frame that a later cut may hold."""
        return max(self.start, self.end - max(self._window, self.rate))

    def add(self, samples: Floats) -> list[Cut]:
        """The cuts that `[frames, channels]` completes, in order of their ends."""
        if not len(samples):
            return []
        self._blocks.append(samples)
        self.end += len(samples)
        cuts = []
        while True:
            second_end = (self._seconds_end // self.rate + 1) * self.rate
            window_end = self._next_window + self._window
            if min(second_end, window_end) > self.end:
                break
            if window_end <= second_end:
                cuts.append(self._cut_window(window_end))
                self._next_window += self._hop
            else:
                cuts.append(self._cut_second(second_end))
        if cuts:
            self._blocks = [self._frames(self.needed, self.end).copy()]
        return cuts

    def finish(self, *, short_window: bool = True) -> list[Cut]:
        """The tail: a window and a second that end with the run."""
        cuts = []
        if self._windows_end < self.end and (short_window or self.end - self.start >= self._window):
            cuts.append(self._cut_window(self.end))
        if self._seconds_end < self.end:
            cuts.append(self._cut_second(self.end))
        return cuts

    def _cut_window(self, end: int) -> Cut:
        start, self._windows_end = max(self.start, end - self._window), end
        return Cut(True, start, end, self._frames(start, end))

    def _cut_second(self, end: int) -> Cut:
        start, self._seconds_end = self._seconds_end, end
        return Cut(False, start, end, self._frames(max(self.start, end - self.rate), end))

    def _frames(self, start: int, end: int) -> Floats:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        first = self.end - len(self._blocks[0])
        return self._blocks[0][start - first : end - first]


def mix_down(samples: Floats) -> Floats:
    """`[frames, channels]` to finite `[frames]`. Channels that would cancel are flipped first."""
    if not np.abs(samples).max(initial=0) <= _LOUDEST:
        samples = np.nan_to_num(samples, posinf=0, neginf=0).clip(-_LOUDEST, _LOUDEST)
    if (channels := samples.shape[1]) == 1:
        return samples[:, 0]
    weights = np.full(channels, 1 / channels, samples.dtype)
    products = samples.T @ samples
    if weights @ products @ weights < 0.05 * products.trace() / channels:
        weights[products[products.diagonal().argmax()] < 0] *= -1
    return samples @ weights


def as_window(mono: Floats, rate: int, window_seconds: float, to_rate: int) -> Floats:
    """Exactly a window's samples. Short audio is mirrored: silence or a jump would sound odd."""
    length = round(window_seconds * to_rate)
    if missing := max(0, round(window_seconds * rate) - len(mono)):
        mono = np.pad(mono, (0, missing), "symmetric")
    window = resample(mono, rate, to_rate)[:length]
    return window if len(window) == length else np.pad(window, (0, length - len(window)), "edge")


def windows_of(
    blocks: Iterable[Floats], rate: int, window_seconds: float, hop_seconds: float, to_rate: int
) -> Iterator[Floats]:
    """A whole clip's windows, each mono `[samples]`, as an embedder gets them in a worker."""
    cutter = Cutter(rate, 0, window_seconds, hop_seconds)

    def cuts() -> Iterator[Cut]:
        for block in blocks:
            yield from cutter.add(block)
        yield from cutter.finish()

    for cut in cuts():
        if cut.is_window:
            yield as_window(mix_down(cut.samples), rate, window_seconds, to_rate)
