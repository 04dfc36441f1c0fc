"""`oddear evaluate`"""

import json
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path

import click

from oddear.evaluate.join import join
from oddear.evaluate.run import read_run
from oddear.evaluate.sheet import read_rows

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("events", nargs=-1, required=True, type=_FILE)
@click.argument("labels", type=_FILE)
@click.option(
    "--k", "-k", type=click.IntRange(1), help="Precision@K's K.  [default: the number of anomalies]"
)
@click.option(
    "--max-fpr",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.1,
    show_default=True,
    help="The false-positive rate at which the partial AUC ends.",
)
@click.option("--file-column", metavar="NAME", help="The heading of the file or clip names.")
@click.option("--label-column", metavar="NAME", help="The heading of the labels.")
@click.option(
    "--anomaly",
    metavar="VALUE",
    multiple=True,
    help="A label that means anomalous; all others then mean normal. Repeat it for more.",
)
@click.option("--format", "output", type=click.Choice(["table", "jsonl"]), default="table")
def command(
    events: tuple[Path, ...],
    labels: Path,
    k: int | None,
    max_fpr: float,
    file_column: str | None,
    label_column: str | None,
    anomaly: tuple[str, ...],
    output: str,
) -> None:
    """Measure events against labels: AUC, partial AUC and Precision@K.

    EVENTS is the output of `scan` or `tail` with `--format jsonl`; give several to set runs side
    by side. LABELS is a CSV file with a column of files, clips or event ids and one of labels.
    """
    joined = join(
        [read_run(path) for path in events], read_rows(labels, file_column, label_column), anomaly
    )
    for note in joined.notes:
        click.echo(note, err=True)

    from oddear.evaluate.metrics import difference_margin, measure

    truth, first = joined.truth, joined.scores[0]
    qualities = [
        measure(truth, scores, flagged, k, max_fpr)
        for scores, flagged in zip(joined.scores, joined.flagged, strict=True)
    ]
    reference = qualities[0]
    table = [["run", "AUC", f"pAUC({max_fpr:g})", f"P@{reference.k}", "recall", "false alarms"]]
    table[0] += ["AUC less the first's"] * (len(events) > 1)
    for at, (path, quality) in enumerate(zip(events, qualities, strict=True)):
        row = [
            click.format_filename(path),
            f"{quality.auc:.3f}{_either_way(quality.auc_margin)}",
            f"{quality.partial_auc:.3f}",
            f"{quality.precision_at_k:.3f}",
            f"{quality.recall:.1%}",
            f"{quality.false_alarm_rate:.1%}",
        ]
        figures = {"run": str(path), **asdict(quality)}
        if at:
            gain, margin = (
                quality.auc - reference.auc,
                difference_margin(truth, joined.scores[at], first),
            )
            row.append(f"{gain:+.3f}{_either_way(margin)}")
            figures |= {"auc_difference": gain, "auc_difference_margin": margin}
        table.append(row)
        if output == "jsonl":
            click.echo(json.dumps(figures))
    if output == "table":
        click.echo(f"{reference.clips} clips, {reference.anomalous} anomalous; ± is a 95% interval")
        widths = [max(map(len, cells)) for cells in zip_longest(*table, fillvalue="")]
        for row in table:
            click.echo("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


def _either_way(margin: float | None) -> str:
    return "" if margin is None else f" ±{margin:.3f}"
