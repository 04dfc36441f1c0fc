"""Which audio is cause for an alert. The bar is far higher than an event's: someone is woken."""

import numpy as np

from oddear.arrays import Floats
from oddear.detect.baseline import Baseline
from oddear.health.verdict import faults_by_second, find_faults
from oddear.pipeline.events import Track
from oddear.pipeline.faults import missing
from oddear.pipeline.parts import Growth
from oddear.pipeline.wording import clock

Causes = dict[str, str]
"""The reason for each kind of alert."""

_RECENT_WINDOWS = 10
_RECENT_SECONDS = 5
_LASTING_SECONDS = 3


def odd_sound(growth: Growth, track: Track, scores: Floats, baseline: Baseline) -> Causes:
    """`scores` is `[windows]`, for the windows that the part has just gained."""
    recent = growth.clip.recent
    history = np.concatenate([recent.get(track, scores[:0]), scores])
    recent[track] = history[-_RECENT_WINDOWS:]
    for end, span in enumerate(growth.piece.windows, len(history) - len(scores) + 1):
        if baseline.alarming(growth.part.device, history[:end][-_RECENT_WINDOWS:]):
            where = f"{clock(span[0])} in clip {growth.part.clip}"
            return {"anomaly": f"the sound is far from normal, from {where}"}
    return {}


def lasting_faults(growth: Growth) -> Causes:
    """Those that fill most of the last few seconds, and those that leave no doubt."""
    piece, recent = growth.piece, growth.clip.recent
    causes = {finding.fault: finding.text for finding in missing(growth.gaps)}
    if not len(piece.seconds):
        return causes
    spans = np.concatenate([recent.get("spans", piece.seconds[:0]), piece.seconds])
    readings = np.concatenate([recent.get("readings", piece.readings[:0]), piece.readings])
    recent["spans"], recent["readings"] = spans[-_RECENT_SECONDS:], readings[-_RECENT_SECONDS:]
    for end, faults in enumerate(faults_by_second(piece.readings), len(spans) - len(piece.seconds)):
        if set(faults) <= causes.keys():
            continue
        last = slice(max(0, end + 1 - _RECENT_SECONDS), end + 1)
        whole = end + 1 >= _RECENT_SECONDS or (piece.ending and end + 1 == len(spans))
        for finding in find_faults(readings[last], spans[last]) if whole else []:
            # Two sides of a call take turns, so a dead channel waits for its events to recur.
            lasting = finding.seconds >= _LASTING_SECONDS and finding.fault != "dead_channel"
            if finding.severe or (finding.plain and lasting):
                causes.setdefault(finding.fault, finding.text)
    return causes
