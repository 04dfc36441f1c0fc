"""A stored event, with what the review knows of it."""

import zlib
from dataclasses import dataclass

from oddear.errors import OddearError
from oddear.pipeline.events import Event
from oddear.review.store import Db, one

_SEARCHED_NEIGHBOURS = 200
_NORMAL = "coalesce((SELECT label != 'anomaly' FROM labels WHERE id = events.id), NOT flagged)"


class UnknownClipError(OddearError):
    def __init__(self) -> None:
        super().__init__("There is no such clip. It may have been deleted.")


@dataclass(frozen=True)
class Clip:
    n: int
    event: Event
    arrived: float
    label: str | None
    note: str
    expired: bool


def clip_at(db: Db, n: int) -> Clip:
    row = db.execute(
        """SELECT json, events.arrived, label, note, expired FROM events JOIN bodies USING (n)
        LEFT JOIN labels USING (id) LEFT JOIN sounds USING (n) WHERE n = ?""",
        (n,),
    ).fetchone()
    event = Event.model_validate_json(zlib.decompress(row["json"]))
    return Clip(n, event, row["arrived"], row["label"], row["note"] or "", bool(row["expired"]))


def find_clip(db: Db, event_id: str) -> Clip | None:
    n = one(db, "SELECT n FROM events WHERE id = ?", event_id)
    return None if n is None else clip_at(db, n)


def get_clip(db: Db, event_id: str) -> Clip:
    if (clip := find_clip(db, event_id)) is None:
        raise UnknownClipError
    return clip


def starting_with(db: Db, digits: str) -> int | None:
    """A bank knows an event by the first digits of its id."""
    n: int | None = one(db, "SELECT n FROM events WHERE id >= ?1 AND id < ?1 || 'g'", digits)
    return n


def comparison_for(db: Db, n: int) -> int | None:
    """The most similar normal clip; if that is not among the events, the device's latest."""
    event = db.execute("SELECT * FROM events WHERE n = ?", (n,)).fetchone()
    nearest = event["nearest"] and starting_with(db, event["nearest"])
    if nearest and nearest != n and one(db, f"SELECT {_NORMAL} FROM events WHERE n = ?", nearest):
        return int(nearest)
    for side, order in [("<=", "DESC"), (">", "ASC")]:
        found: int | None = one(
            db,
            f"""SELECT n FROM (
                SELECT n, id, flagged FROM events WHERE device = ? AND grp = ? AND time {side} ?
                ORDER BY time {order} LIMIT {_SEARCHED_NEIGHBOURS}) AS events
            WHERE n != ? AND {_NORMAL} LIMIT 1""",
            *(event["device"], event["grp"], event["time"], n),
        )
        if found:
            return found
    return None
