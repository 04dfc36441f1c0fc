"""The input of the published audio-health-nano model: a 64 × 64 log spectrogram."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from oddear.arrays import Floats
from oddear.audio.resample import resample

RATE = 16_000
_SIZE, _HOP, _SIDE = 256, 64, 64


def spectrogram(samples: Floats, rate: int) -> Floats:
    """`[1, 64, 64]` from `[frames]`: SciPy's `stft`, then OpenCV's `INTER_AREA`."""
    second = resample(samples, rate, RATE)[:RATE]
    # Mirrored, since the model would take zeros for a dropout.
    second = np.pad(second, (0, RATE - len(second)), "reflect")
    window = np.hanning(_SIZE + 1)[:-1]
    frames = sliding_window_view(np.pad(second, _SIZE // 2), _SIZE)[::_HOP]
    magnitude = np.abs(scipy.fft.rfft(frames * (window / window.sum()))).T
    image = np.clip((np.log10(magnitude + 1e-8) + 8) / 8, -1, 3)
    small = _area_weights(image.shape[0]) @ image @ _area_weights(image.shape[1]).T
    return np.asarray(small[None], np.float32)


def _area_weights(length: int) -> Floats:
    """`[64, length]`: how much of each output cell every input cell covers."""
    edges = np.linspace(0, length, _SIDE + 1)
    covered = np.clip(edges[:, None] - np.arange(length), 0, 1)
    return np.diff(covered, axis=0) * _SIDE / length
