"""The judges of one partition's groups: loaded when needed, stored in time, put away when idle."""

import logging
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from oddear.detect.refits import Refits
from oddear.detect.settings import DetectSettings
from oddear.errors import OddearError
from oddear.kafka.refits import OvertakenError, StoredRefits
from oddear.kafka.shared import Shared
from oddear.kafka.store import DamagedError, Packed
from oddear.packing import pack
from oddear.pipeline.events import Alert, Event
from oddear.pipeline.judge import Judge
from oddear.pipeline.messages import Accept, Forget, Message, Mute, Position
from oddear.pipeline.settings import JudgeSettings

_log = logging.getLogger(__name__)

# What a recovery may have to do again: fold for a whole worker, and read for each partition.
_REPLAY_SECONDS = 4
_REPLAY_BYTES = 64 * 2**20
_LEAST_RECORD_BYTES = 32 * 2**10
_ROUND_BYTES = 32 * 2**20
_EMPTY_JUDGE_BYTES = 256 * 2**10
_MEMORY_PER_STORED_BYTE = 3


class Budget:
    """A limit that partitions share. When it is passed, those that use the most give way."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._used: dict[int, float] = {}

    def excess(self, partition: int, used: float) -> float:
        self._used[partition] = used
        users = [amount for amount in list(self._used.values()) if amount]
        return min(sum(users) - self._limit, used - self._limit / max(1, len(users)))


@dataclass
class Judges:
    """What it takes to make a judge, and what all of a worker's judges may use."""

    settings: JudgeSettings
    detect: DetectSettings
    refits: Refits
    memory: Budget
    replay: Budget = field(default_factory=lambda: Budget(_REPLAY_SECONDS))


@dataclass
class Unsaved:
    """A group's records that are in no snapshot."""

    offset: int
    since: float
    read_bytes: int
    """How much of the partition had been read before them."""
    fold_seconds: float = 0


@dataclass
class Group:
    judge: Judge
    refits: StoredRefits
    offset: int
    """It has folded all of its records below this."""
    stored_bytes: int
    unsaved: Unsaved | None = None
    strangers: list[int] = field(default_factory=list)

    @property
    def memory_bytes(self) -> int:
        return _EMPTY_JUDGE_BYTES + _MEMORY_PER_STORED_BYTE * self.stored_bytes


class Groups:
    def __init__(self, partition: int, shared: Shared, judges: Judges) -> None:
        self._partition, self._shared, self._judges = partition, shared, judges
        self.loaded: OrderedDict[str, Group] = OrderedDict()
        """The longest idle first."""
        self._read_bytes = 0
        self._saver = ThreadPoolExecutor(1, f"snapshots-{partition}")
        self._saving: Future[None] | None = None
        self._saving_from = 0

    def fold(
        self, name: str, messages: list[Message], offset: int, size_bytes: int
    ) -> list[Event | Alert] | None:
        """None for a record that the group's judge or its snapshot has already taken in."""
        self._read_bytes += max(size_bytes, _LEAST_RECORD_BYTES)
        if offset < self._covered(name):
            return None
        group = self.loaded.get(name) or self._load(name)
        self.loaded.move_to_end(name)
        named = (m.device for m in messages if isinstance(m, Accept | Forget | Mute))
        if not all(map(group.judge.knows, filter(None, named))):
            group.strangers = [*group.strangers[-9:], offset]
        group.refits.offset, started = offset, time.thread_time()
        try:
            verdicts = group.judge.take(messages, Position(self._partition, offset))
        except OvertakenError:
            self._unload(name)
            return None
        except DamagedError as error:
            self._give_up(name, error)
            return self.fold(name, messages, offset, 0)
        group.unsaved = group.unsaved or Unsaved(offset, time.monotonic(), self._read_bytes)
        group.unsaved.fold_seconds += time.thread_time() - started
        group.offset, group.stored_bytes = offset + 1, group.stored_bytes + size_bytes
        return verdicts

    def replay_from(self, done: int) -> int:
        """The earliest record that a next owner would have to fold again."""
        offsets = [group.unsaved.offset for group in self.loaded.values() if group.unsaved]
        return min([done, *offsets, *([self._saving_from] if self._is_saving() else [])])

    def idlest(self) -> list[str]:
        """Those to put away, to be a little within the memory limit. Never the last one used."""
        excess = self._excess_bytes()
        names: list[str] = []
        if excess > 0:
            excess += sum(group.memory_bytes for group in self.loaded.values()) / 10
        for name, group in list(self.loaded.items())[:-1]:
            if excess > 0:
                names.append(name)
                excess -= group.memory_bytes
        return names

    def put_away(self, names: list[str]) -> None:
        while unsaved := [name for name in names if self.loaded[name].unsaved]:
            self.save(unsaved)
        self.wait()
        # Saving has replaced estimates with true sizes, and there may be room after all.
        for name in set(names) & set(self.idlest()):
            self._unload(name)

    def overdue(self) -> list[str]:
        """Those to save now, to keep a recovery short. None while others are being saved."""
        unsaved = {name: group.unsaved for name, group in self.loaded.items() if group.unsaved}
        seconds = sum(records.fold_seconds for records in unsaved.values())
        excess = self._judges.replay.excess(self._partition, seconds)
        too_old = time.monotonic() - self._shared.worker.snapshot_seconds
        names = []
        for name, records in sorted(unsaved.items(), key=lambda item: -item[1].fold_seconds):
            far = self._read_bytes - records.read_bytes > _REPLAY_BYTES
            if excess > 0 or far or records.since < too_old:
                names.append(name)
                excess -= records.fold_seconds
        return [] if self._is_saving() else names

    def save(self, names: list[str]) -> None:
        """Copies the states of as many as make one round; another thread stores them."""
        self.wait()
        states: list[Packed] = []
        offsets = []
        for name in names:
            group = self.loaded[name]
            if group.unsaved and sum(len(state.data) for state in states) < _ROUND_BYTES:
                states.append(Packed(name, group.offset, None, pack(group.judge.state())))
                offsets.append(group.unsaved.offset)
                group.unsaved, group.stored_bytes = None, len(states[-1].data)
        self._saving_from, self._saving = min(offsets), self._saver.submit(self._store, states)

    def wait(self) -> None:
        """For the round that is being stored; raises what it met."""
        if self._saving:
            self._saving.result()
            self._saving = None

    def drop_stale(self) -> None:
        """Keeps each judge that no other worker has overtaken: the log brings it up to date."""
        self.wait()
        self._shared.index.refresh()
        for name, group in list(self.loaded.items()):
            if (snapshot := self._shared.index.snapshot(name)) and snapshot.offset > group.offset:
                self._unload(name)

    def drop_all(self) -> None:
        for name in list(self.loaded):
            self._unload(name)
        self._judges.replay.excess(self._partition, 0)
        self._excess_bytes()

    def _store(self, states: list[Packed]) -> None:
        started = time.perf_counter()
        self._shared.store.save(states)
        self._shared.store.sweep(state.group for state in states)
        self._shared.metrics.snapshots.inc(len(states))
        self._shared.metrics.stage_seconds.labels("snapshot").inc(time.perf_counter() - started)

    def _is_saving(self) -> bool:
        if self._saving and self._saving.done():
            self.wait()
        return self._saving is not None

    def _excess_bytes(self) -> float:
        used = sum(group.memory_bytes for group in self.loaded.values())
        return self._judges.memory.excess(self._partition, used)

    def _covered(self, name: str) -> int:
        known = self.loaded.get(name) or self._shared.index.snapshot(name)
        return known.offset if known else 0

    def _load(self, name: str, *, afresh: bool = False) -> Group:
        shared, judges = self._shared, self._judges
        refits = StoredRefits(name, shared.store, judges.refits, shared.metrics.refits.inc)
        makings, prefix = (name, judges.settings, judges.detect, refits), shared.kafka.topic_prefix
        if afresh or not (snapshot := shared.index.snapshot(name)):
            group = Group(Judge(*makings, topic_prefix=prefix), refits, 0, 0)
        else:
            try:
                judge = Judge.restore(shared.store.load(snapshot), *makings, topic_prefix=prefix)
            except DamagedError as error:
                return self._give_up(name, error)
            except (KeyError, TypeError, ValueError) as error:
                problem = f"the snapshot of the group {name!r} does not fit this oddear ({error!r})"
                return self._give_up(name, DamagedError(problem))
            group = Group(judge, refits, snapshot.offset, snapshot.size_bytes)
            shared.metrics.loads.inc()
        shared.metrics.loaded_groups.inc(name not in self.loaded)
        self.loaded[name] = group
        return group

    def _give_up(self, name: str, error: DamagedError) -> Group:
        if not self._shared.worker.start_afresh:
            raise OddearError(f"{error}; run a worker with --start-afresh to reset that baseline")
        _log.warning("%s; its baseline starts afresh", error, extra={"group": name})
        return self._load(name, afresh=True)

    def _unload(self, name: str) -> None:
        del self.loaded[name]
        self._shared.metrics.loaded_groups.dec()
