"""Reads how groups are doing, and writes commands into their logs, from outside a worker."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Self

from oddear.kafka.connection import check_connection
from oddear.kafka.index import Index, Report
from oddear.kafka.log import Log
from oddear.kafka.outbox import Outbox
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.messages import Message, Models
from oddear.pipeline.summary import GroupSummary


class Steering:
    """Keeps its connections, and reads only what is new: hold one to ask or write repeatedly."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._open = ExitStack()
        self._index = self._open.enter_context(closing(Index(settings, patient=False)))
        self._log: Log | None = None
        self._has_index = False

    def summaries(self) -> list[GroupSummary]:
        """By group name; each is a few seconds old at most while a worker runs."""
        topic = self._settings.index_topic
        if not (self._has_index or topic in check_connection(self._settings, [topic]).topics):
            return []
        self._has_index = True
        self._index.refresh()
        return [report.summary for _, report in sorted(self._index.reports.items())]

    def models(self, group: str) -> Models:
        """What the group's baseline was made with, or else what the latest worker runs."""
        own = next((s.models for s in self.summaries() if s.group == group), None)
        return own or (self._index.running.models if self._index.running else {})

    def send(self, group: str, messages: Sequence[Message]) -> int:
        """Returns their offset once Kafka has them. The group's judge applies them in turn."""
        if self._log is None:
            outbox = self._open.enter_context(closing(Outbox(self._settings, patient=False)))
            self._log = Log(self._settings, self._index, outbox)
        return self._log.write(group, messages)

    def wait_until_applied(self, group: str, offset: int, seconds: float) -> Report | None:
        """The group's report after that record, if a worker gets there in time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._index.refresh()
            if (report := self._index.reports.get(group)) and report.offset > offset:
                return report
            time.sleep(0.2)
        return None

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def send_messages(settings: KafkaSettings, group: str, messages: Sequence[Message]) -> None:
    with Steering(settings) as steering:
        steering.send(group, messages)


def read_summaries(settings: KafkaSettings) -> list[GroupSummary]:
    with Steering(settings) as steering:
        return steering.summaries()
