"""Folds one partition of the log into verdicts, and says what may be committed."""

import logging
import threading
import time
from collections.abc import Iterable

from oddear.errors import OddearError
from oddear.kafka.groups import Groups, Judges
from oddear.kafka.index import Report
from oddear.kafka.lanes import Commit, Lane
from oddear.kafka.outbox import Outgoing
from oddear.kafka.shared import Shared
from oddear.packing import unpack
from oddear.pipeline.events import Alert, Event, Rejection
from oddear.pipeline.messages import FORMAT_VERSION, Message, Piece, Tick, decode
from oddear.pipeline.records import Record
from oddear.pipeline.summary import GroupSummary

_log = logging.getLogger(__name__)

_STEP_SECONDS = 0.05
_REPORT_SECONDS = 3
# Workers' clocks differ, so a group may come to wait for a time that it was already told of.
_RETICK_SECONDS = 30


class Judging:
    """Has a thread to itself, so that a wait for a refit or a snapshot holds up no other."""

    def __init__(self, partition: int, shared: Shared, judges: Judges) -> None:
        self._partition, self._shared = partition, shared
        self._groups = Groups(partition, shared, judges)
        self._names: set[str] = set()
        """Every group of the partition, loaded or not."""
        self._unreported: set[str] = set()
        self._ticked: dict[str, float] = {}
        self._next_report = 0.0
        self._snapshots = 0
        self.wake = threading.Event()
        self.lane: Lane | None = None
        self.horizon = 0.0
        """All audio sent before this time is in the log, from every worker."""

    def run(self) -> None:
        while not self._shared.stopping.is_set():
            if (lane := self.lane) is None:
                self._groups.drop_all()
                self._names, self._unreported = set(), set()
            elif not lane.revoked:
                self._own(lane)
                continue
            self._rest(None)

    def summaries(self) -> list[GroupSummary]:
        reports = self._shared.index.reports
        return [reports[name].summary for name in list(self._names) if name in reports]

    def _own(self, lane: Lane) -> None:
        self._take_over(lane)
        while not (lane.revoked or self._shared.stopping.is_set()):
            self._step(lane)
            if not lane.waiting:
                self._rest(1)
        if not lane.revoked:
            self._report()
            while unsaved := [name for name, g in self._groups.loaded.items() if g.unsaved]:
                self._groups.save(unsaved)
            self._groups.wait()
            self._allow_commit(lane)

    def _step(self, lane: Lane) -> None:
        # 1. Fold what has arrived. Below the inherited commit, the verdicts are already out.
        verdicts: list[Event | Alert | Rejection] = []
        sent: list[float] = []
        started = time.perf_counter()
        while lane.waiting and time.perf_counter() < started + _STEP_SECONDS:
            record = lane.take()
            its_verdicts, messages = self._fold(record, lane)
            if record.position.offset >= lane.inherited.offset:
                verdicts += its_verdicts
                sent += [m.sent for m in messages if isinstance(m, Piece) and len(m.windows)]
        fold_seconds = time.perf_counter() - started
        # 2. Wait until Kafka has every verdict.
        self._shared.outbox.deliver(map(self._outgoing, verdicts))
        if lane.done < lane.taken:
            self._count(verdicts, sent, lane.taken - lane.done, fold_seconds)
            lane.done = lane.taken
        # 3. Only then report and store the groups, for no one judges a snapshot's records again.
        overdue, idlest = self._groups.overdue(), self._groups.idlest()
        if overdue or idlest or time.monotonic() >= self._next_report:
            self._report()
            self._tick()
        if overdue:
            self._groups.save(overdue)
        if idlest:
            self._groups.put_away(idlest)
        # 4. Let the partition be committed, with a note of where a recovery must begin.
        self._allow_commit(lane)

    def _fold(
        self, record: Record, lane: Lane
    ) -> tuple[Iterable[Event | Alert | Rejection], list[Message]]:
        offset, value = record.position.offset, record.value or b""
        try:
            name, messages = (record.key or b"").decode(), decode(value)
            if self._shared.log.partition(name) != self._partition:
                raise ValueError("its group belongs on another partition")
        except ValueError as error:
            if _is_from_a_newer_oddear(value):
                raise OddearError(f"upgrade this worker to read the log: {error}") from None
            topic = self._shared.kafka.windows_topic
            reason = f"only oddear writes to {topic}, and it did not write this: {error}"
            return [lane.reject(topic, record, "log", reason)], []
        if (verdicts := self._groups.fold(name, messages, offset, len(value))) is None:
            return [], []
        if name not in self._names or not all(isinstance(m, Piece) for m in messages):
            self._next_report = 0  # Whoever sent a command is waiting to see it applied.
        self._names.add(name)
        self._unreported.add(name)
        return verdicts, messages

    def _take_over(self, lane: Lane) -> None:
        index, log = self._shared.index, self._shared.log
        self._groups.drop_stale()
        known = {*index.groups(), *list(index.reports)}
        self._names = {name for name in known if log.partition(name) == self._partition}
        self._names |= self._groups.loaded.keys()
        self._count_snapshots()
        if (lost := lane.inherited.note.snapshots - self._snapshots) > 0:
            problem = f"{self._shared.kafka.index_topic} has lost the baselines of {lost} group(s)"
            if not self._shared.worker.start_afresh:
                raise OddearError(f"{problem}; restore it, or run a worker with --start-afresh")
            _log.warning("%s; they start afresh", problem)

    def _allow_commit(self, lane: Lane) -> None:
        progress = {
            "replay_from": self._groups.replay_from(lane.done),
            "snapshots": self._snapshots,
        }
        note = lane.inherited.note.model_copy(update=progress)
        lane.commit = Commit(max(lane.done, lane.inherited.offset), note)

    def _report(self) -> None:
        index, loaded = self._shared.index, self._groups.loaded
        reports = [
            Report(offset=group.offset, summary=group.judge.summary(), strangers=group.strangers)
            for name in self._unreported
            if (group := loaded.get(name))
        ]
        # A replay passes through states that were reported long ago.
        reports = [report for report in reports if index.note_report(report)]
        self._shared.outbox.deliver(map(index.record, reports))
        self._unreported, self._next_report = set(), time.monotonic() + _REPORT_SECONDS
        self._count_snapshots()

    def _count_snapshots(self) -> None:
        self._snapshots = sum(self._shared.index.snapshot(name) is not None for name in self._names)

    def _tick(self) -> None:
        """Tells each group that is waiting for a time that the time has come."""
        horizon = self.horizon
        due = {
            summary.group: summary.due
            for summary in self.summaries()
            if summary.due is not None
            and summary.due < horizon
            and self._ticked.get(summary.group, 0) < max(summary.due, horizon - _RETICK_SECONDS)
        }
        for delivery in self._shared.log.send({name: [Tick(horizon)] for name in due}):
            delivery.result()
        self._ticked |= dict.fromkeys(due, horizon)

    def _outgoing(self, verdict: Event | Alert | Rejection) -> Outgoing:
        kafka = self._shared.kafka
        topics = {Event: kafka.events_topic, Alert: kafka.alerts_topic}
        topic = topics.get(type(verdict), kafka.rejected_topic)
        return Outgoing(topic, verdict.device, verdict.model_dump_json().encode())

    def _count(
        self,
        verdicts: list[Event | Alert | Rejection],
        sent: list[float],
        records: int,
        fold_seconds: float,
    ) -> None:
        metrics, now = self._shared.metrics, time.time()
        for verdict in verdicts:
            metrics.count(verdict)
        for timestamp in sent:
            metrics.delay.observe(max(0, now - timestamp))
        metrics.records.labels("judge").inc(records)
        metrics.stage_seconds.labels("judge").inc(fold_seconds)
        metrics.progress.labels("judge").set(now)

    def _rest(self, seconds: float | None) -> None:
        self.wake.wait(seconds)
        self.wake.clear()


def _is_from_a_newer_oddear(record: bytes) -> bool:
    """Passing over such a record, as over garbage, would lose its clips."""
    try:
        return bool(unpack(record).get("version", 0) > FORMAT_VERSION)
    except ValueError, TypeError:
        return False
