"""Puts events into the store, and takes them out again."""

import hashlib
import time
import zlib
from collections.abc import Iterable

from oddear.pipeline.events import Event, Track
from oddear.review.store import Db, Store, one

DELETE_BATCH = 2000


def add_events(db: Db, events: Iterable[Event]) -> int:
    """Returns how many were new. Of two events with one id, the first stands."""
    added = 0
    for event in events:
        deleted = one(db, "SELECT time FROM forgotten WHERE device = ?", _hash(event.device))
        if deleted is not None and event.time.timestamp() <= deleted:
            continue
        row = _columns(event)
        inserted = db.execute(
            f"INSERT OR IGNORE INTO events ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
        )
        if inserted.rowcount:
            body = zlib.compress(event.model_dump_json().encode(), 1)
            db.execute("INSERT INTO bodies VALUES (?, ?)", (inserted.lastrowid, body))
            added += 1
    return added


def drop_oldest(db: Db, keep: int) -> None:
    """Labelled events stay."""
    if (excess := one(db, "SELECT coalesce(sum(events), 0) FROM devices") - keep) > 0:
        db.execute(
            """DELETE FROM events WHERE n IN (
                SELECT n FROM events WHERE id NOT IN (SELECT id FROM labels) ORDER BY n LIMIT ?)""",
            (min(excess, DELETE_BATCH),),
        )


def delete_device(store: Store, device: str, *, tell_judge: bool) -> None:
    """Its events, audio, labels and notes, overwritten on disk."""
    with store.write() as db:
        db.execute("REPLACE INTO forgotten VALUES (?, ?)", (_hash(device), time.time()))
        db.execute("DELETE FROM labels WHERE device = ?", (device,))
        db.execute("DELETE FROM outbox WHERE device = ? AND event IS NOT NULL", (device,))
        if tell_judge:
            db.execute(
                "INSERT INTO outbox (grp, device) SELECT grp, device FROM devices WHERE device = ?",
                (device,),
            )
    while True:
        with store.write() as db:  # In steps, so that others can label meanwhile.
            deleted = db.execute(
                "DELETE FROM events WHERE n IN (SELECT n FROM events WHERE device = ? LIMIT ?)",
                (device, DELETE_BATCH),
            )
            if not deleted.rowcount:
                break
    store.scrub()


def _causes(event: Event) -> list[str]:
    """A short name for each thing that flagged the event."""
    odd = ["odd sound" if track == "mix" else f"odd {track}" for track in odd_tracks(event)]
    return _flagging_faults(event) + odd


def odd_tracks(event: Event) -> list[Track]:
    return [track for track, verdict in event.tracks.items() if verdict.odd]


def _flagging_faults(event: Event) -> list[str]:
    """A doubtful fault is listed, but flags nothing and adds no reason to the odd tracks' own."""
    odd = len(odd_tracks(event))
    if not event.anomalous or (odd and len(event.reasons) <= odd):
        return []
    return [fault for fault in event.faults if fault not in event.standing] or event.faults


def _columns(event: Event) -> dict[str, object]:
    # The residual has a map and clusters of its own, which the site does not show.
    placed = odd_tracks(event) != ["residual"]
    x, y = event.map if placed and event.map else (None, None)
    sounds_like = [tag.name for tag in event.tags[:1]]
    return {
        "id": event.id,
        "grp": event.group,
        "device": event.device,
        "clip": event.clip,
        "time": event.time.timestamp(),
        "seconds": event.end_seconds - event.start_seconds,
        "score": event.score,
        "tail": event.tail_probability,
        "flagged": event.anomalous,
        "faulty": bool(_flagging_faults(event)),
        "faults": ",".join(["", *event.faults, ""]),
        "causes": ",".join(["", *_causes(event), ""]),
        "kind": ",".join(_flagging_faults(event) or [str(event.cluster), *sounds_like]),
        "refit": event.refit,
        "cluster": None if x is None else -1 if event.cluster is None else event.cluster,
        "x": x,
        "y": y,
        "nearest": event.nearest_normal,
        "draw": int.from_bytes(_hash(event.id)[:5]),
        "arrived": time.time(),
    }


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
