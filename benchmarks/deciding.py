"""Measures verdicts and alerts: python -m benchmarks.deciding AUDIO [--seeds N] [--only PART]

AUDIO holds gear/, machine/, ambient/, esc50/ and speech/. Everything but `cost` and `scan` goes
through the judge that a worker runs, so health faults count as flags.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np
from scipy.stats import binomtest

from benchmarks import deciding_trials as trials
from benchmarks.deciding_rig import RATE, SCENES, Group, Studio, mixed, scan, stacked
from benchmarks.deciding_trials import scored, shuffled
from oddear.detect.baseline import Baseline
from oddear.detect.refits import InlineRefits
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import take
from oddear.pipeline.events import Event

Rows = Iterator[tuple[str, str]]
POOLS = [["gear", "machine", "outdoor"], list(SCENES)]
HARMLESS = "church_bells", "rooster", "dog", "cat", "chirping_birds"


def share(flags: Sequence[bool], reuse: int = 1) -> str:
    """With Wilson's 95 % interval. Clips that were heard `reuse` times count once towards it."""
    clips = max(len(flags) // reuse, 1)
    low, high = binomtest(round(np.mean(flags) * clips), clips).proportion_ci(method="wilson")
    return f"{np.mean(flags):.1%} ({low:.1%} to {high:.1%})"


def count(events: Sequence[Event]) -> str:
    return f"{sum(event.anomalous for event in events)} of {len(events)}"


def _rate(events: Sequence[Event], reuse: int) -> str:
    odd = np.mean([event.tracks["mix"].odd for event in events])
    return f"{share([event.anomalous for event in events], reuse)}; {odd:.1%} without health"


def rates(studio: Studio, seeds: range) -> Rows:
    for rate in 0.01, 0.05:
        for scene in SCENES:
            runs = [trials.clean_stream(studio, [scene], rate, seed)[0] for seed in seeds]
            events = [event for run in runs for event in scored(run)]
            yield f"{rate:.0%}: {scene}, {len(runs[0])} clips", _rate(events, len(seeds))
        for pool in POOLS:
            runs = [trials.clean_stream(studio, pool, rate, seed)[0] for seed in seeds]
            for name, span in ("to clip 300", slice(300)), ("after clip 300", slice(300, None)):
                events = [event for run in runs for event in scored(run[span])]
                # Each order brings other clips to this span, but there are only so many.
                reuse = max(len(events) // len(runs[0]), 1)
                yield f"{rate:.0%}: {', '.join(pool)}, {name}", _rate(events, reuse)


def lengths(studio: Studio, seeds: range) -> Rows:
    runs = (Group(false_alarm_rate=0.05).play(trials.mixed_lengths(studio, seed)) for seed in seeds)
    events = [event for run in runs for event in scored(run)]
    for seconds in 2, 5, 10, 30:
        own = [event.anomalous for event in events if round(event.end_seconds) == seconds]
        yield f"5%: gear clips of {seconds} s, among the other lengths", share(own, len(seeds))


def faults(studio: Studio, seeds: range) -> Rows:
    for gain_db, spoiled in (0, 0), (6, 0), (0, 4):
        events = trials.lasting_fault(*trials.gearbox(studio, gain_db), spoiled)
        name = f"faulty gearbox, gain ±{gain_db} dB, {spoiled} of its clips in warm-up"
        yield name, f"{count(events)}; last minute {count(events[-12:])}"
    for pets in 1, 4:
        paces = [trials.changed_pace(studio, pets, 10 * seed) for seed in seeds]
        for pace in 0.5, 2:
            events = [event for run in paces for event in run[pace]]
            yield f"chewing at {pace:g} times the pace, group of {pets}", count(events)


def change(studio: Studio, seeds: range) -> Rows:
    for name, treble in ("level", False), ("treble", True):
        cuts = (trials.drift(shuffled(studio.cuts("gear"), s), 6, treble=treble) for s in seeds)
        events = [event for own in cuts for event in scored(Group().play(studio.hear_all(own)))]
        yield f"gear, {name} rising 6 dB in 16 min", count(events)
    for room in "machine", "outdoor":
        runs = [trials.newcomer(studio, room, seed) for seed in seeds]
        early, late = ([e for run in runs for e in run[s]] for s in (slice(60), slice(60, None)))
        yield f"{room} joins gear", f"first 5 min {count(early)}; then {count(late)}"


def feedback(studio: Studio, seeds: range) -> Rows:
    for labels in 0, 3:
        runs = [
            trials.feedback(studio, studio.recordings(f"esc50/{kind}")[seed], labels, seed)
            for seed in seeds
            for kind in HARMLESS
        ]
        harmless, speech = ([event for run in runs for event in run[at]] for at in (0, 1))
        yield f"after {labels} labels", f"harmless {count(harmless)}; speech {count(speech)}"


def alerts(studio: Studio, seeds: range) -> Rows:
    gear = studio.recordings("gear")[10][13 * RATE :]
    speech = np.concatenate(studio.recordings("speech")[:5])
    planted = {
        "faulty gearbox": studio.recordings("gear/faulty")[0],
        "speech at 0 dB": mixed(gear, speech, 0),
        "siren at -10 dB": mixed(gear, np.tile(studio.recordings("esc50/siren")[0], 3), 0, -10),
    }
    for name, fault in planted.items():
        yield f"seconds to alert: {name}", str(trials.seconds_to_alert(studio, fault)[0])
    for budget in 1, 1000:
        fired = minutes = 0.0
        for scene in "gear", "machine":
            group = Group(false_alerts_per_day=budget)
            events = scored(group.play(studio.stream(scene)))
            minutes += sum(event.end_seconds - event.start_seconds for event in events) / 60
            fired += sum(alert.kind == "anomaly" for alert, _ in group.fired)
        allowed = f"{budget * minutes / 1440:.2g} allowed"
        yield f"false alerts at {budget} a day", f"{fired:g} in {minutes:.0f} min; {allowed}"


def scans(studio: Studio, seeds: range) -> Rows:
    for scene in SCENES:
        clean = [verdict.odd for verdict in scan(studio.scene(scene))]
        runs = [trials.spoiled_scan(studio, scene, seed) for seed in seeds]
        caught, false = (np.mean([odd for run in runs for odd in run[at]]) for at in (0, 1))
        spoiled = f"with a tenth intruded on, {caught:.0%} of those and {false:.1%} of the rest"
        yield f"scan of {scene}", f"clean, {sum(clean)} of {len(clean)}; {spoiled}"


def cost(studio: Studio, seeds: range) -> Rows:
    """300 live streams in one group, one window at a time, once the bank is full."""
    views, _ = stacked([clip for scene in SCENES for clip in studio.scene(scene)])
    baseline, rng = Baseline(DetectSettings(), InlineRefits()), np.random.default_rng(0)
    spent = []
    for source in range(1, 901):
        part = take(views, rng.integers(len(views["texture"]), size=30))
        part = {n: (v * rng.normal(1, 0.05, v.shape)).astype(v.dtype) for n, v in part.items()}
        device, start, scores = str(source % 300), time.process_time(), []
        for at in range(30):
            if (one := baseline.score(device, source, take(part, slice(at, at + 1)))) is not None:
                baseline.alarming(device, one[:, 2])
                scores.append(one)
        joined = np.concatenate(scores) if scores else None
        baseline.conclude(device, source, part, joined, seconds=30, faulty=False)
        spent.append((time.process_time() - start) / 30)
    for name, span in ("first", slice(300)), ("last", slice(-300, None)):
        yield f"CPU a window, {name} 30 s of 90", f"{1000 * np.mean(spent[span]):.2f} ms"


PARTS = {p.__name__: p for p in (rates, lengths, faults, change, feedback, alerts, scans, cost)}


@click.command()
@click.argument("audio", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--embedder", default="texture")
@click.option("--seeds", default=1, help="How many orders of the clips to try.")
@click.option(
    "--only", type=click.Choice([*PARTS, "all"]), multiple=True, default=["faults", "alerts"]
)
def main(audio: Path, embedder: str, seeds: int, only: list[str]) -> None:
    studio = Studio(audio, embedder)
    for part in PARTS if "all" in only else only:
        for trial, result in PARTS[part](studio, range(seeds)):
            print(f"| {trial} | {result} |", flush=True)


if __name__ == "__main__":
    main()
