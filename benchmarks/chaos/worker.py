"""`oddear`, with trapdoors: it dies at the moment that a file in $CHAOS_TRAPS names."""

import functools
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from oddear.cli.main import main
from oddear.kafka.index import Stored
from oddear.kafka.lanes import Commit, Lane
from oddear.kafka.outbox import Outgoing
from oddear.kafka.store import Packed, Store

TRAPS = Path(os.environ["CHAOS_TRAPS"])


def die_if_asked(moment: str) -> None:
    with suppress(FileNotFoundError):
        (TRAPS / moment).unlink()  # Only one worker can.
        os.kill(os.getpid(), signal.SIGKILL)


def around(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    def install(wrapper: Callable[..., Any]) -> None:
        replacement = functools.partialmethod(wrapper, getattr(owner, name))
        patch.object(owner, name, replacement).start()

    return install


@around(Store, "_parts")
def write_parts(
    store: Store, parts: Callable[..., Iterator[Outgoing]], entry: Stored, state: Packed
) -> Iterator[Outgoing]:
    first, *rest = parts(store, entry, state)
    moment = "storing a snapshot" if state.job is None else "storing a refit"
    if (TRAPS / moment).exists():
        store._outbox.deliver([first])
        die_if_asked(moment)
    yield from [first, *rest]


@around(Store, "load")
def load(store: Store, original: Callable[..., Any], entry: Stored) -> Any:
    if entry.job is not None:
        die_if_asked("applying a refit")
    return original(store, entry)


if os.environ.get("CHAOS_UNDISCIPLINED"):
    # What Faust does by default: an event is acked as soon as the agent has had it.
    def received(lane: Lane) -> Commit:
        note = vars(lane)["commit"].note
        return Commit(max(lane.received, lane.inherited.offset), note)

    def allow(lane: Lane, commit: Commit) -> None:
        vars(lane)["commit"] = commit

    patch.object(Lane, "commit", property(received, allow), create=True).start()

main()
