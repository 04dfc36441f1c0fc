"""A part's faults: those that were heard, and those that only its delivery shows."""

from oddear.health.faults import HEAD_FAULTS
from oddear.health.readings import column
from oddear.health.verdict import Finding, faults_by_second, find_faults
from oddear.pipeline.events import Second
from oddear.pipeline.parts import Part


def faults_of(part: Part) -> list[Finding]:
    findings = find_faults(part.readings, part.seconds) + missing(part.gaps)
    if part.cut_short:
        text = "the file is cut short or damaged"
        findings.append(Finding("corrupt", float(part.seconds[-1, 1]), 0, True, text))
    return findings


def missing(gaps: list[list[float]]) -> list[Finding]:
    if not gaps:
        return []
    seconds = sum(end - start for start, end in gaps)
    text = f"{round(seconds, 3) or seconds:g} s of audio never arrived"
    return [Finding("dropout", gaps[0][0], seconds, True, text)]


def names(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.fault for finding in findings))


def seconds_of(part: Part) -> list[Second]:
    rows = zip(
        part.seconds.tolist(),
        column(part.readings, "level_db").astype(float).round(1).tolist(),
        faults_by_second(part.readings),
        part.readings[:, : len(HEAD_FAULTS)].astype(float).round(3).tolist(),
        strict=True,
    )
    return [
        Second(
            start_seconds=start,
            end_seconds=end,
            level_db=level_db,
            faults=faults,
            health=dict(zip(HEAD_FAULTS, health, strict=True)),
        )
        for (start, end), level_db, faults, health in rows
    ]
