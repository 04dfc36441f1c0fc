"""Turns one channel of one second into the head's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Bools, Floats
from oddear.audio.resample import resample
from oddear.health.amplitude import measure_amplitude
from oddear.health.mains import RATE, measure_mains
from oddear.health.spectrum import HIGHEST_RATE, measure_spectrum
from oddear.health.transients import measure_transients

SHORTEST_SECONDS = 0.1
"""Less sound than this says too little for the head to judge."""

_SHORTEST_GAP_SECONDS = 0.002
_INPUTS = ("context", "amplitude", "spectrum", "mains", "envelope", "repeats", "spikes")


@dataclass(frozen=True)
class Sound:
    """One channel, with its runs of digital silence set apart."""

    samples: Floats
    rate: int
    live: Bools
    """False within a run of exact zeros."""
    centred: Floats
    """The live samples, less `offset`."""
    offset: float
    level: float
    """Their standard deviation."""

    @classmethod
    def of(cls, samples: Floats, rate: int) -> Sound:
        live = np.ones(len(samples), bool)
        shortest = round(_SHORTEST_GAP_SECONDS * rate)
        heard, zero = samples, samples == 0
        if np.count_nonzero(zero) >= shortest:
            runs = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
            for start, end in runs[runs[:, 1] - runs[:, 0] >= shortest]:
                live[start:end] = False
            heard = samples[live]
        offset = float(heard.sum()) / max(len(heard), 1)
        centred = heard - offset
        level = float(centred @ centred / max(len(heard), 1)) ** 0.5
        return cls(samples, rate, live, centred, offset, level)

    @property
    def measurable(self) -> bool:
        return len(self.centred) >= SHORTEST_SECONDS * self.rate and self.level > 1e-5


def measure(sound: Sound) -> dict[str, Floats]:
    """The head's inputs by name, float32, without the batch axis."""
    return measure_each([sound])[0]


def measure_each(sounds: Sequence[Sound]) -> list[dict[str, Floats]]:
    """One kind of measure at a time, so that its code stays in the processor's cache."""
    units = [_unit(sound) for sound in sounds]
    commons = [resample(x, s.rate, RATE)[:RATE] for x, s in zip(units, sounds, strict=True)]
    rows = [measure_transients(common) for common in commons]
    for row, sound, common in zip(rows, sounds, commons, strict=True):
        row["mains"] = measure_mains(common, sound.live, sound.rate)
    for row, sound, unit in zip(rows, sounds, units, strict=True):
        row["spectrum"] = measure_spectrum(unit, sound.rate, sound.live)
    for row, sound in zip(rows, sounds, strict=True):
        row["amplitude"] = measure_amplitude(sound.centred, sound.offset, sound.level)
        row["context"] = _context(sound)
    return [{name: np.ascontiguousarray(row[name], np.float32) for name in _INPUTS} for row in rows]


def _unit(sound: Sound) -> Floats:
    """Of unit variance. Gaps stay at zero, so that an offset does not turn them into steps."""
    if len(sound.centred) == len(sound.samples):
        return sound.centred * (1 / sound.level)
    return (sound.samples - sound.offset) * (1 / sound.level) * sound.live


def _context(sound: Sound) -> Floats:
    # A gap at the start may be where the recording itself begins.
    gaps = int(np.count_nonzero(sound.live[1:] > sound.live[:-1])) - (not sound.live[0])
    frames = len(sound.samples)
    rate, lost = min(sound.rate, HIGHEST_RATE), 1.001 - len(sound.centred) / frames
    context: Floats = np.log10([sound.level, rate, frames / sound.rate, lost, 1 + gaps])
    return context
