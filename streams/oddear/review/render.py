"""The templates' environment. Every value is escaped, so users' text stays text."""

import math
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request

from oddear.health.faults import FAULTS
from oddear.pipeline.events import Event
from oddear.pipeline.wording import clock
from oddear.review.devices import DEVICES_PER_PAGE
from oddear.review.labels import LONGEST_NOTE
from oddear.review.quality import LARGEST_K
from oddear.review.sound import EXPIRED, heard
from oddear.review.spectrogram import height_of

_UNKNOWN = "–"


def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        f.__name__: f for f in (ago, counted, decimal, number, percent, sentence, when)
    }
    templates.filters["clock"] = lambda seconds: clock(seconds).removesuffix(".0")
    templates.globals |= {
        f.__name__: f for f in (heard, height_of, link, place, relink, strength, ticks)
    }
    templates.globals |= {
        "DEVICES_PER_PAGE": DEVICES_PER_PAGE,
        "EXPIRED": EXPIRED,
        "FAULTS": FAULTS,
        "LARGEST_K": LARGEST_K,
        "LONGEST_NOTE": LONGEST_NOTE,
    }
    for name in templates.list_templates():
        templates.get_template(name)  # So that no visitor waits for one to compile.
    return templates


def link(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}?{given}" if given else path


def relink(request: Request, **changes: object) -> str:
    """This page, with some of its query changed."""
    query: dict[str, object] = {**request.query_params, **changes}
    return link(request.url.path, **query)


def place(event: Event, seconds: float) -> float:
    """How far along the event's time axis, in percent."""
    span = heard(event)
    share = (seconds - span.start_seconds) / (span.end_seconds - span.start_seconds or 1)
    return 100 * min(max(share, 0), 1)


def ticks(event: Event) -> range:
    span = heard(event)
    length = span.end_seconds - span.start_seconds
    step = next((step for step in (1, 2, 5) if length <= 7 * step), 20)
    return range(
        math.ceil(span.start_seconds / step) * step, math.ceil(span.end_seconds - step / 3), step
    )


def strength(score: float | None) -> float:
    """From 0 at a score of -1 to 1 at 4, where colours and bars stop growing."""
    return 0 if score is None else min(max((score + 1) / 5, 0), 1)


def decimal(value: float | None, digits: int = 1) -> str:
    return _UNKNOWN if value is None else f"{value:z.{digits}f}"


def number(value: float) -> str:
    return f"{value:,.0f}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def percent(share: float | None) -> str:
    if share is None:
        return _UNKNOWN
    value = 100 * share
    figure = "<0.01" if 0 < value < 0.01 else f"{value:.2g}" if value < 10 else f"{value:.0f}"
    return f"{figure}\N{NO-BREAK SPACE}%"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."


def when(moment: datetime | float, pattern: str = "%d %b %Y %H:%M:%S UTC") -> str:
    if not isinstance(moment, datetime):
        moment = datetime.fromtimestamp(moment, UTC)
    return moment.astimezone(UTC).strftime(pattern).removeprefix("0")


def ago(moment: float) -> str:
    if (seconds := time.time() - moment) < -3600:
        return when(moment)
    for size, unit in (86_400, "day"), (3600, "hour"), (60, "minute"):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"
