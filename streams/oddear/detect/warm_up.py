"""A baseline's first audio: held back until there is enough, then screened for anomalies."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Views
from oddear.detect.calibration import Calibration
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings

WARM_UP_SECONDS = 240
FEWEST_CLIPS = 5
MOST_WINDOWS = 512


@dataclass
class Clip:
    device: str
    source: int
    views: Views
    seconds: float
    trusted: bool
    """An operator said that it is normal."""

    def __len__(self) -> int:
        return len(self.views["texture"])


def progress(clips: list[Clip], heard_seconds: float) -> float:
    audio = max(heard_seconds / WARM_UP_SECONDS, sum(map(len, clips)) / MOST_WINDOWS)
    return min(audio, len(clips) / FEWEST_CLIPS, 1)


def screen(clips: list[Clip], settings: DetectSettings) -> list[Clip]:
    """Drops the clips that plainly stand out, unless most of their device's clips do."""
    views = {name: np.concatenate([c.views[name] for c in clips]) for name in clips[0].views}
    sources = np.repeat([clip.source for clip in clips], [len(clip) for clip in clips])
    # With this many neighbours, a few clips of one fault cannot vouch for each other.
    wide = {"neighbours": max(settings.neighbours, len(sources) // 6), "bank_size": len(sources)}
    scorer = Scorer(settings.model_copy(update=wide))
    scorer.insert(views, sources)
    combined = scorer.score(views, sources).combined
    scores = np.split(combined, np.cumsum([len(clip) for clip in clips[:-1]]))
    calibration = Calibration()
    for clip, own in zip(clips, scores, strict=True):
        calibration.add(clip.source, own)
    calibration.refresh(now=True)
    odd = [calibration.probability(own) < 0.01 for own in scores]
    totals = Counter(clip.device for clip in clips)
    odds = Counter(clip.device for clip, is_odd in zip(clips, odd, strict=True) if is_odd)
    return [
        clip
        for clip, is_odd in zip(clips, odd, strict=True)
        if clip.trusted or not is_odd or odds[clip.device] > max(totals[clip.device] / 2, 1)
    ]
