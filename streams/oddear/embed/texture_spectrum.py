"""The spectrogram that `texture` is measured on."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from oddear.arrays import Floats

RATE = 16_000
FRAME = 768
HOP = 400

# Single bins resolve harmonics up to 2 kHz; above it three, then six, make one line.
_SINGLE = 96
_WIDTHS = np.repeat([1, 3, 6], [_SINGLE, 32, 32])
_OWNERS = np.repeat(np.arange(len(_WIDTHS)), _WIDTHS)
_POOLING = (_OWNERS[:, None] == np.arange(len(_WIDTHS)))[_SINGLE:, _SINGLE:].astype(np.float32)

LINES = len(_WIDTHS)
LINE_BINS = _WIDTHS.astype(np.float32)
LINE_EDGES_HZ = (np.cumsum([0, *_WIDTHS]) + 0.5) * RATE / FRAME
LINE_HZ = (LINE_EDGES_HZ[:-1] + LINE_EDGES_HZ[1:]) / 2

# Scaled so that a frame's lines add up to its mean square.
_HANN = np.hanning(FRAME)
_TAPER = (_HANN / np.sqrt(FRAME / 2 * (_HANN**2).sum())).astype(np.float32)
_SILENCE = np.float32(1e-13)


def spectrogram(samples: Floats) -> Floats:
    """Power, `[..., frames, LINES]`."""
    frames = sliding_window_view(samples, FRAME, axis=-1)[..., ::HOP, :] * _TAPER
    power = np.square(np.abs(scipy.fft.rfft(frames)))[..., 1:]
    return np.concatenate([power[..., :_SINGLE], power[..., _SINGLE:] @ _POOLING], axis=-1)


def decibels(power: Floats) -> Floats:
    levels: Floats = np.log(power + _SILENCE)
    levels *= np.float32(10 / np.log(10))
    return levels


def triangles(at: Floats, edges: Floats) -> Floats:
    """Overlapping bands as weights, `[len(at), len(edges) - 2]`."""
    bands = [np.interp(at, edges[low : low + 3], [0, 1, 0]) for low in range(len(edges) - 2)]
    return np.stack(bands, axis=1).astype(np.float32)


def mel_bands(count: int) -> Floats:
    """`[LINES, count]`."""
    mels = np.linspace(np.log1p(20 / 700), np.log1p(RATE / 2 / 700), count + 2)
    return triangles(LINE_HZ, 700 * np.expm1(mels))
