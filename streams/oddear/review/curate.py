"""Chooses the queue: the oddest clips, a random sample of the rest, and each cluster's examples."""

from itertools import islice
from sqlite3 import Row

from oddear.review.clips import comparison_for
from oddear.review.settings import ReviewSettings
from oddear.review.store import Db, Store, column, one

MOST_FLAGGED = 20_000
EXAMPLES_PER_CLUSTER = 3
LARGE_CLUSTER_SHARE = 0.05
FEWEST_PER_REFIT = 100
INCIDENT_GAP_SECONDS = 60
FLAGGED_URGENCY = 1e6
"""Puts every flagged clip before any other, for a fault may come with a low score or none."""
RANKED = "FROM events WHERE score IS NOT NULL ORDER BY score DESC, n"
_WRITE_BATCH = 500


def top_count(db: Db, share: float) -> int:
    """K: how many clips the top of the queue holds."""
    scored = one(db, "SELECT total(scored) FROM devices")
    return max(round(share * scored), 1) if scored else 0


def shown_refit(db: Db, group: str) -> int | None:
    """The latest refit that has judged enough clips to show; failing that, the busiest."""
    refit: int | None = one(
        db,
        """SELECT refit FROM clusters WHERE grp = ? GROUP BY refit
        ORDER BY min(sum(events), ?) DESC, refit DESC LIMIT 1""",
        *(group, FEWEST_PER_REFIT),
    )
    return refit


def curate(store: Store, settings: ReviewSettings) -> None:
    """Brings the queue up to date with the events. Labelled clips never leave it."""
    with store.read() as db:
        wanted = _choose(db, settings)
        queued = dict(db.execute("SELECT n, section FROM queue").fetchall())
        labelled = set(column(db, "SELECT n FROM queue WHERE labelled"))
    leaving = [n for n in queued if wanted.get(n) != queued[n] and n not in labelled]
    entering = sorted(n for n in wanted if wanted[n] != queued.get(n) and n not in labelled)
    with store.write() as db:
        db.executemany("DELETE FROM queue WHERE n = ? AND NOT labelled", [(n,) for n in leaving])
    for start in range(0, len(entering), _WRITE_BATCH):
        with store.write() as db:
            for n in entering[start : start + _WRITE_BATCH]:
                enqueue(db, n, wanted[n])


def enqueue(db: Db, n: int, section: str) -> None:
    event = db.execute(
        "SELECT * FROM events WHERE n = ?1 AND n NOT IN (SELECT n FROM queue WHERE n = ?1)", (n,)
    ).fetchone()
    if event is None:
        return
    odd = section == "odd"
    db.execute(
        """INSERT INTO queue SELECT ?, ?, n, ?, grp, device, time, faults, refit, ?,
            id IN (SELECT id FROM labels), n IN (SELECT n FROM sounds WHERE expired)
        FROM events WHERE n = ?""",
        (
            section,
            _join_incident(db, event) if odd else n,
            (event["score"] or 0) + FLAGGED_URGENCY * event["flagged"] if odd else 0,
            comparison_for(db, n),
            n,
        ),
    )


def _choose(db: Db, settings: ReviewSettings) -> dict[int, str]:
    flagged = column(db, "SELECT n FROM events WHERE flagged ORDER BY n DESC LIMIT ?", MOST_FLAGGED)
    top = column(db, f"SELECT n {RANKED} LIMIT ?", top_count(db, settings.top_share))
    wanted = dict.fromkeys(top + flagged, "odd")

    # Old clips' audio has gone, so samples are drawn from recent ones.
    latest = one(db, "SELECT arrived FROM events ORDER BY n DESC LIMIT 1") or 0
    recent = latest - settings.keep_audio_days * 86_400
    drawn = db.execute("SELECT n FROM events WHERE arrived > ? ORDER BY draw", (recent,))
    others = (n for (n,) in drawn if n not in wanted)
    wanted |= dict.fromkeys(islice(others, settings.random_clips), "random")

    for group in column(db, "SELECT DISTINCT grp FROM devices"):
        refit = shown_refit(db, group)
        large = column(
            db,
            """SELECT cluster FROM clusters WHERE grp = ?1 AND refit = ?2 AND cluster >= 0 AND
            events >= ?3 * (SELECT sum(events) FROM clusters WHERE grp = ?1 AND refit = ?2)""",
            *(group, refit, LARGE_CLUSTER_SHARE),
        )
        for cluster in large:
            members = db.execute(
                "SELECT n FROM events WHERE grp = ? AND cluster = ? AND arrived > ? ORDER BY draw",
                (group, cluster, recent),
            )
            others = (n for (n,) in members if n not in wanted)
            wanted |= dict.fromkeys(islice(others, EXAMPLES_PER_CLUSTER), "cluster")

    # Labels on clips that are no longer chosen, as after a rescan, can still be found and changed.
    for (n,) in db.execute("SELECT n FROM labels CROSS JOIN events USING (id)"):
        wanted.setdefault(n, "other")
    return wanted


def _join_incident(db: Db, event: Row) -> int:
    """An incident is an unbroken run of one device's queued clips that are odd in the same way."""
    found = [_neighbours_incident(db, event, *side) for side in [("<", "DESC"), (">", "ASC")]]
    incidents = [incident for incident in found if incident is not None]
    if len(set(incidents)) == 2:
        db.execute(
            "UPDATE queue SET incident = ? WHERE section = 'odd' AND incident = ?", incidents
        )
    return incidents[0] if incidents else int(event["n"])


def _neighbours_incident(db: Db, event: Row, side: str, order: str) -> int | None:
    other = db.execute(
        f"""SELECT events.*, incident, section FROM events LEFT JOIN queue USING (n)
        WHERE events.device = :device AND events.grp = :grp
            AND (events.time, clip, n) {side} (:time, :clip, :n)
        ORDER BY events.time {order}, clip {order}, n {order} LIMIT 1""",
        dict(event),
    ).fetchone()
    if other is None or other["section"] != "odd" or other["kind"] != event["kind"]:
        return None
    first, second = (other, event) if side == "<" else (event, other)
    if second["time"] - first["time"] - first["seconds"] > INCIDENT_GAP_SECONDS:
        return None
    # What is still flagged after a label deserves another listen.
    reviewed = "SELECT 1 FROM queue WHERE section = 'odd' AND incident = ? AND labelled"
    return None if one(db, reviewed + " LIMIT 1", other["incident"]) else int(other["incident"])
