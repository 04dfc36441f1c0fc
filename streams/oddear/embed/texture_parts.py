"""What the numbers of a texture vector are, and which of them are scored together."""

from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from oddear.arrays import Floats

_WIDTHS = (1, 160, 80, 80, 32, 24, 48, 16, 1, 1, 64)
DIMENSIONS = sum(_WIDTHS)
_PLACES = [slice(start, end) for start, end in pairwise(accumulate(_WIDTHS, initial=0))]

# About the largest a facet gets, in distances between neighbours.
_EXTENT = 32

BACKGROUND_FACET = 4
"""The facet in which neighbours share a steady spectrum."""


class Parts(NamedTuple):
    """Each is `[..., width]`. Only `level` changes with the microphone's gain."""

    level: Floats
    """dB: the mean of all lines' steady levels."""
    steady: Floats
    """dB from `level`: each line's mean level, which a brief sound hardly moves."""
    energy: Floats
    """dB from `level`: the mean power in each pair of lines."""
    peaks: Floats
    """dB: the most that each pair of lines rises above its steady level, for 100 ms."""
    tones: Floats
    """dB: the same for each five lines, but only where the lines around them do not rise."""
    grain: Floats
    """dB: the mean change from frame to frame, in mel bands."""
    flutter: Floats
    rhythm: Floats
    pace: Floats
    salience: Floats
    """The log-odds that a sound stands out from the background."""
    foreground: Floats
    """The network's description of that sound."""

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        return cls(*(vectors[..., place] for place in _PLACES))


def prominence(vectors: Floats) -> Floats:
    """How surely a sound stands out in each window: its log-odds, levelling off at 0."""
    odds: Floats = np.logaddexp(0, Parts.of(vectors).salience[..., 0].astype(np.float64))
    return odds


def facets(vectors: Floats) -> list[Floats]:
    """Five spaces that are scored apart, so that a change in one is not lost in the others' noise.

    The first is the broadest. Each lies in the unit ball, or nearly. A divisor below is a part's
    typical distance between neighbours, and an offset only brings it near the origin.
    """
    parts = Parts.of(vectors)
    peaks = (parts.peaks - 9) / 14
    wide_peaks = np.maximum(peaks[:, ::2], peaks[:, 1::2]) * 1.5
    energy = (parts.energy - parts.energy.mean(axis=1, keepdims=True)) / 14
    tones = (parts.tones - 6) / 5
    foreground = parts.foreground / 2
    rhythm = (parts.rhythm - 0.3) / 0.15
    # Light enough that a microphone's gain does not matter, but tens of decibels do.
    level = (parts.level + 70) / 70
    groups = (
        [energy, wide_peaks, 2 * tones, foreground, 0.7 * rhythm],
        [peaks],
        [foreground],
        [rhythm, 2 * (parts.flutter + 5) / 14.5, 0.7 * (parts.grain - 3) / 1.4],
        [parts.steady / 20, 0.7 * wide_peaks, level],
    )
    return [np.concatenate(group, axis=1) / _EXTENT for group in groups]
