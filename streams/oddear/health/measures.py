"""Turns one channel of one second into the head's inputs."""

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
    def of(cls, samples: Floats, rate: int) -> "Sound":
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
    # Gaps stay at zero, so that an offset does not turn their edges into steps.
    unit = (sound.samples - sound.offset) * (1 / sound.level)
    unit[~sound.live] = 0
    common = resample(unit, sound.rate, RATE)[:RATE]
    context = [
        sound.level,
        min(sound.rate, HIGHEST_RATE),
        len(unit) / sound.rate,
        1.001 - len(sound.centred) / len(unit),
        # A gap at either end may be where the recording itself begins or ends.
        1 + np.count_nonzero(sound.live[1:] & ~sound.live[:-1]) - (not sound.live[0]),
    ]
    measures = {
        "context": np.log10(context),
        "amplitude": measure_amplitude(sound.centred, sound.offset, sound.level),
        "spectrum": measure_spectrum(unit, sound.rate, sound.live),
        "mains": measure_mains(common, sound.live, sound.rate),
        **measure_transients(common),
    }
    return {name: np.ascontiguousarray(values, np.float32) for name, values in measures.items()}
