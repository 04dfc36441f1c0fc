"""Forwards `oddear.alerts` in order, at least once: an offset is stored only after delivery."""

import logging
import threading
import time
from contextlib import closing

from confluent_kafka import KafkaException, Message, TopicPartition

from oddear.forward.receivers import Receiver, RefusedError
from oddear.kafka.connection import explain
from oddear.kafka.follow import Follower, Partition, partition_of
from oddear.kafka.reader import parse_published
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics
from oddear.pipeline.events import Alert
from oddear.retry import Backoff

_log = logging.getLogger(__name__)


class Relay:
    """It reads the topic from its start each time, to learn which alerts are still firing."""

    def __init__(
        self, kafka: KafkaSettings, receiver: Receiver, name: str, stop: threading.Event
    ) -> None:
        ensure_topics(kafka, [kafka.alerts_topic])
        self._kafka, self._receiver, self._stop = kafka, receiver, stop
        self._follower = Follower(kafka, [kafka.alerts_topic], group=f"forward.{name}")
        self._firing: dict[str, Alert] = {}

    def run(self, resend_seconds: float, *, from_now: bool = False) -> None:
        """Until stopped. `from_now` passes over what a new forwarder finds waiting."""
        with closing(self._follower):
            forwarded, resend_at = self._stored_offsets(from_now), 0.0
            _log.info("forwarding %s to %s", self._kafka.alerts_topic, self._receiver.name)
            while not self._stop.is_set():
                for record in self._follower.poll(0.5):
                    is_new = (record.offset() or 0) >= forwarded.get(partition_of(record), 0)
                    if not self._take(record, is_new):
                        return
                if self._follower.caught_up and time.monotonic() > resend_at:
                    if self._receiver.is_alertmanager and self._firing:
                        self._deliver(list(self._firing.values()))
                    resend_at = time.monotonic() + resend_seconds

    def _stored_offsets(self, from_now: bool) -> dict[Partition, int]:
        consumer, ends = self._follower.consumer, self._follower.ends
        try:
            stored = consumer.committed(
                [TopicPartition(*partition) for partition in ends], self._kafka.connect_seconds
            )
            if from_now and all(place.offset < 0 for place in stored):
                stored = [TopicPartition(*partition, end) for partition, end in ends.items()]
                consumer.commit(offsets=stored, asynchronous=False)
        except KafkaException as error:
            raise explain(self._kafka, error.args[0]) from None
        offsets = {(place.topic, place.partition): place.offset for place in stored}
        # An offset past the end belongs to a topic that was deleted and made again.
        return {partition: at for partition, at in offsets.items() if at <= ends[partition]}

    def _take(self, record: Message, is_new: bool) -> bool:
        """False if it was stopped first."""
        if alert := parse_published(Alert, record):
            if is_new and not self._deliver([alert]):
                return False
            if alert.state == "firing":
                self._firing[alert.id] = alert
            else:
                self._firing.pop(alert.id, None)
        if is_new:
            # A commit that fails costs only a repeat, so Kafka's absence need not hold up alerts.
            self._follower.consumer.commit(message=record, asynchronous=True)
        return True

    def _deliver(self, alerts: list[Alert]) -> bool:
        backoff = Backoff()
        while not self._stop.is_set():
            try:
                self._receiver.post(alerts)
            except RefusedError as error:
                _log.warning("%s; trying again in %.1f s", error, delay := backoff.next_seconds())
                self._stop.wait(delay)
            else:
                return True
        return False
