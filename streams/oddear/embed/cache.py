"""Makes each entry of the model cache once, whoever asks and whenever they are interrupted."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from oddear.errors import ModelUnavailableError


def cached(entry: Path, build: Callable[[Path], object]) -> Path:
    """Returns `entry`. If it is missing, `build(path)` first makes the file or folder at `path`."""
    if entry.exists():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with _lock(entry):
            if not entry.exists():
                _build_atomically(entry, build)
    except OSError as error:
        raise ModelUnavailableError(
            f"cannot make {entry} ({error}); --cache-dir chooses another folder"
        ) from error
    return entry


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _lock(entry: Path) -> FileLock:
    lock = FileLock(entry.with_name(f".{entry.name}.lock"))
    try:
        lock.acquire(blocking=False)
        lock.release()
    except Timeout:
        print(f"Waiting for another process to make {entry}", file=sys.stderr)
    return lock


def _build_atomically(entry: Path, build: Callable[[Path], object]) -> None:
    # Each attempt has a folder of its own, since the child of a killed one may still be writing.
    for abandoned in entry.parent.glob(f".{entry.name}.partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    folder = entry.with_name(f".{entry.name}.partial-{os.urandom(4).hex()}")
    folder.mkdir()
    try:
        build(folder / entry.name)
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        (folder / entry.name).rename(entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
