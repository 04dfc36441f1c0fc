"""Reads what oddear publishes, as typed objects."""

import logging
import time
from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime
from typing import Self

from confluent_kafka import Message
from pydantic import ValidationError

from oddear.errors import OddearError
from oddear.kafka.follow import Follower
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Alert, Event, Rejection

_log = logging.getLogger(__name__)

_REMEMBERED_IDS = 100_000


class Reader[Item: Event | Alert | Rejection]:
    """Iterate over it, or `poll`. Its place is fixed when it is made, and never stored.

    It begins with what was published `since`, or all that Kafka holds, and with `follow` goes on
    for ever. A repeat of any of the last 100,000 items is passed over.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        *kinds: type[Item],
        since: datetime | None = None,
        follow: bool = True,
    ) -> None:
        topics: dict[type, str] = {
            Event: settings.events_topic,
            Alert: settings.alerts_topic,
            Rejection: settings.rejected_topic,
        }
        self._kinds = {topics[kind]: kind for kind in kinds}
        self._settings, self._follow = settings, follow
        self._seen: OrderedDict[tuple[str | None, str, str], None] = OrderedDict()
        self._follower = Follower(settings, self._kinds, since=since, group="tail")
        self._closed = False
        if len(missing := self._follower.missing) == len(self._kinds):
            problem = f"there is no topic {missing[0]}; start a worker, or check --topic-prefix"
            if not follow:
                self.close()
                raise OddearError(problem)
            _log.warning("%s (waiting for it)", problem)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Item]:
        with self:
            answered = time.monotonic()
            while self._follow or not self._follower.caught_up:
                yield from self.poll(0.5)
                if not self._follower.unreachable:
                    answered = time.monotonic()
                elif (
                    not self._follow
                    and time.monotonic() - answered > self._settings.connect_seconds
                ):
                    raise OddearError(f"Kafka at {self._settings.brokers} stopped answering")

    def poll(self, seconds: float) -> list[Item]:
        """What has arrived, waiting up to this long for something."""
        items = []
        for record in self._follower.poll(seconds):
            item = parse_published(self._kinds[record.topic() or ""], record)
            if (
                item
                and (key := (record.topic(), item.id, getattr(item, "state", ""))) not in self._seen
            ):
                items.append(item)
                self._seen[key] = None
                if len(self._seen) > _REMEMBERED_IDS:
                    self._seen.popitem(last=False)
        return items

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._follower.close()


def parse_published[Item: Event | Alert | Rejection](
    kind: type[Item], record: Message
) -> Item | None:
    """`None`, with a warning, for a record that this version of oddear did not write."""
    try:
        return kind.model_validate_json(record.value() or b"")  # type: ignore[return-value]
    except ValidationError as error:
        problem = error.errors()[0]
        _log.warning(
            "passed over offset %s of %s[%s], which is no %s: %s",
            *(record.offset(), record.topic(), record.partition(), kind.__name__.lower()),
            " ".join([*map(str, problem["loc"]), problem["msg"]]),
        )
        return None


def read_events(
    settings: KafkaSettings, *, since: datetime | None = None, follow: bool = True
) -> Reader[Event]:
    return Reader(settings, Event, since=since, follow=follow)


def read_alerts(
    settings: KafkaSettings, *, since: datetime | None = None, follow: bool = True
) -> Reader[Alert]:
    return Reader(settings, Alert, since=since, follow=follow)


def read_rejections(
    settings: KafkaSettings, *, since: datetime | None = None, follow: bool = True
) -> Reader[Rejection]:
    return Reader(settings, Rejection, since=since, follow=follow)
