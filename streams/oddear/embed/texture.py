"""The built-in embedder: statistics of a log-mel spectrogram, with nothing to download."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from oddear.arrays import Floats
from oddear.embed.embedder import Embeddings

RATE, FRAME, HOP, BANDS = 16_000, 512, 256, 64
EDGES_HZ = 700 * np.expm1(np.linspace(np.log1p(50 / 700), np.log1p(7800 / 700), BANDS + 2))
_HZ = np.fft.rfftfreq(FRAME, 1 / RATE)
_MEL = np.stack([np.interp(_HZ, EDGES_HZ[b : b + 3], [0, 1, 0]) for b in range(BANDS)], 1)
_MEL = _MEL.astype(np.float32)
_HANN = (np.hanning(FRAME) / (FRAME / 4)).astype(np.float32)


class Texture:
    name = "texture"
    version = "1"
    rate = RATE

    def embed(self, windows: Floats) -> Embeddings:
        return Embeddings(np.array([_measure(window) for window in windows], np.float32))


def _measure(window: Floats) -> Floats:
    frames = sliding_window_view(window, FRAME)[::HOP] * _HANN
    mel = 10 * np.log10(np.abs(scipy.fft.rfft(frames)) ** 2 @ _MEL + 1e-11)
    low, median, high = np.sort(mel, axis=0)[[len(mel) // 10, len(mel) // 2, -len(mel) // 10]]
    smooth = sliding_window_view(mel, 5, axis=0).mean(axis=-1)
    level = median.mean()
    spreads = high - median, smooth.max(0) - median, median - low, smooth.std(0)
    return np.concatenate([median - level, *spreads, np.abs(np.diff(mel, axis=0)).mean(0), [level]])


def facets(vectors: Floats) -> list[Floats]:
    """The parts of `[windows, dimensions]` that are scored apart, each within the unit ball."""
    return [vectors[:, :BANDS] / 300, vectors[:, BANDS:-1] / 300]


def describe_difference(vector: Floats, usual_vectors: Floats) -> list[str]:
    """How a window differs from `[n, dimensions]` usual ones, in plain words; may be empty."""
    usual = np.median(usual_vectors, axis=0)
    change = vector[:BANDS] + vector[-1] - usual[:BANDS] - usual[-1]
    band = int(np.abs(change).argmax())
    way = "louder" if change[band] > 0 else "quieter"
    return [f"{EDGES_HZ[band + 1]:.0f} Hz is {abs(change[band]):.0f} dB {way} than usual"]
