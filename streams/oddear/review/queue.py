"""Lists the queue, one row for each incident."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from oddear.review.clips import Clip, clip_at
from oddear.review.store import Db, column

SECTIONS = ["odd", "random", "cluster", "other"]
ROWS_PER_SECTION = 50
FOLDED_SHOWN = 4


class Filters(BaseModel):
    show: Literal["open", "labelled", "all"] = "open"
    device: str = ""
    group: str = ""
    fault: str = ""
    since: datetime | None = None
    until: datetime | None = None
    unfold: bool = False
    incident: int | None = Field(None, ge=0, lt=2**63)
    page: int = Field(1, ge=1, le=1_000_000)

    @field_validator("since", "until", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        return value or None

    @field_validator("since", "until")
    @classmethod
    def _in_utc(cls, value: datetime | None) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC)


@dataclass(frozen=True)
class Row:
    clip: Clip
    incident: int
    size: int
    folded: list[Clip]
    """The first few of the incident's other clips."""


@dataclass(frozen=True)
class Section:
    name: str
    rows: list[Row]
    total: int
    more: bool


def list_queue(db: Db, filters: Filters) -> list[Section]:
    sections = [_section(db, name, filters) for name in SECTIONS]
    return [section for section in sections if section.rows]


def _section(db: Db, name: str, filters: Filters) -> Section:
    conditions = {
        "section = ?": name,
        "device = ?": filters.device or None,
        "grp = ?": filters.group or None,
        "instr(faults, ',' || ? || ',')": filters.fault or None,
        "time >= ?": filters.since and filters.since.timestamp(),
        "time <= ?": filters.until and filters.until.timestamp(),
        "incident = ?": filters.incident,
    }
    given = {test: value for test, value in conditions.items() if value is not None}
    where = " AND ".join(given)
    reviewed = {"open": "= 0", "labelled": "> 0", "all": ">= 0"}[filters.show]
    place = "urgency - 1e9 * expired" + " + 1e10 * labelled" * (filters.show == "labelled")
    # Beside a single max(), SQLite takes the bare column n from the row that has the maximum.
    rows = f"""SELECT n, incident, max({place}) AS place, count(*) AS size
        FROM queue WHERE {where} GROUP BY incident{", n" * filters.unfold}
        HAVING sum(labelled) {reviewed}"""
    skipped = (filters.page - 1) * ROWS_PER_SECTION
    listed = db.execute(
        f"""WITH rows AS MATERIALIZED ({rows})
        SELECT n, incident, size, (SELECT count(*) FROM rows) AS total FROM rows
        ORDER BY place DESC, n LIMIT {ROWS_PER_SECTION} OFFSET {skipped}""",
        list(given.values()),
    ).fetchall()

    def folded(n: int, incident: int) -> list[Clip]:
        query = f"SELECT n FROM queue WHERE {where} AND incident = ? AND n != ? LIMIT ?"
        return [
            clip_at(db, m) for m in column(db, query, *given.values(), incident, n, FOLDED_SHOWN)
        ]

    total = listed[0]["total"] if listed else 0
    return Section(
        name,
        [
            Row(clip_at(db, n), incident, size, folded(n, incident) if size > 1 else [])
            for n, incident, size, _ in listed
        ],
        total,
        more=total > skipped + ROWS_PER_SECTION,
    )
