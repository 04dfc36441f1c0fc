"""False alarms on untouched recordings: python -m benchmarks.health_clean AUDIO [--model MODEL]

First what `oddear check` lists for recordings that training never read. Then what makes a clip
anomalous, when each recording, or each folder of one machine, is a device's stream.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.health import check
from models.health.corpus import held_out
from oddear.arrays import Floats
from oddear.health.faults import HEAD_FAULTS
from oddear.health.head import Health
from oddear.health.standing import Standing
from oddear.health.verdict import find_faults


def read(health: Health, path: Path) -> Floats:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    starts = range(0, len(samples) - rate + 1, rate)
    return health.read([(samples[start : start + rate], rate) for start in starts])


def clips(stream: list[Floats], seconds: int) -> Iterator[Floats]:
    readings = np.concatenate(stream)
    for start in range(0, max(1, len(readings) - seconds + 1), seconds):
        yield readings[start : start + seconds]


def flagged(stream: list[Floats], seconds: int) -> Iterator[list[str]]:
    standing = Standing()
    for readings in clips(stream, seconds):
        spans = np.arange(len(readings))[:, None] + np.array([0.0, 1])
        findings = find_faults(readings, spans)
        yield [finding.fault for finding in standing.flagged(findings)]
        standing.learn(findings, readings, len(readings))


def row(name: str, listed: list[list[str]]) -> str:
    counts = [sum(fault in faults for faults in listed) for fault in HEAD_FAULTS]
    cells = (f"{count / len(listed):.1%}" for count in [*counts, sum(map(bool, listed))])
    return f"| {name} | {len(listed)} | {' | '.join(cells)} |"


def header(first: str, unit: str) -> str:
    return f"| {first} | {unit} | {' | '.join(HEAD_FAULTS)} | any |\n" + "| --- " * 10 + "|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--model", type=Path)
    given = parser.parse_args()
    sources = held_out(given.audio.resolve())
    everything = [path for paths in sources.values() for path in paths]
    listed = check(everything, given.model)
    samples = {path: soundfile.read(path, dtype="float32")[0] for path in sources["ESC-50 fold 4"]}
    subsets = sources | {
        "fold 4, with digital silence": [p for p, x in samples.items() if (x == 0).mean() > 0.01],
        "fold 4, never at full scale": [p for p, x in samples.items() if np.abs(x).max() < 0.98],
        "all": everything,
    }
    print(header("Listed by `check`", "Files"))
    for name, paths in subsets.items():
        print(row(name, [listed[path] for path in paths]))

    health = Health(given.model)
    readings = {path: read(health, path) for path in everything}
    print("\n" + header("Seconds above 0.5", "Seconds"))
    for name, paths in sources.items():
        heard = np.concatenate([readings[path] for path in paths])[:, : len(HEAD_FAULTS)] > 0.5
        print(row(name, [[HEAD_FAULTS[index] for index in np.flatnonzero(x)] for x in heard]))

    devices = [sources["machine"], sources["gearbox"], *([path] for path in sources["ambient"])]
    streams = [
        ("a machine or a place per device", devices, 5),
        ("a machine or a place per device", devices, 30),
        ("all of fold 4 as one device", [sources["ESC-50 fold 4"]], 5),
    ]
    print("\n" + header("Flagged", "Clips"))
    for name, group, seconds in streams:
        found = [f for paths in group for f in flagged([readings[p] for p in paths], seconds)]
        print(row(f"{name}, {seconds} s clips", found))


if __name__ == "__main__":
    main()
