"""Each device's latest state."""

from dataclasses import dataclass
from sqlite3 import Row

from oddear.pipeline.events import Event
from oddear.review.clips import clip_at
from oddear.review.store import Db

DEVICES_PER_PAGE = 50
RECENT_CLIPS = 30
# An event lists only the conditions that were heard in it, and a faint one comes and goes.
_CLIPS_FOR_STANDING = 5


@dataclass(frozen=True)
class Device:
    heard: float
    events: int
    flagged: int
    latest: Event
    standing: list[str]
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
    last = [clip_at(db, clip["n"]).event for clip in recent[:_CLIPS_FOR_STANDING]]
    standing = sorted({fault for event in last for fault in event.standing})
    return Device(row["heard"], row["events"], row["flagged"], last[0], standing, recent[::-1])
