import sqlite3
from datetime import timedelta

import numpy as np
import pytest

from benchmarks.review import BEGAN, made_up_event
from oddear.errors import OddearError
from oddear.pipeline.events import Alert
from oddear.review.curate import curate
from oddear.review.intake import add_events, drop_oldest
from oddear.review.scan import Scan
from oddear.review.settings import ReviewSettings
from oddear.review.store import Store, column


def ids(events):
    return [event.id for event in events]


def run(scores, first=0, **fields):
    """Clips that follow each other without a pause."""
    return [
        made_up_event(first + at, score, time=BEGAN + timedelta(seconds=5 * at), **fields)
        for at, score in enumerate(scores)
    ]


def test_the_queue_holds_the_top_share_a_random_sample_and_each_large_clusters_examples(review):
    scores = np.random.default_rng(0).uniform(0, 2, 500)
    events = [made_up_event(n, s, cluster=2 if n < 10 else n % 2) for n, s in enumerate(scores)]
    site = review(events)
    by_id = {event.id: event for event in events}

    assert site.rows("odd") == ids(sorted(events, key=lambda event: -event.score)[:20])
    sample = [by_id[id].score for id in site.rows("random")]
    assert len(sample) == 20
    assert min(sample) < 0.5 < 1.5 < max(sample)
    assert sorted(by_id[id].cluster for id in site.rows("cluster")) == [0, 0, 0, 1, 1, 1]
    assert site.text().count("<audio controls") == 46


def test_a_fault_is_queued_first_even_with_no_score(review):
    dead = made_up_event(0, None, anomalous=True, faults=["silence"])
    events = [dead, *(made_up_event(n, n / 20) for n in range(1, 26))]
    assert review(events).rows("odd") == [dead.id, events[-1].id]


@pytest.mark.parametrize("order", [range(7), [3, 1, 6, 0, 5, 2, 4]])
def test_an_unbroken_run_of_odd_clips_is_one_row_led_by_its_oddest(review, order):
    events = run([0, 4, 5, 7, 0, 6, 0])
    site = review([events[at] for at in order])
    assert site.rows("odd") == ids([events[3], events[5]])
    assert "2 similar clips" in site.text()
    assert site.rows("odd", unfold=1) == ids(events[at] for at in (3, 5, 2, 1))


def test_neighbours_that_are_odd_in_other_ways_or_on_other_devices_are_not_folded(review):
    events = run([4, 5, 6]) + run([7], first=10, device="bowl-2")
    events[1].faults, events[1].reasons = ["hum"], ["mains hum", *events[1].reasons]
    assert len(review(events).rows("odd")) == 4


def test_a_label_covers_its_incident_only_when_asked(review):
    events = run([4, 7, 5])
    site = review(events)
    site.label([events[1]], "rare")
    assert (list(site.labels()), site.rows("odd")) == ([events[1].id], [])
    undoing = site.label([events[1]], "anomaly", incident=True)
    assert site.labels() == dict.fromkeys(ids(events), ("anomaly", ""))
    site.http.post("/labels", json={"verdicts": undoing})
    assert site.labels() == {events[1].id: ("rare", "")}


def test_what_is_still_flagged_after_a_label_comes_back(review):
    events = run([4, 5])
    site = review(events[:1])
    site.label(events[:1], "rare")
    with site.store.write() as db:
        add_events(db, events)
    curate(site.store, ReviewSettings())
    assert site.rows("odd") == [events[1].id]


def test_filters_narrow_by_device_group_fault_and_time(review):
    quoted = "x' OR 1=1 --"
    events = [
        made_up_event(0, 9, device=quoted),
        made_up_event(1, 8, group="barn"),
        made_up_event(2, 7, faults=["hum", "hiss"]),
        made_up_event(3, 6),
    ]
    site = review(events)
    assert site.rows("odd", device=quoted) == ids(events[:1])
    assert site.rows("odd", group="barn", since="", fault="") == ids(events[1:2])
    assert site.rows("odd", fault="hiss") == ids(events[2:3])
    assert site.rows("odd", since="2026-01-01T01:00", until="2026-01-01T04:30+02:00") == ids(
        events[1:3]
    )
    assert "No clips match" in site.text(device="%")
    refused = site.http.get("/?since=yesterday")
    assert (refused.status_code, refused.text[:6]) == (422, "since:")


def test_pages_of_the_queue_hold_every_row_once(review):
    events = [made_up_event(n, 200 - n) for n in range(120)]
    site = review(events)
    assert [id for page in (1, 2, 3) for id in site.rows("odd", page=page)] == ids(events)
    assert "Next page" in site.text(page=2)
    assert "Next page" not in site.text(page=3)


def test_labels_survive_a_rescan_and_the_old_events_do_not(review):
    site = review([made_up_event(0, 5), made_up_event(1, 4)])
    site.label([made_up_event(0)], "rare", "the kettle")
    site.close()
    site = review([made_up_event(0, 0), made_up_event(2, 4), made_up_event(2, 4)], random_clips=0)
    assert site.rows("odd") == [made_up_event(2).id]
    assert "the kettle" in site.text(show="labelled")
    assert "2 clips" in site.text("/quality")


def test_the_oldest_events_go_but_labelled_ones_stay(review):
    events = [made_up_event(n, 5) for n in range(6)]
    site = review(events)
    site.label(events[:1], "normal")
    with site.store.write() as db:
        drop_oldest(db, 3)
        assert column(db, "SELECT id FROM events ORDER BY n") == ids(events[:1] + events[4:])
    assert "3 clips · 3 flagged" in site.text("/quality")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_events_are_read_as_shells_and_editors_save_them(open_site, tmp_path, encoding):
    event = made_up_event(0, 5, device="Küche")
    alert = Alert(
        id="1",
        device="a",
        group="b",
        state="firing",
        kind="hum",
        started=BEGAN,
        time=BEGAN,
        reason="",
    )
    text = f"{event.model_dump_json()}\r\n\r\n{alert.model_dump_json()}\r\n"
    (path := tmp_path / "events.jsonl").write_bytes(text.encode(encoding))
    site = open_site(lambda store, settings: Scan(path, store, settings))
    assert site.rows("odd", device="Küche") == [event.id]


def test_a_bad_or_oversized_file_is_named_and_costs_nothing_stored(review, open_site, tmp_path):
    site = review([made_up_event(0, 5)])
    site.label([made_up_event(0)], "rare")
    site.close()
    store = Store(tmp_path / "data/review.sqlite")
    line = made_up_event(1).model_dump_json()
    (path := tmp_path / "bad.jsonl").write_text(f"{line}\n{line[:50]}")
    with pytest.raises(OddearError, match="line 2"):
        Scan(path, store, ReviewSettings())
    path.write_text(f"{line}\n{line}")
    with pytest.raises(OddearError, match="--keep-events"):
        Scan(path, store, ReviewSettings(keep_events=1))
    with store.read() as db:
        assert column(db, "SELECT id FROM events JOIN labels USING (id)") == [made_up_event(0).id]


def test_a_store_that_is_in_use_newer_or_damaged_is_refused(tmp_path):
    store = Store(path := tmp_path / "a.sqlite")
    with pytest.raises(OddearError, match="another review site"):
        Store(path)
    store.close()
    sqlite3.connect(path).execute("PRAGMA user_version = 2")
    with pytest.raises(OddearError, match="format version 2"):
        Store(path)
    (path := tmp_path / "b.sqlite").write_text("not a database, by any means")
    with pytest.raises(OddearError, match="cannot use"):
        Store(path)
