"""Reads a flag like `--for 1h30m`."""

import re

import click

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_PART = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([smhdw])")
_LONGEST_DAYS = 3_650


def duration(text: str) -> float:
    """In seconds. Give it to an option as its `type`."""
    parts = _PART.findall(text.lower())
    if not parts or _PART.sub("", text.lower()).strip():
        raise click.BadParameter(f"{text!r} is not a duration like 90s, 30m, 1h30m or 7d")
    seconds: float = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if seconds > _LONGEST_DAYS * _UNIT_SECONDS["d"]:
        raise click.BadParameter(f"the longest is {_LONGEST_DAYS}d")
    return seconds
