"""python -m benchmarks.bounds [fleet] [overload] [day] [recovery]: a worker at its limits.

Each trial runs one `texture` worker on Apache Kafka, under a cap on its memory and on its time.
"""

import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.client import Client, as_chunks, as_file
from benchmarks.processes import Broker, Worker, wait_for
from oddear.arrays import Floats
from oddear.demo import sounds
from oddear.embed.texture import Texture
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import Steering
from oddear.pipeline.events import stable_id
from oddear.pipeline.messages import Freeze, Seed, Tracks

CAP_BYTES = 2 * 2**30
CAP_SECONDS = 1800
RATE = sounds.RATE // 2


class Trial:
    def __init__(self, worker: Worker, client: Client) -> None:
        self.worker, self.client = worker, client
        self.peak_megabytes = 0.0
        self._rng = np.random.default_rng(0)
        self._meal = sounds.eating(sounds.Bowl.draw(self._rng), self._rng, 300)[::2]

    def sound(self, seconds: int) -> Floats:
        frames = seconds * RATE
        meal = self._meal[self._rng.integers(len(self._meal) - frames) :][:frames]
        return meal + self._rng.normal(0, 0.001, frames)

    def megabytes(self) -> float:
        now = self.worker.metric("process_resident_memory_bytes") / 1e6
        self.peak_megabytes = max(self.peak_megabytes, now)
        return now

    def wait_for_events(self, count: int) -> None:
        def have_come() -> bool:
            time.sleep(0.5)
            self.megabytes()
            return self.worker.metric("oddear_clips_total") >= count

        self.client.flush()
        wait_for(have_come, f"{count} events", CAP_SECONDS)


@contextmanager
def trial(brokers: str, folder: Path, *flags: object) -> Iterator[Trial]:
    prefix = f"bounds-{uuid.uuid4().hex[:8]}"
    with (
        Worker(
            folder / f"{prefix}.log", "--brokers", brokers, "--topic-prefix", prefix, *flags
        ) as worker,
        closing(Client(brokers, prefix)) as client,
    ):
        if psutil.LINUX:
            psutil.Process(worker.process.pid).rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        worker.wait_until_ready()
        yield Trial(worker, client)


def fleet(run: Trial, devices: int, groups: int) -> str:
    """Each device sends a clip, and when all have, another."""
    for turn in (1, 2):
        for device in range(devices):
            group = f"group-{device * groups // devices}"
            run.client.send(f"device-{device}", as_file(run.sound(2), RATE), group=group)
            if device % 500 == 499:
                run.wait_for_events((turn - 1) * devices + device - 500)
        run.wait_for_events(turn * devices)
    metric = run.worker.metric
    return (
        f"{2 * devices} events; peak {run.peak_megabytes:.0f} MB; "
        f"{metric('oddear_loaded_groups'):.0f} groups in memory at the end, "
        f"{metric('oddear_loads_total'):.0f} reloads"
    )


def overload(run: Trial, seconds: float) -> str:
    """Sends ten times what the worker has analysed so far."""
    files = [as_file(run.sound(10), RATE) for _ in range(64)]
    sent, began, looks = 0, time.monotonic(), []
    while time.monotonic() < began + seconds:
        done = run.worker.metric("oddear_audio_seconds_total") / 10
        while sent < 10 * done + 100:
            run.client.send(f"device-{sent % 64}", files[sent % 64])
            sent += 1
        run.client.flush()
        looks.append((run.worker.metric("oddear_lag_records", stage="analyse"), run.megabytes()))
        time.sleep(0.5)
    (early_lag, early), (late_lag, late) = looks[len(looks) // 3], looks[-1]
    return (
        f"from a third of the way to the end, lag {early_lag:.0f} to {late_lag:.0f} records "
        f"and memory {early:.0f} to {late:.0f} MB"
    )


def day(run: Trial, hours: int) -> str:
    megabytes = []
    for minute in range(60 * hours):
        start = minute * 60 * RATE
        for value, headers in as_chunks(run.sound(60), RATE, 5 * RATE, start=start, last=False):
            run.client.send("device", value, clip="live", **headers)
        if minute % 20 == 19:
            run.wait_for_events(2 * minute - 40)
        if minute % 60 == 59:
            megabytes.append(run.megabytes())
    run.wait_for_events(120 * hours)
    hourly = ", ".join(f"{megabytes[hour - 1]:.0f}" for hour in range(4, hours + 1, 4))
    return f"{120 * hours} events; memory every four hours: {hourly} MB"


def recovery(run: Trial, kafka: KafkaSettings, heir: Worker) -> str:
    """A full bank with a view as wide as PANNs' loses its worker, with no warning."""
    rng, texture = np.random.default_rng(0), Texture()
    heir.wait_until_ready()
    with Steering(kafka) as steering:
        models = steering.models("default")
        for clip in range(170):
            windows = np.repeat(run.sound(60), texture.rate // RATE).reshape(30, -1)
            views = {"texture": texture.embed(windows.astype(np.float32)).vectors}
            views["panns"] = rng.random((30, 2048))
            tracks: Tracks = {"mix": {name: its.astype(np.float16) for name, its in views.items()}}
            offset = steering.send("default", [Seed(stable_id(clip), "device", 30, models, tracks)])
        report = steering.wait_until_applied("default", offset, CAP_SECONDS)
        assert report is not None
        owner, other = sorted([run.worker, heir], key=lambda w: -w.metric("oddear_loaded_groups"))
        owner.kill()
        killed = time.monotonic()
        offset = steering.send("default", [Freeze(frozen=True)])
        wait_for(lambda: other.metric("oddear_partitions") == 2 * kafka.partitions, "a takeover")
        taken = time.monotonic()
        steering.wait_until_applied("default", offset, CAP_SECONDS)
    return (
        f"{report.summary.baselines['mix'].rows} windows; taken over {taken - killed:.1f} s "
        f"after the kill, and recovered {time.monotonic() - taken:.1f} s later"
    )


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(["fleet", "overload", "day", "recovery"]))
@click.option("--brokers", help="Use this Kafka instead of starting one.")
def main(names: tuple[str, ...], brokers: str | None) -> None:
    """By default only `overload`. `fleet` and `day` take several minutes each."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        brokers = brokers or stack.enter_context(Broker(folder / "kafka")).address
        if "fleet" in names:
            with trial(brokers, folder, "--max-loaded-megabytes", 128) as run:
                click.echo(f"| 10,000 devices in 1,000 groups | {fleet(run, 10_000, 1000)} |")
        if "overload" in names or not names:
            with trial(brokers, folder) as run:
                click.echo(f"| Ten times what it can handle | {overload(run, 45)} |")
        if "day" in names:
            with trial(brokers, folder) as run:
                click.echo(f"| A 24-hour stream | {day(run, 24)} |")
        if "recovery" in names:
            with trial(brokers, folder) as run:
                kafka = KafkaSettings(brokers=brokers, topic_prefix=run.client.prefix)
                flags = ["--brokers", brokers, "--topic-prefix", kafka.topic_prefix]
                with Worker(folder / "heir.log", *flags) as heir:
                    click.echo(f"| Recovery after kill -9 | {recovery(run, kafka, heir)} |")


if __name__ == "__main__":
    main()
