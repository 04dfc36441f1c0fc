"""Writes records, and does not return until Kafka has them."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from oddear.kafka.connection import explain, producer_config
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import MAX_WINDOWS_RECORD_BYTES


class Outgoing(NamedTuple):
    topic: str
    key: str | None
    value: bytes | None
    partition: int = -1
    """By default, the key's."""


class Outbox:
    """For any number of threads. Unlike Faust's producer, it keeps order and outlasts an outage.

    A `patient` one waits for ever; any other gives up after `connect_seconds`.
    """

    def __init__(self, settings: KafkaSettings, *, patient: bool) -> None:
        self._settings = settings
        self._producer = Producer(
            producer_config(settings)
            | {
                "message.timeout.ms": 0 if patient else int(settings.connect_seconds * 1000),
                "message.max.bytes": MAX_WINDOWS_RECORD_BYTES,
                "linger.ms": 1,
                "socket.nagle.disable": True,
            }
        )
        self._closed = False
        self._poller = threading.Thread(target=self._poll, name="outbox", daemon=True)
        self._poller.start()

    def send(self, records: Iterable[Outgoing]) -> list[Future[int]]:
        """Each future gives a record's offset, or raises `OddearError` if Kafka refused it."""
        futures: list[Future[int]] = []
        for topic, key, value, partition in records:
            futures.append(Future())
            report = partial(self._report, futures[-1], topic)
            try:
                self._producer.produce(topic, value, key, partition, on_delivery=report)
            except KafkaException as error:
                raise explain(self._settings, error.args[0], topic) from None
        return futures

    def deliver(self, records: Iterable[Outgoing]) -> list[int]:
        return [future.result() for future in self.send(records)]

    def close(self) -> None:
        self._closed = True
        self._poller.join()

    def _report(
        self, future: Future[int], topic: str, error: KafkaError | None, message: Message
    ) -> None:
        if error is None:
            future.set_result(message.offset() or 0)
        else:
            future.set_exception(explain(self._settings, error, topic))

    def _poll(self) -> None:
        while not self._closed:
            self._producer.poll(0.2)
