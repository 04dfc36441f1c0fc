"""Copies of audio and vectors from Kafka, kept only while the queue needs them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from oddear.audio.decode import Audio
from oddear.errors import BadAudioError
from oddear.kafka.fetch import Fetcher
from oddear.packing import pack
from oddear.pipeline.events import Event
from oddear.pipeline.records import Chunk, Upload
from oddear.review.clips import Clip
from oddear.review.settings import ReviewSettings
from oddear.review.sound import cut
from oddear.review.store import Db, Store, column, one

_WANTED = "SELECT n FROM queue UNION ALL SELECT comparison FROM queue WHERE comparison NOTNULL"


def fetch_flac(fetcher: Fetcher, event: Event) -> bytes | None:
    """None if it has expired."""
    with suppress(BadAudioError):
        return cut(event, _opened(fetcher.uploads(event)))
    return None


def uncopied(db: Db, count: int) -> list[int]:
    """Newest first: on a backlog they are likeliest still to be there, and to be heard."""
    query = f"""SELECT n FROM events WHERE n IN ({_WANTED}) AND n NOT IN (SELECT n FROM sounds)
        ORDER BY n DESC LIMIT ?"""
    return column(db, query, count)


def copy(store: Store, fetcher: Fetcher, clip: Clip, settings: ReviewSettings) -> None:
    if clip.arrived < _oldest_kept(settings):
        flac, tracks = None, {}
    else:
        flac, tracks = fetch_flac(fetcher, clip.event), fetcher.tracks(clip.event)
    with store.write() as db:
        _keep(db, clip.n, flac, pack({"tracks": tracks}) if tracks else None)
        _make_room(db, settings)


def _keep(db: Db, n: int, flac: bytes | None, tracks: bytes | None = None) -> None:
    """With no audio, notes that it has expired."""
    db.execute(
        "REPLACE INTO sounds SELECT n, arrived, ?, ?, ?, ? FROM events WHERE n = ?",
        (flac is None, len(flac or b"") + len(tracks or b""), tracks, flac, n),
    )


def note_expired(db: Db, n: int) -> None:
    if not one(db, "SELECT bytes FROM sounds WHERE n = ?", n):  # Unless it was copied meanwhile.
        _keep(db, n, None)


def tidy(store: Store, settings: ReviewSettings) -> None:
    """Deletes the copies that are unwanted, too old or too many."""
    with store.read() as db:
        unwanted = column(db, f"SELECT n FROM sounds WHERE bytes > 0 AND n NOT IN ({_WANTED})")
    with store.write() as db:
        before = db.total_changes
        db.executemany("DELETE FROM sounds WHERE n = ?", [(n,) for n in unwanted])
        old = "SELECT n FROM sounds WHERE bytes > 0 AND arrived < ?"
        for n in column(db, old, _oldest_kept(settings)):
            _keep(db, n, None)
        _make_room(db, settings)
        deleted = db.total_changes > before
    if deleted:
        store.scrub()


def _oldest_kept(settings: ReviewSettings) -> float:
    return time.time() - settings.keep_audio_days * 86_400


def _make_room(db: Db, settings: ReviewSettings) -> None:
    """The row stays, so that the clip is not copied again; it plays while Kafka still has it."""
    kept = one(db, "SELECT total(bytes) FROM sounds WHERE bytes > 0")
    if (excess := kept - settings.keep_audio_megabytes * 1e6) <= 0:
        return
    for n, size in db.execute(
        """SELECT n, bytes FROM sounds LEFT JOIN queue USING (n) WHERE bytes > 0
        ORDER BY coalesce(labelled, 0) DESC, arrived"""
    ).fetchall():
        db.execute("UPDATE sounds SET bytes = 0, tracks = NULL, flac = NULL WHERE n = ?", (n,))
        if (excess := excess - size) <= 0:
            return


def _opened(uploads: Iterable[Upload]) -> Iterator[tuple[int, Audio | Chunk]]:
    for upload in uploads:
        with upload.open() as audio:
            yield upload.offset, audio
