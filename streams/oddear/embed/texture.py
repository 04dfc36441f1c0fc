"""The built-in embedder: measures of spectrum, events and rhythm, with nothing to download."""

import numpy as np

from oddear.arrays import Floats
from oddear.embed import texture_foreground, texture_rhythm
from oddear.embed.embedder import Embeddings
from oddear.embed.texture_parts import DIMENSIONS, Parts
from oddear.embed.texture_spectrum import LINES, RATE, decibels, mel_bands, spectrogram
from oddear.embed.texture_words import describe_difference

__all__ = ["Texture", "describe_difference"]

_SAMPLES_AT_ONCE = 16 * RATE
"""Enough to share the cost of each call, and few enough to stay in the cache."""

_MELS = mel_bands(48)
_NEARBY = np.abs(np.arange(LINES)[:, None] - np.arange(LINES)) <= 6
_LESS_NEARBY = (np.eye(LINES) - _NEARBY / _NEARBY.sum(axis=0)).astype(np.float32)


class Texture:
    name = "texture"
    version = "2"
    rate = RATE

    def embed(self, windows: Floats) -> Embeddings:
        vectors = np.empty((len(windows), DIMENSIONS), np.float32)
        step = max(1, _SAMPLES_AT_ONCE // windows.shape[1])
        for at in range(0, len(windows), step):
            some = windows[at : at + step].astype(np.float32, copy=False)
            vectors[at : at + step] = np.concatenate(_measure(some), axis=1)
        return Embeddings(vectors)


def _measure(windows: Floats) -> Parts:
    """Every product is taken window by window, so that none depends on its batch."""
    power = spectrogram(windows)
    levels = decibels(power)
    steady = levels.mean(axis=1)
    level = steady.mean(axis=1, keepdims=True)

    pairs = levels[:, 1:] + levels[:, :-1]
    rises = (pairs[:, 2:] + pairs[:, :-2]) / 4 - steady[:, None]
    changes = np.abs(np.diff(decibels(power @ _MELS), axis=1))
    swings = texture_rhythm.swings(power)
    salience, foreground = texture_foreground.listen(power)
    return Parts(
        level=level,
        steady=steady - level,
        energy=_in_runs(decibels(power.mean(axis=1)), 2).mean(axis=-1) - level,
        peaks=_in_runs(rises.max(axis=1), 2).max(axis=-1),
        tones=_in_runs((rises @ _LESS_NEARBY).max(axis=1), 5).max(axis=-1),
        grain=_in_runs(changes.mean(axis=1), 2).mean(axis=-1),
        flutter=texture_rhythm.flutter(windows),
        rhythm=texture_rhythm.rhythm(swings),
        pace=texture_rhythm.pace(swings),
        salience=salience,
        foreground=foreground,
    )


def _in_runs(values: Floats, length: int) -> Floats:
    return values.reshape(len(values), -1, length)
