"""A group's baselines: one, or with separation one for the target and one for the residual."""

from oddear.arrays import State
from oddear.detect.background import Background
from oddear.detect.baseline import Baseline
from oddear.detect.refits import Refits
from oddear.detect.settings import DetectSettings
from oddear.pipeline.events import Track
from oddear.pipeline.messages import Models, differences
from oddear.pipeline.settings import TrackSettings


def settings_for(track: Track, detect: DetectSettings, shares: TrackSettings) -> DetectSettings:
    """The tracks share one budget of false alarms, and one of false alerts."""
    share = {"mix": 1, "target": 1 - shares.residual_share, "residual": shares.residual_share}[
        track
    ]
    budgets = ("false_alarm_rate", "false_alerts_per_day")
    return detect.model_copy(update={name: getattr(detect, name) * share for name in budgets})


def _kind(track: Track) -> type[Baseline]:
    return Background if track == "residual" else Baseline


class Baselines:
    """They take the models of the first vectors offered, and never mix in another's."""

    def __init__(self, detect: DetectSettings, shares: TrackSettings, refits: Refits) -> None:
        self._detect, self._shares, self._refits = detect, shares, refits
        self.models: Models = {}
        self.tracks: dict[Track, Baseline] = {}
        self._frozen = False

    def adopt(self, models: Models) -> None:
        if models and not self.models:
            self.models = models
            tracks: list[Track] = ["target", "residual"] if "separate" in models else ["mix"]
            self.tracks = {t: _kind(t)(self._settings(t), self._refits) for t in tracks}
            self.freeze(self._frozen)

    def of(self, models: Models) -> dict[Track, Baseline]:
        """Empty for vectors from other models."""
        return self.tracks if models == self.models or not differences(self.models, models) else {}

    def freeze(self, frozen: bool) -> None:
        self._frozen = frozen
        for baseline in self.tracks.values():
            baseline.frozen = frozen

    def reset(self) -> None:
        self.models, self.tracks, self._frozen = {}, {}, False

    def state(self) -> State:
        tracks = {track: baseline.state() for track, baseline in self.tracks.items()}
        return {"models": self.models, "frozen": self._frozen, "tracks": tracks}

    def load(self, state: State) -> None:
        self.models, self._frozen = state["models"], state["frozen"]
        for track, baseline in state["tracks"].items():
            self.tracks[track] = _kind(track).restore(baseline, self._settings(track), self._refits)

    def _settings(self, track: Track) -> DetectSettings:
        return settings_for(track, self._detect, self._shares)
