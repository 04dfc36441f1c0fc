"""Each device's latest state."""

from dataclasses import dataclass
from sqlite3 import Row

from oddear.pipeline.events import Event
from oddear.review.clips import clip_at
from oddear.review.store import Db

DEVICES_PER_PAGE = 50
RECENT_CLIPS = 30


@dataclass(frozen=True)
class Device:
    heard: float
    events: int
    flagged: int
    latest: Event
    recent: list[Row]
    """Each clip's `score` and `flagged`, oldest first."""


def list_devices(db: Db, containing: str, page: int) -> list[Device]:
    """Most recently heard first, and one beyond the page if there is one."""
    rows = db.execute(
        """SELECT * FROM devices WHERE instr(lower(device), lower(?))
        ORDER BY heard DESC, device, grp LIMIT ? OFFSET ?""",
        (containing, DEVICES_PER_PAGE + 1, (page - 1) * DEVICES_PER_PAGE),
    ).fetchall()
    return [_device(db, row) for row in rows]


def _device(db: Db, row: Row) -> Device:
    recent = db.execute(
        """SELECT n, score, flagged FROM events WHERE device = ? AND grp = ?
        ORDER BY time DESC, clip DESC LIMIT ?""",
        (row["device"], row["grp"], RECENT_CLIPS),
    ).fetchall()
    latest = clip_at(db, recent[0]["n"]).event
    return Device(row["heard"], row["events"], row["flagged"], latest, recent[::-1])
