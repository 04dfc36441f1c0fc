"""Healthy audio to learn from: recordings, varied and mixed, and sounds that resemble faults."""

import numpy as np

from models.health.corpus import Recording
from models.health.signals import Rng, coloured, converted, gain, log_uniform, noise, shaped, unit
from oddear.arrays import Floats

Unsure = set[str]
"""Faults that a source may have of its own, so that their absence is not taught."""


class Sources:
    def __init__(self, recordings: list[Recording]) -> None:
        self._audio = [recording.read() for recording in recordings]
        weights = np.array([len(x) / rate for x, rate in self._audio]) ** 0.5
        self._weights = weights / weights.sum()

    def draw(self, seconds: float, rate: int, rng: Rng) -> tuple[Floats, Unsure]:
        count = round(seconds * rate)
        if rng.random() < 0.006:  # what signal generators call white noise
            return rng.uniform(-1, 1, count).astype("f") * log_uniform(rng, 0.02, 1), {"hiss"}
        if rng.random() < 0.16:
            return _synthetic(count, rate, rng), set()
        x, unsure = self._excerpt(count, rate, rng)
        if rng.random() < 0.2:
            other, also = self._excerpt(count, rate, rng)
            x, unsure = x + unit(other) * x.std() * gain(rng.uniform(-30, 0)), unsure | also
        if rng.random() < 0.3:
            x = coloured(x, rate, rng, rng.uniform(-4, 3), 3)
        if rng.random() < 0.06:
            x = x + _knocks(count, rate, rng) * x.std() * gain(rng.uniform(5, 25))
        if rng.random() < 0.04:
            x = _levelled(x, rate, rng)
        return x * np.float32(rng.choice([-1, 1])), unsure

    def _excerpt(self, count: int, rate: int, rng: Rng) -> tuple[Floats, Unsure]:
        for _ in range(1000):
            x, own_rate = self._audio[rng.choice(len(self._audio), p=self._weights)]
            # Another speed is another sound, and moves any real hum off the mains frequency.
            speed = rng.choice([1, 1, 1, 0.75, 0.87, 0.93, 0.96, 1.04, 1.07, 1.13, 1.27, 1.4])
            played = round(own_rate * (speed if own_rate > 30_000 else max(speed, 0.87)))
            length = int(count * played / rate) + 8
            at = rng.integers(max(1, len(x) - length))
            piece = x[at : at + length]
            if len(piece) == length and piece.std() > 3e-4:
                unsure = {"hum"} if speed == 1 else set()
                if (np.abs(piece) > 0.95).mean() > 4e-3:
                    unsure.add("clipped")
                piece = converted(piece, played, rate, rng)
                return np.pad(piece, (0, max(0, count - len(piece))), "reflect")[:count], unsure
        raise ValueError("the recordings are too short or too quiet: they need 2 s of sound each")


def _synthetic(count: int, rate: int, rng: Rng) -> Floats:
    """Machines, beeps and knocks over a room's noise: periodic, flat or sudden, yet healthy."""
    if rng.random() < 0.08:  # a test signal
        return unit(_tones(count, rate, rng)) * log_uniform(rng, 0.02, 0.7)
    tilt_db = rng.uniform(-7, -1)
    bumps_db = rng.choice([0, 4]) if tilt_db < -4.2 else 4  # smooth and bright is hiss
    x = unit(coloured(noise(count, rng), rate, rng, tilt_db, bumps_db))
    if rng.random() < 0.4:
        x = x * _swell(count, rng)
    if rng.random() < 0.25:  # insects, a whistling leak, a resonant duct
        centre, width = log_uniform(rng, 0.02, 0.4) * rate, log_uniform(rng, 0.02, 0.6)
        band = shaped(
            noise(count, rng), rate, lambda hertz: -3 * ((hertz / centre - 1) / width) ** 2
        )
        x = x + unit(band * _swell(count, rng)) * gain(rng.uniform(0, 35))
    kind = rng.random()
    if kind < 0.55:
        x = x + unit(_tones(count, rate, rng)) * gain(rng.uniform(-15, rng.choice([15, 40, 100])))
    if kind > 0.4 and rng.random() < 0.7:
        x = x + unit(_knocks(count, rate, rng)) * gain(rng.uniform(-10, 35))
    return unit(x) * log_uniform(rng, 0.003, 0.2)


def _levelled(x: Floats, rate: int, rng: Rng) -> Floats:
    """Automatic gain control evens the peaks out without cutting them."""
    starts = np.arange(0, len(x), round(rate * rng.uniform(0.02, 0.1)))
    peaks = np.maximum.reduceat(np.abs(x), starts)
    peaks = np.maximum(peaks, peaks.max() * rng.uniform(0.2, 0.8))
    held = np.maximum(peaks, np.append(peaks[0], peaks[:-1]))
    return (x * peaks.max() / np.interp(np.arange(len(x)), starts, held)).astype("f")


def _swell(count: int, rng: Rng) -> Floats:
    knots = np.exp(rng.normal(0, rng.uniform(0.1, 1), rng.integers(3, 30)))
    return np.interp(np.linspace(0, len(knots) - 1, count), range(len(knots)), knots).astype("f")


def _tones(count: int, rate: int, rng: Rng) -> Floats:
    pitch = min(log_uniform(rng, 20, 9000), rng.uniform(0.2, 0.4) * rate)
    if rng.random() < 0.3:
        pitch = float(rng.choice([220, 250, 400, 440, 500, 800, 880, 1000, 2000, 3000]))
    elif min(abs(pitch * k / m - 1) for k in (0.5, 1, 2, 3) for m in (50, 60)) < 0.02:
        pitch *= 1.06
    wander = 1 + rng.choice([0, 0, 0, 0.003, 0.05, 0.15]) * np.log(_swell(count, rng))
    phase = (2 * np.pi * pitch / rate * np.cumsum(wander, dtype=float) % (2 * np.pi)).astype("f")
    x, slope = np.zeros(count, np.float32), rng.uniform(0, 2)
    for k in range(1, int(min(rng.choice([1, 1, 3, 6, 14]), 0.45 * rate / pitch)) + 1):
        x += np.sin(k * phase + rng.uniform(0, 7)) * (rng.uniform(0.2, 1) / k**slope)
    if rng.random() < 0.25:  # an insect's trill
        trill = np.sin(np.arange(count, dtype=np.float32) * (log_uniform(rng, 15, 400) / rate))
        x *= np.clip(0.5 + trill * rng.uniform(0.2, 1.5), 0.05, 1)
    elif rng.random() < 0.3:
        start, length = rng.integers(count // 2), rng.integers(count // 10, count // 2)
        place = np.arange(count, dtype=np.float32) - start
        x *= np.clip(
            np.minimum(place, length - place) / (rate * log_uniform(rng, 1e-3, 0.03)), 0, 1
        )
    return x


def _knocks(count: int, rate: int, rng: Rng) -> Floats:
    x, decay = np.zeros(count, np.float32), log_uniform(rng, 0.001, 0.06) * rate
    fall = np.exp(-np.arange(min(count, 9 * decay), dtype=np.float32) / decay)
    if rng.random() < 0.4:  # a crackle: a sharp snap, and the room's answer
        fall *= gain(rng.uniform(-16, -6))
        fall[: round(rate * rng.uniform(3e-4, 1e-3))] = 1
    for at in rng.integers(count, size=rng.integers(1, 12)):
        length = min(len(fall), count - at)
        x[at : at + length] += noise(length, rng) * fall[:length] * rng.uniform(0.2, 1)
    x = coloured(x, rate, rng, rng.uniform(-4, 2), 6)
    return x / np.abs(x).max()
