"""A group's clips on its baseline's map, and its clusters."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from sqlite3 import Row

from oddear.detect.summary import ClusterSummary
from oddear.pipeline.events import SOURCE_DIGITS
from oddear.review.clips import starting_with
from oddear.review.curate import EXAMPLES_PER_CLUSTER
from oddear.review.store import Db, column, one

SAMPLED_POINTS = 1200
ODDEST_POINTS = 200
REFITS_SHOWN = 12
CLUSTERS_SHOWN = 30


@dataclass(frozen=True)
class Point:
    event: Row
    left: float
    top: float
    """In percent."""


@dataclass(frozen=True)
class Cluster:
    id: int
    clips: int
    share: float
    history: list[float]
    """Its share of each recent refit's clips, oldest first."""
    examples: list[str]
    summary: ClusterSummary | None


def recent_refits(db: Db, group: str) -> list[int]:
    query = "SELECT DISTINCT refit FROM clusters WHERE grp = ? ORDER BY refit DESC LIMIT ?"
    return column(db, query, group, REFITS_SHOWN)[::-1]


def points_of(db: Db, group: str, refit: int) -> list[Point]:
    """A random sample and the oddest, with the oddest last so that they are drawn on top."""
    rows = db.execute(
        """SELECT id, device, score, flagged, cluster, x, y FROM events WHERE x NOTNULL AND n IN (
            SELECT n FROM (SELECT n FROM events WHERE grp = ?1 AND refit = ?2
                ORDER BY draw LIMIT ?3)
            UNION SELECT n FROM (SELECT n FROM queue WHERE section = 'odd' AND grp = ?1
                AND refit = ?2 ORDER BY urgency DESC LIMIT ?4))
        ORDER BY score""",
        (group, refit, SAMPLED_POINTS, ODDEST_POINTS),
    ).fetchall()
    lefts, tops = (_spread([row[axis] for row in rows]) for axis in "xy")
    return [Point(*values) for values in zip(rows, lefts, tops, strict=True)]


def clusters_of(db: Db, group: str, refit: int, summaries: list[ClusterSummary]) -> list[Cluster]:
    refits = recent_refits(db, group)
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    for at, cluster, events in db.execute(
        "SELECT refit, cluster, events FROM clusters WHERE grp = ? AND (refit = ? OR refit >= ?)",
        (group, refit, min(refits, default=0)),
    ):
        counts[at][cluster] = events
    by_id = {summary.id: summary for summary in summaries}
    ids = dict.fromkeys([*(cluster for cluster, _ in counts[refit].most_common()), *by_id])

    def share(cluster: int, at: int) -> float:
        return counts[at][cluster] / (counts[at].total() or 1)

    return [
        Cluster(
            cluster,
            counts[refit][cluster],
            share(cluster, refit),
            [share(cluster, at) for at in refits],
            _examples(db, group, cluster, by_id.get(cluster)),
            by_id.get(cluster),
        )
        for cluster in list(ids)[:CLUSTERS_SHOWN]
    ]


def _examples(db: Db, group: str, cluster: int, summary: ClusterSummary | None) -> list[str]:
    """The queue's come first, since their audio is kept."""
    found = column(
        db,
        """SELECT n FROM queue CROSS JOIN events USING (n)
        WHERE section = 'cluster' AND queue.grp = ? AND cluster = ? AND NOT expired""",
        *(group, cluster),
    )
    for source in summary.examples if summary else []:
        found.append(starting_with(db, f"{source:0{SOURCE_DIGITS}x}"))
    query = "SELECT n FROM events WHERE grp = ? AND cluster = ? ORDER BY draw LIMIT ?"
    found += column(db, query, group, cluster, EXAMPLES_PER_CLUSTER)
    chosen = list(dict.fromkeys(filter(None, found)))[:EXAMPLES_PER_CLUSTER]
    return [one(db, "SELECT id FROM events WHERE n = ?", n) for n in chosen]


def _spread(values: list[float]) -> list[float]:
    low, high = min(values, default=0), max(values, default=0)
    return [round(3 + 94 * (v - low) / (high - low), 2) if high > low else 50 for v in values]
