"""Makes every fold of a group's log use the same refits, on whatever machine it runs."""

from collections.abc import Callable

from oddear.arrays import State
from oddear.detect.refits import Refits, digest
from oddear.kafka.index import Stored
from oddear.kafka.store import Packed, Store
from oddear.packing import pack


class OvertakenError(Exception):
    """Another worker has judged the group past this point, and this point's refit may be gone."""


class StoredRefits:
    """One group's. A result is stored before its first use, and the first one stored wins."""

    def __init__(
        self, group: str, store: Store, refits: Refits, on_stored: Callable[[], None]
    ) -> None:
        self._group, self._store, self._refits, self._on_stored = group, store, refits, on_stored
        self.offset = 0
        """Of the record that is being folded."""

    def start(self, job: State) -> None:
        name = digest(job)
        if not any(stored.job == name for stored in self._complete()):
            self._refits.start(job)

    def result(self, job: State) -> State:
        name = digest(job)
        if self._first(name) is None:
            result = pack(self._refits.result(job))
            self._store.save([Packed(self._group, self.offset, name, result)])
            self._on_stored()
        first = self._first(name)
        snapshot = self._store.index.snapshot(self._group)
        if first is None or (snapshot and snapshot.offset > self.offset):
            raise OvertakenError
        return self._store.load(first)

    def _complete(self) -> list[Stored]:
        return [s for s in self._store.index.stored(self._group) if s.first_offset is not None]

    def _first(self, name: str) -> Stored | None:
        return next((s for s in self._complete() if (s.job, s.offset) == (name, self.offset)), None)
