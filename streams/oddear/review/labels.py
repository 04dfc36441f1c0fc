"""Reviewers' labels: storing them, queueing them for the judge, and exporting them."""

import csv
import io
import re
import time
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from oddear.review.clips import UnknownClipError, clip_at
from oddear.review.curate import enqueue
from oddear.review.store import Db, column

LONGEST_NOTE = 2000
MOST_AT_ONCE = 5000

# A spreadsheet set to another locale also starts a cell after a semicolon, a tab or a line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])""")


class Verdict(BaseModel):
    id: str
    label: Literal["normal", "rare", "anomaly"] | None
    """None takes the label away."""
    note: str = Field("", max_length=LONGEST_NOTE)


def set_label(db: Db, verdict: Verdict, *, tell_judge: bool) -> Verdict:
    """Returns the verdict that undoes this one."""
    event = db.execute(
        """SELECT n, grp, events.device, label, note FROM events
        LEFT JOIN labels USING (id) WHERE id = ?""",
        (verdict.id,),
    ).fetchone()
    if event is None:
        raise UnknownClipError
    n = event["n"]
    if verdict.label is None:
        db.execute("DELETE FROM labels WHERE id = ?", (verdict.id,))
    else:
        db.execute(
            "REPLACE INTO labels VALUES (?, ?, ?, ?, ?)",
            (verdict.id, event["device"], verdict.label, verdict.note, time.time()),
        )
        enqueue(db, n, "other")
    db.execute("UPDATE queue SET labelled = ? WHERE n = ?", (verdict.label is not None, n))
    if tell_judge and verdict.label != event["label"]:
        # The vectors are copied, so that no limit on audio can take them from a waiting label.
        db.execute(
            """INSERT INTO outbox (grp, device, event, label, tracks) VALUES (?1, ?2, ?3, ?4,
                (SELECT tracks FROM sounds WHERE n = ?5 AND ?4 IS NOT 'anomaly'))""",
            (event["grp"], event["device"], verdict.id, verdict.label, n),
        )
    return Verdict(id=verdict.id, label=event["label"], note=event["note"] or "")


def folded_with(db: Db, event_id: str) -> list[str]:
    """The ids of the other clips in its incident that have no label."""
    return column(
        db,
        """SELECT other.id FROM events AS own JOIN queue AS lead USING (n)
        JOIN queue AS folded USING (section, incident) JOIN events AS other ON other.n = folded.n
        WHERE own.id = ? AND folded.n != own.n AND NOT folded.labelled LIMIT ?""",
        *(event_id, MOST_AT_ONCE - 1),
    )


def export_csv(db: Db) -> bytes:
    """With a byte order mark, by which Excel knows UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    header = "id file label anomalous note device group clip part time score flagged labelled_at"
    writer.writerow(header.split())
    for n, labelled_at in db.execute(
        "SELECT n, labels.time FROM labels CROSS JOIN events USING (id) ORDER BY n"
    ):
        clip = clip_at(db, n)
        event = clip.event
        cells = [
            *(event.id, event.file or "", clip.label, str(clip.label == "anomaly").lower()),
            *(clip.note, event.device, event.group, event.clip, event.part),
            *(event.time.isoformat(), event.score, str(event.anomalous).lower()),
            datetime.fromtimestamp(labelled_at, UTC).isoformat(timespec="seconds"),
        ]
        writer.writerow(_FORMULA.sub("'", c) if isinstance(c, str) else c for c in cells)
    return text.getvalue().encode("utf-8-sig")
