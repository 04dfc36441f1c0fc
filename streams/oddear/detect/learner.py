"""A baseline past its warm-up: the bank, its calibration and its refits, kept in step."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddear.arrays import Floats, State, Views
from oddear.detect.calibration import Calibration
from oddear.detect.memory import Memory
from oddear.detect.refits import Refits
from oddear.detect.schedule import Schedule
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import Verdict, as_columns, explain, take
from oddear.detect.warm_up import Clip


@dataclass
class Learner:
    memory: Memory
    refits: Refits
    calibration: Calibration = field(default_factory=Calibration)
    schedule: Schedule = field(default_factory=Schedule)
    offered: int = 0
    passing: Clip | None = None
    """The latest clip that was mildly odd throughout. It is learned if that proves to pass."""

    def score(self, source: int, views: Views) -> Floats:
        return as_columns(self.memory.scorer.score(views, np.full(len(views["texture"]), source)))

    def calibrate(self, clips: list[Clip]) -> dict[int, Floats]:
        """Afresh. Returns their combined scores by source, each against the other clips' rows."""
        scores = {clip.source: self.score(clip.source, clip.views)[:, 2] for clip in clips}
        self.calibration = Calibration.of(scores)
        return scores

    def explain(self, clip: Clip, scores: Floats, probability: float, *, odd: bool) -> Verdict:
        scorer, refits = self.memory.scorer, self.schedule.refits
        oddest = take(clip.views, np.array([scores[:, 2].argmax()]))
        nearest = scorer.score(oddest, np.array([clip.source])).nearest[0]
        verdict = explain(
            scorer, clip.views, scores, nearest, probability, odd=odd, mapped=refits > 0
        )
        return replace(verdict, cluster=self.memory.cluster_id(verdict.cluster), refit=refits)

    def admit(self, clip: Clip, *, vouched: bool) -> None:
        """A full bank takes only a sample of the windows, the sparser the busier the group."""
        memory, active = self.memory, max(self.schedule.active, len(self.schedule.heard))
        rows = np.arange(clip.windows)
        self.offered += 1
        share = max(memory.capacity // (active + 1), 64)
        if memory.full and not (vouched and memory.vouched_rows(clip.device) < share):
            # Fibonacci hashing, so that no rhythm among devices falls in step with the sample.
            phase = (self.offered * 0x9E3779B1 & 0xFFFFFFFF) >> 16
            rows = rows[(rows + phase) % min(3 + active // 4, 32) == 0]
        if len(rows):
            memory.admit(clip.device, clip.source, take(clip.views, rows), vouched=vouched)
            self.schedule.inserted += len(rows)

    def resolve_passing(self, device: str, *, passed: bool) -> None:
        if self.passing and self.passing.device == device:
            if passed:
                self.admit(self.passing, vouched=True)
            self.passing = None

    def forget(self, device: str) -> None:
        self.resolve_passing(device, passed=False)
        self.schedule.heard.pop(device, None)
        self.memory.remove(self.memory.rows_of(device))

    def follow_schedule(self, clip: Clip) -> None:
        scorer = self.memory.scorer
        if job := self.schedule.hear(clip.device, clip.seconds):
            self.memory.apply_refit(job, self.refits.result(job))
        if self.schedule.wants_refit(self.memory.capacity):
            job = scorer.refit_job()
            self.schedule.start(job, len(scorer))
            self.refits.start(job)

    def state(self) -> State:
        return {
            "memory": self.memory.state(),
            "calibration": self.calibration.state(),
            "schedule": vars(self.schedule) | {"heard": dict(self.schedule.heard)},
            "offered": self.offered,
            "passing": self.passing and dict(vars(self.passing)),
        }

    @classmethod
    def restore(cls, state: State, settings: DetectSettings, refits: Refits) -> Self:
        schedule = Schedule(**state["schedule"] | {"heard": dict(state["schedule"]["heard"])})
        if schedule.job:
            refits.start(schedule.job)
        memory = Memory.restore(settings, state["memory"])
        calibration = Calibration.restore(state["calibration"])
        passing = state["passing"] and Clip(**state["passing"])
        return cls(memory, refits, calibration, schedule, state["offered"], passing)
