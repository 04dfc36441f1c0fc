"""Hears batches side by side, on every core.

Large models free the interpreter's lock and share their weights, so threads suit them. Health and
texture are many small steps that hold it, so they go to processes.
"""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue

from threadpoolctl import threadpool_limits

from oddear.child import Child, serve
from oddear.embed.texture import Texture
from oddear.errors import OddearError
from oddear.pipeline.analyse import Analysed, hear
from oddear.pipeline.chunks import Draft
from oddear.pipeline.events import Rejection
from oddear.pipeline.listener import Listener

type _Batch = list[Draft | Rejection]

_MOST_THREADS = 16
# One reader decodes for them all, and cannot feed many more.
_MOST_PROCESSES = 8
# Fewer are heard before a process has started.
_BATCHES_WORTH_PROCESSES = 4


def hear_all(listener: Listener, batches: Iterator[_Batch]) -> Iterator[Analysed]:
    """In order, with a bounded number of batches under way."""
    first = list(islice(batches, _BATCHES_WORTH_PROCESSES))
    with ExitStack() as stack:
        # BLAS rounds otherwise on several threads, and the vectors must be a worker's.
        stack.enter_context(threadpool_limits(1, "blas"))
        work, width = _workers(listener, stack, long=len(first) == _BATCHES_WORTH_PROCESSES)
        pool = stack.enter_context(ThreadPoolExecutor(width))
        running: deque[Future[Analysed]] = deque()
        for batch in chain(first, batches):
            running.append(pool.submit(work, listener, batch))
            if len(running) > width:
                yield running.popleft().result()
        for remaining in running:
            yield remaining.result()


def _workers(
    listener: Listener, stack: ExitStack, *, long: bool
) -> tuple[Callable[[Listener, _Batch], Analysed], int]:
    """What hears a batch, and how many threads may call it at once."""
    cores = os.process_cpu_count() or 1
    if listener.separator or any(type(embedder) is not Texture for embedder in listener.embedders):
        return _hear_here, min(cores, _MOST_THREADS)
    if (processes := min(cores, _MOST_PROCESSES)) == 1 or not long:
        return _hear_here, 1
    idle: SimpleQueue[Child] = SimpleQueue()
    for _ in range(processes):
        idle.put(child := Child(__name__))
        stack.callback(child.close)
    return partial(_hear_in_child, idle), processes


def _hear_here(listener: Listener, batch: _Batch) -> Analysed:
    return hear(listener, batch, "", 0)


def _hear_in_child(idle: SimpleQueue[Child], listener: Listener, batch: _Batch) -> Analysed:
    request = pickle.dumps((listener, batch), pickle.HIGHEST_PROTOCOL)
    child = idle.get()
    answer = child.ask(request)
    idle.put(child)
    if answer is None:
        raise OddearError("a process that was reading the audio died; is memory running out?")
    analysed: Analysed = pickle.loads(answer)
    return analysed


if __name__ == "__main__":
    serve(lambda request: pickle.dumps(_hear_here(*pickle.loads(request))))
