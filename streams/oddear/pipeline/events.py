"""What oddear publishes. The files in schemas/ are generated from these models."""

import hashlib
import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Ending = Literal["last", "part", "timeout", "replaced", "evicted"]
Track = Literal["mix", "target", "residual"]

SOURCE_DIGITS = 15


def stable_id(*facts: str | float) -> str:
    """An id that any replay of the same facts arrives at."""
    return hashlib.blake2b(json.dumps(facts).encode(), digest_size=16).hexdigest()


def source_of(event_id: str) -> int:
    """The number by which a bank knows the windows of this event."""
    return int(event_id[:SOURCE_DIGITS], 16)


class Published(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Location(Published):
    """A run of records in Kafka, both ends included. Other devices' records lie between."""

    topic: str
    partition: int
    first_offset: int
    last_offset: int


class Span(Published):
    """Counted from the beginning of the clip."""

    start_seconds: float
    end_seconds: float


class Window(Span):
    """Scores are null during warm-up. About 0 is typical, and higher is odder."""

    lof: float | None
    hdbscan: float | None
    score: float | None


class Second(Span):
    level_db: float
    """Relative to full scale."""
    faults: list[str]
    health: dict[str, float]
    """The health head's probability of each fault."""


class Tag(Published):
    name: str
    probability: float


class TrackVerdict(Published):
    odd: bool
    score: float | None
    tail_probability: float | None


class Event(Published):
    """The verdict on one clip, or on one 30 s part of a longer one."""

    version: Literal[1] = 1
    id: str
    """The same when the event is delivered again."""
    device: str
    group: str
    clip: str
    part: int
    file: str | None = None
    """Set by commands that read files."""
    time: datetime
    """When the audio at `start_seconds` was heard."""
    start_seconds: float
    end_seconds: float
    ending: Ending
    """What ended it: the `last` chunk, the end of a `part`, an idle `timeout`, a clip of the
    same id that `replaced` it, or a limit on open clips that `evicted` it."""
    anomalous: bool
    score: float | None
    """The highest window's. Higher is odder; null during warm-up."""
    tail_probability: float | None
    """The share of normal clips of this length that are expected to score as high."""
    warming_up: bool
    faults: list[str]
    """Every fault heard, the standing ones too."""
    standing: list[str]
    """The faults that are usual for this device, and so do not make the clip anomalous."""
    reasons: list[str]
    """Why it is anomalous, in plain words."""
    oddest: Span | None
    """The highest window; null during warm-up."""
    tags: list[Tag]
    """What the oddest window sounds like, where the embedder can say."""
    level_db: float
    gaps: list[Span]
    """Audio that never arrived."""
    windows: list[Window]
    seconds: list[Second]
    tracks: dict[Track, TrackVerdict]
    """`mix`, or with separation `target` and `residual`. The fields above follow the odder."""
    cluster: int | None = None
    """The cluster nearest to the oddest window."""
    map: tuple[float, float] | None = None
    """Where the oddest window lies on the baseline's 2-D UMAP map."""
    refit: int = 0
    """Which of the group's refits `cluster` and `map` refer to."""
    nearest_normal: str | None = None
    """The first 15 digits of the id of the most similar event in the bank."""
    models: dict[str, str]
    """The version of each model, and the window settings."""
    audio: Location | None = None
    """Where the audio is in Kafka; null for a `file`."""
    analysis: Location | None = None
    """Where its windows' vectors are in Kafka; null for a `file`."""


class Alert(Published):
    """An incident began or ended."""

    version: Literal[1] = 1
    id: str
    """The same for an incident's `firing` and `resolved`, and when either is delivered again."""
    device: str
    group: str
    state: Literal["firing", "resolved"]
    kind: str
    """`anomaly`, `offline`, or a fault's name."""
    started: datetime
    """When the incident was first heard, by the worker's clock."""
    time: datetime
    """When it took this state, by the worker's clock."""
    reason: str
    event: str | None = None
    """The id of the event that covers the moment it fired, which may follow the alert."""


class Rejection(Published):
    """A record that could not be used."""

    version: Literal[1] = 1
    id: str
    """The same when the rejection is delivered again."""
    device: str | None
    clip: str | None
    cause: str = Field(examples=["key", "header", "empty", "size", "decode", "length", "late"])
    """One word, as in the metrics."""
    reason: str
    record: Location
