"""`oddear baseline`"""

import sys
import time
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.cli.output import format_option, printable, reading, say, write
from oddear.detect.summary import BaselineSummary
from oddear.embed.settings import EmbedSettings
from oddear.errors import OddearError
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import Steering
from oddear.pipeline.messages import Accept, Forget, Freeze, Message, Reset, differences
from oddear.pipeline.settings import HealthSettings, SeparateSettings
from oddear.pipeline.summary import GroupSummary

_group_option = click.option("--group", default="default", show_default=True, help="Which group.")
_wait_option = click.option(
    "--wait",
    "wait_seconds",
    type=click.FloatRange(0),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for a worker to apply it.",
)


@click.group("baseline")
def command() -> None:
    """Inspect and steer what groups have learned.

    A change goes into the group's log in Kafka, so it is applied once, in turn, even if no worker
    is running now.
    """


@command.command("list")
@click.option("--group", help="Only this group.")
@format_option
@with_settings(kafka=KafkaSettings)
def list_groups(group: str | None, output_format: str, kafka: KafkaSettings) -> None:
    """List the groups, and the clusters of each."""
    with Steering(kafka) as steering:
        summaries = steering.summaries() if group is None else [_known(steering, group)]
    if not summaries:
        say(f"no group has been heard under the topic prefix {kafka.topic_prefix}")
    for summary in summaries:
        for line in [summary.model_dump_json()] if output_format == "jsonl" else _lines(summary):
            write(line if output_format == "jsonl" else printable(line))


@command.command()
@_group_option
@_wait_option
@with_settings(kafka=KafkaSettings)
def freeze(group: str, wait_seconds: float, kafka: KafkaSettings) -> None:
    """Stop learning, and go on judging."""
    _steer(kafka, group, Freeze(frozen=True), wait_seconds)


@command.command()
@_group_option
@_wait_option
@with_settings(kafka=KafkaSettings)
def thaw(group: str, wait_seconds: float, kafka: KafkaSettings) -> None:
    """Learn again after a freeze."""
    _steer(kafka, group, Freeze(frozen=False), wait_seconds)


@command.command()
@_group_option
@_wait_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, even on a terminal.")
@with_settings(kafka=KafkaSettings)
def reset(group: str, wait_seconds: float, yes: bool, kafka: KafkaSettings) -> None:
    """Forget what is normal, and warm up again."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"Discard all that the group {group!r} has learned?", abort=True, err=True)
    _steer(kafka, group, Reset(), wait_seconds)


@command.command()
@click.argument("device")
@_group_option
@_wait_option
@with_settings(kafka=KafkaSettings)
def accept(device: str, group: str, wait_seconds: float, kafka: KafkaSettings) -> None:
    """Take DEVICE's present sound, and its present faults, for normal."""
    _steer(kafka, group, Accept(device), wait_seconds)
    say(f"{device}: the faults of its latest clip, and its next five minutes, count as normal")


@command.command()
@click.argument("device")
@_group_option
@_wait_option
@with_settings(kafka=KafkaSettings)
def forget(device: str, group: str, wait_seconds: float, kafka: KafkaSettings) -> None:
    """Remove all that was learned from DEVICE, and stop waiting for it."""
    _steer(kafka, group, Forget(device), wait_seconds)


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--device", help="Whose audio it is.  [default: each file's folder]")
@_group_option
@_wait_option
@with_settings(
    kafka=KafkaSettings, embed=EmbedSettings, health=HealthSettings, separate=SeparateSettings
)
def seed(
    paths: tuple[Path, ...],
    device: str | None,
    group: str,
    wait_seconds: float,
    kafka: KafkaSettings,
    embed: EmbedSettings,
    health: HealthSettings,
    separate: SeparateSettings,
) -> None:
    """Learn known-good audio without judging it. Name the same models as the workers use."""
    from oddear.pipeline.files import as_seed, audio_files, parts_of
    from oddear.pipeline.models import load_models

    files = audio_files(paths)
    with Steering(kafka) as steering, reading("seeding") as observer:
        expected = steering.models(group)
        listener = load_models(embed, health, separate)
        if expected and (changes := differences(expected, listener.models)):
            raise OddearError(
                f"the group {group!r} is judged with other models: {'; '.join(changes)}. "
                "Give this command the workers' settings"
            )
        offset, seconds = None, 0.0
        for part in parts_of(listener, files, observer):
            known_good = as_seed(part)
            known_good.device = device or known_good.device
            offset, seconds = steering.send(group, [known_good]), seconds + known_good.seconds
        if offset is not None:
            say(f"sent {timedelta(seconds=round(seconds))} of audio")
            _report(steering, group, offset, wait_seconds)


def _steer(kafka: KafkaSettings, group: str, message: Message, wait_seconds: float) -> None:
    with Steering(kafka) as steering:
        _known(steering, group)
        is_stranger = _report(steering, group, steering.send(group, [message]), wait_seconds)
    if is_stranger and isinstance(message, Accept | Forget):
        problem = f"the group {group!r} has not heard the device {message.device!r}"
        if isinstance(message, Accept):
            raise OddearError(f"{problem}; check its name and --group")
        say(f"{problem}, so only audio seeded under that name was removed, if there was any")


def _known(steering: Steering, group: str) -> GroupSummary:
    summaries = {summary.group: summary for summary in steering.summaries()}
    if group not in summaries:
        nearest = get_close_matches(group, summaries, n=1, cutoff=0)
        hint = f"did you mean --group {nearest[0]!r}?" if nearest else "no group has been heard"
        raise OddearError(f"there is no group {group!r}; {hint}")
    return summaries[group]


def _report(steering: Steering, group: str, offset: int, wait_seconds: float) -> bool:
    """Shows the group as the command left it. True if it named a device unknown to the group."""
    if not (report := steering.wait_until_applied(group, offset, wait_seconds)):
        say("it is in the group's log, and will be applied when a worker gets there")
        return False
    for line in _lines(report.summary):
        write(printable(line))
    return offset in report.strangers


def _lines(summary: GroupSummary) -> list[str]:
    ago = summary.heard and timedelta(seconds=round(max(0, time.time() - summary.heard)))
    heard = "no live audio yet" if ago is None else f"last heard {ago} ago"
    lines = [
        f"{summary.group}: {summary.devices} device(s), {summary.offline} offline, "
        f"{summary.firing} alert(s) firing, {heard}"
    ]
    for track, baseline in summary.baselines.items():
        lines.append(f"  {track}: {_state(baseline)}")
        lines += [
            f"    cluster {cluster.id}: {cluster.size} windows, "
            f"{'normal' if cluster.normal else 'small'}, from {', '.join(cluster.devices)}"
            for cluster in baseline.clusters
        ]
    return lines if summary.baselines else [*lines, "  nothing learned yet"]


def _state(baseline: BaselineSummary) -> str:
    states = [f"warming up ({baseline.warm_up_progress:.0%})"] if baseline.warming_up else []
    states.append("frozen" if baseline.frozen else "learning")
    return (
        f"{', '.join(states)}; {baseline.rows} of {baseline.capacity} windows, "
        f"{baseline.clips} clips, {baseline.refits} refit(s)"
    )
