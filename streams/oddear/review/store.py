"""The SQLite file that holds events, the queue, labels and copied audio."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oddear.errors import OddearError

SCHEMA_VERSION = 1

Db = sqlite3.Connection


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._owner = FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)
        try:
            self._owner.acquire(blocking=False)
        except Timeout:
            raise OddearError(
                f"another review site is using {path.parent}; stop it, or name another --data-dir"
            ) from None
        path.touch(0o600)  # SQLite gives its journals the same mode.
        self._writer = threading.Lock()
        try:
            self._db = self._connect()
            self._prepare()
        except sqlite3.DatabaseError as error:
            raise OddearError(f"cannot use {path}: {error}") from error

    @contextmanager
    def read(self) -> Iterator[Db]:
        """One consistent view, which no writer delays."""
        with closing(self._connect()) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[Db]:
        """One transaction, on disk when it ends."""
        with self._writer, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def scrub(self) -> None:
        """Empties the journal, which may still hold what was deleted."""
        with self._writer:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._writer:
            self._db.close()
        self._owner.release()

    def _connect(self) -> Db:
        db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        db.row_factory = sqlite3.Row
        return db

    def _prepare(self) -> None:
        version = one(self._db, "PRAGMA user_version")
        if version not in (0, SCHEMA_VERSION):
            raise OddearError(
                f"{self.path} has format version {version}, and this oddear reads "
                f"{SCHEMA_VERSION}; use the oddear that wrote it, or name another --data-dir"
            )
        for pragma in ["journal_mode = WAL", "secure_delete = ON", "cache_size = -65536"]:
            self._db.execute(f"PRAGMA {pragma}")
        if version == 0:
            schema = files(__package__).joinpath("schema.sql").read_text()
            self._db.executescript(f"BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; END")


def one(db: Db, query: str, *values: object) -> Any:
    """The first column of the first row, or None."""
    row = db.execute(query, values).fetchone()
    return row[0] if row else None


def column(db: Db, query: str, *values: object) -> list[Any]:
    return [row[0] for row in db.execute(query, values)]


def progress(db: Db, name: str) -> Any:
    return one(db, "SELECT value FROM progress WHERE name = ?", name)


def set_progress(db: Db, name: str, value: int | str) -> None:
    db.execute("REPLACE INTO progress VALUES (?, ?)", (name, value))
