"""A producer with a bounded buffer, which accounts for every record that it is given."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from oddear.errors import OddearError
from oddear.kafka.connection import explain, producer_config
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics

_log = logging.getLogger(__name__)

_OUTAGE_NOTICE_SECONDS = 5


class NotDeliveredError(OddearError):
    """Some audio did not reach Kafka."""


class Delivery:
    def __init__(
        self, settings: KafkaSettings, buffer_bytes: int, record_bytes: int, outage_seconds: float
    ) -> None:
        ensure_topics(settings, [settings.audio_topic])
        self._settings, self._outage_seconds = settings, outage_seconds
        self._producer = Producer(
            producer_config(settings)
            | {
                "queue.buffering.max.kbytes": max(buffer_bytes, record_bytes) // 1024 + 1,
                # The broker's limit applies to a batch as it does to a record.
                "batch.size": record_bytes,
                "message.max.bytes": record_bytes + 10_000,
                # Records never expire, so an outage leaves no holes in what is buffered.
                "message.timeout.ms": 0,
                "error_cb": self._on_error,
            }
        )
        self.patient: Callable[[], bool] = lambda: False
        """While this holds, no outage is too long to wait for."""
        self._pending = 0
        self._progressed = time.monotonic()
        self._stalled = False
        self._last_error: KafkaError | None = None
        self._refusal: KafkaError | None = None

    def offer(self, key: bytes, value: bytes, headers: dict[str, str]) -> bool:
        """Buffers a record, unless the buffer is full."""
        self.poll(0)
        try:
            self._producer.produce(
                self._settings.audio_topic,
                value,
                key,
                headers=dict(headers),
                on_delivery=self._on_delivery,
            )
        except BufferError:
            return False
        except KafkaException as error:
            raise self._refused(error.args[0]) from None
        if not self._pending:
            self._progressed = time.monotonic()
        self._pending += 1
        return True

    def put(self, key: bytes, value: bytes, headers: dict[str, str]) -> None:
        """Buffers a record, waiting for room."""
        began = time.monotonic()
        while not self.offer(key, value, headers):
            self._wait(began)

    def flush(self) -> None:
        """Returns once Kafka has acknowledged every record."""
        began = time.monotonic()
        self.poll(0)
        # Ctrl-C can cut a report's callback short, and so leave the count too high.
        while self._pending and len(self._producer):
            self._wait(began)

    def poll(self, seconds: float) -> None:
        """Takes note of acknowledgements; raises if Kafka has refused a record."""
        try:
            self._producer.poll(seconds)
        except KafkaException as error:
            self._refusal = error.args[0]
        if self._refusal is not None:
            raise self._refused(self._refusal)
        stalled = self._pending > 0 and time.monotonic() - self._progressed > _OUTAGE_NOTICE_SECONDS
        if stalled != self._stalled:
            self._stalled = stalled
            news = "is not answering; buffering" if stalled else "is answering again"
            _log.warning("Kafka at %s %s", self._settings.brokers, news)

    def abandon(self) -> None:
        self._producer.purge()
        with suppress(KafkaException):
            self._producer.poll(0)

    def _wait(self, began: float) -> None:
        waited_seconds = time.monotonic() - max(began, self._progressed)
        if waited_seconds > self._outage_seconds and not self.patient():
            error = self._last_error or KafkaError(KafkaError._TIMED_OUT)
            raise NotDeliveredError(
                f"{self._pending} record(s) were not delivered in {self._outage_seconds:g} s "
                f"(--outage-seconds): {explain(self._settings, error)}"
            )
        self.poll(0.1)

    def _refused(self, error: KafkaError) -> NotDeliveredError:
        why = explain(self._settings, error, self._settings.audio_topic)
        fix = "; lower --max-record-bytes" if error.code() == KafkaError.MSG_SIZE_TOO_LARGE else ""
        return NotDeliveredError(f"audio was not delivered: {why}{fix}")

    def _on_delivery(self, error: KafkaError | None, _: Message) -> None:
        self._pending -= 1
        self._progressed = time.monotonic()
        if self._refusal is None:
            self._refusal = error

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error
