"""A group's idea of normal: judges each clip by it, then decides whether to learn from the clip."""

from collections import defaultdict
from typing import Self

import numpy as np

from oddear.arrays import Floats, State, Views
from oddear.detect import devices
from oddear.detect.calibration import BLOCK, PLAIN, RARE, STRANGE
from oddear.detect.devices import Device
from oddear.detect.learner import Learner
from oddear.detect.memory import Memory
from oddear.detect.refits import Refits
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.detect.summary import BaselineSummary
from oddear.detect.verdict import Label, Verdict
from oddear.detect.warm_up import Clip, WarmUp

_KEPT_LABELS = 4096
_DAY_SECONDS = 86_400
_TRUSTED_CLIPS = 300


class Baseline:
    """A deterministic fold: the same calls in the same order give the same verdicts and state."""

    def __init__(self, settings: DetectSettings, refits: Refits) -> None:
        self.frozen = False
        self._settings, self._refits = settings, refits
        self._warm_up = WarmUp()
        self._learner: Learner | None = None
        self._devices: dict[str, Device] = {}
        self._labels: dict[int, tuple[Label, bool]] = {}
        """By source: the label, and whether the clip had been learned without it."""
        self._seeded = False
        self._clips = self._windows = 0
        self._seconds = self._faulty_share = 0.0

    @property
    def _adopting(self) -> bool:
        """Once an operator has said what is normal, a new device must sound like that."""
        return not self.frozen and not self._seeded

    @property
    def _rate(self) -> float:
        """What health's flags leave of the false-alarm rate; less while the baseline is young."""
        rate = self._settings.false_alarm_rate
        youth = max(1 - self._clips / _TRUSTED_CLIPS, 0)
        return max(rate - self._faulty_share, rate * 0.6) / (1 + 3 * youth)

    def score(self, device: str, source: int, views: Views) -> Floats | None:
        """`[windows, 3]`: LOF, HDBSCAN and combined; None while warming up. Changes nothing."""
        return self._learner.score(source, views) if self._learner else None

    def alarming(self, device: str, recent: Floats) -> bool:
        """Whether a clip's latest combined scores, oldest first, call for an alert now."""
        state = self._devices.get(device) or Device()
        if not self._learner or not len(recent) or state.in_grace:
            return False
        calibration = self._learner.calibration
        windows_a_day = _DAY_SECONDS * self._windows / max(self._seconds, 1)
        budget = self._settings.false_alerts_per_day / windows_a_day
        sudden = recent[-1] > calibration.peaks.level(PLAIN * 10 if state.in_trouble else budget)
        lasting = len(recent) >= BLOCK and recent[-BLOCK:].min() > calibration.floors.level(budget)
        if not sudden and not lasting:
            return False
        return not (self._adopting and state.unproven and calibration.strange(recent).all())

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
        """Judges a whole clip or part, and then learns from it unless it is `faulty`."""
        clip, learner = Clip(device, source, views, seconds), self._learner
        if not clip.windows:
            return Verdict()
        self._count(clip)
        state = self._devices.setdefault(device, Device())
        if not learner:
            self._hold(clip, usable=not faulty and not self.frozen)
            return Verdict()
        scores = learner.score(source, views) if scores is None else scores
        probability = learner.calibration.probability(scores[:, 2])
        self._faulty_share += (faulty - self._faulty_share) / _TRUSTED_CLIPS
        rate = self._rate
        # A lasting fault stays flagged until the device sounds ordinary again.
        lingering = (
            state.in_trouble
            and probability < min(STRANGE, 10 * rate)
            and bool(learner.calibration.strange(scores[:, 2]).mean() > 0.5)
        )
        # Copies of learned audio are normal, and more of them would only collapse the scale.
        copy = learner.memory.holds(views)
        odd = (probability < rate or lingering) and not (state.in_grace or copy)
        verdict = learner.explain(clip, scores, probability, odd=odd)
        if copy:
            state.evidence = 0
        elif not faulty:
            self._learn(learner, clip, scores[:, 2], probability)
        if odd and state.in_trouble:
            verdict.reasons.append("one of a run of odd clips")
        elif odd and state.in_grace:
            verdict.reasons.append("the device is new, so this sound is now being learned")
        state.settling_seconds = max(state.settling_seconds - seconds, 0)
        learner.follow_schedule(clip)
        return verdict

    def _learn(self, learner: Learner, clip: Clip, scores: Floats, probability: float) -> None:
        state, strange = self._devices[clip.device], learner.calibration.strange(scores)
        for share in strange.tolist() if self._adopting else ():
            state.serve_probation(clip.seconds / clip.windows, share)
        doubted = state.in_doubt
        state.weigh(probability)
        settling, calibration = state.settling_seconds > 0, learner.calibration
        learner.resolve_passing(clip.device, passed=probability >= STRANGE and not self.frozen)
        if clip.source in self._labels or doubted or (self.frozen and not settling):
            return
        throughout = strange.mean() > 0.5
        safe = state.in_grace or calibration.offer(clip.source, scores, probability)
        if safe or (throughout and settling):
            learner.admit(clip, vouched=settling)
        elif throughout and probability >= PLAIN and not calibration.in_outbreak:
            learner.passing = clip

    def _count(self, clip: Clip) -> None:
        self._clips += 1
        self._windows += clip.windows
        self._seconds += clip.seconds

    def _hold(self, clip: Clip, *, usable: bool) -> None:
        self._warm_up.seconds += clip.seconds
        if usable and clip.source not in self._labels:
            self._warm_up.clips.append(clip)
        if self._warm_up.progress == 1:
            self._learner = self._finish_warm_up()
            self._warm_up = WarmUp()
            self._learner.follow_schedule(clip)

    def _finish_warm_up(self) -> Learner:
        """Learns the least odd clips, and judges the rest by them."""
        clips, suspects = self._warm_up.clips, self._warm_up.suspects(self._settings)
        learner = Learner(Memory(self._settings, Scorer(self._settings)), self._refits)
        for clip in clips:
            if clip.source not in suspects:
                learner.admit(clip, vouched=clip.trusted)
        scores = learner.calibrate(clips)
        by_device = defaultdict(list)
        for clip in clips if self._adopting else ():
            by_device[clip.device].append(clip)
        for device, own in by_device.items():
            strange = learner.calibration.strange(np.concatenate([scores[c.source] for c in own]))
            state = self._devices.setdefault(device, Device())
            state.serve_probation(sum(clip.seconds for clip in own), float(strange.mean()))
        for clip in (clip for clip in clips if clip.source in suspects):
            settling = self._devices[clip.device].settling_seconds > 0
            if settling or learner.calibration.probability(scores[clip.source]) >= RARE:
                learner.admit(clip, vouched=settling)
        learner.calibrate(clips)
        for source in self._labels:
            learner.memory.labelled[learner.memory.rows_from(source)] = True
        return learner

    def seed(self, device: str, source: int, views: Views, seconds: float) -> None:
        """Learns a known-good clip, even while frozen."""
        clip, learner = Clip(device, source, views, seconds, trusted=True), self._learner
        if not clip.windows or source in self._labels or self._knows(source):
            return
        self._count(clip)
        self._seeded = True
        if not learner:
            self._hold(clip, usable=True)
            return
        scores = learner.score(source, views)[:, 2]
        learner.calibration.offer(source, scores, learner.calibration.probability(scores))
        learner.admit(clip, vouched=True)
        learner.follow_schedule(clip)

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
        clip = Clip(device, source, views, 0, trusted=label in ("normal", "rare"))
        wanted = clip.windows > 0 and (clip.trusted or (learned and not label))
        if not self._learner:
            others = [held for held in self._warm_up.clips if held.source != source]
            self._warm_up.clips = others + [clip] * wanted
            self._devices.setdefault(device, Device())
            return
        memory = self._learner.memory
        self._learner.resolve_passing(device, passed=False)
        if wanted or not (clip.trusted or learned) or label == "anomaly":
            memory.remove(memory.rows_from(source))
        if label == "anomaly":
            self._learner.calibration.remove(source)
        if wanted:
            memory.labelled[memory.admit(device, source, views, vouched=clip.trusted)] = (
                clip.trusted
            )
        if clip.trusted and device in self._devices:
            self._devices[device].evidence = 0
        self._start_over_if_empty()

    def _knows(self, source: int) -> bool:
        if self._learner:
            return len(self._learner.memory.rows_from(source)) > 0
        return any(clip.source == source for clip in self._warm_up.clips)

    def accept(self, device: str) -> None:
        """Takes the device's next few minutes as normal, even while frozen."""
        if self._learner:
            self._devices.setdefault(device, Device()).start_settling()

    def forget(self, device: str) -> None:
        self._devices.pop(device, None)
        self._warm_up.clips = [clip for clip in self._warm_up.clips if clip.device != device]
        if self._learner:
            self._learner.forget(device)
            self._start_over_if_empty()

    def _start_over_if_empty(self) -> None:
        if self._learner and len(self._learner.memory.scorer) < BLOCK:
            self._learner, self._devices = None, {}

    def summary(self) -> BaselineSummary:
        learner = self._learner
        return BaselineSummary(
            rows=len(learner.memory.scorer) if learner else self._warm_up.windows,
            capacity=self._settings.bank_size,
            warming_up=not learner,
            warm_up_progress=1 if learner else self._warm_up.progress,
            clips=self._clips,
            audio_seconds=self._seconds,
            frozen=self.frozen,
            refits=learner.schedule.refits if learner else 0,
            seconds_since_refit=learner.schedule.seconds_since_refit if learner else 0,
            clusters=learner.memory.clusters() if learner else [],
        )

    def state(self) -> State:
        return {
            "frozen": self.frozen,
            "seeded": self._seeded,
            "heard": [self._clips, self._windows, self._seconds, self._faulty_share],
            "warm_up": self._warm_up.state(),
            "learner": self._learner and self._learner.state(),
            "devices": devices.as_state(self._devices),
            "labels": [[source, *label] for source, label in self._labels.items()],
        }

    @classmethod
    def restore(cls, state: State, settings: DetectSettings, refits: Refits) -> Self:
        """Keeps what was learned, also under other settings."""
        self = cls(settings, refits)
        self.frozen, self._seeded = state["frozen"], state["seeded"]
        self._clips, self._windows, self._seconds, self._faulty_share = state["heard"]
        self._warm_up = WarmUp.restore(state["warm_up"])
        self._learner = state["learner"] and Learner.restore(state["learner"], settings, refits)
        self._devices = devices.from_state(state["devices"])
        self._labels = {source: (label, learned) for source, label, learned in state["labels"]}
        return self
