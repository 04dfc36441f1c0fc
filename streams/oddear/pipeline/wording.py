"""How times and faults are put into words."""

from datetime import UTC, datetime, timedelta

from oddear.health.verdict import Finding

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_9000 = 221_845_392_000


def as_time(seconds: float) -> datetime:
    """A device's clock may say anything; the result is always a date."""
    return _EPOCH + timedelta(seconds=round(min(max(seconds, 0), _YEAR_9000), 3))


def clock(seconds: float) -> str:
    """A place in a clip, as a player shows it."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def fault_reason(finding: Finding) -> str:
    return f"from {clock(finding.start_seconds)}: {finding.text}"
