"""Runs the analyser over a worker's audio partitions, and says what may be committed."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from oddear.kafka.lanes import Commit, Lane
from oddear.kafka.outbox import Outgoing
from oddear.kafka.shared import Shared
from oddear.pipeline.analyse import Analysed, Analyser
from oddear.pipeline.listener import Listener
from oddear.pipeline.records import Record
from oddear.pipeline.settings import AnalyseSettings

# For the rest of a fetch to pass through Faust.
_LINGER_SECONDS = 0.003
_STEP_SECONDS = 0.5
# A longer silence from the broker is an outage or a backlog, which is nobody's idle time.
_MOST_IDLE_SECONDS = 3
# After an outage, devices get this long to send what they have buffered.
_SETTLE_SECONDS = 10


@dataclass
class _Clock:
    """Runs only while a partition is known to have no backlog."""

    last: float = 0
    unbroken_seconds: float = 0

    def advance(self, now: float) -> float:
        seconds, self.last = now - self.last, now
        if not 0 <= seconds <= _MOST_IDLE_SECONDS:
            self.unbroken_seconds = 0
            return 0
        self.unbroken_seconds += seconds
        return seconds


class Analysing:
    def __init__(self, shared: Shared, listener: Listener, settings: AnalyseSettings) -> None:
        self._shared, self._listener, self._settings = shared, listener, settings
        self.wake = threading.Event()
        self.lanes: list[Lane] = []

    def run(self) -> None:
        while not self._shared.stopping.is_set():
            if (lanes := self.lanes) and self._owns(lanes):
                self._own(lanes)
            else:
                self._shared.metrics.open_clips.set(0)
                self._rest()

    def _own(self, lanes: list[Lane]) -> None:
        """Open clips are forgotten at a rebalance: each partition is read again from its commit."""
        topic, origin = self._shared.kafka.audio_topic, lanes[0].commit.note.origin
        analyser = Analyser(self._listener, self._settings, topic=topic, origin=origin)
        clocks = {lane: _Clock() for lane in lanes}
        while self._owns(lanes):
            if not any(lane.waiting for lane in lanes):
                self._rest()
            self._step(analyser, clocks)

    def _step(self, analyser: Analyser, clocks: dict[Lane, _Clock]) -> None:
        lanes, metrics = list(clocks), self._shared.metrics
        # 1. Analyse what has arrived, and wait until Kafka has every piece and rejection.
        if not self._deliver(analyser.take(self._in_turn(lanes), time.time()), lanes):
            return
        for lane in lanes:
            metrics.records.labels("analyse").inc(lane.taken - lane.done)
            lane.done = lane.taken
        # 2. Likewise for the clips that have now been idle too long.
        for lane, clock in clocks.items():
            if (marked := lane.pass_mark()) and (seconds := clock.advance(marked)):
                ended = analyser.idle([lane.partition], seconds, time.time())
                if not self._deliver(ended, lanes):
                    return
        # 3. Only then let each partition be committed, up to what an open clip still needs.
        needed = analyser.needed()
        for lane, clock in clocks.items():
            note = lane.commit.note
            if clock.unbroken_seconds >= _SETTLE_SECONDS:
                note = note.model_copy(update={"until": clock.last})
            lane.commit = Commit(min(needed.get(lane.partition, lane.done), lane.done), note)
        metrics.open_clips.set(analyser.open_clips)

    def _in_turn(self, lanes: list[Lane]) -> Iterator[Record]:
        """A record from each lane in turn, so that a flood on one holds up no other."""
        deadline = time.monotonic() + _STEP_SECONDS
        while time.monotonic() < deadline and (waiting := [lane for lane in lanes if lane.waiting]):
            for lane in waiting:
                yield lane.take()

    def _deliver(self, batches: Iterable[Analysed], lanes: list[Lane]) -> bool:
        """Each batch travels while the next is computed. False if the lanes were lost meanwhile."""
        shared, rejected = self._shared, self._shared.kafka.rejected_topic
        under_way: list[Future[int]] = []
        for analysed in batches:
            _wait(under_way)
            under_way = shared.log.send(analysed.pieces) + shared.outbox.send(
                Outgoing(rejected, rejection.device, rejection.model_dump_json().encode())
                for rejection in analysed.rejections
            )
            self._count(analysed)
            for lane in lanes:
                lane.batches += 1
            if any(lane.revoked for lane in lanes):
                return False
        _wait(under_way)
        return True

    def _count(self, analysed: Analysed) -> None:
        metrics = self._shared.metrics
        metrics.audio_seconds.inc(analysed.audio_seconds)
        metrics.progress.labels("analyse").set_to_current_time()
        for rejection in analysed.rejections:
            metrics.count(rejection)
        for stage, seconds in analysed.stage_seconds.items():
            metrics.stage_seconds.labels(stage).inc(seconds)

    def _owns(self, lanes: list[Lane]) -> bool:
        return not (self._shared.stopping.is_set() or any(lane.revoked for lane in lanes))

    def _rest(self) -> None:
        if self.wake.wait(0.5):
            time.sleep(_LINGER_SECONDS)
            self.wake.clear()


def _wait(deliveries: list[Future[int]]) -> None:
    for delivery in deliveries:
        delivery.result()
