import csv
import io
import json
import re
import shlex

import pytest
from scipy.stats import binomtest

from benchmarks.review import made_up_event
from oddear.review.advice import advise
from oddear.review.quality import Share, measure


def words(html):
    return " ".join(re.sub(r"<title>.*?</title>|<[^>]+>", " ", html).split())


@pytest.fixture
def events():
    """Ten flagged clips, oddest first, and 240 that are not."""
    flagged = [made_up_event(n, 20 - n, device=f"bowl-{n % 2}") for n in range(10)]
    return flagged + [made_up_event(n, 2.9 - n / 100) for n in range(10, 250)]


@pytest.mark.parametrize(("hits", "count"), [(0, 20), (1, 1), (3, 7), (45, 50)])
def test_the_interval_is_wilsons(hits, count):
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert Share(hits, count, count).interval == pytest.approx(expected, abs=1e-6)


def test_precision_counts_labelled_clips_and_says_how_many_are_not(review, events):
    site = review(events)
    assert "10 still unlabelled" in words(site.text("/quality"))
    site.label(events[:6], "anomaly")
    site.label(events[6:7], "rare")
    site.label(events[7:8], "normal")
    site.label(events[50:51], "anomaly")
    page = words(site.text("/quality"))
    assert "Precision@10" in page
    assert "75 % 95 % interval 41 % to 93 %" in page
    assert "2 still unlabelled , so it will end between 60 % and 80 %" in page
    assert "100 % 95 % interval" in words(site.text("/quality", k=5))
    assert "Of the 250 highest-scoring clips, 9 labelled" in words(site.text("/quality", k=999))


def test_the_random_sample_gives_a_miss_rate(review, events):
    site = review(events)
    by_id = {event.id: event for event in events}
    sample = [by_id[id] for id in site.rows("random")]
    site.label(events[:8] + sample[:2], "anomaly")
    site.label(events[8:10] + sample[2:], "normal")
    page = words(site.text("/quality"))
    assert "2 of 20 random clips suggests about 24 missed (7 to 72) among the 240" in page
    assert "miss rate of 75 %" in page  # 24 of 24 + 8


def test_precision_is_broken_down_by_reason_and_device(review, events):
    for event in events[:2]:
        event.faults, event.reasons = ["hum"], ["mains hum", *event.reasons]
    events[2].faults = ["hum"]  # Too doubtful to be a reason.
    site = review(events)
    site.label(events[0:10:2], "anomaly")
    site.label(events[1:10:2], "normal")
    with site.store.read() as db:
        quality = measure(db, 10)
    assert quality.by_cause == {"odd sound": Share(5, 10, 10), "hum": Share(1, 2, 2)}
    assert quality.by_device == {"bowl-1": Share(0, 5, 5), "bowl-0": Share(5, 5, 5)}
    assert "hum 1 of 2 50 %" in words(site.text("/quality"))


def test_the_preview_counts_and_lists_what_another_rate_would_flag(review, events):
    hum = made_up_event(999, 0, anomalous=True, faults=["hum"])
    site = review([*events, hum])
    site.label(events[10:12], "anomaly")
    site.label([hum], "normal")
    gained = sum(event.tail_probability <= 0.015 for event in events[10:])
    page = words(site.text("/quality", rate=0.015))
    assert gained == 7
    assert "1.5 % 18 +7 2 of 2 1" in page
    assert page.count("newly flagged") == 7
    assert words(site.text("/quality", rate=1e-8)).count("no longer flagged") == 1


def test_false_alarms_suggest_longer_windows_if_brief_and_more_neighbours_if_not(review, events):
    for event in events[2:4]:
        for window in event.windows:
            window.score = event.score
    site = review(events)
    site.label(events[:1], "normal")
    assert "no pattern of errors" in site.text("/quality")
    site.label(events[:2], "rare")
    assert "--window-seconds 4" in site.text("/quality")
    assert "--neighbours" not in site.text("/quality")
    site.label(events[2:4], "normal")
    assert "--neighbours 20" in site.text("/quality")


def test_missed_glitches_suggest_a_hard_filter_and_near_misses_a_higher_rate(review, events):
    glitches = [made_up_event(n, 0, faults=["clicks"]) for n in (998, 999)]
    site = review(events + glitches)
    site.label(glitches, "anomaly")
    assert "Add a hard filter for clicks" in site.text("/quality")
    assert "--false-alarm-rate" not in site.text("/quality")
    site.label(events[10:13], "anomaly")
    assert "--false-alarm-rate 0.02" in site.text("/quality")


def test_a_suggested_command_keeps_a_device_id_as_one_word(review):
    audio = {"topic": "a", "partition": 0, "first_offset": 0, "last_offset": 0}
    fields = {"device": "a b; $(c)", "anomalous": True, "faults": ["hum"], "audio": audio}
    site = review(events := [made_up_event(n, 0, **fields) for n in range(2)])
    site.label(events, "normal")
    with site.store.read() as db:
        [advice] = advise(db, measure(db, 1).labels)
    assert shlex.split(advice.command)[-1] == "a b; $(c)"


def test_no_exported_cell_can_be_taken_for_a_formula(review):
    notes = ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "a;=1", 'a;"=1', "a\r\n=1", "plain, ü\nb"]
    events = [made_up_event(n, -1, device="=A1", file="-x.wav") for n in range(len(notes))]
    site = review(events)
    for event, note in zip(events, notes, strict=True):
        site.label([event], "rare", note)
    text = site.http.get("/labels.csv").content.decode("utf-8-sig")
    for delimiter in ",;\t":
        cells = [c for row in csv.reader(io.StringIO(text, None), delimiter=delimiter) for c in row]
        assert {c for c in cells if c.strip().startswith(tuple("=+-@"))} <= {"-1.0"}
    rows = list(csv.DictReader(io.StringIO(text, "")))
    assert [row["note"].replace("'", "") for row in rows] == notes
    assert rows[-1]["note"] == notes[-1]


def test_evaluate_reads_the_export_and_agrees_on_precision(review, events, oddear, tmp_path):
    site = review(events)
    site.label(events[:7], "anomaly", "=SUM(A1)")
    site.label(events[7:10], "rare")
    site.label(events[10:30], "normal")
    (labels := tmp_path / "labels.csv").write_bytes(site.http.get("/labels.csv").content)
    done = oddear("evaluate", tmp_path / "events.jsonl", labels, "-k", 10, "--format", "jsonl")
    figures = json.loads(done.stdout)
    assert (figures["clips"], figures["precision_at_k"]) == (30, pytest.approx(0.7))
    assert "70 % 95 % interval" in words(site.text("/quality"))


def test_devices_show_their_latest_state(review):
    events = [
        made_up_event(1, 5, faults=["hum"], standing=["hum"], level_db=-42),
        made_up_event(0, None, faults=["hiss"], standing=["hiss"]),
        made_up_event(2, None, device="new"),
    ]
    site = review(events)
    page = words(site.text("/devices"))
    assert re.search(r"new \d+ days ago -30 dBFS warming up none 0 of 1", page)
    assert re.search(r"bowl-1 \d+ days ago -42 dBFS done hiss hum 1 of 2", page)
    assert "bowl-1" not in site.text("/devices", q="NE")


def test_the_map_shows_one_refit_and_each_clusters_size_and_history(review):
    earlier = [made_up_event(n, cluster=n % 2, refit=1) for n in range(100)]
    later = [made_up_event(n, cluster=int(n % 4 == 0), refit=2) for n in range(100, 220)]
    site = review([*earlier, *later, made_up_event(999, refit=3)])
    html = site.text("/map")
    assert html.count("<circle") == 120
    assert "Cluster 0 90 (75 %)" in words(html)
    assert "refit 1: 50 %" in html
    assert html.count("Example") == 1 + 6
    assert site.text("/map", refit=1).count("<circle") == 100


@pytest.mark.parametrize("events", [[], [made_up_event(0, None)]])
def test_every_page_works_before_there_are_scores(review, events):
    site = review(events)
    for path in "/", "/quality", "/map", "/devices", *(f"/clip?id={e.id}" for e in events):
        assert "</main>" in site.text(path)
