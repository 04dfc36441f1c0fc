"""python -m benchmarks.chaos [--clips N] [--seed N] [--undisciplined]"""

import sys
import tempfile
from pathlib import Path

import click

from benchmarks.chaos.run import run


@click.command()
@click.option("--clips", default=10_000, show_default=True, help="Send at least this many.")
@click.option("--clips-per-second", default=20.0, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--undisciplined", is_flag=True, help="Commit each record once it has arrived.")
def main(clips: int, clips_per_second: float, seed: int, undisciplined: bool) -> None:
    """Exits with 1 if anything was lost or conflicts. The logs stay in the folder that it names."""
    folder = Path(tempfile.mkdtemp(prefix="oddear-chaos-"))
    click.echo(f"logs and data are in {folder}", err=True)
    outcome = run(
        folder,
        seed=seed,
        clips=clips,
        clips_per_second=clips_per_second,
        disciplined=not undisciplined,
        say=lambda text: click.echo(text, err=True),
    )
    audit, cluster = outcome.audit, outcome.cluster
    rows = {
        "Clips and parts sent": audit.owed,
        **{f"Fault: {fault}": count for fault, count in sorted(outcome.faults.items())},
        "Workers started": cluster.started,
        "Refits": audit.refits,
        "Delivered again, identically": audit.repeats,
        "Lost, or missing audio": audit.lost,
        "Conflicting verdicts": audit.conflicts,
        "Events and alerts unlike a fresh fold's": audit.unlike_fold,
        "Baselines unlike a fresh fold's": audit.unlike_baselines,
        "Longest SIGTERM to exit": f"{max(cluster.drain_seconds):.1f} s",
        "Longest kill to takeover": f"{max(cluster.takeover_seconds):.1f} s",
    }
    for name, value in rows.items():
        click.echo(f"| {name} | {value} |")
    sys.exit(not audit.kept_the_promise)


main()
