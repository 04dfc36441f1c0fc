"""Sends each audio file that appears in some folders, once, across restarts."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from oddear.audio.decode import open_audio
from oddear.audio.files import find_audio
from oddear.errors import BadAudioError, OddearError

_log = logging.getLogger(__name__)

_LEDGER_VERSION = 1
_UNFINISHED_PATIENCE = 10
_REMEMBERED_DAYS = 30
_DAY_SECONDS = 86_400

type Stamp = tuple[int, int]
"""A file's size and time of change."""


class Ledger:
    """Which files Kafka has acknowledged, for one destination."""

    def __init__(self, path: Path, destination: str) -> None:
        self._path, self._destination = path, destination
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        if (version := self._run("PRAGMA user_version")[0][0]) not in (0, _LEDGER_VERSION):
            raise self._unusable(f"its format version is {version}, not {_LEDGER_VERSION}")
        self._run(f"PRAGMA user_version = {_LEDGER_VERSION}")
        self._run(
            "CREATE TABLE IF NOT EXISTS sent (destination TEXT, path BLOB, size INTEGER,"
            " changed INTEGER, PRIMARY KEY (destination, path))"
        )

    def has(self, file: Path, stamp: Stamp) -> bool:
        query = "SELECT size, changed FROM sent WHERE destination = ? AND path = ?"
        return self._run(query, self._destination, os.fsencode(file.resolve())) == [stamp]

    def add(self, file: Path, stamp: Stamp) -> None:
        query = "REPLACE INTO sent VALUES (?, ?, ?, ?)"
        self._run(query, self._destination, os.fsencode(file.resolve()), *stamp)

    def prune(self) -> None:
        """Forgets old files that are gone. Not recent ones, whose disk may only be unmounted."""
        before = time.time_ns() - _REMEMBERED_DAYS * _DAY_SECONDS * 10**9
        query = "SELECT rowid, path FROM sent WHERE destination = ? AND changed < ?"
        for row, path in self._run(query, self._destination, before):
            if not os.path.lexists(path):
                self._run("DELETE FROM sent WHERE rowid = ?", row)

    def close(self) -> None:
        self._database.close()

    def _run(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, cause: object) -> OddearError:
        return OddearError(f"the list of sent files, {self._path}, cannot be used: {cause}")


def watch(
    folders: list[Path],
    deliver: Callable[[Path], bool],
    ledger: Ledger,
    settle_seconds: float,
    stop: threading.Event,
) -> None:
    """Until `stop` is set. `deliver` returns once Kafka has the file, or false for a bad one.

    It polls, since file systems on a network do not tell of changes. A file that changes is sent
    again.
    """
    waiting: dict[Path, tuple[Stamp, float]] = {}
    done: dict[Path, Stamp] = {}
    prune_at = time.monotonic()
    while not stop.is_set():
        present, now = dict(_stamps(folders)), time.monotonic()
        if present and now >= prune_at:
            ledger.prune()
            prune_at = now + _DAY_SECONDS
        done = {file: stamp for file, stamp in done.items() if present.get(file) == stamp}
        waiting = {file: seen for file, seen in waiting.items() if present.get(file) == seen[0]}
        for file, stamp in present.items():
            if file in done or stop.is_set():
                continue
            if file not in waiting and ledger.has(file, stamp):
                done[file] = stamp
                continue
            still_seconds = now - waiting.setdefault(file, (stamp, now))[1]
            if still_seconds >= settle_seconds and (
                still_seconds >= _UNFINISHED_PATIENCE * settle_seconds or _looks_finished(file)
            ):
                if deliver(file):
                    ledger.add(file, stamp)
                done[file] = stamp
        stop.wait(min(1, settle_seconds / 2))


def _stamps(folders: list[Path]) -> Iterator[tuple[Path, Stamp]]:
    try:
        files = find_audio(folders)
    except (OddearError, OSError) as error:
        _log.warning("%s; still watching", error)
        return
    for file in files:
        with suppress(FileNotFoundError):
            status = file.stat()
            yield file, (status.st_size, status.st_mtime_ns)


def _looks_finished(file: Path) -> bool:
    """A recorder fills in the length last, and may pause for long between writes."""
    try:
        with open_audio(file) as audio:
            for _ in audio.blocks(10):
                pass
            return audio.duration_seconds is not None and not audio.cut_short
    except BadAudioError:
        return False
