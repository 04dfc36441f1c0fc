"""Gathers a device's pieces into parts: a clip, or 30 s of one. Each part becomes an event."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from oddear.arrays import Floats, State
from oddear.embed.embedder import Tags
from oddear.pipeline.events import Ending, Event, Track, stable_id
from oddear.pipeline.messages import (
    PART_SECONDS,
    Message,
    Models,
    Piece,
    Position,
    Tracks,
    joined,
    rows_of,
)

# Far less than a frame, and more than the rounding of a time in a clip that runs for years.
_EPSILON_SECONDS = 1e-6
# Every gap cuts a second in two. These keep the event of a shredded clip within a record.
_MAX_SECONDS, _MAX_GAPS = 120, 100
_REMEMBERED_CLIPS = 8


@dataclass
class Part:
    id: str
    device: str
    clip: str
    index: int
    began: float
    file: str | None
    models: Models
    audio: list[int]
    """The partition, first offset and last offset of its audio; `analysis` is of its pieces."""
    analysis: list[int]
    seconds: Floats
    readings: Floats
    windows: Floats = field(default_factory=lambda: np.empty((0, 2)))
    tracks: Tracks = field(default_factory=dict)
    tags: dict[Track, list[Tags]] = field(default_factory=dict)
    scores: dict[Track, Floats] = field(default_factory=dict)
    """`[windows, 3]`, short of any that came during warm-up."""
    gaps: list[list[float]] = field(default_factory=list)
    cut_short: bool = False
    ending: Ending = "part"

    @property
    def duration_seconds(self) -> float:
        return float(np.diff(self.seconds).sum())

    def add(self, piece: Piece, position: Position, gaps: list[list[float]]) -> None:
        self.audio[2], self.analysis[2] = max(self.audio[2], piece.offset), position.offset
        self.seconds = np.concatenate([self.seconds, piece.seconds])[-_MAX_SECONDS:]
        self.readings = np.concatenate([self.readings, piece.readings])[-_MAX_SECONDS:]
        self.gaps = (self.gaps + gaps)[:_MAX_GAPS]
        self.windows = np.concatenate([self.windows, piece.windows])
        self.tracks = joined([self.tracks, piece.tracks])
        for track, tags in piece.tags.items():
            self.tags.setdefault(track, []).extend(tags)


@dataclass
class Clip:
    """What outlasts a part."""

    began: float
    latest_offset: int
    sent: float
    heard_until: float | None
    """How far its seconds reach; `None` where the next may start anywhere without a gap."""
    windows_until: float = 0
    audio_seconds: float = 0
    sending_seconds: float = 0
    """How long the device has been at it, by its own clock."""
    recent: State = field(default_factory=dict)
    """The latest scores and readings, which alerts go by."""
    part: Part | None = None


@dataclass(frozen=True)
class Growth:
    """A part has gained this piece, less what it had already, and these gaps."""

    clip: Clip
    part: Part
    piece: Piece
    gaps: list[list[float]]


class Parts:
    """One device's open clips."""

    def __init__(self) -> None:
        self.open: dict[str, Clip] = {}
        self._ended: dict[str, float] = {}

    def awaits(self, piece: Piece) -> bool:
        """Whether this piece is about a clip that is open, and has had nothing since."""
        clip = self.open.get(_key(piece))
        return clip is not None and clip.latest_offset <= piece.offset

    def take(self, piece: Piece, position: Position) -> Iterator[Growth | Part]:
        """Yields each part as it grows, and by itself once it is complete."""
        key = _key(piece)
        if piece.fresh:
            yield from self._close(key, "replaced")
            self._ended.pop(key, None)
        if key not in self.open:
            # A stream may be joined anywhere; only a clip's first part should start at 0.
            from_start = not piece.fresh and piece.part == 0
            until = self._ended.get(key, 0.0 if from_start else None)
            self.open[key] = Clip(piece.began, 0, piece.sent, until, until or 0)
        clip = self.open[key]
        clip.sending_seconds += max(0, piece.sent - clip.sent)
        clip.latest_offset, clip.sent = piece.offset, piece.sent

        piece = _after(piece, clip.heard_until or 0, clip.windows_until)
        if len(piece.seconds) or len(piece.windows):
            if clip.part and (clip.part.index, clip.part.models) != (piece.part, piece.models):
                yield from _complete(clip, "part")
            yield _grow(clip, piece, position)
        if clip.part and piece.cut_short:
            clip.part.cut_short = True
        if piece.ending:
            yield from self._close(key, piece.ending)
        elif clip.part and (clip.heard_until or 0) >= (clip.part.index + 1) * PART_SECONDS:
            yield from _complete(clip, "part")

    def close_all(self, ending: Ending) -> list[Part]:
        return [part for key in list(self.open) for part in self._close(key, ending)]

    def unscore(self) -> None:
        """Drops scores from a baseline that is no more."""
        for clip in self.open.values():
            clip.recent.clear()
            if clip.part:
                clip.part.scores.clear()

    def state(self) -> State:
        clips = {k: vars(c) | {"part": c.part and vars(c.part)} for k, c in self.open.items()}
        return {"open": clips, "ended": self._ended}

    @classmethod
    def restore(cls, state: State) -> Parts:
        parts = cls()
        for key, clip in state["open"].items():
            parts.open[key] = Clip(**clip | {"part": clip["part"] and Part(**clip["part"])})
        parts._ended = state["ended"]
        return parts

    def _close(self, key: str, ending: Ending) -> Iterator[Part]:
        if clip := self.open.pop(key, None):
            self._ended.pop(key, None)
            self._ended[key] = clip.heard_until or 0
            if len(self._ended) > _REMEMBERED_CLIPS:
                del self._ended[next(iter(self._ended))]
            yield from _complete(clip, ending)


def tracks_of(event: Event, messages: Iterable[Message]) -> Tracks:
    """An event's vectors, from the messages at its `analysis` location."""
    tracks: Tracks = {}
    until = 0.0
    for message in messages:
        if (
            isinstance(message, Piece)
            and (message.device, message.clip) == (event.device, event.clip)
            and (message.part, message.models) == (event.part, event.models)
            and event.audio is not None
            and message.partition == event.audio.partition
            and event.audio.first_offset <= message.offset <= event.audio.last_offset
            and len((piece := _after(message, 0, until)).windows)
        ):
            tracks = joined([tracks, piece.tracks])
            until = piece.windows[-1, 1]
    return tracks


def _key(piece: Piece) -> str:
    return f"{piece.partition}/{piece.clip}"


def _after(piece: Piece, seconds_until: float, windows_until: float) -> Piece:
    """The piece without the seconds and windows that end by these times."""
    seconds = int((piece.seconds[:, 1] <= seconds_until + _EPSILON_SECONDS).sum())
    windows = int((piece.windows[:, 1] <= windows_until + _EPSILON_SECONDS).sum())
    if not seconds and not windows:
        return piece
    return replace(
        piece,
        seconds=piece.seconds[seconds:],
        readings=piece.readings[seconds:],
        windows=piece.windows[windows:],
        tracks=rows_of(piece.tracks, slice(windows, None)) if windows < len(piece.windows) else {},
        tags={track: tags[windows:] for track, tags in piece.tags.items()},
    )


def _grow(clip: Clip, piece: Piece, position: Position) -> Growth:
    if clip.part is None:
        place = piece.origin, piece.partition, piece.offset, piece.order
        clip.part = Part(
            id=stable_id(piece.device, piece.clip, piece.part, *place),
            device=piece.device,
            clip=piece.clip,
            index=piece.part,
            began=clip.began,
            file=piece.file,
            models=piece.models,
            audio=[piece.partition, piece.first_offset, piece.offset],
            analysis=[position.partition, position.offset, position.offset],
            seconds=piece.seconds[:0].copy(),
            readings=piece.readings[:0].copy(),
        )
    gaps = []
    for start, end in piece.seconds.tolist():
        if clip.heard_until is not None and start > clip.heard_until + _EPSILON_SECONDS:
            gaps.append([clip.heard_until, start])
        clip.heard_until = end
        clip.audio_seconds += end - start
    if len(piece.windows):
        clip.windows_until = float(piece.windows[-1, 1])
    clip.part.add(piece, position, gaps)
    return Growth(clip, clip.part, piece, gaps)


def _complete(clip: Clip, ending: Ending) -> Iterator[Part]:
    part, clip.part = clip.part, None
    if part and len(part.seconds):
        part.ending = ending
        yield part
