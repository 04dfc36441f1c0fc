"""Feeds a fleet's audio to a cluster while faults befall it, then audits the outcome."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.chaos.audit import Audit, audit, lost
from benchmarks.chaos.cluster import BANK_SIZE, PREFIX, Cluster
from benchmarks.chaos.fleet import Fleet
from benchmarks.processes import Broker
from oddear.detect.settings import DetectSettings
from oddear.kafka.settings import KafkaSettings

# A backlog to begin with, which also ends the warm-up.
_FIRST_CLIPS = 500
# Longer than an idle timeout, a session timeout and a refit on a busy machine.
_PATIENCE_SECONDS = 60


@dataclass
class Outcome:
    audit: Audit
    faults: Counter[str]
    cluster: Cluster


def run(
    folder: Path,
    *,
    seed: int,
    clips: int,
    clips_per_second: float,
    faults: Sequence[str] | None = None,
    disciplined: bool = True,
    say: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Goes through the faults, in a seeded order, until at least so many clips have been sent."""
    fleet, rng, befell = Fleet(seed), np.random.default_rng(seed), Counter[str]()
    began: float | None = None

    def feed() -> None:
        if began is not None and not fleet.ending:
            fleet.send_until(
                cluster.client, _FIRST_CLIPS + int((time.monotonic() - began) * clips_per_second)
            )

    with (
        Broker(folder / "kafka") as broker,
        closing(Cluster(folder, broker, seed, feed, disciplined)) as cluster,
    ):
        cluster.heal()
        began = time.monotonic()
        while not befell or fleet.clips < clips:
            for fault in map(str, rng.permutation(list(faults or cluster.faults))):
                say(f"{time.monotonic() - began:4.0f} s, {fleet.clips} clips: {fault}")
                cluster.faults[fault]()
                befell[fault] += 1
                cluster.heal()
        fleet.finish(cluster.client)
        _settle(fleet, cluster, _PATIENCE_SECONDS if disciplined else 0)
        say("auditing")
        kafka = KafkaSettings(brokers=broker.address, topic_prefix=PREFIX)
        found = audit(fleet, cluster.client, kafka, DetectSettings(bank_size=BANK_SIZE))
    return Outcome(found, befell, cluster)


def _settle(fleet: Fleet, cluster: Cluster, patience_seconds: float) -> None:
    """Waits until nothing is owed or nothing more comes, then has the workers store and stop."""
    busy_at, owed, read = time.monotonic(), True, cluster.client.read
    while time.monotonic() - busy_at < 2 + (patience_seconds if owed else 0):
        time.sleep(0.3)
        owed = bool(lost(fleet, read("events"), read("rejected")))
        cluster.heal()
        if cluster.lag() or sum(worker.metric("oddear_open_clips") for worker in cluster.workers):
            busy_at = time.monotonic()
    for worker in cluster.workers:
        worker.process.terminate()
    for worker in cluster.workers:
        worker.process.wait()
