"""Runs files through analyse, with no broker."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from oddear.audio.files import find_audio, place_of
from oddear.errors import BadAudioError, OddearError
from oddear.pipeline.analyse import batches
from oddear.pipeline.chunks import Draft, OpenClips
from oddear.pipeline.cores import hear_all
from oddear.pipeline.events import stable_id
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import Piece, Position, Seed
from oddear.pipeline.parts import Part, Parts
from oddear.pipeline.records import Upload
from oddear.pipeline.settings import AnalyseSettings

GROUP = "default"
NOWHERE = Position(0, 0)


def _raise(error: BadAudioError) -> None:
    raise error


@dataclass(frozen=True)
class Observer:
    """Is told how a pass over files is going."""

    unreadable: Callable[[BadAudioError], None] = _raise
    """Given an error that names the file. If it returns, the other files go on."""
    progress: Callable[[float], None] = lambda share: None
    """Given the share of the bytes that have been read."""


def audio_files(paths: Iterable[Path]) -> list[Path]:
    if not (files := find_audio(paths := list(paths))):
        raise OddearError(f"no audio files in {', '.join(map(str, paths)) or 'an empty list'}")
    return files


def pieces_of(listener: Listener, files: list[Path], observer: Observer) -> Iterator[Piece]:
    """In order. Each file is a clip, and each folder a device."""
    origins: list[str] = []
    for analysed in hear_all(listener, batches(_drafts(listener, files, origins, observer))):
        for piece in analysed.pieces[GROUP]:
            # An event's id then follows its file, whatever else was scanned with it.
            piece.origin, piece.offset, piece.first_offset = origins[piece.offset], 0, 0
            yield piece


def parts_of(listener: Listener, files: list[Path], observer: Observer) -> Iterator[Part]:
    devices: dict[str, Parts] = defaultdict(Parts)
    for piece in pieces_of(listener, files, observer):
        yield from (p for p in devices[piece.device].take(piece, NOWHERE) if isinstance(p, Part))


def as_seed(part: Part) -> Seed:
    return Seed(
        stable_id("seed", part.id), part.device, part.duration_seconds, part.models, part.tracks
    )


def _drafts(
    listener: Listener, files: list[Path], origins: list[str], observer: Observer
) -> Iterator[Draft]:
    clips = OpenClips(AnalyseSettings(), listener.window_seconds, listener.hop_seconds)
    devices = devices_of(files)
    sizes = [file.stat().st_size if file.exists() else 0 for file in files]
    done, total = 0, sum(sizes) or 1
    for index, (file, size) in enumerate(zip(files, sizes, strict=True)):
        time = file.stat().st_mtime if file.exists() else 0
        device, clip, name = devices[file.parent], as_text(file.name), as_text(str(file))
        origins.append(stable_id(str(place_of(file)), size, time))
        upload = Upload(device, GROUP, clip, file, Position(0, index), time, time, file=name)
        try:
            for draft in clips.take(upload):
                yield draft
                observer.progress((done + size * draft.share) / total)
        except BadAudioError as error:
            observer.unreadable(BadAudioError(f"{name}: {error}"))
        done += size


def devices_of(files: list[Path]) -> dict[Path, str]:
    """A folder's name, or its whole path where two share a name."""
    folders = {folder: folder.resolve() for folder in {file.parent for file in files}}
    uses = Counter(real.name for real in set(folders.values()))
    return {
        folder: as_text(real.name if real.name and uses[real.name] == 1 else str(folder))
        for folder, real in folders.items()
    }


def as_text(name: str) -> str:
    """A name's bytes need not be UTF-8, but an event's must."""
    return os.fsencode(name).decode(errors="backslashreplace")
