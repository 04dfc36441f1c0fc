"""Reads each second of audio: the head's probabilities, and what the hard filters need."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.errors import OddearError
from oddear.health import published
from oddear.health.amplitude import peak_share
from oddear.health.faults import HEAD_FAULTS
from oddear.health.measures import Sound, measure
from oddear.health.readings import FLOOR_DB, READINGS, SILENCE_DB
from oddear.runtime import open_session

__all__ = ["READINGS", "SHIPPED", "Health"]

SHIPPED = Path(__file__).with_name("head.onnx")

_DEAD_BELOW_DB = 50
_EDGE_SECONDS = 0.005
_LARGEST_SAMPLE = 1e10  # room for 32-bit integers saved as floats, and none for overflow
_BANDWIDTH = HEAD_FAULTS.index("bandwidth_loss")


class Health:
    """The fault head. Stateless and thread-safe; each second is read on its own."""

    def __init__(self, model: Path | None = None) -> None:
        """`model` is a retrained head or the published `audio_health.onnx`."""
        path = model or SHIPPED
        try:
            weights = path.read_bytes()
            self._session = open_session(weights)
            inputs = [given.name for given in self._session.get_inputs()]
            self._published = inputs == ["spectrogram"]
            self._hear(Sound.of(np.sin(np.arange(16_000, dtype=np.float32)), 16_000))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise OddearError(
                f"{path} is not a health model: expected one trained by oddear's recipe, or the "
                f"published audio_health.onnx ({error})"
            ) from error
        name = "audio-health-nano" if self._published else "oddear-health"
        self.version = f"{name}-{hashlib.sha256(weights).hexdigest()[:8]}"

    def read(self, seconds: Sequence[tuple[Floats, int]]) -> Floats:
        """`[len(seconds), len(READINGS)]` from `([frames, channels], rate)` of up to 1 s each."""
        rows = [self._read(samples, rate) for samples, rate in seconds]
        return np.array(rows, np.float32).reshape(-1, len(READINGS))

    def _read(self, samples: Floats, rate: int) -> list[float]:
        channels = np.ascontiguousarray(samples.T, np.float32)
        usable = np.abs(channels) < _LARGEST_SAMPLE
        corrupt = not usable.all()
        if corrupt:
            channels = np.where(usable, channels, 0)
        sounds = [Sound.of(channel, rate) for channel in channels]
        levels = [_decibels(sound.level) for sound in sounds]
        level = max(levels)
        loudest = sounds[levels.index(level)]
        dead = [
            own < level - (_DEAD_BELOW_DB if own > SILENCE_DB else _DEAD_BELOW_DB / 2)
            for own in levels
        ]

        # Channels are heard apart: a mix-down would hide one channel's clipping or gaps.
        # Copies of a channel, also in opposite phase, are heard once.
        distinct = {
            (sound.level, abs(sound.offset)): sound
            for sound, own, is_dead in zip(sounds, levels, dead, strict=True)
            if own > SILENCE_DB and sound.measurable and not (is_dead or corrupt)
        }
        heard = np.array([self._hear(sound) for sound in distinct.values()])
        faults, share = np.zeros(len(HEAD_FAULTS)), 0.0
        if distinct:
            faults = heard.max(axis=0)
            faults[_BANDWIDTH] = heard[:, _BANDWIDTH].min()  # a subwoofer channel has no treble
        if faults[0] > 0.5:
            share = peak_share(list(distinct.values())[heard[:, 0].argmax()].centred)
        dead_channels = sum(1 << channel for channel, is_dead in enumerate(dead) if is_dead)
        return [*faults, level, share, dead_channels, corrupt, *_edges(loudest)]

    def _hear(self, sound: Sound) -> Floats:
        if self._published:
            inputs = {"spectrogram": published.spectrogram(sound.samples, sound.rate)}
        else:
            inputs = measure(sound)
        logits = self._session.run(None, {name: value[None] for name, value in inputs.items()})
        logits = logits[0].reshape(len(HEAD_FAULTS) - self._published)
        probabilities = np.zeros(len(HEAD_FAULTS))  # the published model does not hear clicks
        probabilities[: len(logits)] = (1 + np.tanh(logits.astype(float) / 2)) / 2
        return probabilities


def _edges(sound: Sound) -> list[float]:
    """Digital silence at the start and the end, and the level of the sound next to each."""
    if not len(sound.centred):
        return [len(sound.live) / sound.rate] * 2 + [FLOOR_DB] * 2
    size = round(_EDGE_SECONDS * sound.rate)
    ends = sound.centred[:size], sound.centred[-size:]
    zeros = [int(live.argmax()) / sound.rate for live in (sound.live, sound.live[::-1])]
    return zeros + [_decibels(float(end @ end / len(end)) ** 0.5) for end in ends]


def _decibels(level: float) -> float:
    return max(20 * float(np.log10(level + 1e-30)), FLOOR_DB)
