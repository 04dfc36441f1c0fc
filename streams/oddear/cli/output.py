"""What commands print: results on standard output, and all else on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
from pydantic import BaseModel
from tqdm import tqdm

from oddear.errors import BadAudioError, OddearError
from oddear.pipeline.events import Alert, Event

if TYPE_CHECKING:
    from oddear.pipeline.files import Observer

# Its own lock spans processes, and starts a watchdog that warns when a signal ends the command.
tqdm.set_lock(threading.RLock())

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "jsonl"], case_sensitive=False),
    default="table",
    show_default=True,
    help="A table to read, or one JSON object a line.",
)


def printable(text: str) -> str:
    """Users' text must not steer the terminal, or start a line of its own."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    tqdm.write(printable(text), sys.stderr)


def write(line: str | bytes) -> None:
    with tqdm.external_write_mode():
        click.echo(line)


def write_json(item: BaseModel) -> None:
    """As bytes, since JSON is UTF-8 whatever the locale."""
    write(item.model_dump_json().encode())


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to tell of the share done. A bar shows on a terminal, after a second."""
    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}, {remaining} left"
    with tqdm(
        total=1, desc=description, bar_format=layout, delay=1, leave=False, disable=None
    ) as bar:
        yield lambda share: bar.update(share - bar.n)


@contextmanager
def reading(description: str) -> Iterator[Observer]:
    """Shows a pass over files. An unreadable one is reported, and fails the command at its end."""
    from oddear.pipeline.files import Observer

    unreadable: list[BadAudioError] = []

    def report(error: BadAudioError) -> None:
        unreadable.append(error)
        say(f"skipped {error}")

    with progress(description) as show:
        yield Observer(report, show)
    if unreadable:
        raise OddearError(f"{len(unreadable)} of the files could not be read")


def tally(events: Iterable[Event]) -> Iterator[Event]:
    """Passes the events on, and then sums them up."""
    count = clips = anomalous = unscored = 0
    for event in events:
        count += 1
        clips += event.part == 0
        anomalous += event.anomalous
        unscored += event.score is None
        yield event
    parts = f"{count} parts of " if count > clips else ""
    say(f"{anomalous} anomalous among {parts}{clips} clip(s)")
    if unscored == count > 0:
        say("too little audio to learn what is normal, so only health was judged")
    elif unscored:
        say(f"the first {unscored} were the warm-up, and judged for health alone")


def print_events(items: Iterable[BaseModel], output_format: str) -> None:
    """Events, alerts and rejections, each as soon as it comes."""
    for index, item in enumerate(items):
        if output_format == "jsonl":
            write_json(item)
            continue
        if not index:
            write(click.style(_row("VERDICT", "SCORE", "CLIP", "WHY"), bold=True))
        if isinstance(item, Event):
            write(_event_row(item))
        elif isinstance(item, Alert):
            row = _row(item.state, "", item.device, f"{item.kind}: {item.reason}")
            write(click.style(row, fg="red" if item.state == "firing" else "green"))
        else:
            fields = item.model_dump()
            write(_row("rejected", "", fields["device"] or "(no key)", fields["reason"]))


def _event_row(event: Event) -> str:
    name = event.file or f"{event.device} {event.clip}"
    if event.part or event.ending == "part":
        name += f" [{event.start_seconds:.0f}-{event.end_seconds:.0f} s]"
    verdict = "ANOMALOUS" if event.anomalous else "unscored" if event.score is None else "normal"
    why = list(event.reasons)
    if event.standing:
        why.append("standing: " + ", ".join(event.standing))
    if not event.anomalous and (faint := [f for f in event.faults if f not in event.standing]):
        why.append("faint: " + ", ".join(faint))
    row = _row(verdict, "-" if event.score is None else f"{event.score:.2f}", name, " | ".join(why))
    return click.style(row, fg="red") if event.anomalous else row


def _row(verdict: str, score: str, clip: str, why: str) -> str:
    return printable(f"{verdict:9} {score:>6}  {clip:32}  {why}").rstrip()
