"""The health head's accuracy on a labelled folder: python -m benchmarks.health FAULTS [MODEL]

FAULTS holds one-second files and labels.csv, with a column per fault: 1, 0, or empty.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from oddear.arrays import Bools, Floats
from oddear.audio.resample import resample


def check(paths: list[Path], model: Path | None = None) -> dict[Path, list[str]]:
    """The faults that `oddear check` lists for each file."""
    command = [sys.executable, "-m", "oddear", "check", "--format", "jsonl", *map(str, paths)]
    command += ["--health-model", str(model)] if model else []
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return {Path(event["file"]).resolve(): event["faults"] for event in map(json.loads, lines)}


def balanced_accuracy(truth: Bools, found: Bools) -> float:
    return float(found[truth].mean() + 1 - found[~truth].mean()) / 2


def one_line_measures(path: Path) -> list[float]:
    """For each fault, the measures that one would try first."""
    x, rate = soundfile.read(path, dtype="float32")
    size = np.abs(x - x.mean())
    level = x.std() + 1e-9
    blocks = x[: len(x) // (rate // 500) * (rate // 500)].reshape(-1, rate // 500)
    common = resample(x - x.mean(), rate, 16_000)[:16_000]
    power = np.abs(np.fft.rfft(common * np.hanning(len(common)), 16_000)) ** 2 + 1e-20
    mains = [power[f] / np.median(power[f - 20 : f + 20]) for f in (50, 60, 100, 120, 150, 180)]
    steps = np.abs(np.diff(x))
    return [
        max((x >= x.max() - 0.01 * level).mean(), (x <= x.min() + 0.01 * level).mean()),
        (size > 0.9 * np.quantile(size, 0.999)).mean(),
        size.max() / level,
        np.abs(blocks).max(axis=1).min(),
        blocks.std(axis=1).min() / (np.median(blocks.std(axis=1)) + 1e-9),
        abs(x.mean()),
        max(mains),
        power[[50, 60]].max() / power.sum(),
        power[5000:].sum() / power.sum(),
        np.median(power[5500:7000]) / np.median(power[1000:1500]),
        power[7850:].sum() / power.sum(),
        steps.max() / (np.quantile(steps, 0.99) + 1e-9),
    ]


def best_threshold(truth: Bools, measures: Floats) -> float:
    """The best balanced accuracy of any one measure and cut, chosen with the answers in hand."""
    best = 0.0
    for values in measures.T:
        cuts = np.unique(values)
        below = [np.searchsorted(np.sort(values[k]), cuts) / k.sum() for k in (truth, ~truth)]
        best = max(best, float(np.abs(below[0] - below[1]).max()))
    return (1 + best) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    given = parser.parse_args()
    with (given.folder / "labels.csv").open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    paths = [(given.folder / row["file"]).resolve() for row in rows]
    listed = check([given.folder], given.model)
    measures = np.array([one_line_measures(path) for path in paths])

    print("| Fault | Found | False alarms | Balanced accuracy | Best single threshold | Margin |")
    print("| --- " * 6 + "|")
    scores = []
    for fault in list(rows[0])[1:]:
        known = np.array([row[fault] != "" for row in rows])
        truth = np.array([row[fault] == "1" for row in rows])[known]
        found = np.array([fault in listed[path] for path in paths])[known]
        score, rule = balanced_accuracy(truth, found), best_threshold(truth, measures[known])
        scores.append((score, rule))
        rates = f"{found[truth].mean():.1%} | {found[~truth].mean():.1%}"
        print(f"| {fault} | {rates} | {score:.3f} | {rule:.3f} | {score - rule:+.3f} |")
    score, rule = np.mean(scores, axis=0)
    print(f"| mean | | | {score:.4f} | {rule:.3f} | {score - rule:+.3f} |")


if __name__ == "__main__":
    main()
