"""What the labels say of the detector."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from sqlite3 import Row

from oddear.review.clips import Clip, clip_at
from oddear.review.curate import RANKED
from oddear.review.store import Db, column, one

LARGEST_K = 100_000
RATES = [0.001, 0.005, 0.01, 0.02, 0.05, 0.1]
_Z = 1.959964
_PREVIEWED = 12


@dataclass(frozen=True)
class Share:
    """True anomalies among the labelled clips of some set."""

    anomalies: int
    labelled: int
    size: int

    @property
    def value(self) -> float | None:
        return self.anomalies / self.labelled if self.labelled else None

    @property
    def unlabelled(self) -> int:
        return self.size - self.labelled

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95 %."""
        hits, count = self.anomalies, self.labelled
        if not count:
            return 0, 1
        half = _Z * sqrt(hits * (count - hits) / count + _Z**2 / 4)
        centre, scale = hits + _Z**2 / 2, count + _Z**2
        return max((centre - half) / scale, 0), min((centre + half) / scale, 1)


@dataclass(frozen=True)
class Rate:
    """What one false-alarm rate would have flagged."""

    rate: float
    flagged: int
    anomalies: int
    false_alarms: int


@dataclass(frozen=True)
class Quality:
    events: int
    flagged: int
    labels: list[Row]
    top: Share
    ladder: list[Share]
    """Precision at other values of K."""
    odd: Share
    """The first section of the queue."""
    sample: Share
    by_cause: dict[str, Share]
    by_device: dict[str, Share]
    rates: list[Rate]

    @property
    def anomalies(self) -> int:
        return _share(self.labels).anomalies

    @property
    def missed(self) -> tuple[float, float, float] | None:
        """How many true anomalies the rest holds, by the sample: an estimate and its interval."""
        if self.sample.value is None:
            return None
        rest = self.events - self.odd.size
        low, high = self.sample.interval
        return rest * self.sample.value, rest * low, rest * high

    @property
    def miss_rate(self) -> float | None:
        """The share of all true anomalies that the first section of the queue does not hold."""
        if self.missed is None or self.odd.value is None:
            return None
        total = self.missed[0] + self.odd.value * self.odd.size
        return self.missed[0] / total if total else None


def measure(db: Db, k: int) -> Quality:
    labels = db.execute(
        """SELECT n, label, events.device, score, tail, flagged, faulty, causes, section
        FROM labels CROSS JOIN events USING (id) LEFT JOIN queue USING (n) ORDER BY n"""
    ).fetchall()
    scored = one(db, "SELECT coalesce(sum(scored), 0) FROM devices")
    places = [((-row["score"], row["n"]), row) for row in labels if row["score"] is not None]

    def precision_at(count: int) -> Share:
        last = db.execute(f"SELECT -score, n {RANKED} LIMIT 1 OFFSET ?", (count - 1,)).fetchone()
        bound = tuple(last or ())
        return _share((row for place, row in places if place <= bound), count)

    def in_section(name: str) -> Share:
        size = one(db, "SELECT count(*) FROM queue WHERE section = ?", name)
        return _share((row for row in labels if row["section"] == name), size)

    by_cause, by_device = defaultdict(list), defaultdict(list)
    for row in labels:
        if row["flagged"]:
            by_device[row["device"]].append(row)
            for cause in filter(None, row["causes"].split(",")):
                by_cause[cause].append(row)
    events, flagged = db.execute("SELECT total(events), total(flagged) FROM devices").fetchone()
    return Quality(
        events=int(events),
        flagged=int(flagged),
        labels=labels,
        top=precision_at(min(k, scored)),
        ladder=[precision_at(count) for count in (10, 25, 50, 100) if count <= scored],
        odd=in_section("odd"),
        sample=in_section("random"),
        by_cause=_worst_first(by_cause),
        by_device=_worst_first(by_device),
        rates=[at_rate(db, labels, rate) for rate in RATES],
    )


def at_rate(db: Db, labels: list[Row], rate: float) -> Rate:
    """A fault flags a clip at any rate."""
    faulty = one(db, "SELECT coalesce(sum(faulty), 0) FROM devices")
    query = "SELECT count(*) FROM events WHERE NOT faulty AND flagged IN (0, 1) AND tail <= ?"
    odd = one(db, query, rate)
    known = _share(
        r for r in labels if r["faulty"] or (r["tail"] is not None and r["tail"] <= rate)
    )
    return Rate(rate, faulty + odd, known.anomalies, known.labelled - known.anomalies)


def changed_at(db: Db, rate: float) -> list[Clip]:
    """Some of the clips whose verdict that rate would change, nearest to its threshold first."""
    changed = [
        "flagged = 0 AND tail <= ? ORDER BY tail DESC",
        "flagged = 1 AND tail > ? ORDER BY tail",
    ]
    queries = [f"SELECT n FROM events WHERE NOT faulty AND {test} LIMIT ?" for test in changed]
    return [clip_at(db, n) for query in queries for n in column(db, query, rate, _PREVIEWED)]


def _share(rows: Iterable[Row], size: int | None = None) -> Share:
    labels = [row["label"] for row in rows]
    return Share(labels.count("anomaly"), len(labels), len(labels) if size is None else size)


def _worst_first(groups: dict[str, list[Row]]) -> dict[str, Share]:
    shares = [(name, _share(rows)) for name, rows in groups.items()]
    return dict(sorted(shares, key=lambda pair: (pair[1].anomalies - pair[1].labelled, pair[0])))
