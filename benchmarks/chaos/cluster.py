"""Three workers on a broker of their own, and the things that can befall them."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from benchmarks.client import Client
from benchmarks.processes import Broker, Worker, wait_for

WORKERS = 3
SESSION_SECONDS = 8
BANK_SIZE = 256
PREFIX = "chaos"


class Cluster:
    def __init__(
        self, folder: Path, broker: Broker, seed: int, feed: Callable[[], None], disciplined: bool
    ) -> None:
        self._folder, self._broker, self._feed = folder, broker, feed
        self._rng = np.random.default_rng(seed)
        self._env = {"CHAOS_TRAPS": str(folder), "CHAOS_UNDISCIPLINED": "" if disciplined else "1"}
        self.client = Client(broker.address, PREFIX)
        self.workers: list[Worker] = []
        self.started = 0
        self.drain_seconds: list[float] = []
        self.takeover_seconds: list[float] = []
        self.faults: dict[str, Callable[[], None]] = {
            "kill -9": self._kill,
            "kill -9 while storing a snapshot": lambda: self._trap("storing a snapshot"),
            "kill -9 while storing a refit": lambda: self._trap("storing a refit"),
            "kill -9 while applying a refit": lambda: self._trap("applying a refit"),
            "SIGTERM": self._terminate,
            "SIGSTOP past the session timeout": self._pause,
            "a fourth worker joins and leaves": self._join,
            "a broker restart": self._restart_broker,
            "a refused produce": self._refuse,
            "a refit process dies": self._kill_refit,
        }

    def heal(self) -> None:
        """Replaces the dead, as an orchestrator would, and waits until all are ready."""

        def healed() -> bool:
            for dead in [worker for worker in self.workers if worker.process.poll() is not None]:
                if dead.process.returncode not in (0, -9) and "too large" not in dead.log():
                    raise RuntimeError(f"a worker failed by itself:\n{dead.log()[-4000:]}")
                self.workers.remove(dead)
            while len(self.workers) < WORKERS:
                self._start()
            return all(worker.is_ready() for worker in self.workers)

        self._while_feeding(healed, "every worker to be ready")

    def lag(self) -> float:
        return sum(worker.metric("oddear_lag_records") for worker in self.workers)

    def close(self) -> None:
        self.client.close()
        for worker in self.workers:
            worker.kill()

    def _start(self) -> Worker:
        self.started += 1
        flags = {
            "--brokers": self._broker.address,
            "--topic-prefix": PREFIX,
            "--partitions": 6,
            "--session-seconds": SESSION_SECONDS,
            "--snapshot-seconds": 5,
            "--idle-seconds": 15,
            "--bank-size": BANK_SIZE,
        }
        log = self._folder / f"worker-{self.started}.log"
        arguments = (word for pair in flags.items() for word in pair)
        self.workers.append(
            Worker(log, *arguments, module="benchmarks.chaos.worker", env=self._env)
        )
        return self.workers[-1]

    def _any(self) -> Worker:
        return self.workers[self._rng.integers(len(self.workers))]

    def _while_feeding(self, condition: Callable[[], object], what: str) -> None:
        def met() -> bool:
            self._feed()
            return bool(condition())

        wait_for(met, what, 280)

    def _for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._while_feeding(lambda: time.monotonic() > end, "time to pass")

    def _await_takeover(self, gone: Worker) -> None:
        others = [worker for worker in self.workers if worker is not gone]
        self._while_feeding(
            lambda: sum(worker.metric("oddear_partitions") for worker in others) == 12,
            "the others to take over",
        )

    def _kill(self) -> None:
        self._for(self._rng.uniform(1, 3))
        began, victim = time.monotonic(), self._any()
        victim.kill()
        self._await_takeover(victim)
        self.takeover_seconds.append(time.monotonic() - began)

    def _trap(self, moment: str) -> None:
        (self._folder / moment).touch()
        self._while_feeding(self._has_ended, moment)

    def _terminate(self) -> None:
        began, victim = time.monotonic(), self._any()
        if victim.stop():
            raise RuntimeError(f"a worker failed to drain:\n{victim.log()[-4000:]}")
        self.drain_seconds.append(time.monotonic() - began)

    def _pause(self) -> None:
        """It wakes with a step half done, and with groups that others have judged meanwhile."""
        sleeper = max(self.workers, key=lambda w: w.metric("oddear_loaded_groups"))
        self._feed()
        time.sleep(self._rng.uniform(0, 0.1))
        sleeper.process.send_signal(signal.SIGSTOP)
        self._await_takeover(sleeper)
        self._for(self._rng.uniform(1, 6))
        sleeper.process.send_signal(signal.SIGCONT)

    def _join(self) -> None:
        self._start()
        self.heal()
        self._for(1)
        self._terminate()

    def _restart_broker(self) -> None:
        """Kafka's acknowledged records are in the page cache, which outlives its process."""
        self._broker.kill()
        self._for(self._rng.uniform(0, 3))
        self._broker.start()

    def _refuse(self) -> None:
        topic = self._rng.choice(["windows", "events", "state"])
        self._limit_records(topic, 200)
        self._while_feeding(self._has_ended, f"a refusal on {topic}")
        self._limit_records(topic, 1_048_588)
        self._for(2)  # Others may have met the refusal too.

    def _limit_records(self, topic: str, size_bytes: int) -> None:
        limit = ConfigEntry(
            "max.message.bytes", str(size_bytes), incremental_operation=AlterConfigOpType.SET
        )
        change = ConfigResource("topic", f"{PREFIX}.{topic}", incremental_configs=[limit])

        def changed() -> bool:
            with suppress(KafkaException):
                return not self.client.admin.incremental_alter_configs([change])[change].result()
            return False

        wait_for(changed, "the limit to change")

    def _kill_refit(self) -> None:
        def killed_a_busy_one() -> bool:
            for worker in self.workers:
                for child in psutil.Process(worker.process.pid).children():
                    if child.status() == psutil.STATUS_RUNNING:
                        child.kill()
                        return True
            return False

        self._while_feeding(killed_a_busy_one, "a refit to run")

    def _has_ended(self) -> bool:
        return any(worker.process.poll() is not None for worker in self.workers)
