"""Compares what Kafka holds after a run with what was owed, and with a fresh fold of the log."""

import json
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass

from benchmarks.chaos.fleet import Fleet
from benchmarks.client import Client, Json
from oddear.detect.refits import ProcessRefits
from oddear.detect.settings import DetectSettings
from oddear.kafka.index import Index
from oddear.kafka.outbox import Outbox
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.store import Store
from oddear.packing import pack
from oddear.pipeline.judge import Judge
from oddear.pipeline.messages import Position, decode
from oddear.pipeline.settings import JudgeSettings


@dataclass
class Audit:
    owed: int
    repeats: int
    """Events, alerts and rejections that were delivered again. The promise allows them."""
    lost: int
    """Clips and parts with no event, or with one that lacks some of their audio."""
    conflicts: int
    """Ids that came with two contents, parts that came with two ids, and events for no audio."""
    unlike_fold: int
    """Events and alerts that differ from a fresh fold's, or that only one side has."""
    unlike_baselines: int
    refits: int

    @property
    def kept_the_promise(self) -> bool:
        return not (self.lost or self.conflicts or self.unlike_fold or self.unlike_baselines)


def lost(fleet: Fleet, events: list[Json], rejections: list[Json]) -> int:
    heard = {
        (event["device"], event["clip"], event["part"]): sum(
            second["end_seconds"] - second["start_seconds"] for second in event["seconds"]
        )
        for event in events
    }
    rejected = {(rejection["device"], rejection["clip"]) for rejection in rejections}
    short = sum(abs(heard.get(part, 0) - seconds) > 0.01 for part, seconds in fleet.owed.items())
    return short + len(fleet.unusable - rejected)


def audit(fleet: Fleet, client: Client, kafka: KafkaSettings, detect: DetectSettings) -> Audit:
    events, alerts, rejections = map(client.published, ("events", "alerts", "rejected"))
    delivered = _by_id(events + alerts)
    everything = delivered | _by_id(rejections)
    ids = defaultdict(set)
    for event in events:
        ids[event["device"], event["clip"], event["part"]].add(event["id"])
    judges, folded = fold(client, kafka, detect)
    expected = _by_id(folded)
    return Audit(
        owed=len(fleet.owed) + len(fleet.unusable),
        repeats=len(events + alerts + rejections) - len(everything),
        lost=lost(fleet, events, rejections),
        conflicts=sum(len(contents) > 1 for contents in everything.values())
        + sum(len(its) > 1 or part not in fleet.owed for part, its in ids.items()),
        unlike_fold=sum(delivered.get(key) != expected.get(key) for key in delivered | expected),
        unlike_baselines=sum(
            snapshot(kafka, group) != pack(judge.state()) for group, judge in judges.items()
        ),
        refits=sum(b.refits for j in judges.values() for b in j.summary().baselines.values()),
    )


def fold(
    client: Client, kafka: KafkaSettings, detect: DetectSettings
) -> tuple[dict[str, Judge], list[Json]]:
    """From the log's first record, in one process, with no snapshot and refits of its own."""
    judges: dict[str, Judge] = {}
    verdicts = []
    with closing(ProcessRefits()) as refits:
        for record in client.dump("windows"):
            if (group := (record.key() or b"").decode()) not in judges:
                prefix = kafka.topic_prefix
                judges[group] = Judge(group, JudgeSettings(), detect, refits, topic_prefix=prefix)
            position = Position(record.partition() or 0, record.offset() or 0)
            verdicts += judges[group].take(decode(record.value() or b""), position)
    return judges, [verdict.model_dump(mode="json") for verdict in verdicts]


def snapshot(kafka: KafkaSettings, group: str) -> bytes | None:
    with (
        closing(Index(kafka, patient=False)) as index,
        closing(Outbox(kafka, patient=False)) as outbox,
        closing(Store(kafka, index, outbox, kafka.partitions)) as store,
    ):
        index.refresh()
        entry = index.snapshot(group)
        return pack(store.load(entry)) if entry else None


def _by_id(records: list[Json]) -> dict[tuple[str, str | None], set[str]]:
    contents = defaultdict(set)
    for record in records:
        contents[record["id"], record.get("state")].add(json.dumps(record, sort_keys=True))
    return dict(contents)
