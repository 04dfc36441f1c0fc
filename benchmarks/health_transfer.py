"""The health head on recordings and faults that it has not met.

python -m benchmarks.health_transfer AUDIO [--seconds N] [--model MODEL]

Needs sox and ffmpeg. Each faulty second is paired with the same second without the fault, put
through the same resampling or codec; all go through `oddear check`.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.health import balanced_accuracy, best_threshold, check, one_line_measures
from benchmarks.health_faults import AFTERWARDS, CONDITIONS, MARGIN_SECONDS, clicks
from models.health.corpus import held_out
from oddear.arrays import Floats
from oddear.audio.resample import resample

RATES = (8000, 16_000, 44_100, 48_000)


@dataclass(frozen=True)
class Pair:
    fault: str
    making: str
    after: str | None
    kind: str
    rate: int
    faulty: Path
    healthy: Path


def excerpts(
    paths: list[Path], count: int, rate: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Audible, with no clipping, offset or digital silence of their own."""
    seconds = 1 + 2 * MARGIN_SECONDS
    while count:
        with soundfile.SoundFile(paths[rng.integers(len(paths))]) as file:
            frames = round(seconds * file.samplerate)
            file.seek(rng.integers(max(1, file.frames - frames)))
            x = file.read(frames, "float32", always_2d=True).mean(axis=1)
        if len(x) < frames or x.std() < 0.002 or np.abs(x).max() > 0.98 or abs(x.mean()) > 0.005:
            continue
        x = resample(x, file.samplerate, rate)
        if np.maximum.reduceat(np.abs(x), range(0, len(x) - 20, rate // 200)).min() > 1e-4:
            count -= 1
            yield x * min(1, 0.5 / np.abs(x).max()) * 10 ** rng.uniform(-0.5, 0)


def has_treble(x: Floats, rate: int) -> bool:
    """A band that was nearly empty anyway cannot be seen to be lost."""
    power = np.abs(np.fft.rfft(x * np.hanning(len(x)))) ** 2
    return bool(power[round(len(x) * min(5000 / rate, 0.375)) :].sum() > 1e-5 * power.sum())


def write(folder: Path, name: str, reel: Floats, rate: int) -> list[Path]:
    paths = [folder / f"{name}-{rate}-{index}.wav" for index in range(len(reel))]
    for path, x in zip(paths, reel, strict=True):
        second = x[round(MARGIN_SECONDS * rate) :][:rate]
        soundfile.write(path, second / max(1, np.abs(second).max()), rate, "PCM_16")
    return paths


def make_pairs(sources: dict[str, list[Path]], count: int, folder: Path) -> Iterator[Pair]:
    rng = np.random.default_rng(0)
    for rate in RATES:
        kinds = [kind for kind in sources for _ in range(count)]
        reel = np.array(
            [x for paths in sources.values() for x in excerpts(paths, count, rate, rng)]
        )
        healthy: dict[str | None, list[Path]] = {None: write(folder, "healthy", reel, rate)}
        for index, (name, step) in enumerate(AFTERWARDS.items()):
            healthy[name] = write(folder, f"healthy{index}", step(reel, rate, rng), rate)
        for index, (fault, making, step, after) in enumerate(CONDITIONS):
            faulty = step(reel, rate, rng)
            faulty = AFTERWARDS[after](faulty, rate, rng) if after else faulty
            paths = write(folder, f"faulty{index}", faulty, rate)
            for kind, x, *both in zip(kinds, reel, paths, healthy[after], strict=True):
                if fault != "bandwidth_loss" or has_treble(x, rate):
                    yield Pair(fault, making, after, kind, rate, *both)


def make_click_pairs(sources: list[Path], count: int, folder: Path) -> Iterator[Pair]:
    """Against the sounds that are most like clicks."""
    rng = np.random.default_rng(1)
    for kind in ("clock_tick", "crackling_fire", "rain", "glass_breaking"):
        paths = [path for path in sources if path.parent.name == kind]
        for rate in (16_000, 44_100):
            reel = np.array(list(excerpts(paths, count, rate, rng)))
            faulty = write(folder, f"{kind}-clicks", clicks(reel, rate, rng), rate)
            for both in zip(faulty, write(folder, kind, reel, rate), strict=True):
                yield Pair("clicks", "pulses", None, kind, rate, *both)


def report(pairs: list[Pair], click_pairs: list[Pair], listed: dict[Path, list[str]]) -> None:
    def score(chosen: list[Pair]) -> float:
        found = [[p.fault in listed[path] for path in (p.faulty, p.healthy)] for p in chosen]
        return balanced_accuracy(np.tile([True, False], len(chosen)), np.ravel(found))

    measures = {path: one_line_measures(path) for path in listed}

    def against_rule(chosen: list[Pair]) -> str:
        values = np.array([measures[path] for p in chosen for path in (p.faulty, p.healthy)])
        rule = best_threshold(np.tile([True, False], len(chosen)), values)
        return f"{score(chosen):.3f} | {rule:.3f}"

    groups: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        groups[f"{pair.fault} | {pair.making} | {pair.after or ''}"].append(pair)
    for pair in click_pairs:
        groups[f"clicks | pulses, in {pair.kind} | "].append(pair)
    print("| Fault | Made by | Then | Balanced accuracy | Best single threshold |")
    print("| --- " * 5 + "|")
    for name, chosen in groups.items():
        print(f"| {name} | {against_rule(chosen)} |")

    kinds = list(dict.fromkeys(pair.kind for pair in pairs))
    columns = ["All", "Best single threshold", *kinds, *(f"{rate / 1000:g} kHz" for rate in RATES)]
    print(f"\n| Fault | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 1) + "|")
    pooled: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        disguised = pair.after or (pair.fault == "dropout" and "ffmpeg" not in pair.making)
        pooled[pair.fault + (", disguised" if disguised else "")].append(pair)
    for name, chosen in pooled.items():
        parts = [[pair for pair in chosen if pair.kind == kind] for kind in kinds]
        parts += [[pair for pair in chosen if pair.rate == rate] for rate in RATES]
        cells = " | ".join(f"{score(part):.3f}" for part in parts)
        print(f"| {name} | {against_rule(chosen)} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--seconds", type=int, default=10, help="per kind of recording and rate")
    parser.add_argument("--model", type=Path)
    given = parser.parse_args()
    sources = held_out(given.audio)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        pairs = list(make_pairs(sources, given.seconds, folder))
        click_pairs = list(make_click_pairs(sources["ESC-50 fold 4"], 3 * given.seconds, folder))
        report(pairs, click_pairs, check([folder], given.model))


if __name__ == "__main__":
    main()
