"""Runs refits away from the judge, which meanwhile goes on scoring."""

import hashlib
import multiprocessing
import os
import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import Protocol

from oddear.arrays import State
from oddear.child import Child, serve
from oddear.detect.clusters import refit
from oddear.errors import OddearError
from oddear.packing import pack, unpack

_ATTEMPTS = 3
_KEPT = 2048
"""Results wait to be collected; those of groups that moved away never are."""


def digest(job: State) -> str:
    """The name of a job: equal jobs have equal results."""
    return hashlib.sha256(pack(job)).hexdigest()


class Refits(Protocol):
    def start(self, job: State) -> None:
        """Never blocks."""

    def result(self, job: State) -> State:
        """Blocks, and starts the job if nobody has."""


class InlineRefits:
    """Refits in the caller's thread, when the result is needed."""

    def start(self, job: State) -> None:
        pass

    def result(self, job: State) -> State:
        return refit(job)


class ProcessRefits:
    """Refits in one long-lived child process, which starts when first needed."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: OrderedDict[str, tuple[bytes, Future[State]]] = OrderedDict()
        self._results: dict[str, Future[State]] = {}
        self._child: Child | None = None
        self._thread = threading.Thread(target=self._run, name="refits", daemon=True)
        self._closed = False

    def start(self, job: State) -> None:
        self._submit(digest(job), job)

    def result(self, job: State) -> State:
        name = digest(job)
        with self._changed:
            future = self._submit(name, job)
            del self._results[name]
            if name in self._waiting:
                self._waiting.move_to_end(name, last=False)
        return future.result()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            if self._child:
                self._child.kill()
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()

    def _submit(self, name: str, job: State) -> Future[State]:
        with self._changed:
            if self._closed:
                raise OddearError("the refit process has been closed")
            if name not in self._results:
                _, self._results[name] = self._waiting.setdefault(name, (pack(job), Future()))
                if len(self._results) > _KEPT:
                    del self._results[next(iter(self._results))]
                if self._thread.ident is None:
                    self._thread.start()
                self._changed.notify()
            return self._results[name]

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    break
                _, (job, future) = self._waiting.popitem(last=False)
            try:
                future.set_result(self._refit(job))
            except Exception as error:  # Whoever waits for the result must hear of it.
                future.set_exception(error)
        self._reap()

    def _refit(self, job: bytes) -> State:
        for _ in range(_ATTEMPTS):
            with self._changed:
                if self._closed:
                    raise OddearError("the refit process has been closed")
                child = self._child = self._child or Child(__name__)
            if (answer := child.ask(job)) is not None:
                return unpack(answer)
            status = self._reap()
        raise OddearError(
            f"the refit process died {_ATTEMPTS} times on one job, last with status {status}; "
            "if it ran out of memory, lower --bank-size"
        )

    def _reap(self) -> int | None:
        with self._changed:
            child, self._child = self._child, None
        return child.close() if child else None


if __name__ == "__main__":
    os.nice(10)
    # Libraries make locks, which otherwise get names and a watchdog that warns when this is killed.
    multiprocessing.set_start_method("fork")
    serve(lambda job: pack(refit(unpack(job))))
