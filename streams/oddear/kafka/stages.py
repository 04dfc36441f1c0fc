"""The threads that do a worker's work: one analyses, and one judges each partition of the log."""

import logging
import threading
import time
from collections.abc import Callable

from aiokafka import TopicPartition

from oddear.kafka.analysing import Analysing
from oddear.kafka.groups import Judges
from oddear.kafka.judging import Judging
from oddear.kafka.lanes import Commit, Lane
from oddear.kafka.shared import Shared
from oddear.pipeline.summary import GroupSummary

_log = logging.getLogger(__name__)


class Stages:
    def __init__(self, shared: Shared, analysing: Analysing, judges: Judges) -> None:
        self._shared, self._analysing, self._judges = shared, analysing, judges
        self._judging: dict[int, Judging] = {}
        self._threads: list[threading.Thread] = []
        self.failure: Exception | None = None
        self._start("analyse", analysing.run)

    def open(self, partition: TopicPartition, start: int, committed: Commit) -> Lane:
        number = partition.partition
        if partition.topic == self._shared.kafka.audio_topic:
            return Lane(number, start, committed, self._analysing.wake)
        if number not in self._judging:
            self._judging[number] = Judging(number, self._shared, self._judges)
            self._start(f"judge-{number}", self._judging[number].run)
        return Lane(number, start, committed, self._judging[number].wake)

    def assign(self, lanes: dict[TopicPartition, Lane]) -> None:
        kafka = self._shared.kafka
        self._analysing.lanes = [
            lane for tp, lane in lanes.items() if tp.topic == kafka.audio_topic
        ]
        for number, judging in self._judging.items():
            judging.lane = lanes.get(TopicPartition(kafka.windows_topic, number))
        self._wake()
        owned = {stage: [lane.partition for lane in its] for stage, its in self.lanes().items()}
        _log.info("partitions assigned", extra=owned)

    def advance(self, horizon: float) -> None:
        for judging in self._judging.values():
            judging.horizon = horizon

    def lanes(self) -> dict[str, list[Lane]]:
        judged = [judging.lane for judging in list(self._judging.values())]
        return {"analyse": self._analysing.lanes, "judge": [lane for lane in judged if lane]}

    def summaries(self) -> list[GroupSummary]:
        return [summary for each in list(self._judging.values()) for summary in each.summaries()]

    def finish(self, seconds: float) -> None:
        """Lets each stage end its step, and the judges store their groups."""
        self._shared.stopping.set()
        self._wake()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _wake(self) -> None:
        self._analysing.wake.set()
        for judging in list(self._judging.values()):
            judging.wake.set()

    def _start(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # The worker ends, and nothing unfinished is committed.
                self.failure = self.failure or error

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()
