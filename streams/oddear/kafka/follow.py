"""Reads every partition of some topics, without joining a consumer group."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from oddear.kafka.connection import check_connection, client_config, explain
from oddear.kafka.settings import KafkaSettings

_log = logging.getLogger(__name__)

_DISCOVERY_SECONDS = 3
_FINAL = (KafkaError._AUTHENTICATION, KafkaError.TOPIC_AUTHORIZATION_FAILED)

type Partition = tuple[str, int]


class Follower:
    """Topics and partitions that appear later are read from their start. Outages are ridden out."""

    def __init__(
        self,
        settings: KafkaSettings,
        topics: Iterable[str],
        *,
        since: datetime | None = None,
        group: str,
    ) -> None:
        self._settings, self._topics = settings, list(topics)
        cluster = check_connection(settings, self._topics)
        self.missing = [topic for topic in self._topics if topic not in cluster.topics]
        self.unreachable = False
        self._final: KafkaError | None = None
        self.consumer = Consumer(
            client_config(settings)
            | {
                "group.id": f"{settings.topic_prefix}.{group}",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 200,
                "error_cb": self._on_error,
            }
        )
        try:
            partitions = self._partitions(settings.connect_seconds)
            self.ends = self._offsets(partitions, OFFSET_END)
            """Where each partition ended when reading began."""
            moment = OFFSET_BEGINNING if since is None else round(since.timestamp() * 1000)
            found = self._offsets(partitions, moment)
        except KafkaException as error:
            self.close()
            raise explain(settings, error.args[0]) from None
        starts = {p: end if found[p] < 0 else found[p] for p, end in self.ends.items()}
        self._behind = {p for p, end in self.ends.items() if starts[p] < end}
        self.consumer.assign([TopicPartition(*p, start) for p, start in starts.items()])
        self._discovered = time.monotonic()

    @property
    def caught_up(self) -> bool:
        """Whether all that was there at the start has been read."""
        return not self._behind

    def poll(self, seconds: float) -> list[Message]:
        """The records that have arrived, waiting this long for the first."""
        if time.monotonic() - self._discovered > _DISCOVERY_SECONDS:
            self._discover()
        first = self.consumer.poll(seconds)
        records = []
        for message in [] if first is None else [first, *self.consumer.consume(500, 0)]:
            partition, error = partition_of(message), message.error()
            if error is None:
                records.append(message)
                if (message.offset() or 0) + 1 >= self.ends[partition]:
                    self._behind.discard(partition)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._behind.discard(partition)
            else:
                self._on_error(error)
        if self._final is not None:
            raise explain(self._settings, self._final)
        return records

    def close(self) -> None:
        self.consumer.close()

    def _partitions(self, seconds: float) -> list[Partition]:
        return [
            (topic, number)
            for topic in self._topics
            for number in self.consumer.list_topics(topic, seconds).topics[topic].partitions
        ]

    def _offsets(self, partitions: list[Partition], moment: int) -> dict[Partition, int]:
        """Of the first record at or after a time in milliseconds, or of either end; else -1."""
        if not partitions:
            return {}
        asked = [TopicPartition(*partition, moment) for partition in partitions]
        answers = self.consumer.offsets_for_times(asked, self._settings.connect_seconds)
        for answer in answers:
            if answer.error is not None:
                raise KafkaException(answer.error)
        return {(answer.topic, answer.partition): answer.offset for answer in answers}

    def _discover(self) -> None:
        with suppress(KafkaException):  # `_on_error` tells of an outage.
            if new := [
                partition for partition in self._partitions(1) if partition not in self.ends
            ]:
                self.consumer.incremental_assign(
                    [TopicPartition(*p, OFFSET_BEGINNING) for p in new]
                )
                self.ends |= dict.fromkeys(new, 0)
            if self.unreachable:
                self.unreachable = False
                _log.warning("Kafka at %s is answering again", self._settings.brokers)
        self._discovered = time.monotonic()

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in _FINAL or error.fatal():
            self._final = error
        elif error.code() == KafkaError._ALL_BROKERS_DOWN and not self.unreachable:
            self.unreachable = True
            _log.warning("Kafka at %s is not answering; retrying", self._settings.brokers)


def partition_of(message: Message) -> Partition:
    return message.topic() or "", message.partition() or 0
