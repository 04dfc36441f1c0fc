"""Keeps snapshots and refits in Kafka, in checksummed parts."""

import hashlib
import uuid
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from confluent_kafka import OFFSET_END, Message

from oddear.arrays import State
from oddear.errors import OddearError
from oddear.kafka.index import Index, Stored
from oddear.kafka.outbox import Outbox, Outgoing
from oddear.kafka.ranges import RangeReader
from oddear.kafka.settings import KafkaSettings
from oddear.packing import unpack

PART_BYTES = 900_000


class DamagedError(OddearError):
    """Something that the index lists cannot be read back."""


class Packed(NamedTuple):
    group: str
    offset: int
    job: str | None
    data: bytes


class Store:
    def __init__(
        self, settings: KafkaSettings, index: Index, outbox: Outbox, partitions: int
    ) -> None:
        self.index = index
        self._topic, self._partitions, self._outbox = settings.state_topic, partitions, outbox
        self._reader = RangeReader(settings, patient=True)

    def connect(self) -> None:
        """A client's first request takes half a second, which no verdict should wait for."""
        self._outbox.deliver([Outgoing(self._topic, "hello", None, 0)])
        self._reader.read(self._topic, 0, OFFSET_END, lambda _: False)

    def save(self, states: Sequence[Packed]) -> None:
        """Cut off at any point, it leaves only entries that readers ignore and `sweep` removes."""
        index, entries = self.index, [self._describe(state) for state in states]
        # 1. Announce them, so that no part is ever in Kafka without an entry that names it.
        self._outbox.deliver(map(index.record, entries))
        # 2. Write the parts.
        sent = [
            self._outbox.send(parts) for parts in map(self._parts, entries, states, strict=True)
        ]
        for entry, parts in zip(entries, sent, strict=True):
            entry.first_offset = min(part.result() for part in parts)
        # 3. Declare them complete, and learn what others have stored up to that moment.
        self._outbox.deliver(map(index.record, entries))
        index.refresh()

    def load(self, entry: Stored) -> State:
        wanted = {_part_key(entry, number).encode(): number for number in range(entry.parts)}
        parts = [b""] * entry.parts

        def take(record: Message) -> bool:
            if (key := record.key()) in wanted:
                parts[wanted.pop(key)] = record.value() or b""
            return bool(wanted)

        self._reader.read(self._topic, entry.partition, entry.first_offset or 0, take)
        if hashlib.sha256(data := b"".join(parts)).hexdigest() != entry.sha256:
            what = "snapshot" if entry.job is None else "refit"
            problem = "fails its checksum" if all(parts) else "is missing a part"
            raise DamagedError(
                f"the {what} of the group {entry.group!r} in {self._topic} {problem}"
            )
        return unpack(data)

    def sweep(self, groups: Iterable[str]) -> None:
        """Removes all that each group's newest snapshot makes needless."""
        old = [
            entry
            for group in groups
            if (newest := self.index.snapshot(group))
            for entry in self.index.stored(group)
            if entry.offset < newest.offset
        ]
        self._outbox.deliver(
            Outgoing(self._topic, _part_key(entry, number), None, entry.partition)
            for entry in old
            for number in range(entry.parts)
        )
        self._outbox.deliver(map(self.index.tombstone, old))

    def close(self) -> None:
        self._reader.close()

    def _describe(self, state: Packed) -> Stored:
        return Stored(
            id=uuid.uuid4().hex,
            group=state.group,
            offset=state.offset,
            job=state.job,
            size_bytes=len(state.data),
            parts=-(-len(state.data) // PART_BYTES),
            sha256=hashlib.sha256(state.data).hexdigest(),
            partition=zlib.crc32(state.group.encode()) % self._partitions,
        )

    def _parts(self, entry: Stored, state: Packed) -> Iterable[Outgoing]:
        for number in range(entry.parts):
            part = state.data[number * PART_BYTES : (number + 1) * PART_BYTES]
            yield Outgoing(self._topic, _part_key(entry, number), part, entry.partition)


def _part_key(entry: Stored, number: int) -> str:
    return f"{entry.id}/{number}"
