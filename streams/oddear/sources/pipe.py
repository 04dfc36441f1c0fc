"""Audio that arrives as bytes and cannot be rewound: standard input, or an HTTP body."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from oddear.arrays import Floats
from oddear.audio.decode import Audio, open_container
from oddear.audio.framing import Extent, extent
from oddear.audio.pcm import ENCODINGS
from oddear.errors import BadAudioError
from oddear.kafka.sender import LIVE_CHUNK_SECONDS

_HEAD_BYTES = 512
_TAG_BYTES = 4_096
_MAGICS = (b"RIFF", b"RIFX", b"RF64", b"FORM", b"fLaC", b"OggS", b"ID3\3", b"ID3\4")


@dataclass
class Feed:
    """One connection to a source. An error from `blocks` means that it broke."""

    rate: int
    channels: int
    encoding: str
    blocks: Iterator[Floats] | Iterator[bytes]
    endless: bool | None
    """Whether it is being recorded as it is read; `None` where only its pace can tell."""
    cut_short: bool = False
    """Known once `blocks` is exhausted."""


class Pipe:
    """Keeps an error for later, since one that is raised inside FFmpeg's read is lost."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._held = b""
        self._error: Exception | None = None
        self._taken = 0

    def head(self) -> bytes:
        while len(self._held) < _HEAD_BYTES and (piece := self._next()):
            self._held += piece
        return self._held

    def read(self, size: int) -> bytes:
        held = self._held or self._next()
        self._held = held[size:]
        return held[:size]

    def exceeds(self, size: int) -> bool:
        """Whether it holds more than this many bytes in all, reading on to see."""
        while self._taken <= size and self._next():
            pass
        return self._taken > size

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def _next(self) -> bytes:
        try:
            piece = next(filter(None, self._pieces), b"")
        except Exception as error:
            self._error = error
            return b""
        self._taken += len(piece)
        return piece


def has_header(pipe: Pipe) -> bool:
    return pipe.head().startswith(_MAGICS)


@contextmanager
def decoded(pipe: Pipe, endless: bool | None) -> Iterator[Feed]:
    """Any format that a file may have, if it can be read from front to back."""
    try:
        unset = extent(io.BytesIO(head := pipe.head())) == "unset"
        bytes_say: Extent | None = "unset" if unset or endless else None
        container = open_container(pipe, bytes_say)
    except BadAudioError:
        pipe.check()
        raise

    def blocks() -> Iterator[Floats]:
        try:
            yield from audio.blocks(LIVE_CHUNK_SECONDS)
            feed.cut_short = audio.cut_short
            stated = int.from_bytes(head[4:8], "little")
            if head.startswith(b"RIFF") and not bytes_say and pipe.exceeds(stated + _TAG_BYTES):
                raise BadAudioError(
                    "it goes on past the length in its WAV header, and the rest was not sent; "
                    "save it as a file, which is read to its end"
                )
        finally:
            pipe.check()

    with container:
        audio = Audio(container, bytes_say)
        feed = Feed(audio.rate, audio.channels, audio.encoding, blocks(), endless)
        yield feed


def raw(pipe: Pipe, rate: int, channels: int, encoding: str) -> Feed:
    """Bare PCM, which is passed on as it is."""
    frame_bytes = ENCODINGS[encoding] * channels
    size = round(rate * LIVE_CHUNK_SECONDS) * frame_bytes

    def blocks() -> Iterator[bytes]:
        held = b""
        while piece := pipe.read(size - len(held)):
            held += piece
            if len(held) == size:
                yield held
                held = b""
        left_over = len(held) % frame_bytes
        yield held[: len(held) - left_over]
        pipe.check()
        if left_over:
            raise BadAudioError(
                f"it ended {left_over} byte(s) into a frame; check --encoding and --channels"
            )

    return Feed(rate, channels, encoding, blocks(), endless=None)
