"""The faults, made in many ways. Each returns the audio and whether the fault can be heard."""

import numpy as np
import scipy.fft
from scipy import signal

from models.health.signals import Rng, coloured, gain, log_uniform, noise, shaped, unit
from oddear.arrays import Floats


def band_level(x: Floats, rate: int, low: float, high: float) -> float:
    """The level between two frequencies, as a standard deviation."""
    size = 256 if rate < 24_000 else 768
    frames = x[: len(x) // size * size].reshape(-1, size) * np.hanning(size).astype("f")
    band = scipy.fft.rfft(frames)[:, int(low * size / rate) : int(high * size / rate)]
    return float(np.square(np.abs(band)).sum() * 16 / 3 / size / frames.size) ** 0.5


def lose_band(x: Floats, rate: int, rng: Rng) -> Floats:
    cutoff = rng.uniform(1000, 4700 if rate > 8000 else 2500)
    style = rng.random()
    if style < 0.25:
        width = cutoff * log_uniform(rng, 0.03, 0.3)
        x = shaped(x, rate, lambda hertz: -100 * np.clip((hertz - cutoff) / width, 0, 1) ** 2)
    else:
        order = int(rng.choice([4, 6, 8, 8, 8, 10]))
        design = signal.butter(order, cutoff, fs=rate, output="sos")
        x = signal.sosfilt(design, x).astype("f")
    if rng.random() < 0.12:  # a telephone has no bass either
        x = shaped(x, rate, lambda hertz: -10 * np.log10(1 + (300 / (hertz + 10)) ** 6))
    return x


def hum(count: int, rate: int, uneven: bool, rng: Rng) -> Floats:
    """Of unit variance: an induced tone, or if `uneven` a rectifier's ripple or a dimmer's buzz."""
    mains = rng.choice([50, 60]) + np.clip(rng.normal(0, 0.14), -0.45, 0.45)
    harmonics = np.arange(1, rng.integers(4, 40) if uneven else rng.integers(2, 11))
    sizes = rng.uniform(0.25, 1, len(harmonics)) / harmonics ** (
        rng.uniform(0, 1.5) if uneven else 1
    )
    if uneven and rng.random() < 0.6:
        sizes[rng.integers(2) :: 2] *= rng.uniform(0, 0.3)
    turns = np.outer(harmonics, np.arange(1024) / 1024) + rng.random((len(harmonics), 1))
    cycle = sizes @ np.sin(2 * np.pi * turns)
    place = np.arange(count) * (mains / rate * 1024) % 1024
    return unit(np.interp(place, np.arange(1025), np.append(cycle, cycle[0])).astype("f"))


def add_hiss(x: Floats, rate: int, level: float, last: bool, rng: Rng) -> tuple[Floats, bool]:
    """Hiss that is added `last` also shows in the band that the source's filter emptied."""
    hiss = noise(len(x), rng)
    white = rng.random() < 0.72
    if not white:
        hiss = coloured(hiss, rate, rng, rng.choice([-3, -3, 3, rng.uniform(-3, 4)]), 0)
    strength = max(level, float(x.std()) / 2) * gain(rng.uniform(-26, 3))
    hiss = unit(hiss) * strength
    top = min(rate / 2, 8000)
    band = (0.975 * rate / 2, rate / 2) if last else (0.75 * top, 0.9 * top)
    own, added = (band_level(y, rate, *band) for y in (x, hiss))
    return x + hiss, strength > 1.2e-5 and added > own * (1 if last else 2.5 if white else 5)


def clip(x: Floats, share: float, rng: Rng) -> Floats:
    ceiling = float(np.quantile(np.abs(x), 1 - share)) + 1e-9
    style = rng.random()
    if style < 0.06:  # an amplifier's rounded knee
        x = x / (1 + np.abs(x.astype(float) / ceiling) ** 12) ** (1 / 12)
    else:
        other = rng.uniform(1, 3) if style < 0.18 else 1
        x = np.clip(x, -ceiling, ceiling * other) * rng.choice([-1, 1])
    return (x / np.abs(x).max() if rng.random() < 0.5 else x).astype("f")


def add_clicks(x: Floats, rate: int, span: range, rng: Rng) -> Floats:
    x, level = x.copy(), float(x.std())
    longest, style = log_uniform(rng, 5e-5, 1e-3), rng.integers(4)
    for at in rng.integers(span.start, span.stop, size=int(log_uniform(rng, 1, 25))):
        length = max(1, round(longest * rng.uniform(0.4, 1) * rate))
        shape = [
            np.ones(length),
            np.exp(-4 * np.arange(length) / length),
            noise(length, rng) * np.exp(-4 * np.arange(length) / length),
            np.ones(1),
        ][style][: len(x) - at]
        nearby = max(float(x[max(0, at - rate // 100) : at + rate // 100].std()), level / 2)
        size = min(nearby * log_uniform(rng, 6, 80), max(1, 5 * nearby)) * rng.choice([-1, 1])
        x[at : at + len(shape)] += shape / np.abs(shape).max() * size
    return x


def drop(x: Floats, rate: int, span: range, clean_cut: bool, rng: Rng) -> tuple[Floats, bool]:
    """Loses packets, and conceals them as players do: zeros, a fade, a hold or a repeat."""
    x, level, audible = x.copy(), float(x.std()), False
    style = rng.choice(["zero", "fade", "hold", "repeat"], p=[0.42, 0.2, 0.05, 0.33])
    packet = rng.choice([0, 0, 0.01, 0.02, 0.02, 0.03, 0.04]) or log_uniform(rng, 0.005, 0.06)
    for _ in range(rng.integers(1, 5)):
        seconds = rng.choice([rng.uniform(0.005, 0.1), log_uniform(rng, 0.004, 0.3)])
        length = min(int(seconds * rate), len(span) // 4)
        back = rng.choice([length, int(packet * rate)]) if length < 0.12 * rate else rate // 50
        back = min(back, len(span) // 4)
        if style == "repeat":
            length = max(length, back)
        at = int(rng.integers(span.start + (back if style == "repeat" else 1), span.stop - length))
        edge = rate // 200
        sides = x[max(0, at - edge) : at].std(), x[at + length - 1 : at + length + edge].std()
        exact = clean_cut and style == "zero"
        audible |= bool(min(sides) > max(2e-5, 0 if exact else level * gain(-30)))
        gap = x[at : at + length]
        if style == "repeat":
            fill = np.resize(x[at - back : at], length)
            fill = fill * np.linspace(1, rng.choice([1, 1, rng.uniform(0, 1)]), length)
            blend = _ramps(length, min(length / 6, rng.choice([0, 0, 0.002 * rate])))
            gap[:] = gap * blend + fill * (1 - blend)
        elif style == "fade":
            gap *= _fade(length, rate, rng)
        else:
            gap[:] = x[at - 1] if style == "hold" else 0
    return x, audible


def _ramps(length: int, ramp: float) -> Floats:
    """Falls from 1 to 0 over `ramp` samples, and rises again at the end."""
    place = np.arange(1, length + 1)
    return np.clip(1 - np.minimum(place, place[::-1]) / max(ramp, 1), 0, 1)


def _fade(length: int, rate: int, rng: Rng) -> Floats:
    style = rng.random()
    if style < 0.2:  # dies away, and the next packet cuts back in
        return np.linspace(1, 0, length) ** rng.choice([1, 2, 4])
    ramp = length / 2 if style < 0.35 else min(length / 3, log_uniform(rng, 1e-3, 0.02) * rate)
    fade = _ramps(length, ramp)
    if rng.random() < 0.5:
        fade = (1 - np.cos(np.pi * fade)) / 2
    return np.maximum(fade, gain(rng.uniform(-50, -25)) if rng.random() < 0.25 else 0)
