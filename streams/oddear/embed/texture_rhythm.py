"""How a window's loudness moves: its rhythm, its pace, and flutter too fast to count."""

from functools import cache

import numpy as np
import scipy.fft

from oddear.arrays import Floats
from oddear.embed.texture_spectrum import HOP, RATE, decibels, mel_bands, triangles

RHYTHM_HZ = np.geomspace(0.7, 18, 16)
_FLUTTER_EDGES_HZ = np.geomspace(6, 480, 26)
FLUTTER_HZ = _FLUTTER_EDGES_HZ[1:-1]

_FRAMES_PER_SECOND = RATE / HOP
_BANDS = mel_bands(6)
_BLOCK = np.ones(RATE // 1000, np.float32)


def swings(power: Floats) -> Floats:
    """Six bands' amplitudes as changes from their means, `[windows, frames, 6]`."""
    return _relative(np.sqrt(power @ _BANDS))


def _relative(amplitudes: Floats) -> Floats:
    mean = amplitudes.mean(axis=1, keepdims=True)
    changes: Floats = (amplitudes - mean) / (mean + np.float32(1e-9))
    return changes


@cache
def _waves(frames: int) -> Floats:
    phases = 2 * np.pi * RHYTHM_HZ[:, None] * np.arange(frames) / _FRAMES_PER_SECOND
    taper = np.sqrt(np.hanning(frames + 2)[1:-1]) / (0.38 * frames)
    waves: Floats = np.vstack([np.cos(phases), np.sin(phases)]) * taper
    return waves.astype(np.float32)


def rhythm(swings: Floats) -> Floats:
    """The square root of the depth of the swings at each of `RHYTHM_HZ`."""
    energy = np.square(_waves(swings.shape[1]) @ swings).mean(axis=-1)
    depth: Floats = np.sqrt(energy[:, : len(RHYTHM_HZ)] + energy[:, len(RHYTHM_HZ) :])
    return np.sqrt(depth)


def pace(swings: Floats) -> Floats:
    """Beats per second, `[windows, 1]`; 0 where nothing clearly repeats."""
    frames = swings.shape[1]
    spectrum = scipy.fft.rfft(swings.sum(axis=-1), 256 * (frames // 128 + 1))
    echo = scipy.fft.irfft(np.square(np.abs(spectrum)))[:, : frames * 2 // 3]
    inner = echo[:, 1:-1]
    peaks = inner * ((inner > echo[:, :-2]) & (inner >= echo[:, 2:]))
    best = peaks.max(axis=1, keepdims=True)
    # The first strong echo, since a beat also matches every later one.
    lag = 1 + (peaks >= 0.6 * best).argmax(axis=1, keepdims=True)
    beats: Floats = (best > 0.3 * echo[:, :1] + frames * 0.1) * _FRAMES_PER_SECOND / lag
    return beats


@cache
def _flutter_bands(blocks: int) -> tuple[Floats, int, Floats]:
    size = scipy.fft.next_fast_len(max(blocks, 2000), real=True)
    taper = np.hanning(blocks)
    bands = triangles(np.fft.rfftfreq(size, 1 / 1000), _FLUTTER_EDGES_HZ)
    return (taper / np.linalg.norm(taper)).astype(np.float32), size, bands / bands.sum(axis=0)


def flutter(windows: Floats) -> Floats:
    """The envelope spectrum in dB at `FLUTTER_HZ`: of the whole sound, then of its treble.

    A damaged tooth or bearing strikes at a steady rate, which shows here before it is loud.
    """
    blocks = windows.shape[1] // len(_BLOCK)
    taper, size, bands = _flutter_bands(blocks)
    samples = windows[:, : blocks * len(_BLOCK)]
    both = np.empty((len(windows), 2, samples.shape[1]), np.float32)
    np.square(samples, out=both[:, 0])
    both[:, 1, 0] = 0
    np.square(np.subtract(samples[:, 1:], samples[:, :-1], out=both[:, 1, 1:]), out=both[:, 1, 1:])
    envelopes = _relative(np.sqrt(both.reshape(-1, blocks, len(_BLOCK)) @ _BLOCK))
    power = np.square(np.abs(scipy.fft.rfft(envelopes * taper, size)))
    levels = decibels(power.reshape(len(windows), 2, -1) @ bands + np.float32(1e-4))
    return levels.reshape(len(windows), -1)
