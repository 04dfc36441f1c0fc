"""Synthetic backgrounds and foregrounds, each 2 s of `texture`'s spectrogram."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from oddear.arrays import Floats
from oddear.embed.texture_spectrum import FRAME, HOP, LINE_HZ, RATE, spectrogram

SAMPLES = 2 * RATE
FRAMES = (SAMPLES - FRAME) // HOP + 1
TIME = np.arange(SAMPLES) / RATE
OCTAVES = np.log2(LINE_HZ / 1000)

Sound = Callable[[Generator], Floats]


def between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, hz: float, length: int = SAMPLES) -> Floats:
    """A random curve of about unit size that turns `hz` times a second."""
    knots = np.convolve(np.repeat(rng.normal(size=int(2 * hz) + 4), 4), [0.25] * 4, "valid")
    return np.interp(np.linspace(0, 8 * hz, length) + rng.uniform(0, 4), range(len(knots)), knots)


def colour(rng: Generator, tilt_db: float, bumps_db: float) -> Floats:
    """Power gains per line: a slope per octave, with bumps on it."""
    knots = rng.normal(size=rng.integers(4, 24)) * bumps_db
    bumps = np.interp(OCTAVES, np.linspace(-5, 3, len(knots)), knots)
    return 10 ** ((tilt_db * np.maximum(OCTAVES, rng.uniform(-5, -1)) + bumps) / 10)


def _shifting(rng: Generator, hz: float, depth_db: float) -> Floats:
    """Power gains `[frames, lines]` that move differently in different parts of the spectrum."""
    shapes = [np.log10(colour(rng, 0, 1)) * 10 for _ in range(3)]
    moves = sum(wander(rng, hz, FRAMES)[:, None] * shape for shape in shapes)
    return 10 ** (depth_db * moves / 17)


def _heard(rng: Generator, samples: Floats, echo_chance: float = 0) -> Floats:
    if rng.random() < echo_chance:
        tail = _decay(rng, between(rng, 0.015, 0.15))
        tail *= between(rng, 0.2, 2) / np.linalg.norm(tail)
        tail[0] += 1
        samples = fftconvolve(samples.astype(np.float32), tail.astype(np.float32))[:SAMPLES]
    return spectrogram(samples.astype(np.float32))


def _noise(rng: Generator) -> Floats:
    return rng.standard_normal(SAMPLES, np.float32)


def _decay(rng: Generator, seconds: float) -> Floats:
    time = TIME[: int(7 * seconds * RATE) + 2]
    return rng.normal(size=len(time)) * np.exp(-time / seconds)


def _modes(rng: Generator, count: int, low_hz: float, seconds: float) -> Floats:
    time = TIME[: int(7 * seconds * RATE) + 2].astype(np.float32)
    return sum(
        rng.lognormal(0, 0.8)
        * np.sin(2 * np.pi * between(rng, low_hz, 7800) * time)
        * np.exp(-time / (seconds * rng.uniform(0.4, 1.3)))
        for _ in range(count)
    )


def _add(samples: Floats, sound: Floats, seconds: float) -> None:
    room = samples[int(seconds * RATE) :]
    room[: len(sound)] += sound[: len(room)]


def _harmonics(hz: Floats) -> Floats:
    """Equally loud harmonics of a moving pitch, in closed form, as many as stay in band."""
    half_phase = np.pi * (np.cumsum(hz / RATE) % 1) + 1e-6
    count = max(1, int(7900 / hz.max()))
    return np.sin((2 * count + 1) * half_phase) / np.sin(half_phase) - 1


def _sine(hz: Floats) -> Floats:
    return np.sin(2 * np.pi * np.cumsum(np.minimum(hz, 7900) / RATE))


def _syllables(rng: Generator, seconds: float, pause: float) -> tuple[Floats, Floats]:
    """Loudness, and a contour that rises, falls or arches within each syllable."""
    loudness, contour = np.zeros(SAMPLES), np.zeros(SAMPLES)
    at, end = 0.0, rng.uniform(0.4, 2)
    while at < end:
        x = np.linspace(0, 1, int(min(1.9, seconds * rng.lognormal(0, 0.4)) * RATE))
        arch = np.abs(np.sin(np.pi * x ** between(rng, 0.3, 1.3))) ** between(rng, 0.2, 1.5)
        _add(loudness, arch * rng.lognormal(0, 0.45), at)
        _add(contour, rng.normal(0, 0.6) + rng.normal() * (x - 0.5) + rng.normal(0.3) * arch, at)
        at += len(x) / RATE + pause * rng.lognormal(0, 0.8)
    return loudness, contour


def _formants(rng: Generator, size: float, hz: float) -> Floats:
    gains = np.ones((FRAMES, 1))
    for centre, swing, width in (
        (480, 0.28, 90),
        (1450, 0.25, 130),
        (2600, 0.1, 200),
        (3700, 0.07, 300),
    ):
        peak = size * centre * np.exp(swing * wander(rng, hz, FRAMES))[:, None]
        ratio = LINE_HZ / peak
        gains = gains / (
            (1 - ratio**2) ** 2 + (ratio * size * width * between(rng, 1, 3) / peak) ** 2
        )
    return gains + between(rng, 1e-3, 0.3)


def voice(rng: Generator) -> Floats:
    loudness, contour = _syllables(rng, between(rng, 0.1, 0.3), between(rng, 0.02, 0.1))
    melody = between(rng, 0.03, 0.15) * (contour + wander(rng, 3)) + 0.008 * wander(rng, 60)
    buzz = _harmonics(between(rng, 85, 260) * np.exp(melody))
    buzz = buzz / buzz.std() + _noise(rng) * between(rng, 0.02, 0.3)
    vowels = _heard(rng, buzz * loudness, 0.4) * _formants(rng, rng.uniform(0.9, 1.2), 7)
    vowels *= colour(rng, rng.uniform(-9, -3), 2)
    gaps = (
        np.maximum(wander(rng, 8) - 0.5, 0)
        * (loudness < 0.3)
        * (np.cumsum(loudness[::-1])[::-1] > 0)
    )
    hiss = _heard(rng, _noise(rng) * gaps) * colour(rng, 7, 5)
    return vowels + hiss * vowels.sum() / (hiss.sum() + 1e-9) * between(rng, 0.002, 0.2)


def cry(rng: Generator) -> Floats:
    """Barks, mews, wails and shouts."""
    loudness, contour = _syllables(rng, between(rng, 0.1, 1.2), between(rng, 0.08, 0.4))
    melody = between(rng, 0.04, 0.25) * (contour + 0.4 * wander(rng, 5))
    melody += between(rng, 0.002, 0.05) * wander(rng, between(rng, 15, 200))
    buzz = _harmonics(between(rng, 220, 900) * np.exp(melody))
    buzz = buzz / buzz.std() + _noise(rng) * between(rng, 0.02, 1)
    mouth = _formants(rng, between(rng, 1, 2.4), 2) * colour(rng, rng.uniform(-7, 0), 4)
    return _heard(rng, buzz * loudness, 0.6) * mouth


def tone(rng: Generator) -> Floats:
    """Horns, beeps and sirens."""
    if rng.random() < 0.5:
        loudness = _syllables(rng, between(rng, 0.15, 1.5), 0.12)[0] ** 0.2
        pitch = between(rng, 250, 900) * np.exp(0.002 * wander(rng, 10))
        notes = [pitch, pitch * rng.uniform(1.1, 1.4)][: rng.integers(1, 3)]
        tilt = rng.uniform(-12, 0)
    else:
        loudness = rng.uniform(0.8, 2.5) > TIME
        sweep = np.sin(2 * np.pi * (between(rng, 0.1, 6) * TIME + rng.random()))
        sweep = np.tanh(sweep * between(rng, 0.5, 20)) if rng.random() < 0.3 else sweep
        notes = [between(rng, 450, 1600) * np.exp(rng.uniform(0.05, 0.4) * sweep)]
        tilt = rng.uniform(-22, -4)
    flutter = np.exp(rng.uniform(0, 0.4) * wander(rng, 12))
    sound = sum(map(_harmonics, notes)) * loudness * flutter
    return _heard(rng, sound, 0.6) * colour(rng, tilt, 5) * (0.7 * notes[0].min() < LINE_HZ)


def chirp(rng: Generator) -> Floats:
    """Birds, squeaks and whistles."""
    loudness, contour = _syllables(rng, between(rng, 0.03, 0.4), between(rng, 0.02, 0.3))
    melody = between(rng, 0.03, 0.25) * contour + between(rng, 0.002, 0.06) * wander(rng, 50)
    return _heard(rng, _sine(between(rng, 1800, 6000) * np.exp(melody)) * loudness, 0.7)


def ring(rng: Generator) -> Floats:
    """Struck glass and metal, and what breaks."""
    samples, lowest = np.zeros(SAMPLES), between(rng, 300, 3000)
    spread = between(rng, 0.1, 0.6)
    for at in [0, *rng.exponential(spread, rng.integers(0, 20))]:
        strike = _modes(rng, rng.integers(2, 8), lowest, between(rng, 0.015, 0.1 if at else 0.4))
        crash = _decay(rng, between(rng, 0.004, 0.03 if at else 0.15)) * between(rng, 0.3, 4)
        for part in strike, crash:
            _add(samples, part * np.exp(-at / spread) * rng.lognormal(0, 0.5), at)
    return _heard(rng, samples, 0.4) * colour(rng, 0, 3) / (1 + (lowest / LINE_HZ) ** 3)


def burst(rng: Generator) -> Floats:
    """Sneezes, scrapes and escaping air."""
    loudness = _syllables(rng, between(rng, 0.15, 0.6), 0.5)[0]
    shape = _formants(rng, between(rng, 0.9, 2), 4) ** rng.uniform(0.3, 1) * _shifting(rng, 5, 4)
    return _heard(rng, _noise(rng) * loudness, 0.5) * shape * colour(rng, rng.uniform(-4, 4), 5)


def steady(rng: Generator) -> Floats:
    return _heard(rng, _noise(rng)) * _shifting(rng, between(rng, 0.3, 6), between(rng, 0.1, 1.5))


def gusts(rng: Generator) -> Floats:
    """Wind, surf and passing traffic."""
    swell = np.exp(between(rng, 0.1, 1) * wander(rng, between(rng, 0.3, 2)))
    flutter = np.exp(between(rng, 0.03, 0.5) * wander(rng, between(rng, 4, 40)))
    rumble = 10 ** (wander(rng, 8, FRAMES)[:, None] * rng.random() / (1 + (LINE_HZ / 120) ** 2))
    shifts = _shifting(rng, between(rng, 0.3, 2), between(rng, 1, 5)) * rumble
    return _heard(rng, _noise(rng) * swell * flutter) * shifts


def crackle(rng: Generator) -> Floats:
    """Fire, rain and splashes."""
    samples, seconds = _noise(rng) * between(rng, 0.003, 0.3), between(rng, 0.0003, 0.01)
    unevenness, pitched = rng.uniform(0.5, 1.6), rng.random() ** 2
    for at in rng.uniform(0, 2, int(between(rng, 2, 150))):
        length = seconds * between(rng, 0.4, 2.5)
        pop = _modes(rng, 2, 400, length) if rng.random() < pitched else _decay(rng, length)
        _add(samples, pop * rng.lognormal(0, unevenness), at)
    return _heard(rng, samples, 0.4) * _shifting(rng, 20, rng.uniform(0, 3))


def beats(rng: Generator) -> Floats:
    """Clocks, steps, pistons and rotors."""
    period = between(rng, 0.025, 1.1)
    seconds = min(period / 4, between(rng, 0.002, 0.06))
    strikes = [_modes(rng, 12, 150, seconds) * rng.random() for _ in range(2)]
    samples, rough = _noise(rng) * between(rng, 0.002, 0.3), between(rng, 0.1, 4)
    for count, at in enumerate(np.arange(rng.uniform(0, period), 2, period)):
        for part in strikes[count % 2], rough * _decay(rng, seconds):
            _add(samples, part * rng.lognormal(0, 0.2), at)
    return _heard(rng, samples, 0.5)


def motor(rng: Generator) -> Floats:
    """Hums and whines that last, though they may waver."""
    speed = np.exp(between(rng, 0.0003, 0.012) * wander(rng, between(rng, 0.3, 4)))
    hum = _harmonics(between(rng, 15, 300) * speed)
    samples = hum / hum.std() * between(rng, 0.1, 3) + _noise(rng) * between(rng, 0.1, 1)
    for _ in range(rng.integers(4)):
        fading = np.exp(rng.uniform(0, 0.6) * wander(rng, between(rng, 1, 20)))
        samples += _sine(between(rng, 60, 7000) * speed) * fading * between(rng, 0.05, 1)
    throb = 1 + rng.random() ** 2 * np.sin(2 * np.pi * between(rng, 2, 40) * TIME)
    return _heard(rng, samples * throb, 0.3) * _shifting(rng, 2, between(rng, 0.2, 3))


FOREGROUNDS: list[Sound] = [voice, cry, tone, chirp, ring, burst]
BACKGROUNDS: list[Sound] = [steady, gusts, crackle, beats, motor]
