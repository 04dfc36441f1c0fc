"""Reads the records at a location that an event names."""

from collections.abc import Iterator
from typing import Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from oddear.errors import OddearError
from oddear.kafka.connection import client_config, explain
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Location
from oddear.pipeline.messages import Position
from oddear.pipeline.records import Record

_GONE = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._AUTO_OFFSET_RESET,
)


class ExpiredError(OddearError):
    """Kafka no longer holds the records, so trying again is of no use."""


class Fetcher:
    """For one thread at a time. It joins no consumer group, and commits nothing."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._consumer = Consumer(
            client_config(settings)
            | {
                "group.id": f"{settings.topic_prefix}.review",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                # Reading ahead of a short range is waste, and delays the next range.
                "queued.max.messages.kbytes": 4096,
                "fetch.wait.max.ms": 10,
                "fetch.queue.backoff.ms": 10,
            }
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def records(self, location: Location) -> Iterator[Record]:
        """Raises `ExpiredError`, or `OddearError` where Kafka may do better later."""
        place = TopicPartition(location.topic, location.partition, location.first_offset)
        try:
            start, end = self._consumer.get_watermark_offsets(place, self._settings.connect_seconds)
            if not start <= location.first_offset <= location.last_offset < end:
                raise ExpiredError(f"{location.topic} no longer holds the records")
            self._consumer.assign([place])
            try:
                while (message := self._next()) and (message.offset() or 0) <= location.last_offset:
                    yield record_of(message)
                    if message.offset() == location.last_offset:
                        break
            finally:
                self._consumer.unassign()
        except KafkaException as error:
            if error.args[0].code() in _GONE:
                raise ExpiredError(f"{location.topic} no longer holds the records") from None
            raise explain(self._settings, error.args[0], location.topic) from None

    def _next(self) -> Message | None:
        message = self._consumer.poll(self._settings.connect_seconds)
        error = KafkaError(KafkaError._TIMED_OUT) if message is None else message.error()
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        return None if error else message


def record_of(message: Message) -> Record:
    position = Position(message.partition() or 0, message.offset() or 0)
    headers = message.headers() or []
    return Record(message.key(), message.value(), headers, message.timestamp()[1] / 1000, position)  # type: ignore[arg-type]
