"""Analyses recordings once, and plays them to a judge in any order, as any device."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from oddear.arrays import Floats, Ints, Views
from oddear.audio.decode import open_audio
from oddear.audio.files import find_audio
from oddear.audio.resample import resample
from oddear.detect.offline import conclude_all
from oddear.detect.refits import InlineRefits
from oddear.detect.settings import DetectSettings
from oddear.detect.summary import BaselineSummary
from oddear.detect.verdict import Label as LabelName
from oddear.detect.verdict import Verdict
from oddear.embed.settings import EmbedSettings
from oddear.pipeline.analyse import Analyser
from oddear.pipeline.events import Alert, Event
from oddear.pipeline.judge import Judge
from oddear.pipeline.messages import Label, Message, Piece, Position
from oddear.pipeline.models import load_models
from oddear.pipeline.parts import Part, Parts
from oddear.pipeline.records import Record
from oddear.pipeline.settings import (
    AnalyseSettings,
    HealthSettings,
    JudgeSettings,
    SeparateSettings,
)

RATE = 16_000
HERE = Position(0, 0)
SCENES = {
    "gear": ["gear/normal"],
    "machine": ["machine"],
    "outdoor": ["ambient"],
    "fleet": [
        f"esc50/{name}"
        for name in ("crackling_fire", "rain", "sea_waves", "helicopter", "clock_tick")
    ],
}

Heard = list[Piece]
"""One analysed clip."""


class Studio:
    def __init__(self, audio: Path, embedder: str = "texture") -> None:
        self._audio = audio
        self._heard: dict[bytes, Heard] = {}
        embed = EmbedSettings(embedder=embedder)
        self._listener = load_models(embed, HealthSettings(), SeparateSettings())
        self.recordings, self.scene = cache(self._recordings), cache(self._scene)
        self.stream = cache(self._stream)

    def _recordings(self, name: str) -> list[Floats]:
        """Of a scene or a folder: mono, at half level so that a mix or a gain does not clip."""
        found = []
        for path in find_audio(self._audio / folder for folder in SCENES.get(name, [name])):
            with open_audio(path) as audio:
                mono = np.concatenate(list(audio.blocks())).mean(axis=1)
                found.append(resample(mono, audio.rate, RATE) / 2)
        return found

    def cuts(self, name: str, seconds: int = 5) -> list[Floats]:
        size = seconds * RATE
        return [
            x[at : at + size]
            for x in self.recordings(name)
            for at in range(0, len(x) - size + 1, size)
        ]

    def _scene(self, name: str) -> list[Heard]:
        return self.hear_all(self.cuts(name))

    def _stream(self, name: str) -> list[Heard]:
        return [self.hear(recording, live=True) for recording in self.recordings(name)]

    def hear_all(self, clips: Iterable[Floats]) -> list[Heard]:
        found = []
        for clip in clips:
            if (key := hashlib.sha256(clip.tobytes()).digest()) not in self._heard:
                self._heard[key] = self.hear(clip)
            found.append(self._heard[key])
        return found

    def hear(self, samples: Floats, *, live: bool = False) -> Heard:
        """As one chunk, or `live` as one a second."""
        step, records = RATE if live else len(samples), []
        for at in range(0, len(samples), step):
            last = int(at + step >= len(samples))
            said = {"encoding": "f32le", "clip": "c", "rate": RATE, "offset": at, "last": last}
            headers = [(name, str(value).encode()) for name, value in said.items()]
            value = samples[at : at + step].astype("<f4").tobytes()
            records.append(Record(b"d", value, headers, 0, Position(0, at)))
        batches = Analyser(self._listener, AnalyseSettings()).take(records, 0)
        return [piece for batch in batches for piece in batch.pieces["default"]]


_offsets = count()


def _as_new(clip: Heard, device: str) -> Heard:
    name = f"clip-{(first := next(_offsets))}"
    return [
        replace(piece, device=device, clip=name, offset=next(_offsets), first_offset=first)
        for piece in clip
    ]


class Group:
    """The judge that a worker runs, with no broker."""

    def __init__(self, **detect: float) -> None:
        self.judge = Judge("default", JudgeSettings(), DetectSettings(**detect), InlineRefits())
        self.fired: list[tuple[Alert, float]] = []
        """Each alert, and how far into its clip it fired."""

    def play(self, clips: Iterable[Heard], device: str = "a") -> list[Event]:
        events = []
        for piece in (piece for clip in clips for piece in _as_new(clip, device)):
            for said in self.judge.take([piece], HERE):
                if isinstance(said, Event):
                    events.append(said)
                elif said.state == "firing":
                    self.fired.append((said, float(piece.seconds.max(initial=0))))
        return events

    @property
    def summary(self) -> BaselineSummary:
        return self.judge.summary().baselines["mix"]

    def tell(self, command: Message) -> None:
        self.judge.take([command], HERE)

    def label(self, event: Event, clip: Heard, label: LabelName | None) -> None:
        [part] = _parts([clip])
        self.tell(Label(event.id, event.device, label, part.models, part.tracks))


def _parts(clips: Iterable[Heard]) -> list[Part]:
    parts = Parts()
    steps = (step for clip in clips for p in _as_new(clip, "a") for step in parts.take(p, HERE))
    return [step for step in steps if isinstance(step, Part)]


def stacked(clips: list[Heard], first_source: int = 1) -> tuple[Views, Ints]:
    views = [part.tracks["mix"] for part in _parts(clips)]
    sources = np.repeat(np.arange(len(views)), [len(own["texture"]) for own in views])
    return {
        name: np.concatenate([own[name] for own in views]) for name in views[0]
    }, sources + first_source


def scan(
    clips: list[Heard], known_good: list[Heard] | None = None, **detect: float
) -> list[Verdict]:
    """The detector's verdicts in `oddear scan` without `--online`."""
    baseline = stacked(known_good, 10**9) if known_good else None
    return list(conclude_all(*stacked(clips), DetectSettings(**detect), baseline).values())


def gained(samples: Floats, decibels: float | Floats) -> Floats:
    return (samples * 10 ** (np.asarray(decibels) / 20)).astype(np.float32)


def mixed(background: Floats, sound: Floats, start_seconds: float, decibels: float = 0) -> Floats:
    """Adds the sound at that level against the background's."""
    at = int(start_seconds * RATE)
    sound, mix = sound[: len(background) - at], background.copy()
    mix[at : at + len(sound)] += gained(sound * background.std() / sound.std(), decibels)
    return mix


def loudest(sound: Floats, seconds: float) -> Floats:
    size = min(int(seconds * RATE), len(sound))
    energy = np.cumsum(np.pad(sound, (1, 0)).astype(float) ** 2)
    at = int(np.argmax(energy[size:] - energy[:-size]))
    return sound[at : at + size]
