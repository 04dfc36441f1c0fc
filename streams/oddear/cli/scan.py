"""`oddear scan`"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.cli.output import format_option, print_events, reading, say, tally
from oddear.detect.settings import DetectSettings
from oddear.embed.settings import EmbedSettings
from oddear.errors import OddearError
from oddear.evaluate.sheet import meaning, read_rows
from oddear.pipeline.events import Event
from oddear.pipeline.files import audio_files
from oddear.pipeline.messages import LabelName
from oddear.pipeline.models import load_models_or_texture
from oddear.pipeline.scan import scan_files
from oddear.pipeline.settings import HealthSettings, SeparateSettings, TrackSettings

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH)
@click.option(
    "--baseline",
    multiple=True,
    type=_PATH,
    help="Known-good files, or a folder of them, to judge against. Repeat it for more.",
)
@click.option("--online", is_flag=True, help="Judge in name order, exactly as a worker would.")
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Learn from labels that the review site exported for an earlier scan.",
)
@format_option
@with_settings(
    embed=EmbedSettings,
    detect=DetectSettings,
    health=HealthSettings,
    separate=SeparateSettings,
    shares=TrackSettings,
)
def command(
    paths: tuple[Path, ...],
    baseline: tuple[Path, ...],
    online: bool,
    labels: Path | None,
    output_format: str,
    embed: EmbedSettings,
    detect: DetectSettings,
    health: HealthSettings,
    separate: SeparateSettings,
    shares: TrackSettings,
) -> None:
    """Find the odd clips among files and folders, with no broker.

    Each file is a clip, judged in 30 s parts, and each folder is a device. The table ends with
    the oddest. The exit status is 0 whatever is found, and 1 if a file could not be read.
    """
    files, known_good = audio_files(paths), audio_files(baseline) if baseline else []
    feedback = _feedback(labels) if labels else {}
    listener = load_models_or_texture(embed, health, separate, say)
    with reading("scanning") as observer:
        events: Iterable[Event] = scan_files(
            listener, files, known_good, detect, shares, observer, online=online, labels=feedback
        )
        if output_format == "table" and not online:
            events = sorted(events, key=lambda event: (event.anomalous, event.score or 0))
        print_events(tally(_matching(events, feedback) if labels else events), output_format)


def _feedback(path: Path) -> dict[str, LabelName]:
    labels: dict[str, LabelName] = {}
    for row in read_rows(path, None, None):
        answers = {meaning(heading, cell) for heading, cell in row.labels.items()}
        if answers and ("id" not in row.keys or answers not in ({True}, {False})):
            raise OddearError(
                f"{path}, line {row.line}: expected an event's `id` and one label "
                "(normal, rare or anomaly), as the review site exports them"
            )
        if answers:
            labels[row.keys["id"]] = "anomaly" if answers.pop() else "normal"
    return labels


def _matching(events: Iterable[Event], labels: Collection[str]) -> Iterator[Event]:
    matched = 0
    for event in events:
        matched += event.id in labels
        yield event
    say(f"{matched} of {len(labels)} labels match an event of this scan")
