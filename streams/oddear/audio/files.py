"""Finds the audio files among those that a user names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from oddear.errors import OddearError

_SUFFIX = re.compile(
    r"\.(3gp|aac|aif[cf]?|amr|au|bwf|caf|flac|m4[ab]|mka|mp[234]|og[ag]|opus|rf64|w64|wave?"
    r"|web[am]|wma|wv)",
    re.IGNORECASE,
)


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """Named files as they are, and each folder's audio at any depth in name order; none twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise OddearError(f"{path}: no such file or folder")
        for file in _walk(path, set()) if path.is_dir() else [path]:
            found.setdefault(place_of(file), file)
    return list(found.values())


def place_of(file: Path) -> Path:
    """The same by whichever way its folder is reached. A link to a file keeps its own name."""
    return file.parent.resolve() / file.name


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    # Links to folders are followed, so a loop of them must end.
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name == "lost+found":
            continue
        if entry.is_dir():
            yield from _walk(path, seen)
        elif _SUFFIX.fullmatch(path.suffix):
            yield path
