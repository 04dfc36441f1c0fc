"""Keeps a worker's routes and gauges up to date, and logs when its condition changes."""

import logging
import time

from oddear.kafka.membership import Membership
from oddear.kafka.routes import Condition
from oddear.kafka.shared import Shared
from oddear.kafka.stages import Stages

_log = logging.getLogger(__name__)

_SILENT_SECONDS = 10
_STUCK_SECONDS = 600


class Watch:
    def __init__(
        self, shared: Shared, condition: Condition, stages: Stages, membership: Membership
    ) -> None:
        self._shared, self._condition = shared, condition
        self._stages, self._membership = stages, membership
        self._said: str | None = None
        self._moved: dict[str, tuple[int, float]] = {}
        """For each thing that must move, where it was and when it got there."""

    def look(self) -> None:
        answered, joined = self._membership.answered, self._membership.lanes is not None
        outage = bool(answered) and time.monotonic() - answered > _SILENT_SECONDS
        problem = None
        if outage:
            problem = f"Kafka at {self._shared.kafka.brokers} is not answering"
            self._say(logging.WARNING, problem)
        elif joined:
            self._say(logging.INFO, "ready")
        else:
            problem = "joining the consumer group"
        # A restart would not cure an outage.
        stuck = ["a rebalance"] if self._is_stuck("rebalance", 0, outage or joined) else []
        metrics = self._shared.metrics
        for stage, lanes in self._stages.lanes().items():
            lag = sum(lane.lag for lane in lanes)
            metrics.lag.labels(stage).set(lag)
            metrics.partitions.labels(stage).set(len(lanes))
            if not (lag or problem):
                metrics.progress.labels(stage).set_to_current_time()
            for lane in lanes:
                name = f"{stage} of partition {lane.partition}"
                if self._is_stuck(name, lane.done + lane.batches, outage or not lane.lag):
                    stuck.append(name)
        self._condition.not_ready = problem
        self._condition.stuck = f"{stuck[0]} has made no progress" if stuck else None

    def _is_stuck(self, name: str, place: int, excused: bool) -> bool:
        now = time.monotonic()
        if excused or name not in self._moved or self._moved[name][0] != place:
            self._moved[name] = place, now
        return now - self._moved[name][1] > _STUCK_SECONDS

    def _say(self, level: int, news: str) -> None:
        if news != self._said:
            self._said = news
            _log.log(level, news)
