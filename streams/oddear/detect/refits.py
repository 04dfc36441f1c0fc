"""Runs refits away from the judge, which meanwhile goes on scoring."""

import hashlib
import os
import queue
import struct
import subprocess
import sys
import threading
from collections import OrderedDict
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Protocol

from oddear.arrays import State
from oddear.detect.clusters import refit
from oddear.errors import OddearError
from oddear.packing import pack, unpack

_LENGTH = struct.Struct("<Q")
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
        self._child: subprocess.Popen[bytes] | None = None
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
                child = self._child = self._child or _spawn()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError, EOFError):
                _write(child.stdin, job)
                return unpack(_read(child.stdout))
            status = self._reap()
        raise OddearError(
            f"the refit process died {_ATTEMPTS} times on one job, last with status {status}; "
            "if it ran out of memory, lower --bank-size"
        )

    def _reap(self) -> int | None:
        with self._changed:
            child, self._child = self._child, None
        if child is None:
            return None
        with suppress(BrokenPipeError), child:
            child.kill()
        return child.returncode


def _spawn() -> subprocess.Popen[bytes]:
    """Not `multiprocessing`, which would run the user's script again in the child."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        process_group=0,  # Ctrl-C reaches only the terminal's foreground group.
    )


def _write(stream: IO[bytes], message: bytes) -> None:
    stream.write(_LENGTH.pack(len(message)) + message)
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    header = stream.read(_LENGTH.size)
    if len(header) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(message := stream.read(length)) == length:
            return message
    raise EOFError


def _serve() -> None:
    os.nice(10)
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Whatever a library prints must not end up among the results.
    results, requests = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)

    def listen() -> None:
        """The pipe closes however the parent ends, and even in the middle of a job."""
        with suppress(EOFError):
            while True:
                jobs.put(_read(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            _write(results, pack(refit(unpack(jobs.get()))))


if __name__ == "__main__":
    _serve()
