"""Each band's floor and range over a second: what hiss raises and a lost band empties."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy.fft

from oddear.arrays import Bools, Floats

_FRAME_SECONDS = 0.016
_EDGES_HZ = (
    *(0, 150, 300, 500, 750, 1000, 1200, 1400, 1600, 1800, 2000, 2250, 2500, 2750, 3000, 3250),
    *(3500, 3750, 4000, 4300, 4600, 4900, 5200, 5600, 6000, 6400, 6800, 7200, 8000),
    *(10_000, 13_000, 16_000, 19_000),
)
_TOP_EDGES = (0.8, 0.88, 0.93, 0.955, 0.975, 0.99, 1.01)  # of the Nyquist frequency
_QUANTILES = np.array([0.1, 0.5, 0.9])
HIGHEST_RATE = 48_000
"""Higher rates are measured as this one: what lies above 24 kHz is ignored."""


def measure_spectrum(samples: Floats, rate: int, live: Bools) -> Floats:
    """`[5, bands]` in bels: three quantiles over time, the mean, and the quiet frames' mean.

    `samples` has unit variance. Frames that touch a gap (not `live`) are left out.
    """
    window, bands = _analysis(rate)
    count = len(samples) // len(window)
    frames = samples[: count * len(window)].reshape(count, -1)
    whole = live[: frames.size].reshape(count, -1).all(axis=1)
    if 0 < np.count_nonzero(whole) < count:
        frames = frames[whole]
    parts = scipy.fft.rfft(frames * window).view(np.float32)
    power = np.square(parts, out=parts) @ bands + 1e-10
    by_treble = power[np.argsort(np.log(power[:, 14:28]).sum(axis=1))]
    quantiles = np.sort(power, axis=0)[(_QUANTILES * len(power)).astype(np.intp)]
    quiet = by_treble[: len(power) // 4 + 1]
    means = [power.sum(axis=0) / len(power), quiet.sum(axis=0) / len(quiet)]
    bels: Floats = np.log10(np.concatenate([quantiles, means]))
    return bels


@lru_cache(maxsize=16)
def _analysis(rate: int) -> tuple[Floats, Floats]:
    """The window, and the matrix from squared real and imaginary parts to band densities."""
    size = scipy.fft.next_fast_len(round(rate * _FRAME_SECONDS), real=True)
    window = np.hanning(size + 2)[1:-1]
    hertz = np.repeat(np.fft.rfftfreq(size, 1 / rate), 2)
    nyquist = min(rate, HIGHEST_RATE) / 2
    edges = [*pairwise(_EDGES_HZ), *pairwise(nyquist * np.array(_TOP_EDGES))]
    bands = np.array([(low <= hertz) & (hertz < high) for low, high in edges]).T
    scale = np.maximum(bands.sum(axis=0), 1) / 2 * (window @ window) * rate / 16_000
    return window.astype(np.float32), (bands / scale).astype(np.float32)
