"""A scan's output as the site's source. Audio is read from its files, and never copied."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from oddear.audio.decode import open_audio
from oddear.detect.summary import ClusterSummary
from oddear.embed.cache import sha256_of
from oddear.errors import BadAudioError, OddearError
from oddear.pipeline.events import Alert, Event
from oddear.review.clips import Clip
from oddear.review.curate import curate
from oddear.review.intake import add_events
from oddear.review.settings import ReviewSettings
from oddear.review.sound import cut
from oddear.review.source import GoneError
from oddear.review.store import Store, progress, set_progress


class Scan:
    live = False

    def __init__(self, path: Path, store: Store, settings: ReviewSettings) -> None:
        if not path.is_file():
            raise OddearError(f"{path} is not a regular file; save the events in one first")
        self.name = path.name
        self._folders = list(dict.fromkeys([Path.cwd(), path.resolve().parent]))
        _load(path, store, settings.keep_events)
        curate(store, settings)

    def flac(self, clip: Clip) -> bytes:
        if (name := clip.event.file) is None:
            raise GoneError("This clip's audio is in Kafka. Run `oddear review` with no file.")
        found = {path.resolve() for folder in self._folders if (path := folder / name).exists()}
        if not found:
            raise GoneError(f"{name} is missing. Start the review where the scan was run.")
        if len(found) > 1 and len(set(map(sha256_of, found))) > 1:
            both = " and ".join(map(str, sorted(found)))
            raise GoneError(f"{name} could be {both}. Move the events to where the scan was run.")
        try:
            with open_audio(found.pop()) as audio:
                return cut(clip.event, [(0, audio)])
        except BadAudioError as error:
            raise GoneError(f"{name} cannot be played: {error}.") from error

    def clusters(self, group: str) -> list[ClusterSummary]:
        return []

    def troubles(self) -> list[str]:
        return []


def _load(path: Path, store: Store, limit: int) -> None:
    """Makes the store's events those of the file. Labels stay, for any scan that has their id."""
    digest = sha256_of(path)
    with store.write() as db:
        if progress(db, "scan") == digest:
            return
        db.execute("DELETE FROM events")
        db.execute("DELETE FROM forgotten")
        for count, event in enumerate(_read(path), 1):
            if count > limit:
                raise OddearError(f"{path} has over {limit:,} events; raise --keep-events")
            add_events(db, [event])
        set_progress(db, "scan", digest)
    store.scrub()


def _read(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield Event.model_validate_json(line)
            except ValidationError as error:
                with suppress(ValidationError):
                    Alert.model_validate_json(line)
                    continue
                first = error.errors()[0]
                cause = " ".join([*map(str, first["loc"]), first["msg"]])
                raise OddearError(
                    f"line {number} of {path} is not an event ({cause}); "
                    "write the file with `oddear scan --format jsonl`"
                ) from None
