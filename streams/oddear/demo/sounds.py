"""Synthesises a pet eating from a bowl, and things that go wrong with the recording."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oddear.arrays import Floats

RATE = 16_000


@dataclass(frozen=True)
class Bowl:
    """One pet, its food and its room."""

    chews_per_second: float
    crunch_hz: float
    jaw_hz: float
    level: float

    @classmethod
    def draw(cls, rng: Generator) -> Bowl:
        return cls(*rng.uniform([2.3, 1500, 130, 0.05], [2.7, 2300, 190, 0.08]).tolist())


def eating(bowl: Bowl, rng: Generator, seconds: float = 5, pace: float = 1) -> Floats:
    """`[frames]`. `pace` scales how often the pet chews, and leaves each chew as it is."""
    frames = round(seconds * RATE)
    sound = np.zeros(frames + 2 * RATE)
    period = 1 / (bowl.chews_per_second * pace * rng.uniform(0.95, 1.05))
    at = 1 - rng.uniform(0, period)
    while at < seconds + 1:
        chew = _chew(bowl, rng) * bowl.level * rng.lognormal(0, 0.2)
        sound[round(at * RATE) :][: len(chew)] += chew
        at += period * rng.uniform(0.92, 1.08)
    room = _noise(rng, frames, lambda hz: hz / (hz + 80) / (hz + 150) ** 0.8)
    return (sound[RATE:][:frames] + 0.004 * room).astype(np.float32)


def with_bang(sound: Floats, rng: Generator) -> Floats:
    """A steel bowl hits the floor."""
    time = np.arange(RATE) / RATE
    ring = sum(np.sin(2 * np.pi * hz * time) for hz in rng.uniform(500, 4000, 7))
    thud = _noise(rng, RATE, lambda hz: hz / (hz + 60) ** 2)
    return _mixed(sound, 0.04 * ring * np.exp(-5 * time) + 0.12 * thud * np.exp(-14 * time), rng)


def with_tone(sound: Floats, rng: Generator) -> Floats:
    """An alarm sounds in the next room."""
    time = np.arange(3 * RATE // 2) / RATE
    fade = np.minimum(1, 50 * np.minimum(time, time[::-1]))
    return _mixed(sound, 0.03 * fade * np.sin(2 * np.pi * rng.uniform(2800, 3400) * time), rng)


def clipped(sound: Floats, rng: Generator) -> Floats:
    """The gain has been turned far up."""
    loud: Floats = sound / np.quantile(np.abs(sound), rng.uniform(0.85, 0.9))
    return loud.clip(-1, 1)


def with_hum(sound: Floats, rng: Generator) -> Floats:
    """The microphone has lost its ground."""
    cycles = 50 * np.arange(len(sound)) / RATE
    hum = sum(np.sin(2 * np.pi * (k * cycles + rng.random())) / k for k in range(1, 7))
    return (sound + 0.03 * hum).astype(np.float32)


def dead(sound: Floats, rng: Generator) -> Floats:
    """The microphone has been unplugged."""
    return np.zeros_like(sound)


def _chew(bowl: Bowl, rng: Generator) -> Floats:
    """A soft thud of the jaw, under a rustle of breaking kibble."""
    time = np.arange(RATE // 5) / RATE
    centre_hz = bowl.crunch_hz * rng.lognormal(0, 0.1)
    crunch = _noise(rng, len(time), lambda hz: hz / (centre_hz**2 + hz**2))
    grains = np.interp(time, np.linspace(0, 0.2, 40), rng.uniform(0.3, 1.3, 40))
    jaw = np.sin(2 * np.pi * bowl.jaw_hz * rng.lognormal(0, 0.1) * time * (1 - time))
    swell = time / 0.02 * np.exp(1 - time / 0.02)
    chew: Floats = swell * (grains * crunch + 0.8 * jaw)
    return chew


def _noise(rng: Generator, frames: int, shape: Callable[[Floats], Floats]) -> Floats:
    """Of unit power, with an amplitude of `shape(hz)`."""
    spectrum = np.fft.rfft(rng.standard_normal(frames)) * shape(np.fft.rfftfreq(frames, 1 / RATE))
    noise = np.fft.irfft(spectrum, frames)
    scaled: Floats = noise / noise.std()
    return scaled


def _mixed(sound: Floats, extra: Floats, rng: Generator) -> Floats:
    mixed = sound.copy()
    mixed[rng.integers(len(sound) - len(extra)) :][: len(extra)] += extra
    return mixed
