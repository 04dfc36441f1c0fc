"""Measures of how samples are distributed: what clipping and an offset change.

Taken at the native rate, because resampling rounds flat tops off.
"""

import numpy as np

from oddear.arrays import Floats

_TAILS = np.array([0, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.5, 4, 6, 10, 15, 25, 50]) / 100
_PEAK_RANKS = np.array([0, 1, 2, 4, 7, 11, 17, 25, 35, 50, 70, 90])
_NEAR_PEAK = (5, 10)  # indices into _TAILS
_BLOCKS = 100


def measure_amplitude(samples: Floats, offset: float, level: float) -> Floats:
    """`samples` is `[frames]` without its `offset`, and has standard deviation `level`."""
    ordered = np.sort(samples)
    ranks = (_TAILS * (len(samples) - 1)).astype(np.intp)
    top, bottom = ordered[-1 - ranks], ordered[ranks]
    span = max(top[2] - bottom[2], level)

    # A codec smears the ceiling, but the peaks of short blocks still crowd around it.
    blocks = samples[: len(samples) // _BLOCKS * _BLOCKS].reshape(_BLOCKS, -1)
    highs, lows = blocks.max(axis=1), blocks.min(axis=1)
    peaks = np.sort([highs, -lows, (highs - lows) / 2])[:, -1 - _PEAK_RANKS]
    steps = [top[:-1] - top[1:], bottom[1:] - bottom[:-1], (peaks[:, :-1] - peaks[:, 1:]).ravel()]

    slope = samples[1:] - samples[:-1]
    usual = _motion(slope[1:], slope[:-1]) + 1e-9 * level**2
    inner = samples[1:-1]
    at_peaks = []
    for tail in _NEAR_PEAK:
        near = ((inner >= top[tail]) | (inner <= bottom[tail])).nonzero()[0]
        at_peaks.append(_motion(slope[1:].take(near), slope.take(near)) / usual)

    drift = blocks.reshape(10, -1).sum(axis=1) * 10 / blocks.size
    sizes = [
        *(usual / level**2),
        span / level,
        (top[2] + 1e-3 * span) / (1e-3 * span + abs(bottom[2])),
        np.count_nonzero(ordered[1:] != ordered[:-1]) / 1000,
        abs(offset) * 10,
        abs(offset) / level,
        abs(offset + (top[2] + bottom[2]) / 2) * 10,  # midway between clipped ceilings
        abs(offset + (top[0] + bottom[0]) / 2) * 10,
        abs(offset + top[-1]) * 10,
        np.abs(drift).max() * 10,
        abs(1 - max(abs(top[1] + offset), abs(bottom[1] + offset))),
    ]
    ratios = np.concatenate([np.concatenate(steps) / span, *at_peaks, sizes])
    logarithms: Floats = np.log10(np.abs(ratios) + 1e-4)
    return logarithms


def _motion(after: Floats, before: Floats) -> Floats:
    """The mean square slope and curvature, from the steps on either side of some samples."""
    both, product = float(after.dot(after) + before.dot(before)), 2 * float(after.dot(before))
    return np.abs([both + product, both - product]) / max(len(after), 1)


def peak_share(samples: Floats) -> float:
    """The share of samples within a tenth of the extremes: in clipped audio, how much is lost."""
    some = np.sort(samples[:: max(1, len(samples) // 2000) | 1])
    low, high = some[len(some) // 200], some[-1 - len(some) // 200]
    margin = (high - low) / 20
    below, above = np.searchsorted(some, [low + margin, high - margin])
    return 1 - float(above - below) / len(some)
