"""Runs Apache Kafka and workers as the processes that they are in production."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import httpx
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[1]


def free_port(count: int = 1) -> int:
    """The first of `count` free ports in a row, below those that clients' connections take."""
    while True:
        first = 20_000 + int.from_bytes(os.urandom(2)) % 12_000
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


def wait_for[T](condition: Callable[[], T | None], what: str, seconds: float = 200) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


class Process:
    """Has a session of its own, so that killing it takes its children too."""

    def __init__(self, log: Path, command: Sequence[object], env: dict[str, str]) -> None:
        self._log, self._command, self._env = log, list(map(str, command)), os.environ | env
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                stdout=log,
                stderr=log,
                env=self._env,
                cwd=ROOT,
                start_new_session=True,
            )

    def log(self) -> str:
        return self._log.read_text()

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        def holds() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"it ended before {what}:\n{self.log()[-4000:]}")
            return condition()

        wait_for(holds, what)

    def stop(self) -> int:
        """Sends SIGTERM, and gives the exit status."""
        self.process.terminate()
        return self.process.wait(120)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Broker(Process):
    def __init__(self, folder: Path, *settings: str, port: int | None = None) -> None:
        self.port = port or free_port(2)
        self.address = f"127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        command = [ROOT / "deploy/kafka/start", self.port, folder, *settings]
        super().__init__(folder / "kafka.log", command, {})

    def start(self) -> None:
        super().start()
        self.wait_until(self._answers, "Kafka answered")

    def _answers(self) -> bool:
        # The port opens well before the broker serves it, so ask: an ApiVersions request.
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port), 2) as connection,
        ):
            connection.sendall(bytes.fromhex("0000000a 0012 0000 00000001 0000"))
            return bool(connection.recv(4))
        return False


class Worker(Process):
    def __init__(
        self, log: Path, *flags: object, module: str = "oddear", env: dict[str, str] | None = None
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=30, verify=False)
        usual = ["--embedder", "texture", "--metrics-port", self.port]
        super().__init__(log, [sys.executable, "-m", module, "worker", *usual, *flags], env or {})

    def get(self, route: str) -> httpx.Response:
        return self._http.get(route)

    def is_ready(self) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return self.get("/readyz").is_success
        return False

    def wait_until_ready(self) -> None:
        self.wait_until(self.is_ready, "the worker was ready")

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of this name that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )
