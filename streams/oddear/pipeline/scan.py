"""Judges files with no broker: against each other, or in order as a worker would."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from oddear.detect.refits import ProcessRefits
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import Verdict
from oddear.errors import OddearError
from oddear.health.standing import Standing
from oddear.health.verdict import Finding
from oddear.pipeline.compare import compare
from oddear.pipeline.events import Event, Track
from oddear.pipeline.faults import faults_of, names
from oddear.pipeline.files import GROUP, NOWHERE, Observer, as_seed, parts_of, pieces_of
from oddear.pipeline.judge import Judge
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import Label, LabelName, Piece, joined
from oddear.pipeline.parts import Part
from oddear.pipeline.report import report
from oddear.pipeline.settings import JudgeSettings, TrackSettings
from oddear.pipeline.tracks import settings_for


def scan_files(
    listener: Listener,
    files: list[Path],
    known_good: list[Path],
    detect: DetectSettings,
    shares: TrackSettings,
    observer: Observer,
    *,
    online: bool = False,
    labels: Mapping[str, LabelName] | None = None,
) -> Iterator[Event]:
    """`labels` are a reviewer's, by event id."""
    good = list(parts_of(listener, known_good, observer))
    if known_good and not good:
        raise OddearError("none of the baseline's files could be read")
    if online:
        pieces = pieces_of(listener, files, observer)
        return _in_order(pieces, good, detect, shares, labels or {})
    return _together(list(parts_of(listener, files, observer)), good, detect, shares, labels or {})


def _in_order(
    pieces: Iterable[Piece],
    known_good: list[Part],
    detect: DetectSettings,
    shares: TrackSettings,
    labels: Mapping[str, LabelName],
) -> Iterator[Event]:
    """Each event as soon as it is known, from the judge that a worker runs."""
    with closing(ProcessRefits()) as refits:
        judge = Judge(GROUP, JudgeSettings(**dict(shares)), detect, refits, topic_prefix=None)
        judge.take([as_seed(part) for part in known_good], NOWHERE)
        recent: list[Piece] = []
        for piece in pieces:
            recent = [*(p for p in recent if p.part == piece.part and not piece.fresh), piece]
            for event in judge.take([piece], NOWHERE):
                if isinstance(event, Event):
                    yield event
                    if label := labels.get(event.id):
                        tracks = joined(piece.tracks for piece in recent)
                        feedback = Label(event.id, event.device, label, event.models, tracks)
                        judge.take([feedback], NOWHERE)


def _together(
    parts: list[Part],
    known_good: list[Part],
    detect: DetectSettings,
    shares: TrackSettings,
    labels: Mapping[str, LabelName],
) -> Iterator[Event]:
    """Each part against the known-good ones if there are any, or else against the rest."""
    findings = {part.id: faults_of(part) for part in known_good + parts}
    standings = _standings(parts, known_good, findings)
    flagged = {part.id: standings[part.device].flagged(findings[part.id]) for part in parts}
    faulty = [name for name, its in flagged.items() if its]
    verdicts: dict[Track, dict[str, Verdict]] = {}
    for track in parts[0].tracks if parts else ():
        judged, against = parts, known_good
        if track == "residual":
            # A background that the known-good files lack is no fault, unless it is also rare.
            judged, against = list({part.id: part for part in known_good + parts}.values()), []
        settings = settings_for(track, detect, shares)
        verdicts[track] = compare(judged, against, track, settings, faulty, labels)
    for part in parts:
        its = {track: by_part[part.id] for track, by_part in verdicts.items()}
        standing = standings[part.device].conditions
        yield report(GROUP, part, findings[part.id], flagged[part.id], standing, its)


def _standings(
    parts: list[Part], known_good: list[Part], findings: dict[str, list[Finding]]
) -> dict[str, Standing]:
    """A folder's own known-good audio says what is usual; failing that any, or else the folder."""
    own: dict[str, list[Part]] = defaultdict(list)
    for part in known_good or parts:
        own[part.device].append(part)
    standings = {device: _usual(its, findings) for device, its in own.items()}
    common = _usual(known_good, findings)
    return {part.device: standings.get(part.device, common) for part in parts}


def _usual(parts: Collection[Part], findings: dict[str, list[Finding]]) -> Standing:
    """Files have no "from the start", so the most typical clips are heard first."""
    counts = Counter(fault for part in parts for fault in names(findings[part.id]))
    typical = {fault for fault, count in counts.items() if 2 * count > len(parts)}
    standing = Standing()
    for part in sorted(parts, key=lambda part: len(typical ^ set(names(findings[part.id])))):
        standing.learn(findings[part.id], part.readings, part.duration_seconds)
    return standing
