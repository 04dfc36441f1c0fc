"""Writes a part and its verdicts up as an event."""

import numpy as np

from oddear.arrays import Floats
from oddear.detect.verdict import Verdict
from oddear.health.readings import column
from oddear.health.verdict import Finding
from oddear.pipeline.events import (
    SOURCE_DIGITS,
    Event,
    Location,
    Span,
    Tag,
    Track,
    TrackVerdict,
    Window,
)
from oddear.pipeline.faults import names, seconds_of
from oddear.pipeline.parts import Part
from oddear.pipeline.wording import as_time, clock, fault_reason

_SUBJECTS = {"mix": "", "target": " in the target sound", "residual": " in the residual"}


def report(
    group: str,
    part: Part,
    findings: list[Finding],
    flagged: list[Finding],
    standing: list[str],
    verdicts: dict[Track, Verdict],
    topic_prefix: str | None = None,
) -> Event:
    """`flagged` are the findings that count. An unscored part has no `verdicts`."""
    # The target comes first, so the residual leads only where it alone is odd.
    track: Track = max(verdicts, key=lambda track: verdicts[track].odd, default="mix")
    verdict = verdicts.get(track, Verdict())
    power = 10 ** (column(part.readings, "level_db").astype(float) / 10)
    start_seconds = float(part.seconds[0, 0])
    return Event(
        id=part.id,
        device=part.device,
        group=group,
        clip=part.clip,
        part=part.index,
        file=part.file,
        time=as_time(part.began + start_seconds),
        start_seconds=start_seconds,
        end_seconds=part.seconds[-1, 1],
        ending=part.ending,
        anomalous=bool(flagged) or verdict.odd,
        score=verdict.score,
        tail_probability=verdict.tail_probability,
        warming_up=verdict.score is None and bool(verdicts),
        faults=names(findings),
        standing=[fault for fault in names(findings) if fault in standing],
        reasons=[fault_reason(finding) for finding in flagged]
        + [_reason(part, track, verdict) for track, verdict in verdicts.items() if verdict.odd],
        oddest=None if verdict.oddest is None else _span(part.windows[verdict.oddest]),
        tags=_tags(part, track, verdict),
        level_db=round(10 * np.log10(np.average(power, weights=np.diff(part.seconds)[:, 0])), 1),
        gaps=[_span(gap) for gap in part.gaps],
        windows=_windows(part, verdict),
        seconds=seconds_of(part),
        tracks={
            track: TrackVerdict(odd=v.odd, score=v.score, tail_probability=v.tail_probability)
            for track, v in verdicts.items()
        },
        cluster=verdict.cluster,
        map=verdict.map,
        refit=verdict.refit,
        nearest_normal=f"{s:0{SOURCE_DIGITS}x}" if (s := verdict.nearest_source) else None,
        models=part.models,
        audio=_location(topic_prefix, "audio", part.audio),
        analysis=_location(topic_prefix, "windows", part.analysis),
    )


def _reason(part: Part, track: Track, verdict: Verdict) -> str:
    start, end = part.windows[verdict.oddest or 0]
    words = list(verdict.reasons)
    if tags := _tags(part, track, verdict):
        words.append("sounds like " + ", ".join(tag.name for tag in tags[:3]))
    return f"{clock(start)} to {clock(end)}{_SUBJECTS[track]}: " + "; ".join(words)


def _tags(part: Part, track: Track, verdict: Verdict) -> list[Tag]:
    if verdict.oddest is None or track not in part.tags:
        return []
    tags = part.tags[track][verdict.oddest]
    return [Tag(name=name, probability=round(probability, 3)) for name, probability in tags]


def _span(span: Floats | list[float]) -> Span:
    return Span(start_seconds=span[0], end_seconds=span[1])


def _windows(part: Part, verdict: Verdict) -> list[Window]:
    unscored = [(None, None, None)] * len(part.windows)
    scores = unscored if verdict.scores is None else verdict.scores.tolist()
    return [
        Window(start_seconds=start, end_seconds=end, lof=lof, hdbscan=hdbscan, score=score)
        for (start, end), (lof, hdbscan, score) in zip(part.windows.tolist(), scores, strict=True)
    ]


def _location(prefix: str | None, topic: str, place: list[int]) -> Location | None:
    if prefix is None:
        return None
    partition, first, last = place
    return Location(
        topic=f"{prefix}.{topic}", partition=partition, first_offset=first, last_offset=last
    )
