"""Reads a stretch of one partition, outside any consumer group."""

import threading
import time
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from oddear.kafka.connection import client_config, explain
from oddear.kafka.settings import KafkaSettings

_FINAL = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)


class RangeReader:
    """For any number of threads, in turn. One that is not `patient` gives up on an outage."""

    def __init__(self, settings: KafkaSettings, *, patient: bool) -> None:
        self._settings, self._patient = settings, patient
        self._turn = threading.Lock()
        self._consumer = Consumer(
            client_config(settings)
            | {
                "group.id": settings.topic_prefix,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 5,
                "fetch.queue.backoff.ms": 5,
                "fetch.error.backoff.ms": 100,
                "queued.max.messages.kbytes": 8192,
                "socket.nagle.disable": True,
            }
        )

    def read(
        self, topic: str, partition: int, offset: int, take: Callable[[Message], bool]
    ) -> None:
        """Gives `take` each record from `offset` to the present end, while it returns true."""
        with self._turn:
            self._consumer.assign([TopicPartition(topic, partition, offset)])
            try:
                while (record := self._next(topic)) is not None and take(record):
                    pass
            finally:
                self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()

    def _next(self, topic: str) -> Message | None:
        deadline = time.monotonic() + self._settings.connect_seconds
        while self._patient or time.monotonic() < deadline:
            if (message := self._consumer.poll(0.5)) is None:
                continue
            if (error := message.error()) is None:
                return message
            if error.code() == KafkaError._PARTITION_EOF:
                return None
            if error.code() in _FINAL:
                raise explain(self._settings, error, topic)
        raise explain(self._settings, KafkaError(KafkaError._TIMED_OUT))
