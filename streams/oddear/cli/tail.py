"""`oddear tail`."""

import errno
import select
import signal
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import click

from oddear.cli.duration import duration
from oddear.cli.options import with_settings
from oddear.cli.output import format_option, print_events
from oddear.cli.service import show_notices
from oddear.kafka.reader import Reader
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Alert, Event, Rejection

_KINDS: dict[str, type[Event | Alert | Rejection]] = {
    "events": Event,
    "alerts": Alert,
    "rejected": Rejection,
}


@click.command()
@click.option(
    "--show",
    type=click.Choice(list(_KINDS), case_sensitive=False),
    multiple=True,
    help="What to show; may be repeated.  [default: events and alerts, and in a table rejected]",
)
@click.option("--device", help="Only this device's.")
@click.option("--group", help="Only this group's. A rejected record has no group, and is shown.")
@click.option("--anomalous", is_flag=True, help="Leave out the normal events.")
@click.option(
    "--since",
    type=duration,
    default="5m",
    show_default=True,
    help="Begin this long ago: 0s, 30m, 2h, 7d.",
)
@click.option("--from-start", is_flag=True, help="Begin with the oldest that Kafka holds.")
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop at the newest.")
@format_option
@with_settings(kafka=KafkaSettings)
def command(
    show: tuple[str, ...],
    device: str | None,
    group: str | None,
    anomalous: bool,
    since: float,
    from_start: bool,
    follow: bool,
    output_format: str,
    kafka: KafkaSettings,
) -> None:
    """Follow events and alerts, until Ctrl-C."""
    show_notices()
    usual = list(_KINDS) if output_format == "table" else ["events", "alerts"]
    reader = Reader(
        kafka,
        *(_KINDS[name] for name in show or usual),
        since=None if from_start else datetime.now(UTC) - timedelta(seconds=since),
        follow=follow,
    )
    wanted = (
        item
        for item in (_while_read(reader) if follow else reader)
        if device in (None, item.device)
        and (isinstance(item, Rejection) or group in (None, item.group))
        and not (anomalous and isinstance(item, Event) and not item.anomalous)
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print_events(wanted, output_format)
    except KeyboardInterrupt:
        if not follow:
            raise


def _while_read[Item: Event | Alert | Rejection](reader: Reader[Item]) -> Iterator[Item]:
    """On a quiet topic, no failed write would ever show that `head` has left."""
    with reader:
        while not _is_output_closed():
            yield from reader.poll(0.5)
    raise BrokenPipeError(errno.EPIPE, "standard output is closed")


def _is_output_closed() -> bool:
    if sys.platform == "win32":
        return False
    poller = select.poll()
    poller.register(sys.stdout, select.POLLOUT)
    return any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poller.poll(0))
