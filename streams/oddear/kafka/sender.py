"""Sends audio to Kafka as the contract's records: whole files, and chunks of PCM."""

import logging
import secrets
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddear.audio.decode import open_audio
from oddear.audio.limits import MAX_NAME_BYTES, check_layout, most_file_frames
from oddear.audio.pcm import ENCODINGS, encode_pcm
from oddear.errors import BadAudioError, OddearError
from oddear.kafka.delivery import Delivery, NotDeliveredError
from oddear.kafka.settings import KafkaSettings

_log = logging.getLogger(__name__)

BUFFER_MEGABYTES = 64
OUTAGE_SECONDS = 60.0
MAX_RECORD_BYTES = 900_000
LIVE_CHUNK_SECONDS = 0.25


class Sender:
    """Leaving its `with` block waits for Kafka, and raises `NotDeliveredError` for any loss.

    Use it from one thread. Through an outage it buffers up to `buffer_megabytes`; a call that has
    to wait gives up after `outage_seconds` without progress.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        *,
        buffer_megabytes: float = BUFFER_MEGABYTES,
        outage_seconds: float = OUTAGE_SECONDS,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self.max_record_bytes = max_record_bytes
        self.delivery = Delivery(
            settings, int(buffer_megabytes * 2**20), max_record_bytes, outage_seconds
        )
        self.dropped_seconds = 0.0
        """Live audio for which the buffer had no room."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            # One bad file, or a mistake of the caller's, must not cost the clips before it.
            if not isinstance(error, NotDeliveredError | KeyboardInterrupt):
                self.flush()
        finally:
            self.delivery.abandon()
        if self.dropped_seconds and error is None:
            raise NotDeliveredError(
                f"{self.dropped_seconds:.1f} s of live audio were not delivered, because Kafka "
                "fell behind by more than --buffer-megabytes"
            )

    def flush(self) -> None:
        """Waits until Kafka has everything that was sent so far."""
        self.delivery.flush()

    def send_file(
        self,
        path: Path | str,
        device: str,
        *,
        group: str = "default",
        clip: str | None = None,
        began: datetime | None = None,
        realtime: bool = False,
    ) -> str:
        """One clip: a record if it fits, else chunks of the same samples. Returns the clip's id."""
        path = Path(path)
        clip = clip or new_clip_id(path.name)
        try:
            if not realtime and (content := self._as_one_record(path)):
                self.delivery.put(_key(device), content, _headers(group, clip, began))
                return clip
            with open_audio(path) as audio:
                stream = self.stream(
                    device,
                    audio.rate,
                    audio.channels,
                    audio.encoding,
                    group=group,
                    clip=clip,
                    began=began,
                )
                blocks = audio.blocks(LIVE_CHUNK_SECONDS if realtime else 5)
                block = next(blocks)
                for following in blocks:
                    stream.write(block)
                    if realtime:
                        stream.wait_until_due()
                    block = following
                stream.close(block, cut_short=audio.cut_short)
                if realtime:
                    stream.wait_until_due()
        except BadAudioError as error:
            raise BadAudioError(f"{path}: {error}") from error
        return clip

    def send_samples(
        self,
        samples: NDArray[Any],
        rate: int,
        device: str,
        *,
        group: str = "default",
        clip: str | None = None,
        began: datetime | None = None,
    ) -> str:
        """One clip, from samples as `Stream.write` takes them. Returns the clip's id."""
        if not samples.size:
            raise BadAudioError("there are no samples to send")
        channels = samples.shape[1] if samples.ndim == 2 else 1
        encoding = "s16le" if samples.dtype == np.int16 else "f32le"
        stream = self.stream(device, rate, channels, encoding, group=group, clip=clip, began=began)
        stream.close(samples)
        return stream.clip

    def stream(
        self,
        device: str,
        rate: int,
        channels: int = 1,
        encoding: str = "f32le",
        *,
        group: str = "default",
        clip: str | None = None,
        began: datetime | None = None,
        live: bool | None = False,
    ) -> Stream:
        """A clip of any length, written a piece at a time.

        When the buffer is full, writes wait; those of a `live` stream are dropped and leave a gap.
        With `live=None`, it is live if it came no faster than real time until the buffer filled.
        """
        check_layout(rate, channels)
        if encoding not in ENCODINGS:
            raise OddearError(f"the encoding {encoding!r} is not one of {', '.join(ENCODINGS)}")
        headers = _headers(group, clip or new_clip_id("stream"), began or datetime.now(UTC))
        return Stream(self, _key(device), headers, rate, channels, encoding, live)

    def _as_one_record(self, path: Path) -> bytes | None:
        with open_audio(path) as audio:
            if path.stat().st_size > self.max_record_bytes:
                return None
            frames = 0
            for block in audio.blocks():
                frames += len(block)
                if frames > most_file_frames(audio.rate, audio.channels):
                    return None
        return path.read_bytes()


class Stream:
    """An open clip. Leaving its `with` block, or `close`, ends it."""

    def __init__(
        self,
        sender: Sender,
        key: bytes,
        headers: dict[str, str],
        rate: int,
        channels: int,
        encoding: str,
        live: bool | None,
    ) -> None:
        self.clip = headers["clip"]
        self.rate, self.channels, self.encoding, self.live = rate, channels, encoding, live
        self.frames = 0
        """The offset of the next frame."""
        self._sender, self._key = sender, key
        self._headers = headers | {
            "encoding": encoding,
            "rate": str(int(rate)),
            "channels": str(channels),
        }
        self._frame_bytes = ENCODINGS[encoding] * channels
        self._opened = time.monotonic()
        self._dropping = self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # After a failure the clip is left open, so that its silence is noticed.
        if error is None:
            self.close()

    def write(self, samples: NDArray[Any] | bytes) -> None:
        """`[frames]` or `[frames, channels]`, as floats within ±1 or signed integers; or PCM."""
        for chunk in self._chunks(samples):
            self._send(chunk)

    def skip(self, seconds: float) -> None:
        """Marks audio that was never heard, which is reported as a dropout of that length."""
        self.frames += max(1, round(seconds * self.rate))

    def wait_until_due(self) -> None:
        """Waits until a microphone would have recorded what has been written."""
        due = self._opened + self.frames / self.rate
        while (left := due - time.monotonic()) > 0:
            self._sender.delivery.poll(0)
            time.sleep(min(left, 0.25))

    def close(self, samples: NDArray[Any] | None = None, *, cut_short: bool = False) -> None:
        """Give it the final samples, where they are known to be final.

        A part that ends on a multiple of 30 s is reported at once, too soon for a `last` after it.
        """
        final = b""
        for chunk in () if samples is None else self._chunks(samples):
            if final:
                self._send(final)
            final = chunk
        if (self.frames or final) and not self._closed:
            ending = {"offset": str(self.frames), "last": "1"}
            if cut_short:
                ending["cut_short"] = "1"
            self._sender.delivery.put(self._key, final, self._headers | ending)
            self.frames += len(final) // self._frame_bytes
        self._closed = True

    def _chunks(self, samples: NDArray[Any] | bytes) -> Iterator[bytes]:
        if self._closed:
            raise OddearError(f"the clip {self.clip} is closed")
        data = samples if isinstance(samples, bytes) else self._encoded(samples)
        if len(data) % self._frame_bytes:
            raise BadAudioError(f"{len(data)} bytes are not whole frames of {self._frame_bytes}")
        size = self._sender.max_record_bytes // self._frame_bytes * self._frame_bytes
        return (data[start : start + size] for start in range(0, len(data), size))

    def _encoded(self, samples: NDArray[Any]) -> bytes:
        if (samples.shape[1:] or (1,)) != (self.channels,):
            raise BadAudioError(
                f"samples of shape {samples.shape} are not [frames, {self.channels}]"
            )
        if samples.dtype in (np.int16, np.int32):
            samples = samples.astype(np.float32) / -np.float32(np.iinfo(samples.dtype).min)
        elif samples.dtype.kind != "f":
            raise BadAudioError(f"samples must be floats, int16 or int32, not {samples.dtype}")
        return encode_pcm(samples, self.encoding)

    def _send(self, chunk: bytes) -> None:
        record = self._key, chunk, self._headers | {"offset": str(self.frames)}
        frames = len(chunk) // self._frame_bytes
        taken = self._sender.delivery.offer(*record)
        if not taken and self.live is None:
            self.live = self.frames / self.rate < 1.1 * (time.monotonic() - self._opened) + 2
        if taken:
            self._dropping = False
        elif not self.live:
            self._sender.delivery.put(*record)
        else:
            if not self._dropping:
                _log.warning("the buffer is full; dropping live audio until Kafka catches up")
            self._dropping = True
            self._sender.dropped_seconds += frames / self.rate
        self.frames += frames


def new_clip_id(name: str) -> str:
    """Recognisable by the name, and different each time."""
    printable = "".join(letter if letter.isprintable() else "_" for letter in name)
    return f"{printable.encode()[:100].decode(errors='ignore')}-{secrets.token_hex(6)}"


def _key(device: str) -> bytes:
    return _checked("device", device).encode()


def _headers(group: str, clip: str, began: datetime | None) -> dict[str, str]:
    headers = {"group": _checked("group", group), "clip": _checked("clip", clip)}
    if began is not None:
        headers["time"] = began.astimezone(UTC).isoformat()
    return headers


def _checked(what: str, name: str) -> str:
    if not (name.strip() and name.isprintable()):
        raise OddearError(f"the {what} must be printable text, not {name!r}")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise OddearError(f"the {what} is longer than {MAX_NAME_BYTES} bytes")
    return name
