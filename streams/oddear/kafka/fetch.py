"""Reads an event's audio and vectors back, from the locations that it names."""

from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import Message

from oddear.errors import BadAudioError
from oddear.kafka.ranges import RangeReader
from oddear.kafka.records import record_of
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Event, Location
from oddear.pipeline.messages import Piece, Tracks, decode
from oddear.pipeline.parts import tracks_of
from oddear.pipeline.records import Upload, parse


class Fetcher:
    """What has expired comes back empty. An `OddearError` means that Kafka may do better later."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._reader = RangeReader(settings, patient=False)

    def uploads(self, event: Event) -> list[Upload]:
        found = []

        def take(message: Message) -> None:
            with suppress(BadAudioError):  # The worker rejected it too.
                upload = parse(record_of(message))
                if (upload.group, upload.clip) == (event.group, event.clip):
                    found.append(upload)

        return found if self._read(event.audio, event.device, take) else []

    def tracks(self, event: Event) -> Tracks:
        found: list[Piece] = []

        def take(message: Message) -> None:
            with suppress(ValueError):
                messages = decode(message.value() or b"")
                found.extend(
                    m for m in messages if isinstance(m, Piece) and m.device == event.device
                )

        return tracks_of(event, found) if self._read(event.analysis, event.group, take) else {}

    def close(self) -> None:
        self._reader.close()

    def _read(self, where: Location | None, key: str, take: Callable[[Message], None]) -> bool:
        """Gives `take` the records that have this key, and says whether the range was whole."""
        if where is None:
            return False
        expected = where.first_offset

        def step(message: Message) -> bool:
            nonlocal expected
            offset = message.offset() or 0
            # Later offsets may be skipped, by the markers of a producer's transactions.
            if expected == where.first_offset != offset or offset > where.last_offset:
                return False
            if message.key() == key.encode():
                take(message)
            expected = offset + 1
            return offset < where.last_offset

        self._reader.read(where.topic, where.partition, where.first_offset, step)
        return expected > where.last_offset
