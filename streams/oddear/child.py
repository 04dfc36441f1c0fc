"""A process that answers its parent's requests one at a time, and never outlives it.

Not `multiprocessing`, whose children run the user's script again and survive a killed parent.
"""

import os
import queue
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

_LENGTH = struct.Struct("<Q")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


class Child:
    def __init__(self, module: str) -> None:
        """`module` calls `serve` when it is run."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # Ctrl-C reaches only the terminal's foreground group.
        )

    def ask(self, request: bytes) -> bytes | None:
        """None if it has died."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError, EOFError):
            _write(self._process.stdin, request)
            return _read(self._process.stdout)
        return None

    def kill(self) -> None:
        """Safe while another thread is asking."""
        self._process.kill()

    def close(self) -> int:
        """Ends it, and gives its exit status."""
        with suppress(BrokenPipeError), self._process:
            self.kill()
        return self._process.returncode


def serve(answer: Callable[[bytes], bytes]) -> None:
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Whatever a library prints must not end up among the answers.
    answers, requests = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)

    def listen() -> None:
        """The pipe closes however the parent ends, and even in the middle of a job."""
        with suppress(EOFError):
            while True:
                waiting.put(_read(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            _write(answers, answer(waiting.get()))


def _write(stream: IO[bytes], message: bytes) -> None:
    stream.writelines([_LENGTH.pack(len(message)), message])
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    header = stream.read(_LENGTH.size)
    if len(header) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(message := stream.read(length)) == length:
            return message
    raise EOFError
