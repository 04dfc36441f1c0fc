"""Tells the judge of labels and deletions: in order, at least once, and through any outage."""

import logging
from collections import defaultdict
from sqlite3 import Row

from oddear.kafka.fetch import Fetcher
from oddear.kafka.steer import Steering
from oddear.packing import unpack
from oddear.pipeline.messages import Forget, Label, Tracks, rows_of
from oddear.review.clips import find_clip
from oddear.review.store import Store

_log = logging.getLogger(__name__)

_BATCH = 50
_LARGEST_TRACKS_BYTES = 800_000


def deliver(store: Store, steering: Steering, fetcher: Fetcher) -> int:
    """Sends the oldest of what is waiting, and returns how many."""
    with store.read() as db:
        rows = db.execute("SELECT * FROM outbox ORDER BY step LIMIT ?", (_BATCH,)).fetchall()
    by_group = defaultdict(list)
    for row in rows:
        by_group[row["grp"]].append(row)
    for group, waiting in by_group.items():
        steering.send(group, [_message(store, fetcher, row) for row in waiting])
        with store.write() as db:
            db.executemany("DELETE FROM outbox WHERE step = ?", [(r["step"],) for r in waiting])
    if any(row["event"] is None for row in rows):
        store.scrub()
    return len(rows)


def _message(store: Store, fetcher: Fetcher, row: Row) -> Label | Forget:
    if row["event"] is None:
        return Forget(row["device"])
    with store.read() as db:
        clip = find_clip(db, row["event"])
    tracks: Tracks = unpack(row["tracks"])["tracks"] if row["tracks"] else {}
    # Taking a label back needs the windows too, to restore those that `anomaly` removed.
    if clip and not tracks and row["label"] != "anomaly":
        tracks = fetcher.tracks(clip.event)
        if not tracks:
            _log.warning("the windows of %s have expired, so cannot be learned", row["event"])
    models = clip.event.models if clip else {}
    return Label(row["event"], row["device"], row["label"], models, _within_a_record(tracks))


def _within_a_record(tracks: Tracks) -> Tracks:
    """Only a short hop makes so many windows, and those overlap enough to skip some."""
    size = sum(vectors.nbytes for views in tracks.values() for vectors in views.values())
    return rows_of(tracks, slice(None, None, size // _LARGEST_TRACKS_BYTES + 1))
