"""Reads each second of audio: the head's probabilities, and what the hard filters need."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.errors import OddearError
from oddear.health import published
from oddear.health.amplitude import peak_share
from oddear.health.faults import HEAD_FAULTS
from oddear.health.measures import Sound, measure_each
from oddear.health.readings import FLOOR_DB, READINGS, SILENCE_DB
from oddear.runtime import open_session

__all__ = ["READINGS", "SHIPPED", "Health"]

SHIPPED = Path(__file__).with_name("head.onnx")

_BATCH = 16
_DEAD_BELOW_DB = 50
_EDGE_SECONDS = 0.005
_LARGEST_SAMPLE = 1e10  # room for 32-bit integers saved as floats, and none for overflow
_BANDWIDTH = HEAD_FAULTS.index("bandwidth_loss")


class Health:
    """The fault head. Stateless and thread-safe; each second is read on its own."""

    def __init__(self, model: Path | None = None) -> None:
        """`model` is a retrained head or the published `audio_health.onnx`."""
        path = self._path = model or SHIPPED
        try:
            weights = path.read_bytes()
            self._session = open_session(weights)
            inputs = [given.name for given in self._session.get_inputs()]
            self._published = inputs == ["spectrogram"]
            self._hear([Sound.of(np.sin(np.arange(16_000, dtype=np.float32)), 16_000)])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise OddearError(
                f"{path} is not a health model: expected one trained by oddear's recipe, or the "
                f"published audio_health.onnx ({error})"
            ) from error
        # Once glibc has freed a block this large it keeps that much at hand. Otherwise it returns
        # each second's scratch arrays to the system, and faulting them back costs a third more.
        np.empty(16 << 20, np.uint8)
        name = "audio-health-nano" if self._published else "oddear-health"
        self.version = f"{name}-{hashlib.sha256(weights).hexdigest()[:8]}"

    def __reduce__(self) -> tuple[Callable[[Path], Health], tuple[Path]]:
        """Another process opens the model for itself, once."""
        return _opened, (self._path.absolute(),)

    def read(self, seconds: Sequence[tuple[Floats, int]]) -> Floats:
        """`[len(seconds), len(READINGS)]` from `([frames, channels], rate)` of up to 1 s each."""
        rows = []
        for start in range(0, len(seconds), _BATCH):
            batch = [_Second(samples, rate) for samples, rate in seconds[start : start + _BATCH]]
            heard = iter(self._hear([sound for second in batch for sound in second.sounds]))
            rows += [second.readings([next(heard) for _ in second.sounds]) for second in batch]
        return np.array(rows, np.float32).reshape(-1, len(READINGS))

    def _hear(self, sounds: list[Sound]) -> Floats:
        """`[sounds, HEAD_FAULTS]`. One run each: sums in a batch would vary with its size."""
        if self._published:
            inputs = [{"spectrogram": published.spectrogram(s.samples, s.rate)} for s in sounds]
        else:
            inputs = measure_each(sounds)
        logits = np.full((len(sounds), len(HEAD_FAULTS)), -np.inf)
        known = len(HEAD_FAULTS) - self._published  # the published model does not hear clicks
        for row, named in zip(logits, inputs, strict=True):
            (given,) = self._session.run(None, {name: x[None] for name, x in named.items()})
            row[:known] = given.reshape(known)
        probabilities: Floats = (1 + np.tanh(logits / 2)) / 2
        return probabilities


@cache
def _opened(model: Path) -> Health:
    return Health(model)


class _Second:
    """The hard filters' view of a second, and the channels that are worth the head's time."""

    def __init__(self, samples: Floats, rate: int) -> None:
        channels = np.ascontiguousarray(samples.T, np.float32)
        self._corrupt = not (channels.min() > -_LARGEST_SAMPLE and channels.max() < _LARGEST_SAMPLE)
        if self._corrupt:
            channels = np.where(np.abs(channels) < _LARGEST_SAMPLE, channels, 0)
        sounds = [Sound.of(channel, rate) for channel in channels]
        levels = [_decibels(sound.level) for sound in sounds]
        self._level = max(levels)
        self._edges = _edges(sounds[levels.index(self._level)])
        self._dead = [
            own < self._level - (_DEAD_BELOW_DB if own > SILENCE_DB else _DEAD_BELOW_DB / 2)
            for own in levels
        ]
        # Channels are heard apart: a mix-down would hide one channel's clipping or gaps.
        # Copies of a channel, also in opposite phase, are heard once.
        distinct = {
            (sound.level, abs(sound.offset)): sound
            for sound, own, dead in zip(sounds, levels, self._dead, strict=True)
            if own > SILENCE_DB and sound.measurable and not (dead or self._corrupt)
        }
        self.sounds = list(distinct.values())

    def readings(self, heard: list[Floats]) -> list[float]:
        """`heard` holds the head's probabilities for each of `sounds`."""
        by_fault = list(zip(*heard, strict=True)) or [(0.0,)] * len(HEAD_FAULTS)
        faults = [max(channels) for channels in by_fault]
        faults[_BANDWIDTH] = min(by_fault[_BANDWIDTH])  # a subwoofer's channel has no treble
        clipped = faults[0] > 0.5
        share = peak_share(self.sounds[by_fault[0].index(faults[0])].centred) if clipped else 0
        dead_channels = sum(dead << channel for channel, dead in enumerate(self._dead))
        return [*faults, self._level, share, dead_channels, self._corrupt, *self._edges]


def _edges(sound: Sound) -> list[float]:
    """Digital silence at the start and the end, and the level of the sound next to each."""
    if not len(sound.centred):
        return [len(sound.live) / sound.rate] * 2 + [FLOOR_DB] * 2
    size = round(_EDGE_SECONDS * sound.rate)
    ends = sound.centred[:size], sound.centred[-size:]
    zeros = [int(live.argmax()) / sound.rate for live in (sound.live, sound.live[::-1])]
    return zeros + [_decibels(float(end @ end / len(end)) ** 0.5) for end in ends]


def _decibels(level: float) -> float:
    return max(20 * math.log10(level + 1e-30), FLOOR_DB)
