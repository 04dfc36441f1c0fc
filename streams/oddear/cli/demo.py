"""`oddear demo`"""

import signal
import tempfile
import webbrowser
from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.cli.output import format_option, print_events, reading, say, tally, write
from oddear.demo.deployment import deployment
from oddear.demo.feed import feed_files, feed_fleet, feed_in_real_time
from oddear.demo.fleet import BOWLS, ROUND_CLIPS, Meal
from oddear.detect.settings import DetectSettings
from oddear.embed.settings import EmbedSettings
from oddear.kafka.sender import Sender
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Event
from oddear.pipeline.files import audio_files
from oddear.pipeline.models import load_models
from oddear.pipeline.settings import HealthSettings, SeparateSettings
from oddear.review.settings import ReviewSettings


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--review", is_flag=True, help="Then open the review site on the results.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The review site's port.  [default: any that is free]",
)
@click.option(
    "--forever",
    is_flag=True,
    help="Start no worker: feed the simulated fleet, in real time, to the deployment at --brokers.",
)
@format_option
@with_settings(
    embed=EmbedSettings,
    detect=DetectSettings,
    health=HealthSettings,
    separate=SeparateSettings,
    kafka=KafkaSettings,
)
def command(
    paths: tuple[Path, ...],
    review: bool,
    port: int,
    forever: bool,
    output_format: str,
    embed: EmbedSettings,
    detect: DetectSettings,
    health: HealthSettings,
    separate: SeparateSettings,
    kafka: KafkaSettings,
) -> None:
    """Run a real worker on an embedded broker, with a simulated fleet or with your files.

    It needs no Kafka and no download (the embedder is `texture` unless you name one), and ends by
    itself.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if forever:
        if paths or review:
            raise click.UsageError("--forever feeds only the fleet; for files, use `oddear send`")
        with Sender(kafka) as sender:
            return feed_in_real_time(sender)
    files = audio_files(paths) if paths else []
    embed = embed.model_copy(update={"embedder": embed.embedder or "texture"})
    load_models(embed, health, separate)  # Any download, or mistake, shows here and not in a log.

    with tempfile.TemporaryDirectory(prefix="oddear-demo-") as name:
        folder = Path(name)
        with (
            reading("judging") as observer,
            deployment(folder, embed, detect, health, separate) as running,
        ):
            if files:
                events = feed_files(running, files, observer)
                print_events(tally(events), output_format)
            else:
                say(f"sending {ROUND_CLIPS} meals from {BOWLS} simulated bowls through a worker")
                meals = feed_fleet(running, folder, observer.progress)
                events = [event for _, event in meals]
                _show(meals, output_format)
        if review:
            from oddear.review.serve import serve

            lines = folder / "events.jsonl"
            lines.write_text("".join(e.model_dump_json() + "\n" for e in events), encoding="utf-8")
            settings = ReviewSettings(port=port, data_dir=folder / "review")
            serve(settings, events=lines, separate=separate, models=embed, on_ready=webbrowser.open)


def _show(meals: list[tuple[Meal, Event]], output_format: str) -> None:
    if output_format == "jsonl":
        # Their files go with the demo.
        print_events((event.model_copy(update={"file": None}) for _, event in meals), output_format)
    show = say if output_format == "jsonl" else write
    show(f"{'PLANTED':18} {'CLIP':16} {'SCORE':>6}  FOUND")
    for meal, event in meals:
        if meal.planted or event.anomalous:
            score = "-" if event.score is None else f"{event.score:.1f}"
            first, *rest = event.reasons if event.anomalous else ["nothing"]
            show(f"{meal.planted or 'nothing':18} {meal.device} {meal.clip:9} {score:>6}  {first}")
            for reason in rest:
                show(f"{'':44}{reason}")
    planted = [event.anomalous for meal, event in meals if meal.planted]
    others = [event.anomalous for meal, event in meals if not meal.planted]
    show(
        f"Found {sum(planted)} of {len(planted)} planted anomalies, "
        f"and flagged {sum(others)} of {len(others)} ordinary meals."
    )
