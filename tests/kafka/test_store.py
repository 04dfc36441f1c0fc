"""Snapshots and refits in the compacted topics."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from oddear.errors import OddearError
from oddear.kafka.index import Index
from oddear.kafka.outbox import Outbox, Outgoing
from oddear.kafka.refits import OvertakenError, StoredRefits
from oddear.kafka.store import DamagedError, Packed, Store
from oddear.packing import pack


@pytest.fixture
def new_store(kafka):
    """Each is another worker's view."""
    with ExitStack() as stack:

        def new():
            index = stack.enter_context(closing(Index(kafka, patient=False)))
            outbox = stack.enter_context(closing(Outbox(kafka, patient=False)))
            index.refresh()
            return stack.enter_context(closing(Store(kafka, index, outbox, kafka.partitions)))

        yield new


def snapshot(offset, size_bytes=10, group="a/b"):
    noise = np.random.default_rng(offset).integers(0, 256, size_bytes, np.uint8)
    return Packed(group, offset, None, pack({"offset": offset, "noise": noise}))


def newest(store, group="a/b"):
    return pack(store.load(store.index.snapshot(group)))


def live_keys(client, topic):
    """What compaction will leave."""
    latest = {record.key(): record.value() for record in client.dump(topic)}
    return {key for key, value in latest.items() if value is not None}


def cut_off(store, monkeypatch, state):
    parts = store._parts

    def first_only(*arguments):
        store._outbox.deliver([next(parts(*arguments))])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "_parts", first_only)
        store.save([state])


def test_a_snapshot_of_many_records_comes_back_whole_on_another_worker(new_store, client):
    new_store().save([large := snapshot(1, 5_000_000), snapshot(2, group="other")])
    assert newest(new_store()) == large.data
    assert max(len(record.value()) for record in client.dump("state")) < 1_000_000


def test_a_snapshot_cut_off_half_way_replaces_nothing(new_store, monkeypatch):
    (store := new_store()).save([good := snapshot(1)])
    cut_off(store, monkeypatch, snapshot(2, 2_000_000))
    assert newest(new_store()) == good.data


def test_a_late_snapshot_from_a_former_owner_replaces_nothing(new_store):
    former, owner = new_store(), new_store()
    owner.save([good := snapshot(9)])
    owner.sweep([good.group])
    former.save([snapshot(5)])
    former.sweep([good.group])
    assert newest(new_store()) == good.data


def test_old_and_unfinished_snapshots_and_used_refits_are_removed(new_store, client, monkeypatch):
    store = new_store()
    store.save([snapshot(1, 2_000_000), Packed("a/b", 2, "job", pack({}))])
    cut_off(store, monkeypatch, snapshot(3, 2_000_000))
    store.save([snapshot(4)])
    store.sweep(["a/b"])
    kept = store.index.snapshot("a/b")
    assert live_keys(client, "index") == {kept.key.encode()}
    assert live_keys(client, "state") == {f"{kept.id}/0".encode()}


def test_a_snapshot_that_fails_its_checksum_is_refused(new_store):
    (store := new_store()).save([snapshot(1)])
    entry = store.index.snapshot("a/b").model_copy(update={"sha256": "0" * 64})
    with pytest.raises(DamagedError, match=r"'a/b'.* fails its checksum"):
        store.load(entry)


def test_an_index_entry_of_a_later_version_is_refused(new_store, kafka):
    with closing(Outbox(kafka, patient=False)) as outbox:
        outbox.deliver([Outgoing(kafka.index_topic, "stored/1/g", b'{"version": 2}', 0)])
    with pytest.raises(OddearError, match=r"newer one.*version"):
        new_store()


class Machine:
    """Refits differently from any other."""

    def __init__(self, answer):
        self.answer, self.started = answer, 0

    def start(self, job):
        self.started += 1

    def result(self, job):
        return {"answer": self.answer}


def refits_on(machine, store):
    refits = StoredRefits("a/b", store, machine, lambda: None)
    refits.offset = 7
    return refits


def test_the_first_refit_stored_wins_even_against_a_worker_that_has_its_own(new_store):
    first, paused = refits_on(Machine(1), new_store()), refits_on(Machine(2), new_store())
    assert first.result({"job": 1}) == paused.result({"job": 1}) == {"answer": 1}
    later = refits_on(machine := Machine(3), new_store())
    later.start({"job": 1})
    assert (later.result({"job": 1}), machine.started) == ({"answer": 1}, 0)


def test_a_worker_that_wakes_after_the_first_refit_was_removed_does_not_use_its_own(new_store):
    paused, owner = refits_on(Machine(2), new_store()), new_store()
    refits_on(Machine(1), owner).result({"job": 1})
    owner.save([snapshot(8)])
    owner.sweep(["a/b"])
    with pytest.raises(OvertakenError):
        paused.result({"job": 1})
