"""Judges files with no broker: against each other, or in order as a worker would."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from oddear.arrays import Ints, Views
from oddear.detect.offline import conclude_all
from oddear.detect.refits import Refits
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import Verdict
from oddear.health.standing import Standing
from oddear.health.verdict import Finding
from oddear.pipeline.events import Event, Track, source_of
from oddear.pipeline.faults import faults_of, names
from oddear.pipeline.files import GROUP, NOWHERE, as_seed
from oddear.pipeline.judge import Judge
from oddear.pipeline.messages import Piece
from oddear.pipeline.parts import Part
from oddear.pipeline.report import report
from oddear.pipeline.settings import JudgeSettings
from oddear.pipeline.tracks import settings_for


def scan_in_order(
    pieces: Iterable[Piece],
    known_good: Iterable[Part],
    settings: JudgeSettings,
    detect: DetectSettings,
    refits: Refits,
) -> Iterator[Event]:
    """Each event as soon as it is known, from the judge that a worker runs."""
    judge = Judge(GROUP, settings, detect, refits, topic_prefix=None)
    for part in known_good:
        judge.take([as_seed(part)], NOWHERE)
    for piece in pieces:
        yield from (said for said in judge.take([piece], NOWHERE) if isinstance(said, Event))


def scan_together(
    parts: list[Part], known_good: list[Part], settings: JudgeSettings, detect: DetectSettings
) -> Iterator[Event]:
    """Each part against the known-good ones if there are any, or else against the rest."""
    findings = {part.id: faults_of(part) for part in known_good + parts}
    standings = _standings(parts, known_good, findings)
    flagged = {part.id: standings[part.device].flagged(findings[part.id]) for part in parts}
    faulty = [source_of(event_id) for event_id, its in flagged.items() if its]
    verdicts: dict[Track, dict[int, Verdict]] = {
        track: conclude_all(
            *_stack(parts, track),
            settings_for(track, detect, settings),
            _stack(known_good, track) if known_good else None,
            faulty,
        )
        for track in (parts[0].tracks if parts else ())
    }
    for part in parts:
        its = {track: by_source[source_of(part.id)] for track, by_source in verdicts.items()}
        standing = standings[part.device].conditions
        yield report(GROUP, part, findings[part.id], flagged[part.id], standing, its)


def _stack(parts: list[Part], track: Track) -> tuple[Views, Ints]:
    views = {
        name: np.concatenate([part.tracks[track][name] for part in parts])
        for name in parts[0].tracks[track]
    }
    return views, np.repeat([source_of(p.id) for p in parts], [len(p.windows) for p in parts])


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
