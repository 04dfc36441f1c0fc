"""A baseline's first audio: held back until there is enough, then screened for anomalies."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from oddear.arrays import State, Views
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings

WARM_UP_SECONDS = 240
FEWEST_CLIPS = 5
MOST_WINDOWS = 512
SUSPECT_SHARE = 1 / 6


@dataclass
class Clip:
    device: str
    source: int
    views: Views
    seconds: float
    trusted: bool = False
    """An operator said that it is normal."""

    @property
    def windows(self) -> int:
        return len(self.views.get("texture", ()))


@dataclass
class WarmUp:
    clips: list[Clip] = field(default_factory=list)
    seconds: float = 0
    """Heard, faulty clips included."""

    @property
    def windows(self) -> int:
        return sum(clip.windows for clip in self.clips)

    @property
    def progress(self) -> float:
        audio = max(self.seconds / WARM_UP_SECONDS, self.windows / MOST_WINDOWS)
        return min(audio, len(self.clips) / FEWEST_CLIPS, 1)

    def suspects(self, settings: DetectSettings) -> set[int]:
        """The sources of the oddest clips, which are to be judged before they are learned."""
        clips, lengths = self.clips, [clip.windows for clip in self.clips]
        views = {name: np.concatenate([c.views[name] for c in clips]) for name in clips[0].views}
        sources = np.repeat([clip.source for clip in clips], lengths)
        # With this many neighbours, a few clips of one fault cannot vouch for each other.
        neighbours = max(settings.neighbours, int(SUSPECT_SHARE * len(sources)))
        wide = settings.model_copy(update={"neighbours": neighbours, "bank_size": len(sources)})
        scorer = Scorer.filled(wide, views, sources)
        starts = np.cumsum([0, *lengths[:-1]])
        peaks = np.maximum.reduceat(scorer.score(views, sources).combined, starts)
        oddest = np.argsort(-peaks, kind="stable")[: round(SUSPECT_SHARE * len(clips))]
        copies = Counter(row.tobytes() for row in views["texture"])
        # In a loop, all else matches exactly, and whatever was left out would be odd for ever.
        loop = {
            row for row, count in copies.items() if count > 1 and len(copies) <= len(sources) / 2
        }
        return {
            clip.source
            for clip in (clips[at] for at in oddest)
            if not clip.trusted and not all(row.tobytes() in loop for row in clip.views["texture"])
        }

    def state(self) -> State:
        return {"clips": [dict(vars(clip)) for clip in self.clips], "seconds": self.seconds}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls([Clip(**clip) for clip in state["clips"]], state["seconds"])
