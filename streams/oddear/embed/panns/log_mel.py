"""CNN14's front end, by FFT where the checkpoint has a long convolution."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from oddear.arrays import Floats

BANDS = 64
FRAMES_PER_SECOND = 100
LEAST_POWER = 1e-10


@dataclass(frozen=True)
class LogMel:
    hop: int
    taper: Floats
    filters: Floats
    """`[bins, bands]`."""
    scale: Floats
    shift: Floats

    def __call__(self, window: Floats) -> Floats:
        """`[samples]` to `[frames, bands]`, normalised as the trunk expects."""
        padded = np.pad(window, len(self.taper) // 2, mode="reflect")
        frames = sliding_window_view(padded, len(self.taper))[:: self.hop]
        squares = scipy.fft.rfft(frames * self.taper).view(np.float32)
        squares *= squares
        power = (squares[:, ::2] + squares[:, 1::2]) @ self.filters
        features: Floats = 10 * np.log10(np.maximum(power, LEAST_POWER)) * self.scale + self.shift
        return features
