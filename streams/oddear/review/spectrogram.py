"""Draws audio on one fixed frequency scale, so that any two pictures can be compared."""

import io

import numpy as np
from PIL import Image

from oddear.arrays import Floats

TOP_HZ = 16_000
KNEE_HZ = 200
"""The scale is linear below this and logarithmic above."""
RANGE_DB = 70
QUIETEST_TOP_DB = -60
FRAME_SECONDS = 0.032

_COLOURS = [
    (12, 14, 32),
    (44, 28, 96),
    (124, 42, 130),
    (214, 72, 104),
    (250, 146, 82),
    (254, 244, 186),
]


def height_of(hertz: float) -> float:
    """From 0 at the bottom of the picture to 1 at the top."""
    return float(np.log1p(hertz / KNEE_HZ) / np.log1p(TOP_HZ / KNEE_HZ))


def draw(samples: Floats, rate: int, width: int, height: int) -> bytes:
    """A PNG of mono audio."""
    size = 2 ** max(round(np.log2(rate * FRAME_SECONDS)), 4)
    # Several frames to a column where need be, so that no click falls between two.
    per_column = -(-len(samples) // (width * size // 2)) or 1
    centres = np.linspace(0, len(samples), width * per_column).astype(int)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, size // 2), size)[centres]
    window = np.hanning(size).astype(np.float32)
    power = np.abs(np.fft.rfft(frames * (window / window.sum()))) ** 2
    power = power.reshape(width, per_column, -1).max(axis=1)

    # A row's mean power is a difference of running sums, whether it spans many bins or part of one.
    edges = KNEE_HZ * np.expm1(np.linspace(0, np.log1p(TOP_HZ / KNEE_HZ), height + 1))
    edges = edges * size / rate + 0.5
    bins = np.arange(power.shape[1] + 1)
    sums = np.cumsum(np.pad(power, [(0, 0), (1, 0)]), axis=1, dtype=np.float64)
    rows = np.diff([np.interp(edges, bins, column) for column in sums]) / np.diff(edges)

    level_db = 10 * np.log10(np.maximum(rows.T[::-1], 1e-20))
    shade = 1 + (level_db - max(level_db.max(), QUIETEST_TOP_DB)) / RANGE_DB
    image = Image.fromarray((255 * shade.clip(0, 1)).astype(np.uint8))
    stops = np.linspace(0, 255, len(_COLOURS))
    palette = [np.interp(np.arange(256), stops, channel) for channel in np.transpose(_COLOURS)]
    image.putpalette(np.transpose(palette).astype(np.uint8).tobytes())
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
