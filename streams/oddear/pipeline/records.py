"""Reads a record of `oddear.audio`, as the contract describes it."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from oddear.arrays import Floats
from oddear.audio.decode import Audio, open_audio
from oddear.audio.limits import MAX_CHANNELS, MAX_NAME_BYTES, MAX_RATE, MIN_RATE, most_file_frames
from oddear.audio.pcm import ENCODINGS, decode_pcm
from oddear.errors import BadAudioError
from oddear.pipeline.events import Location, Rejection, stable_id
from oddear.pipeline.messages import Position

MAX_RECORD_BYTES = 64 * 2**20
MAX_CLIP_SECONDS = 100 * 365 * 86_400

_HEADERS = {"encoding", "clip", "rate", "channels", "offset", "last", "cut_short", "group", "time"}
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


class UnusableError(BadAudioError):
    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    timestamp: float
    """In seconds since 1970."""
    position: Position


class UnreadableRecord(Record):
    """A header's name is not UTF-8, so no client gives its headers."""


@dataclass(frozen=True)
class Pcm:
    encoding: str
    rate: int
    channels: int


@dataclass(frozen=True)
class Chunk:
    """Raw PCM, behind the interface of an open file."""

    rate: int
    channels: int
    samples: Floats
    cut_short: bool = False
    duration_seconds: float | None = None

    def blocks(self) -> Iterator[Floats]:
        step = 8 * self.rate
        return (self.samples[at : at + step] for at in range(0, len(self.samples), step))


@dataclass(frozen=True)
class Upload:
    """A whole file, or with `pcm` a chunk, and whose it is."""

    device: str
    group: str
    clip: str
    source: bytes | Path
    position: Position
    began: float
    sent: float
    pcm: Pcm | None = None
    offset: int = 0
    last: bool = True
    cut_short: bool = False
    """The sender found the file behind these chunks to be cut short."""
    file: str | None = None

    @property
    def key(self) -> tuple[int, str, str, str]:
        return self.position.partition, self.group, self.device, self.clip

    @property
    def frames(self) -> int:
        """Of a chunk; a file's are not known before it is decoded."""
        if self.pcm and isinstance(self.source, bytes):
            return len(self.source) // (ENCODINGS[self.pcm.encoding] * self.pcm.channels)
        return 0

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.source) if isinstance(self.source, bytes) else 0

    def open(self) -> AbstractContextManager[Audio | Chunk]:
        if self.pcm and isinstance(self.source, bytes):
            samples = decode_pcm(self.source, self.pcm.encoding, self.pcm.channels)
            return nullcontext(Chunk(self.pcm.rate, self.pcm.channels, samples, self.cut_short))
        return open_audio(self.source)

    def without_audio(self) -> Upload:
        return replace(self, source=b"")


def parse(record: Record) -> Upload:
    """Raises `BadAudioError`, and nothing else, for a record that cannot be used."""
    if isinstance(record, UnreadableRecord):
        raise UnusableError("header", "a header's name is not UTF-8")
    device, value = _text(record.key, "key", "the key"), record.value or b""
    if not device:
        raise UnusableError("key", "it has no key; the key is the device's id")
    if len(value) > MAX_RECORD_BYTES:
        raise UnusableError("size", f"it has {len(value)} bytes; the limit is {MAX_RECORD_BYTES}")
    headers = {
        name.lower(): text
        for name, raw in record.headers
        if name.lower() in _HEADERS and (text := _text(raw, "header", f"the header {name}"))
    }
    pcm, offset, last = None, 0, True
    if "encoding" in headers:
        pcm, last = _pcm(headers), _flag(headers, "last")
        offset = _number(headers, "offset", 0, MAX_CLIP_SECONDS * pcm.rate, default=0)
    if not value and not (pcm and last):
        raise UnusableError("empty", "its value is empty; only a chunk with last=1 may be")
    began = _time(headers) if "time" in headers else None
    if not pcm:
        _refuse_if_long(value)
    return Upload(
        device=device,
        group=headers.get("group", "default"),
        clip=headers.get("clip", "{}-{}".format(*record.position)),
        source=value,
        position=record.position,
        began=record.timestamp - (offset / pcm.rate if pcm else 0) if began is None else began,
        sent=record.timestamp,
        pcm=pcm,
        offset=offset,
        last=last,
        cut_short=_flag(headers, "cut_short"),
    )


def reject(record: Record, topic: str, origin: str, cause: str, reason: str) -> Rejection:
    """It names the device and clip, as far as even an unusable record shows them."""
    clip = next((raw for name, raw in record.headers if name.lower() == "clip"), None)
    device, clip_id = (
        raw[:MAX_NAME_BYTES].decode(errors="replace") if raw else None for raw in (record.key, clip)
    )
    partition, offset = record.position
    return Rejection(
        id=stable_id(origin, partition, offset),
        device=device,
        clip=clip_id,
        cause=cause,
        reason=reason,
        record=Location(topic=topic, partition=partition, first_offset=offset, last_offset=offset),
    )


def _text(raw: bytes | None, cause: str, what: str) -> str:
    if raw and len(raw) > MAX_NAME_BYTES:
        raise UnusableError(cause, f"{what} has {len(raw)} bytes; the limit is {MAX_NAME_BYTES}")
    try:
        return (raw or b"").decode()
    except UnicodeDecodeError:
        raise UnusableError(cause, f"{what} is not UTF-8 text") from None


def _pcm(headers: dict[str, str]) -> Pcm:
    if (encoding := headers["encoding"].strip().lower()) not in ENCODINGS:
        raise UnusableError(
            "header",
            f"the header encoding is {headers['encoding']!r}; use one of {', '.join(ENCODINGS)}, "
            "or leave it out for a whole file",
        )
    for name in ("clip", "rate"):
        if name not in headers:
            raise UnusableError("header", f"a chunk of PCM needs the header {name}")
    rate = _number(headers, "rate", MIN_RATE, MAX_RATE, default=0)
    return Pcm(encoding, rate, _number(headers, "channels", 1, MAX_CHANNELS, default=1))


def _number(headers: dict[str, str], name: str, low: int, high: int, *, default: int) -> int:
    if name not in headers:
        return default
    digits = re.fullmatch(r"([0-9]+)(\.0+)?", headers[name].strip())
    if digits and low <= int(digits[1]) <= high:
        return int(digits[1])
    raise UnusableError(
        "header",
        f"the header {name} is {headers[name]!r}; it must be a whole number from {low} to {high}",
    )


def _flag(headers: dict[str, str], name: str) -> bool:
    if (flag := _FLAGS.get(headers.get(name, "0").strip().lower())) is None:
        raise UnusableError("header", f"the header {name} is {headers[name]!r}; use 1 or 0")
    return flag


def _time(headers: dict[str, str]) -> float:
    problem = f"the header time is {headers['time']!r}; write it like 2027-01-31T08:15:00Z"
    try:
        time = datetime.fromisoformat(headers["time"].strip().upper())
    except ValueError:
        raise UnusableError("header", problem) from None
    if time.tzinfo is None:
        raise UnusableError("header", f"{problem}, with its time zone")
    return time.timestamp()


def _refuse_if_long(file: bytes) -> None:
    """Decodes it, since a header can lie, and decoding costs little beside the models."""
    with open_audio(file) as audio:
        limit = most_file_frames(audio.rate, audio.channels)
        frames = 0
        for block in audio.blocks(8):
            if (frames := frames + len(block)) > limit:
                raise UnusableError(
                    "length",
                    f"it decodes to more than {limit / audio.rate:.0f} s; send it as chunks",
                )
