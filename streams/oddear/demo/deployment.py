"""A real worker on the embedded broker, fed no faster than that broker can hold."""

import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from oddear.arrays import Floats
from oddear.audio.pcm import ENCODINGS
from oddear.errors import BadAudioError, OddearError
from oddear.kafka.embedded import embedded_broker
from oddear.kafka.reader import Reader, read_events
from oddear.kafka.sender import Sender, Stream
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.events import Event
from oddear.pipeline.messages import PART_SECONDS
from oddear.settings import Settings

# The broker drops a partition's oldest records past about 5 MB.
_UNREAD_BYTES = 3_500_000
_UNJUDGED_PARTS = 40
_STALL_SECONDS = 300


class Deployment:
    def __init__(
        self, worker: subprocess.Popen[bytes], log: Path, url: str, kafka: KafkaSettings
    ) -> None:
        self._worker, self._log = worker, log
        self._http = httpx.Client(base_url=url, trust_env=False, timeout=30)
        self._reader: Reader[Event] = read_events(kafka)
        self.sender = Sender(kafka)
        self.events: list[Event] = []
        self._parts = 0
        self._sent_seconds = self._analysed_seconds = 0.0

    def write(self, stream: Stream, blocks: Iterable[Floats]) -> None:
        """Sends blocks of a second or less, waiting for the worker as need be."""
        bytes_a_second = stream.rate * stream.channels * ENCODINGS[stream.encoding]
        if (ahead_seconds := _UNREAD_BYTES / bytes_a_second - 1) < 1.2:
            raise BadAudioError("it has too many samples a second for the demo; use `oddear scan`")
        part_frames = PART_SECONDS * stream.rate
        for block in blocks:
            self._wait(lambda: self._has_room(ahead_seconds))
            parts = math.ceil(stream.frames / part_frames)
            stream.write(block)
            self._parts += math.ceil(stream.frames / part_frames) - parts
            self._sent_seconds += len(block) / stream.rate

    def finish(self) -> list[Event]:
        self._wait(lambda: len(self.events) >= self._parts)
        return self.events

    def close(self) -> None:
        self._reader.close()
        self._http.close()
        self.sender.delivery.abandon()

    def _has_room(self, ahead_seconds: float) -> bool:
        if self._sent_seconds - self._analysed_seconds > ahead_seconds:
            with suppress(httpx.TransportError):
                for family in text_string_to_metric_families(self._http.get("/metrics").text):
                    if family.name == "oddear_audio_seconds":
                        self._analysed_seconds = family.samples[0].value
        unread_seconds = self._sent_seconds - self._analysed_seconds
        return unread_seconds <= ahead_seconds and self._parts - len(self.events) <= _UNJUDGED_PARTS

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _STALL_SECONDS
        while not condition():
            if self._worker.poll() is not None or time.monotonic() > deadline:
                last_words = self._log.read_text(errors="replace").strip()[-1000:]
                raise OddearError(f"the demo's worker stopped: {last_words}")
            self.sender.delivery.poll(0)
            self.events += self._reader.poll(0.05)


@contextmanager
def deployment(folder: Path, *settings: Settings) -> Iterator[Deployment]:
    """The worker has these settings, and none of those meant for the user's own deployment."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        name: text for name, text in os.environ.items() if not name.startswith("ODDEAR_")
    }
    for model in settings:
        values = model.model_dump(exclude_none=True)
        environment |= {f"ODDEAR_{name.upper()}": str(value) for name, value in values.items()}
    log = folder / "worker.log"
    with embedded_broker() as brokers, log.open("wb") as output:
        command = ["worker", "--brokers", brokers, "--metrics-port", str(port)]
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "oddear", *command], env=environment, stderr=output
        ) as worker:
            try:
                kafka = KafkaSettings(brokers=brokers)
                with closing(Deployment(worker, log, f"http://127.0.0.1:{port}", kafka)) as running:
                    yield running
            finally:
                worker.kill()  # What it has learned would go with the broker anyway.
