"""Decodes audio files, as they are read, into float32 blocks."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from oddear.arrays import Floats
from oddear.audio.framing import Extent, extent
from oddear.audio.limits import check_layout
from oddear.errors import BadAudioError

DEMUXERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,ogg,w64,wav,wv"
"""Those that hold their own audio. Playlists and the like name other files and addresses."""

_DECODERS = ",".join(
    [name for name in av.codecs_available if name.startswith(("pcm_", "adpcm_"))]
    + ["aac,ac3,alac,amrnb,amrwb,eac3,flac,g722,g726,gsm_ms,libopus,mp2,mp3float,opus,vorbis"]
    + ["wavpack,wmalossless,wmapro,wmav1,wmav2"]
)
_OPTIONS = {
    "format_whitelist": DEMUXERS,
    "protocol_whitelist": "none",
    # Otherwise opening also decodes cover art and video.
    "codec_whitelist": _DECODERS,
    # Otherwise 10 ms go on searching a 16-bit WAV for a hidden surround bitstream.
    "max_probe_packets": "1",
}
_LOSSY_SLACK_SECONDS = 0.15
_AAC_PADDING_FRAMES = 2_048

# Options are given before the format is known, so some go unused.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=r"oddear\.")


class Audio:
    """The first audio track of an open file or stream."""

    def __init__(self, container: InputContainer, bytes_say: Extent | None = None) -> None:
        if not container.streams.audio:
            raise BadAudioError("it has no audio track")
        self._container, self._stream = container, container.streams.audio[0]
        codec = self._stream.codec_context
        if codec is None or not codec.sample_rate:
            raise BadAudioError("its audio is damaged, or in a codec that oddear cannot decode")
        self.rate: int = codec.sample_rate
        self.channels: int = codec.layout.nb_channels
        check_layout(self.rate, self.channels)
        self.encoding = "s16le" if codec.format and codec.format.bits <= 16 else "f32le"
        """The smaller PCM encoding that holds its samples exactly."""
        if codec.name == "flac":
            codec.options = {"err_detect": "crccheck+explode"}

        self.duration_seconds: float | None = None if bytes_say == "unset" else self._duration()
        """As declared or estimated; good only for showing progress."""
        self.cut_short = bytes_say == "cut"
        """Whether audio is missing or undecodable. Known once `blocks` is exhausted."""
        self._promised_frames = None if bytes_say else self._promise()
        self._packets = container.demux(self._stream)
        self._failed = False
        self._skipped = 0

    def skip_to(self, frame: int) -> int:
        """Call before `blocks`, which then begins at the frame returned: this one or an earlier.

        Only PCM and FLAC can be entered at a known frame; for the rest it is 0.
        """
        exact = self._stream.codec_context.name.startswith(("pcm_", "flac"))
        if frame > 0 and exact and self._container.format.name in ("wav", "aiff", "flac"):
            with suppress(av.FFmpegError):
                self._container.seek(frame, stream=self._stream)
                # These formats count time in frames.
                first = next(self._packets)
                self._packets = chain([first], self._packets)
                self._skipped = frame if first.pts is None else first.pts
        return self._skipped

    def blocks(self, seconds: float = 1.0) -> Iterator[Floats]:
        """`[frames, channels]`, float32, with full scale at 1. Can be read once."""
        done, promised = self._skipped, self._promised_frames
        padded = self._stream.codec_context.name == "aac"
        for block in self._converted(self._frames(), round(seconds * self.rate)):
            if padded and promised and done + len(block) <= promised + _AAC_PADDING_FRAMES:
                block = block[: max(0, promised - done)]
            done += len(block)
            if len(block):
                yield block
        if promised and self._container.format.name in ("flac", "wv", "au"):
            # With every promised frame in hand, a failure was only a tag after the audio.
            self.cut_short = done < promised
        elif self._failed or done < (promised or 0) - _LOSSY_SLACK_SECONDS * self.rate:
            self.cut_short = True
        if not done:
            raise BadAudioError("it holds no audio that can be decoded")

    def _duration(self) -> float | None:
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        if self._container.duration and len(self._container.streams) == 1:
            return self._container.duration / av.time_base - self._start_seconds()
        return None

    def _start_seconds(self) -> float:
        return max(0, self._container.start_time or 0) / av.time_base

    def _promise(self) -> int | None:
        """The length in frames, where the file states it and FFmpeg has not merely guessed."""
        name = self._container.format.name
        # An MP3 states its length in the same header as its encoder's delay.
        guessed = name in ("aac", "amr", "asf") or (name == "mp3" and not self._start_seconds())
        if guessed or not self.duration_seconds:
            return None
        return round(self.duration_seconds * self.rate)

    def _frames(self) -> Iterator[av.AudioFrame]:
        begun = False
        try:
            for packet in self._packets:
                try:
                    frames = self._stream.decode(packet)
                except av.FFmpegError:
                    # A recording of a broadcast may begin in the middle of a frame.
                    self._failed |= begun
                else:
                    begun |= bool(frames)
                    yield from frames
        except av.FFmpegError, IndexError:  # PyAV's IndexError: a track that appears part-way.
            self._failed = True

    def _converted(self, frames: Iterable[av.AudioFrame], size: int) -> Iterator[Floats]:
        """Files that were joined end to end may change their format; the first one's is kept."""
        layout = self._stream.codec_context.layout
        runs = groupby(
            frames, lambda f: (f.sample_rate, f.layout.nb_channels, f.layout.name, f.format.name)
        )
        try:
            for (rate, channels, *_), run in runs:
                check_layout(rate, channels)
                # Left to itself, FFmpeg would mix or reorder channels whose names differ.
                wanted = None if channels == self.channels else layout
                converter = av.AudioResampler("flt", wanted, self.rate, size)
                for frame in run:
                    frame.pts = None
                    yield from map(self._array, converter.resample(frame))
                yield from map(self._array, converter.resample(None))
        except av.FFmpegError, BadAudioError:
            self._failed = True

    def _array(self, frame: av.AudioFrame) -> Floats:
        return np.array(frame.to_ndarray(), np.float32).reshape(-1, self.channels)


@contextmanager
def open_audio(source: Path | bytes) -> Iterator[Audio]:
    """Goes by content alone. A `BadAudioError` gives the cause; the caller adds the name."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_open_nameless(source))
            bytes_say = extent(file)
            file.seek(0)
        except OSError as error:
            raise BadAudioError(f"it cannot be read: {error.strerror}") from error
        yield Audio(stack.enter_context(open_container(file, bytes_say)), bytes_say)


def open_container(file: Any, bytes_say: Extent | None) -> InputContainer:
    """Opens anything with a `read` method, such that FFmpeg can open nothing else."""
    options = _OPTIONS | ({"ignore_length": "1"} if bytes_say == "unset" else {})
    try:
        container: InputContainer = av.open(file, "r", container_options=options)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise BadAudioError(
            "it is not audio in a format that oddear reads, or its header is damaged or missing"
        ) from error
    return container


def _open_nameless(source: Path | bytes) -> BinaryIO:
    """FFmpeg never sees a name, which it might take for a URL or a hint of the format."""
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if source.exists() and not source.is_file():
        raise BadAudioError("it is not a regular file")
    return os.fdopen(os.open(source, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
