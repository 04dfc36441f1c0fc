"""A group's idea of normal: judges each clip by it, then decides whether to learn from the clip."""

from dataclasses import replace
from typing import Self

import numpy as np

from oddear.arrays import Floats, State, Views
from oddear.detect import devices, warm_up
from oddear.detect.calibration import BLOCK, Calibration
from oddear.detect.devices import Device
from oddear.detect.memory import Memory
from oddear.detect.refits import Refits
from oddear.detect.schedule import Schedule
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.detect.summary import BaselineSummary
from oddear.detect.verdict import Label, Verdict, as_columns, explain, take
from oddear.detect.warm_up import Clip

STRANGE = 0.1
"""Scores that under this share of normal blocks reach are strange, though not yet odd."""
UNLEARNED = 0.01
"""Whatever the false-alarm rate, the bank learns no clip with a tail probability under this."""

_KEPT_LABELS = 4096
_DAY_SECONDS = 86_400


class Baseline:
    """A deterministic fold: the same calls in the same order give the same verdicts and state."""

    def __init__(self, settings: DetectSettings, refits: Refits) -> None:
        self.frozen = False
        self._settings, self._refits = settings, refits
        self._first: list[Clip] = []
        self._memory: Memory | None = None
        self._calibration = Calibration()
        self._schedule = Schedule()
        self._devices: dict[str, Device] = {}
        self._labels: dict[int, tuple[Label, bool]] = {}
        """By source: the label, and whether the clip had been learned without it."""
        self._seeded = False
        self._clips = self._windows = 0
        self._seconds = 0.0

    def score(self, device: str, source: int, views: Views) -> Floats | None:
        """`[windows, 3]`: LOF, HDBSCAN and combined; None while warming up. Changes nothing."""
        if self._memory is None:
            return None
        sources = np.full(len(views["texture"]), source)
        return as_columns(self._memory.scorer.score(views, sources))

    def alarming(self, device: str, recent: Floats) -> bool:
        """Whether a clip's latest combined scores, oldest first, call for an alert now."""
        state = self._devices.get(device) or Device()
        if self._memory is None or not len(recent) or state.in_grace:
            return False
        peaks, floors = self._calibration.peaks, self._calibration.floors
        per_window = self._settings.false_alerts_per_day * self._seconds / self._windows
        budget = per_window / _DAY_SECONDS
        if recent[-1] > peaks.level(UNLEARNED if state.in_trouble else budget):
            return True
        return len(recent) >= BLOCK and bool(recent[-BLOCK:].min() > floors.level(budget))

    def conclude(
        self,
        device: str,
        source: int,
        views: Views,
        scores: Floats | None,
        *,
        seconds: float,
        faulty: bool,
    ) -> Verdict:
        """Judges a whole clip or part, and then learns from it."""
        if not views or not len(views["texture"]):
            return Verdict(refit=self._schedule.refits)
        clip = Clip(device, source, views, seconds, trusted=False)
        self._count(clip)
        state = self._devices.setdefault(device, Device())
        learnable = not faulty and (not self.frozen or state.settling_seconds > 0)
        if self._memory is None:
            self._hold(clip if learnable else None)
            return Verdict()
        if scores is None:
            scores = self.score(device, source, views)
            assert scores is not None
        combined = scores[:, 2]
        probability = self._calibration.probability(combined)
        odd = not state.in_grace and probability < (
            max(STRANGE, self._settings.false_alarm_rate)
            if state.in_trouble
            else self._settings.false_alarm_rate
        )
        verdict = self._explain(self._memory, clip, scores, probability, odd)
        if not faulty:
            strange = float(np.mean(combined > self._calibration.peaks.level(STRANGE)))
            if not self.frozen and not self._seeded:
                state.serve_probation(seconds, strange)
            if not state.settling_seconds:
                state.weigh(probability)
            if learnable:
                self._learn(self._memory, clip, combined, probability, strange)
            state.settling_seconds = max(state.settling_seconds - seconds, 0)
        self._follow_schedule(self._memory, clip)
        return verdict

    def _explain(
        self, memory: Memory, clip: Clip, scores: Floats, probability: float, odd: bool
    ) -> Verdict:
        oddest = take(clip.views, scores[:, 2].argmax(keepdims=True))
        nearest = memory.scorer.score(oddest, np.array([clip.source])).nearest[0]
        refits = self._schedule.refits
        verdict = explain(
            memory.scorer, clip.views, scores, nearest, probability, odd=odd, mapped=refits > 0
        )
        return replace(verdict, cluster=memory.cluster_id(verdict.cluster), refit=refits)

    def _learn(
        self, memory: Memory, clip: Clip, combined: Floats, probability: float, strange: float
    ) -> None:
        state = self._devices[clip.device]
        if clip.source in self._labels:
            return
        if state.settling_seconds:
            if state.in_grace or strange > 0.5 or probability >= UNLEARNED:
                self._admit(memory, clip, vouched=True)
        elif not state.in_trouble:
            if strange <= 0.5 or probability >= UNLEARNED / 10:
                self._calibration.add(clip.source, combined)
                self._calibration.refresh()
            if probability >= UNLEARNED:
                self._admit(memory, clip, vouched=False)

    def _admit(self, memory: Memory, clip: Clip, *, vouched: bool) -> None:
        """A full bank takes a sample of the windows, the sparser the busier the group."""
        active = self._schedule.active
        rows = np.arange(len(clip))
        full = len(memory.scorer) > memory.capacity - memory.capacity // 64
        share = max(memory.capacity // (active + 1), 4 * self._settings.neighbours)
        if full and not (vouched and memory.vouched_rows(clip.device) < share):
            stride = min(3 + active // 4, 32)
            rows = rows[(rows + _scatter(self._clips)) % stride == 0]
        if len(rows):
            memory.admit(clip.device, clip.source, take(clip.views, rows), vouched=vouched)
            self._schedule.inserted += len(rows)

    def _follow_schedule(self, memory: Memory, clip: Clip) -> None:
        if job := self._schedule.hear(clip.device, clip.seconds):
            memory.apply_refit(job, self._refits.result(job))
        if len(memory.scorer) and self._schedule.wants_refit(memory.capacity):
            job = memory.scorer.refit_job()
            self._schedule.start(job, len(memory.scorer))
            self._refits.start(job)

    def _count(self, clip: Clip) -> None:
        self._clips += 1
        self._windows += len(clip)
        self._seconds += clip.seconds

    def _hold(self, clip: Clip | None) -> None:
        if clip:
            self._first.append(clip)
        if warm_up.progress(self._first, self._seconds) < 1:
            return
        clips, self._first = warm_up.screen(self._first, self._settings), []
        memory = self._memory = Memory(self._settings, Scorer(self._settings))
        for kept in clips:
            slots = memory.admit(kept.device, kept.source, kept.views, vouched=kept.trusted)
            memory.labelled[slots] = kept.source in self._labels
            self._devices.setdefault(kept.device, Device()).seconds += kept.seconds
        for kept in clips:
            scores = self.score(kept.device, kept.source, kept.views)
            assert scores is not None
            self._calibration.add(kept.source, scores[:, 2])
        self._calibration.refresh(now=True)
        self._schedule.inserted = len(memory.scorer)
        self._follow_schedule(memory, clips[-1])

    def seed(self, device: str, source: int, views: Views, seconds: float) -> None:
        """Learns a known-good clip. From then on, a new device must sound like what is known."""
        if not views or not len(views["texture"]) or self._knows(source):
            return
        clip = Clip(device, source, views, seconds, trusted=True)
        self._count(clip)
        self._seeded = True
        if self._memory is None:
            self._hold(clip)
            return
        scores = self.score(device, source, views)
        assert scores is not None
        self._calibration.add(source, scores[:, 2])
        self._calibration.refresh()
        self._admit(self._memory, clip, vouched=True)
        self._follow_schedule(self._memory, clip)

    def label(self, device: str, source: int, label: Label | None, views: Views) -> None:
        """`normal` and `rare` admit the clip's windows, `anomaly` removes them, and None undoes."""
        before, learned = self._labels.get(source) or (None, self._knows(source))
        if label == before:
            return
        self._labels.pop(source, None)
        if label:
            self._labels[source] = label, learned
            if len(self._labels) > _KEPT_LABELS:
                del self._labels[next(iter(self._labels))]
        harmless = label in ("normal", "rare")
        wanted = (harmless or (learned and not label)) and bool(views and len(views["texture"]))
        if self._memory is None:
            seconds = sum(clip.seconds for clip in self._first if clip.source == source)
            self._first = [clip for clip in self._first if clip.source != source]
            if wanted:
                self._first.append(Clip(device, source, views, seconds, trusted=harmless))
            return
        self._memory.remove(self._memory.rows_from(source))
        if label == "anomaly":
            self._calibration.remove(source)
        if wanted:
            slots = self._memory.admit(device, source, views, vouched=harmless)
            self._memory.labelled[slots] = harmless

    def _knows(self, source: int) -> bool:
        if self._memory is None:
            return any(clip.source == source for clip in self._first)
        return bool(len(self._memory.rows_from(source)))

    def accept(self, device: str) -> None:
        """Takes the device's next few minutes as normal, even while frozen."""
        self._devices.setdefault(device, Device()).settle()

    def forget(self, device: str) -> None:
        self._devices.pop(device, None)
        self._first = [clip for clip in self._first if clip.device != device]
        if self._memory:
            self._memory.remove(self._memory.rows_of(device))

    def summary(self) -> BaselineSummary:
        memory = self._memory
        return BaselineSummary(
            rows=len(memory.scorer) if memory else sum(map(len, self._first)),
            capacity=self._settings.bank_size,
            warming_up=memory is None,
            warm_up_progress=1 if memory else warm_up.progress(self._first, self._seconds),
            clips=self._clips,
            audio_seconds=self._seconds,
            frozen=self.frozen,
            refits=self._schedule.refits,
            seconds_since_refit=self._schedule.seconds_since_refit,
            clusters=memory.clusters() if memory else [],
        )

    def state(self) -> State:
        return {
            "frozen": self.frozen,
            "seeded": self._seeded,
            "heard": [self._clips, self._windows, self._seconds],
            "first": [dict(vars(clip)) for clip in self._first],
            "memory": self._memory and self._memory.state(),
            "calibration": self._calibration.state(),
            "schedule": vars(self._schedule) | {"heard": dict(self._schedule.heard)},
            "devices": devices.as_state(self._devices),
            "labels": [[source, *label] for source, label in self._labels.items()],
        }

    @classmethod
    def restore(cls, state: State, settings: DetectSettings, refits: Refits) -> Self:
        self = cls(settings, refits)
        self.frozen, self._seeded = state["frozen"], state["seeded"]
        self._clips, self._windows, self._seconds = state["heard"]
        self._first = [Clip(**clip) for clip in state["first"]]
        self._memory = state["memory"] and Memory.restore(settings, state["memory"])
        self._calibration = Calibration.restore(state["calibration"])
        self._schedule = Schedule(**state["schedule"] | {"heard": dict(state["schedule"]["heard"])})
        self._devices = devices.from_state(state["devices"])
        self._labels = {source: (label, learned) for source, label, learned in state["labels"]}
        if self._schedule.job:
            refits.start(self._schedule.job)
        return self


def _scatter(count: int) -> int:
    """Fibonacci hashing, so that no rhythm among devices or clips falls in step with a sample."""
    return (count * 0x9E3779B1 & 0xFFFFFFFF) >> 16
