"""Turns the detector's errors into things to try."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Row
from statistics import median

from oddear.detect.settings import DetectSettings
from oddear.pipeline.events import Event
from oddear.review.clips import clip_at
from oddear.review.intake import odd_tracks
from oddear.review.quality import RATES
from oddear.review.store import Db

FEWEST_ERRORS = 2
_ERRORS_READ = 50


@dataclass(frozen=True)
class Advice:
    title: str
    evidence: str
    command: str


def advise(db: Db, labels: list[Row]) -> list[Advice]:
    """From the latest errors. A single error is not a pattern."""

    def errors(flagged: bool) -> list[Event]:
        wrong = [r for r in labels if r["flagged"] == flagged != (r["label"] == "anomaly")]
        return [clip_at(db, row["n"]).event for row in wrong[-_ERRORS_READ:]]

    return [*_for_false_alarms(errors(flagged=True)), *_for_misses(errors(flagged=False))]


def _for_false_alarms(events: list[Event]) -> Iterator[Advice]:
    odd = [event for event in events if odd_tracks(event)]
    brief = [event for event in odd if _is_brief(event)]
    if len(brief) >= FEWEST_ERRORS:
        seconds = max(window.end_seconds - window.start_seconds for window in brief[-1].windows)
        yield Advice(
            "Try longer windows",
            f"{len(brief)} of {len(events)} false alarms were odd for only a moment. A longer "
            "window dilutes a passing sound, and brief anomalies with it. It needs a new baseline.",
            f"--window-seconds {min(2 * seconds, 10):g}",
        )
    if (lasting := len(odd) - len(brief)) >= FEWEST_ERRORS:
        usual = DetectSettings().neighbours
        yield Advice(
            "Try more neighbours",
            f"{lasting} of {len(events)} false alarms were odd for a longer stretch. Comparing "
            f"each window with more neighbours than the default {usual} steadies the score.",
            f"--neighbours {2 * usual}",
        )
    faulty = Counter((e.device, e.group) for e in events if e.audio and not odd_tracks(e))
    for (device, group), count in faulty.most_common(3):
        if count >= FEWEST_ERRORS:
            yield Advice(
                "Accept a device as it is",
                f"{count} false alarms were faults of {device}. Once accepted, its present "
                "faults are standing conditions, which flag nothing.",
                shlex.join(["oddear", "baseline", "accept", "--group", group, "--", device]),
            )


def _for_misses(events: list[Event]) -> Iterator[Advice]:
    glitches = Counter(fault for event in events for fault in _glitches(event))
    for fault, count in glitches.most_common(3):
        if count >= FEWEST_ERRORS and fault.isidentifier():
            yield Advice(
                f"Add a hard filter for {fault}",
                f"{count} of {len(events)} missed anomalies had seconds with {fault}, too faint, "
                "too short or too usual for the device to flag the clip. This selects every "
                "event that has such a second, whatever its score.",
                f"jq -c 'select(any(.seconds[]?.faults[]; . == \"{fault}\"))'",
            )
    tails = [event.tail_probability for event in events if event.tail_probability is not None]
    for rate in RATES:
        if (caught := sum(tail <= rate for tail in tails)) >= max(FEWEST_ERRORS, len(events) / 2):
            yield Advice(
                "Allow more false alarms",
                f"{caught} of {len(events)} missed anomalies fell just short of the threshold.",
                f"--false-alarm-rate {rate:g}",
            )
            break


def _glitches(event: Event) -> set[str]:
    return {fault for second in event.seconds for fault in second.faults}


def _is_brief(event: Event) -> bool:
    """No more windows stand out than one instant can fall in."""
    scores = [window.score for window in event.windows if window.score is not None]
    if event.oddest is None or len(scores) < 3:
        return False
    halfway = (max(scores) + min(median(scores), 0)) / 2
    middle = (event.oddest.start_seconds + event.oddest.end_seconds) / 2
    covering = sum(w.start_seconds <= middle <= w.end_seconds for w in event.windows)
    return sum(score > halfway for score in scores) <= min(covering, len(scores) - 1)
