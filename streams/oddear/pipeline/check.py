"""Health alone: every fault heard in each file."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from oddear.health.head import Health
from oddear.pipeline.events import Published, Second
from oddear.pipeline.faults import faults_of, names, seconds_of
from oddear.pipeline.files import Observer, parts_of
from oddear.pipeline.listener import Listener
from oddear.pipeline.wording import fault_reason


class Checkup(Published):
    """The health of one whole file."""

    file: str
    faults: list[str]
    reasons: list[str]
    seconds: list[Second]


def check_files(health: Health, files: list[Path], observer: Observer) -> Iterator[Checkup]:
    for file, group in groupby(parts_of(Listener(health), files, observer), lambda p: p.file):
        parts = list(group)
        findings = [finding for part in parts for finding in faults_of(part)]
        yield Checkup(
            file=str(file),
            faults=names(findings),
            reasons=[fault_reason(finding) for finding in findings],
            seconds=[second for part in parts for second in seconds_of(part)],
        )
