"""Sending audio to a deployment, and reading what it finds."""

from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oddear.errors import OddearError
from oddear.kafka.reader import Reader, read_alerts, read_events
from oddear.kafka.sender import Sender
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Alert, Event
from oddear.settings import refuse_unknown

__all__ = ["Alert", "Event", "alerts", "events", "send", "sender"]


def sender(**settings: Any) -> Sender:
    """A connection for many clips and live streams, to use in a `with` block."""
    return Sender(_kafka(settings))


def send(
    audio: str | PathLike[str] | NDArray[Any],
    device: str,
    *,
    rate: int | None = None,
    group: str = "default",
    clip: str | None = None,
    began: datetime | None = None,
    **settings: Any,
) -> str:
    """Sends a file, or samples at `rate`, as one clip. Returns its id once Kafka has it all."""
    with sender(**settings) as to_kafka:
        if isinstance(audio, str | PathLike):
            return to_kafka.send_file(Path(audio), device, group=group, clip=clip, began=began)
        if rate is None:
            raise OddearError("samples need their `rate`")
        return to_kafka.send_samples(audio, rate, device, group=group, clip=clip, began=began)


def events(*, since: datetime | None = None, follow: bool = True, **settings: Any) -> Reader[Event]:
    """Iterate over it. It starts at `since`, or with all that Kafka holds; `follow` never ends."""
    return read_events(_kafka(settings), since=since, follow=follow)


def alerts(*, since: datetime | None = None, follow: bool = True, **settings: Any) -> Reader[Alert]:
    """As `events`, for alerts."""
    return read_alerts(_kafka(settings), since=since, follow=follow)


def _kafka(settings: dict[str, Any]) -> KafkaSettings:
    refuse_unknown(settings, KafkaSettings.model_fields)
    return KafkaSettings.pick(settings)
