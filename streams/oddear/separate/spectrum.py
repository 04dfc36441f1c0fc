"""AudioSep's short-time Fourier transform, and its inverse."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from oddear.arrays import Floats

RATE = 32_000
FFT_SIZE = 2048
HOP = 320

_HANN = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)


def stft(samples: Floats) -> NDArray[np.complex64]:
    """`[samples]` to `[frames, 1025]`, a frame centred on every hop."""
    padded = np.pad(samples.astype(np.float32), FFT_SIZE // 2, mode="reflect")
    frames = sliding_window_view(padded, FFT_SIZE)[::HOP]
    return np.fft.rfft(frames * _HANN).astype(np.complex64, copy=False)


def istft(spectrum: NDArray[np.complex64], length: int) -> Floats:
    total, weight = np.zeros((2, length + FFT_SIZE), np.float32)
    for index, frame in enumerate(np.fft.irfft(spectrum) * _HANN):
        span = slice(index * HOP, index * HOP + FFT_SIZE)
        total[span] += frame
        weight[span] += _HANN**2
    heard = slice(FFT_SIZE // 2, FFT_SIZE // 2 + length)
    samples: Floats = total[heard] / weight[heard]
    return samples
