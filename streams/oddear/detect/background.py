"""A baseline for what lies behind the sound of interest, where a change that lasts is no fault."""

from oddear.arrays import Floats, Views
from oddear.detect.baseline import Baseline
from oddear.detect.calibration import BLOCK
from oddear.detect.devices import Device
from oddear.detect.verdict import Verdict
from oddear.detect.warm_up import Clip


class Background(Baseline):
    """Only the first of a run of strange clips can be odd. The rest are the new background."""

    def alarming(self, device: str, recent: Floats) -> bool:
        # Judging by fewer windows than a block leaves only the sudden kind of alarm.
        changing = device in self._devices and self._devices[device].changing
        return not changing and super().alarming(device, recent[1 - BLOCK :])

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
        clip, learner = Clip(device, source, views, seconds), self._learner
        if learner and clip.windows:
            scores = learner.score(source, views) if scores is None else scores
            state = self._devices.setdefault(device, Device())
            strange = float(learner.calibration.strange(scores[:, 2]).mean())
            lasting = state.changing and strange > 0
            state.changing, state.evidence = strange >= 0.5, 0
            if lasting:
                self._count(clip)
                probability = learner.calibration.probability(scores[:, 2])
                verdict = learner.explain(clip, scores, probability, odd=False)
                if not (faulty or self.frozen or source in self._labels):
                    learner.admit(clip, vouched=False)
                learner.follow_schedule(clip)
                return verdict
        return super().conclude(device, source, views, scores, seconds=seconds, faulty=faulty)
