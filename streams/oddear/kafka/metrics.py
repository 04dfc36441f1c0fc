"""What a worker tells Prometheus. No label holds a device, and only so many hold a group."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily

from oddear.pipeline.events import Alert, Event, Rejection
from oddear.pipeline.summary import GroupSummary

MAX_GROUP_LABELS = 100
OTHER_GROUPS = "(other)"
STAGES = ("analyse", "judge")

_SCORES = (-1, 0, 0.5, 1, 1.5, 2, 3, 4, 6, 10, 20)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)

# Each is the sum over the groups that share a label, but for the ages, which are the greatest.
_GROUP_GAUGES = {
    "devices": "Devices that a group knows.",
    "offline_devices": "Devices that are offline.",
    "firing_alerts": "Alerts that are firing.",
    "warming_up": "1 while a group's baseline is warming up.",
    "baseline_frozen": "1 while a group's baseline is frozen.",
    "baseline_windows": "Windows in a group's bank.",
    "baseline_clusters": "Clusters in a group's bank.",
    "baseline_age_seconds": "Audio that a group has heard since its last refit.",
    "group_idle_seconds": "Time since a group last heard audio.",
}


class Metrics:
    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.summaries: Callable[[], Iterable[GroupSummary]] = list
        """Gives the groups that this worker judges."""
        self._labelled: set[str] = set()
        prometheus_client.ProcessCollector(registry=registry)
        registry.register(self)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"oddear_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"oddear_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"oddear_{name}", text, buckets=buckets, registry=registry)

        self.audio_seconds = counter("audio_seconds", "Audio analysed.")
        self.records = counter("records", "Records that a stage has finished with.", "stage")
        self.expired = counter(
            "expired_records", "Records deleted before a stage read them.", "stage"
        )
        self.clips = counter("clips", "Events delivered.", "group")
        self.anomalies = counter("anomalies", "Anomalous events delivered.", "group")
        self.faults = counter("faults", "Events that name a fault.", "fault")
        self.rejects = counter("rejects", "Records that could not be used.", "cause")
        self.alerts = counter("alerts", "Alerts delivered.", "kind", "state")
        self.stage_seconds = counter("stage_seconds", "Time spent in each stage.", "stage")
        self.refits = counter("refits", "Refits computed and stored.")
        self.snapshots = counter("snapshots", "Snapshots stored.")
        self.loads = counter("loads", "Baselines loaded from their snapshots.")
        self.scores = histogram("score", "Events' scores.", _SCORES)
        self.delay = histogram(
            "verdict_delay_seconds",
            "From a chunk's timestamp until its window is judged.",
            _SECONDS,
        )
        self.lag = gauge("lag_records", "Records that wait for a stage of this worker.", "stage")
        self.partitions = gauge("partitions", "Partitions that a stage of it owns.", "stage")
        self.progress = gauge(
            "last_progress_timestamp_seconds",
            "When a stage last finished some work, or was found to have none.",
            "stage",
        )
        self.open_clips = gauge("open_clips", "Clips that await more chunks.")
        self.loaded_groups = gauge("loaded_groups", "Groups whose baselines are in memory.")
        self.ready = gauge("ready", "1 while /readyz succeeds.")
        for stage in STAGES:
            self.records.labels(stage)
            self.expired.labels(stage)
            self.progress.labels(stage).set_to_current_time()

    def count(self, delivered: Event | Alert | Rejection) -> None:
        if isinstance(delivered, Rejection):
            self.rejects.labels(delivered.cause).inc()
            return
        if isinstance(delivered, Alert):
            self.alerts.labels(delivered.kind, delivered.state).inc()
            return
        group = self._label(delivered.group)
        self.anomalies.labels(group).inc(delivered.anomalous)
        for fault in delivered.faults:
            self.faults.labels(fault).inc()
        if delivered.score is not None:
            self.scores.observe(delivered.score)
        self.clips.labels(group).inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for summary in self.summaries():
            for name, value in _measure(summary).items():
                values[name][self._label(summary.group)].append(value)
        for name, text in _GROUP_GAUGES.items():
            family = GaugeMetricFamily(f"oddear_{name}", text, labels=["group"])
            for group, each in values[name].items():
                family.add_metric([group], max(each) if name.endswith("_seconds") else sum(each))
            yield family

    def _label(self, group: str) -> str:
        if len(self._labelled) < MAX_GROUP_LABELS:
            self._labelled.add(group)
        return group if group in self._labelled else OTHER_GROUPS


def _measure(summary: GroupSummary) -> dict[str, float]:
    baselines = summary.baselines.values()
    return {
        "devices": summary.devices,
        "offline_devices": summary.offline,
        "firing_alerts": summary.firing,
        "warming_up": not baselines or any(b.warming_up for b in baselines),
        "baseline_frozen": any(b.frozen for b in baselines),
        "baseline_windows": sum(b.rows for b in baselines),
        "baseline_clusters": sum(len(b.clusters) for b in baselines),
        "baseline_age_seconds": max((b.seconds_since_refit for b in baselines), default=0),
        "group_idle_seconds": time.time() - summary.heard if summary.heard else 0,
    }
