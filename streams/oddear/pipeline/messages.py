"""What the judge folds over: analysed audio, and everything else that may change a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple, get_args

import numpy as np

from oddear.arrays import Floats, State, Views
from oddear.embed.embedder import Tags
from oddear.packing import pack, unpack
from oddear.pipeline.events import Ending, Track

FORMAT_VERSION = 1
PART_SECONDS = 30

Models = dict[str, str]
"""All that decides what a vector means: each model's version, and the window settings."""

type Tracks = dict[Track, Views]
LabelName = Literal["normal", "rare", "anomaly"]


def differences(stored: Models, ours: Models) -> list[str]:
    """In words; empty when the vectors may be mixed. Health has no bearing on them."""
    return [
        f"{name} was {stored.get(name, 'not used')} and is now {ours.get(name, 'not used')}"
        for name in sorted((stored.keys() | ours.keys()) - {"health"})
        if stored.get(name) != ours.get(name)
    ]


def rows_of(tracks: Tracks, rows: slice) -> Tracks:
    return {track: {n: v[rows] for n, v in views.items()} for track, views in tracks.items()}


def joined(runs: Iterable[Tracks]) -> Tracks:
    """The windows of each run in turn, as a copy."""
    filled = [run for run in runs if run]
    return {
        track: {name: np.concatenate([run[track][name] for run in filled]) for name in views}
        for track, views in (filled[0] if filled else {}).items()
    }


class Position(NamedTuple):
    partition: int
    offset: int


@dataclass
class Piece:
    """What one audio record added to one part of one clip. It may be no more than an opening."""

    device: str
    clip: str
    part: int
    origin: str
    """Names the audio topic's incarnation, within which offsets only grow."""
    partition: int
    offset: int
    order: int
    """Sorts the pieces of one record, alike in any replay."""
    first_offset: int
    """The earliest record whose audio this piece draws on."""
    began: float
    """When the clip began, in seconds since 1970."""
    sent: float
    """The record's timestamp, by the device's clock."""
    heard: float
    """When it was analysed, by the worker's clock."""
    fresh: bool
    """The first piece of a clip that starts over, though one of its id may be open."""
    ending: Ending | None
    cut_short: bool
    file: str | None
    models: Models
    seconds: Floats
    """`[seconds, 2]`: the start and end of the new audio that each reading covers."""
    readings: Floats
    """`[seconds, READINGS]`"""
    windows: Floats
    """`[windows, 2]`: each window's start and end."""
    tracks: Tracks
    """Empty where there are no windows."""
    tags: dict[Track, list[Tags]]

    @property
    def is_abandonment(self) -> bool:
        """The worker gave up on the clip; no record of the device's caused this piece."""
        return self.ending in ("timeout", "evicted")


@dataclass
class Label:
    """A reviewer's word on an event; `None` takes back the one before."""

    event: str
    device: str
    label: LabelName | None
    models: Models
    tracks: Tracks
    """The event's windows, which `normal` and `rare` admit to the bank."""


@dataclass
class Seed:
    """A known-good clip, to be learned and not judged."""

    id: str
    device: str
    seconds: float
    models: Models
    tracks: Tracks


@dataclass
class Freeze:
    frozen: bool


@dataclass
class Reset:
    """Forget what is normal."""

    models: Models = field(default_factory=dict)
    """Those of the new baseline; if empty, the next audio's."""


@dataclass
class Accept:
    """The device's present sound, and its present faults, are normal."""

    device: str


@dataclass
class Forget:
    """Remove all that the group knows of a device, and stop waiting for it."""

    device: str


@dataclass
class Mute:
    """No alert fires for the device, or with `None` the group, until then (seconds since 1970)."""

    device: str | None
    until: float


@dataclass
class Tick:
    """All audio sent before `now` has been judged, so whoever is silent really is."""

    now: float


Message = Piece | Label | Seed | Freeze | Reset | Accept | Forget | Mute | Tick
_KINDS = {kind.__name__: kind for kind in get_args(Message)}


def as_state(message: Message) -> State:
    values = {field.name: getattr(message, field.name) for field in fields(message)}
    return {"kind": type(message).__name__, **values}


def from_state(state: State) -> Message:
    values = dict(state)
    message: Message = _KINDS[values.pop("kind")](**values)
    return message


def encode(messages: list[Message], limit_bytes: int = 900_000) -> list[bytes]:
    """One group's messages, in order, in as few records as fit the limit."""
    packed = pack({"version": FORMAT_VERSION, "messages": [as_state(m) for m in messages]})
    if len(packed) <= limit_bytes or len(messages) == 1:
        return [packed]
    half = len(messages) // 2
    return encode(messages[:half], limit_bytes) + encode(messages[half:], limit_bytes)


def decode(record: bytes) -> list[Message]:
    """Raises `ValueError` for anything that `encode` did not write."""
    state = unpack(record)
    if (version := state.get("version")) != FORMAT_VERSION:
        raise ValueError(f"its format version is {version}, and this oddear reads {FORMAT_VERSION}")
    try:
        return [from_state(message) for message in state["messages"]]
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a list of messages: {error}") from error
