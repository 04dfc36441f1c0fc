"""A scan's output as the site's source. Audio is read from its files, and never copied."""

import re
from os.path import isfile
from pathlib import Path

from oddear.audio.decode import open_audio
from oddear.detect.summary import ClusterSummary
from oddear.embed.cache import sha256_of
from oddear.errors import BadAudioError, OddearError
from oddear.evaluate.lines import read_lines
from oddear.pipeline.events import Event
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
        # An event writes the bytes of a name that are not UTF-8 as escapes.
        raw = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), name)
        paths = [folder / spelling for folder in self._folders for spelling in {name, raw}]
        # Unlike Path's, this says no to a name that is too long for the system.
        found = {path.resolve() for path in paths if isfile(path)}  # noqa: PTH113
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
        for count, event in enumerate(read_lines(path, Event), 1):
            if count > limit:
                raise OddearError(f"{path} has over {limit:,} events; raise --keep-events")
            add_events(db, [event])
        set_progress(db, "scan", digest)
    store.scrub()
