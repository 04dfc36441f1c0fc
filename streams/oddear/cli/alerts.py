"""`oddear alerts`."""

import secrets
import time
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches

import click

from oddear.cli.duration import duration
from oddear.cli.options import with_settings
from oddear.cli.output import say
from oddear.cli.service import show_notices, stop_on_signal
from oddear.forward.receivers import Receiver
from oddear.forward.relay import Relay
from oddear.forward.settings import ForwardSettings
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import Steering
from oddear.pipeline.events import Alert
from oddear.pipeline.messages import Mute

_WAIT_SECONDS = 10

_group_option = click.option("--group", default="default", show_default=True, help="The group.")
_device_option = click.option("--device", help="One device.  [default: the whole group]")


@click.group()
def command() -> None:
    """Forward, test and mute alerts."""


@command.command()
@click.option(
    "--name",
    help="Under which its place is stored; two receivers of one kind need two names.  "
    "[default: webhook or alertmanager]",
)
@click.option("--from-now", is_flag=True, help="On its first run, pass over earlier alerts.")
@with_settings(forwarding=ForwardSettings, kafka=KafkaSettings)
def forward(
    name: str | None, from_now: bool, forwarding: ForwardSettings, kafka: KafkaSettings
) -> None:
    """Post every alert to a webhook or to Alertmanager, trying until it is taken."""
    show_notices()
    receiver = Receiver(forwarding)
    relay = Relay(kafka, receiver, name or receiver.kind, stop_on_signal())
    relay.run(forwarding.resend_seconds, from_now=from_now)


@command.command()
@with_settings(forwarding=ForwardSettings)
def test(forwarding: ForwardSettings) -> None:
    """Post one alert, of the kind `test`, straight to a webhook or to Alertmanager."""
    receiver, now = Receiver(forwarding), datetime.now(UTC)
    alert = Alert(
        id=secrets.token_hex(16),
        device="oddear-test",
        group="default",
        state="firing",
        kind="test",
        started=now,
        time=now,
        reason="This is a test of oddear's alerts.",
    )
    receiver.post([alert], lease=timedelta(minutes=5))
    say(f"{receiver.name} took the test alert")


@command.command()
@_device_option
@_group_option
@click.option(
    "--for",
    "seconds",
    required=True,
    type=duration,
    help="Such as 90s, 30m, 1h30m or 7d.",
)
@with_settings(kafka=KafkaSettings)
def mute(device: str | None, group: str, seconds: float, kafka: KafkaSettings) -> None:
    """Let no alert fire for a device or a group, for a time. Events go on."""
    until = time.time() + seconds
    whom = _mute_until(kafka, group, device, until)
    say(f"muted {whom} until {datetime.fromtimestamp(until, UTC):%F %T} UTC")


@command.command()
@_device_option
@_group_option
@with_settings(kafka=KafkaSettings)
def unmute(device: str | None, group: str, kafka: KafkaSettings) -> None:
    """End a device's or a group's mute now."""
    say(f"unmuted {_mute_until(kafka, group, device, 0)}")


def _mute_until(kafka: KafkaSettings, group: str, device: str | None, until: float) -> str:
    if device == "":
        raise click.UsageError("--device is empty; leave it out to mean the whole group")
    with Steering(kafka) as steering:
        if group not in (known := [summary.group for summary in steering.summaries()]):
            nearest = "".join(
                f"; did you mean {name}?" for name in get_close_matches(group, known, 1)
            )
            say(f"no audio has been heard yet from the group {group}{nearest}")
        offset = steering.send(group, [Mute(device, until)])
        if device and group in known:
            report = steering.wait_until_applied(group, offset, _WAIT_SECONDS)
            if report and offset in report.strangers:
                say(f"no audio has been heard yet from {device} in that group; check its name")
    return f"the group {group}" if device is None else f"{device} in the group {group}"
