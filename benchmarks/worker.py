"""A worker on Apache Kafka: its cost, delay, memory and scaling, beside the obvious build.

python -m benchmarks.worker DATA [panns] [texture]

DATA holds audio/gear/normal. A worker's CPU time and memory include its refit
process; the broker's and the sender's do not count. CNN14 has seeded weights.
"""

import argparse
import json
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks.client import Client, as_file, as_pcm
from benchmarks.processes import Broker, Worker, wait_for
from oddear.arrays import Floats
from oddear.audio.cut import windows_of
from oddear.audio.resample import resample
from oddear.embed.choose import load_embedder
from oddear.embed.settings import EmbedSettings

RATE, CLIP_SECONDS = 16_000, 5


class Bench:
    def __init__(self, client: Client, workers: list[Worker], clips: list[Floats]) -> None:
        self.client, self.workers, self.clips = client, workers, clips
        self._numbers, self._expected = count(), 0

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def peak_megabytes(self) -> float:
        statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in self._processes())
        return sum(int(text.split("VmHWM:")[1].split()[0]) for text in statuses) / 1024

    def settle(self) -> None:
        """Waits for every event, and then for the refit process, so that all is counted."""

        def done() -> float:
            return sum(worker.metric("oddear_clips_total") for worker in self.workers)

        self.client.flush()
        wait_for(lambda: time.sleep(0.3) or done() >= self._expected, "the events", 900)
        self.finished = time.monotonic()
        busy = True
        while busy:
            before = self.cpu_seconds()
            time.sleep(0.5)
            busy = self.cpu_seconds() - before > 0.1

    def backlog(self, clips: int, devices: int = 96) -> tuple[float, float]:
        """Whole files, all at once. Gives audio seconds per CPU second, and per second."""
        numbers = [next(self._numbers) for _ in range(clips)]
        files = [as_file(self._clip(number), RATE) for number in numbers]
        cpu, started = self.cpu_seconds(), time.monotonic()
        for number, file in zip(numbers, files, strict=True):
            self.client.send(f"device-{number % devices}", file)
        self._expected += clips
        self.settle()
        seconds = clips * CLIP_SECONDS
        return seconds / (self.cpu_seconds() - cpu), seconds / (self.finished - started)

    def live(self, devices: int, seconds: int, chunk_seconds: float = 1, rate: int = RATE) -> str:
        """Clip after clip from each device, at the pace of real time, evenly out of step."""
        chunks = round(CLIP_SECONDS / chunk_seconds)
        pcm = [as_pcm(resample(clip, RATE, rate)) for clip in self.clips]
        size, first = len(pcm[0]) // chunks, next(self._numbers)
        plan = sorted(
            (CLIP_SECONDS * device / devices + step * chunk_seconds, device, *divmod(step, chunks))
            for device in range(devices)
            for step in range(seconds // CLIP_SECONDS * chunks)
        )
        cpu, started, ended = self.cpu_seconds(), time.time(), {}
        for due, device, turn, index in plan:
            if (early := started + due - time.time()) > 0.002:
                time.sleep(early)
            clip, last = f"{first}-{device}-{turn}", int(index == chunks - 1)
            chunk = pcm[(device * 31 + turn) % len(pcm)][index * size :][:size]
            layout = {"encoding": "s16le", "rate": rate, "offset": index * size // 2}
            self.client.send(f"device-{device}", chunk, clip=clip, last=last, **layout)
            ended[clip] = time.time()
        self._expected += len(ended)
        self.settle()
        cpu = self.cpu_seconds() - cpu
        delays = [
            record.timestamp()[1] - 1000 * ended[clip]
            for record in self.client.dump("events")
            if (clip := json.loads(record.value() or b"")["clip"]) in ended
        ]
        median, tail = np.percentile(delays, [50, 99])
        return (
            f"| {devices} x {rate // 1000} kHz, {chunk_seconds:g} s chunks "
            f"| {len(ended) * CLIP_SECONDS / cpu:.0f} | {median:.0f} | {tail:.0f} |"
        )

    def idle_share(self) -> float:
        before = self.cpu_seconds()
        time.sleep(5)
        return (self.cpu_seconds() - before) / 5

    def _clip(self, number: int) -> Floats:
        """The recordings come round again, at another gain and from another sample."""
        rng = np.random.default_rng(number)
        clip = self.clips[number % len(self.clips)]
        return np.roll(clip, rng.integers(len(clip))) * np.float32(rng.uniform(0.8, 1.2))

    def _processes(self) -> list[psutil.Process]:
        parents = [psutil.Process(worker.process.pid) for worker in self.workers]
        return parents + [child for parent in parents for child in parent.children()]


@contextmanager
def bench(
    broker: Broker, folder: Path, clips: list[Floats], *flags: object, workers: int = 1
) -> Iterator[Bench]:
    prefix = uuid.uuid4().hex
    flags = "--brokers", broker.address, "--topic-prefix", prefix, "--cache-dir", folder, *flags
    with ExitStack() as stack:
        started = time.monotonic()
        running = [
            stack.enter_context(Worker(folder / f"{prefix}-{n}.log", *flags))
            for n in range(workers)
        ]
        for worker in running:
            worker.wait_until_ready()
        wait_for(lambda: all(worker.metric("oddear_partitions") for worker in running), "shares")
        print(f"{workers} worker(s) ready in {time.monotonic() - started:.1f} s", flush=True)
        client = Client(broker.address, prefix)
        stack.callback(client.close)
        yield Bench(client, running, clips)


def with_texture(broker: Broker, folder: Path, clips: list[Floats]) -> None:
    with bench(broker, folder, clips) as one:
        one.backlog(1500)
        print(f"texture, a backlog of files: {one.backlog(1500)[0]:.0f} audio s per CPU s")
        print("| Live streams | Audio s per CPU s | Delay, median ms | 99th percentile |")
        for devices, seconds, chunk_seconds, rate in [
            (300, 30, 1, RATE),
            (150, 60, 1, RATE),
            (150, 15, 1, 48_000),
            (75, 15, 0.1, RATE),
            (1, 10, 1, RATE),
            (1000, 5, 1, RATE),
        ]:
            print(one.live(devices, seconds, chunk_seconds, rate), flush=True)
        print(f"peak memory {one.peak_megabytes():.0f} MB; idle {one.idle_share():.1%} of a core")


def with_panns(broker: Broker, folder: Path, clips: list[Floats]) -> None:
    import torch
    from threadpoolctl import threadpool_limits

    from benchmarks.panns_oracle import write_seeded_checkpoint
    from benchmarks.peer import Peer

    checkpoint = write_seeded_checkpoint(folder / "cnn14.pth")
    panns = load_embedder(EmbedSettings(embedder=str(checkpoint), cache_dir=folder))
    windows = [w for clip in clips[:128] for w in windows_of([clip[:, None]], RATE, 2, 1, 32_000)]
    torch.set_num_threads(1)
    with threadpool_limits(1):
        peer = Peer(checkpoint, panns.embed(np.stack(windows)).vectors)
        files = [as_file(clip, RATE) for clip in clips[128:150]]
        for file in files[:2]:
            peer.judge(file)
        started = time.process_time()
        for file in files[2:]:
            peer.judge(file)
        theirs = len(files[2:]) * CLIP_SECONDS / (time.process_time() - started)

    with bench(broker, folder, clips, "--embedder", checkpoint) as one:
        one.backlog(128)
        ours, alone = one.backlog(192)
        print(f"PANNs, audio s per CPU s: {ours:.1f}, the peer {theirs:.1f}: {ours / theirs:.1f}x")
        print(one.live(round(ours / 2), 30), flush=True)
        print(f"peak memory {one.peak_megabytes():.0f} MB; idle {one.idle_share():.1%} of a core")
    with bench(broker, folder, clips, "--embedder", checkpoint, workers=2) as two:
        two.backlog(128)
        together = two.backlog(384)[1]
        print(f"audio s per s: {alone:.0f} by one, {together:.0f} by two: {together / alone:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("embedders", nargs="*", default=["texture", "panns"])
    arguments = parser.parse_args()
    files = sorted((arguments.data / "audio/gear/normal").glob("*.flac"))
    audio = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files])
    size = CLIP_SECONDS * RATE
    clips = list(audio[: len(audio) // size * size].reshape(-1, size))
    with tempfile.TemporaryDirectory() as name, Broker(Path(name, "kafka")) as broker:
        for embedder in arguments.embedders:
            {"texture": with_texture, "panns": with_panns}[embedder](broker, Path(name), clips)


if __name__ == "__main__":
    main()
