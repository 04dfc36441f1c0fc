"""A lane is one partition, for as long as this worker owns it: its inbox, and what is done."""

import threading
from collections import deque
from typing import NamedTuple

from pydantic import BaseModel

from oddear.pipeline.events import Rejection
from oddear.pipeline.records import Record, reject

_RECORD_OVERHEAD_BYTES = 1024


class Note(BaseModel):
    """Committed beside a partition's offset, for its next owner."""

    version: int = 1
    origin: str
    """The topic's id."""
    replay_from: int | None = None
    """Of the log: the earliest record that no snapshot covers."""
    snapshots: int = 0
    """Of the log: how many of the partition's groups have a snapshot."""
    until: float = 0
    """Of the audio: all that was sent before this time is in the log."""


class Commit(NamedTuple):
    offset: int
    note: Note


class Mark(NamedTuple):
    """At `time`, a live broker had no record at or past `offset`."""

    time: float
    offset: int


class Lane:
    """Faust's event loop fills it and one stage's thread empties it; no field has two writers."""

    def __init__(
        self, partition: int, start: int, committed: Commit, wake: threading.Event
    ) -> None:
        self.partition, self.wake = partition, wake
        self.inherited = committed
        """What the last owner committed."""
        self.commit = committed
        """What may be committed now."""
        self.fetched = self.received = self.taken = self.done = start
        """One past the last record that was fetched, put here, taken, and finished with."""
        self.unfetched = 0
        self.batches = 0
        """A sign of life while one long file is being analysed."""
        self.mark: Mark | None = None
        self.revoked = False
        self._inbox: deque[Record] = deque()
        self._bytes_in = self._bytes_out = 0
        self._passed: Mark | None = None

    @property
    def lag(self) -> int:
        return self.unfetched + self.fetched - self.done

    @property
    def held_bytes(self) -> int:
        return self._bytes_in - self._bytes_out

    @property
    def waiting(self) -> bool:
        return bool(self._inbox)

    def expect(self, record: Record) -> int:
        """Counts a record that is on its way through Faust; returns what `put` must be given."""
        previous, self.fetched = self.fetched, record.position.offset + 1
        self._bytes_in += weight(record)
        return previous

    def put(self, record: Record, previous: int) -> None:
        if self.revoked:
            return
        if previous != self.received:
            raise RuntimeError(f"expected the record after {self.received}, got {record.position}")
        self.received = record.position.offset + 1
        self._inbox.append(record)
        self.wake.set()

    def take(self) -> Record:
        record = self._inbox.popleft()
        self.taken = record.position.offset + 1
        self._bytes_out += weight(record)
        return record

    def reject(self, topic: str, record: Record, cause: str, reason: str) -> Rejection:
        return reject(record, topic, self.inherited.note.origin, cause, reason)

    def offer(self, mark: Mark) -> None:
        """Keeps the older mark until it is passed, or a busy lane would never reach one."""
        if self.mark is self._passed:
            self.mark = mark

    def pass_mark(self) -> float | None:
        """A new time at which the broker had nothing that is not done by now, if there is one."""
        if (mark := self.mark) is None or mark is self._passed or self.done < mark.offset:
            return None
        self._passed = mark
        return mark.time


def weight(record: Record) -> int:
    headers = sum(len(name) + len(value or b"") + 128 for name, value in record.headers)
    return len(record.key or b"") + len(record.value or b"") + headers + _RECORD_OVERHEAD_BYTES
