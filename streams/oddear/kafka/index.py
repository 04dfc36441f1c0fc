"""The index: one compacted partition that says what each group has stored, and how it is doing."""

import threading
from typing import Literal

from confluent_kafka import Message
from pydantic import BaseModel, ValidationError

from oddear.errors import OddearError
from oddear.kafka.outbox import Outgoing
from oddear.kafka.ranges import RangeReader
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.summary import GroupSummary


class Entry(BaseModel):
    version: Literal[1] = 1

    @property
    def key(self) -> str:
        raise NotImplementedError


class Layout(Entry):
    """Fixed when the log is first used, so that adding partitions moves no group."""

    partitions: int
    origin: str
    """The id of the windows topic that every stored offset refers to."""

    @property
    def key(self) -> str:
        return "layout"


class Running(Entry):
    """The models of the worker that started last."""

    models: dict[str, str]

    @property
    def key(self) -> str:
        return "running"


class Report(Entry):
    offset: int
    """The summary covers the group's records below this."""
    summary: GroupSummary
    strangers: list[int] = []
    """The offsets of its latest commands that named a device which it has not heard."""

    @property
    def key(self) -> str:
        return f"report/{self.summary.group}"


class Stored(Entry):
    """A state, in parts on the state topic. No two share a key, so none overwrites another."""

    id: str
    group: str
    offset: int
    """A snapshot covers the group's records below this; a refit takes effect at this record."""
    job: str | None
    """The digest of a refit's job; null for a snapshot."""
    size_bytes: int
    parts: int
    sha256: str
    partition: int
    first_offset: int | None = None
    """Of its first part. Null until every part is in Kafka."""

    @property
    def key(self) -> str:
        return f"stored/{self.id}/{self.group}"


class Index:
    """A copy of the index as of the last `refresh`, for any number of threads."""

    def __init__(self, settings: KafkaSettings, *, patient: bool) -> None:
        self._topic = settings.index_topic
        self._reader = RangeReader(settings, patient=patient)
        self._refreshing = threading.Lock()
        self._next = 0
        self.layout: Layout | None = None
        self.running: Running | None = None
        self.reports: dict[str, Report] = {}
        # Values are replaced and never changed, so that readers need no lock.
        self._stored: dict[str, dict[str, Stored]] = {}

    def record(self, entry: Entry) -> Outgoing:
        return Outgoing(self._topic, entry.key, entry.model_dump_json().encode(), 0)

    def tombstone(self, entry: Entry) -> Outgoing:
        return Outgoing(self._topic, entry.key, None, 0)

    def refresh(self, *, layout_only: bool = False) -> None:
        with self._refreshing:
            reports: dict[str, list[bytes]] = {}

            def take(record: Message) -> bool:
                kind, _, name = (record.key() or b"").decode(errors="replace").partition("/")
                value = record.value()
                if kind == "stored":
                    self._note_stored(name, value)
                elif kind == "report" and value:
                    reports[name] = [*reports.get(name, [])[-1:], value]
                elif kind == "running" and value:
                    self.running = self._parse(Running, value)
                elif kind == "layout" and value and not self.layout:
                    self.layout = self._parse(Layout, value)
                self._next = (record.offset() or 0) + 1
                return not (layout_only and self.layout)

            self._reader.read(self._topic, 0, self._next, take)
            # Only the last two are parsed: the very last may be a woken worker's stale one.
            for values in reports.values():
                for value in values:
                    self.note_report(self._parse(Report, value))

    def note_report(self, report: Report) -> bool:
        """False if a later one is known."""
        known = self.reports.get(report.summary.group)
        if is_news := known is None or report.offset >= known.offset:
            self.reports[report.summary.group] = report
        return is_news

    def groups(self) -> list[str]:
        """Those that have stored anything."""
        return list(self._stored)

    def stored(self, group: str) -> list[Stored]:
        """In the order in which they were completed."""
        return list(self._stored.get(group, {}).values())

    def snapshot(self, group: str) -> Stored | None:
        """The complete one that covers the most, whenever it was written."""
        complete = (s for s in self.stored(group) if s.job is None and s.first_offset is not None)
        return max(complete, key=lambda stored: stored.offset, default=None)

    def close(self) -> None:
        self._reader.close()

    def _note_stored(self, name: str, value: bytes | None) -> None:
        group = name.partition("/")[2]
        others = {key: s for key, s in self._stored.get(group, {}).items() if key != name}
        self._stored[group] = others | ({name: self._parse(Stored, value)} if value else {})

    def _parse[E: Entry](self, kind: type[E], value: bytes) -> E:
        try:
            return kind.model_validate_json(value)
        except ValidationError as error:
            problem = error.errors()[0]
            raise OddearError(
                f"{self._topic} holds a record that this oddear cannot read; was it written by a "
                f"newer one? ({'.'.join(map(str, problem['loc']))}: {problem['msg']})"
            ) from None
