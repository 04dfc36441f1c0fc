"""A gearbox, sound and then faulty, from a plain client through one worker."""

import json
import shutil
import subprocess
import time
import uuid
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import jsonschema
import psutil
import pytest
import soundfile

from benchmarks.client import Client, as_file
from benchmarks.processes import ROOT, Worker, wait_for


@pytest.fixture(scope="module")
def gear(brokers, shared, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("run"), f"test-{uuid.uuid4().hex[:12]}"
    (clips := folder / "gearbox").mkdir()
    with (
        Worker(folder / "log", "--brokers", brokers, "--topic-prefix", prefix) as worker,
        closing(Client(brokers, prefix)) as client,
    ):
        worker.wait_until_ready()
        names = []
        for kind in ("normal", "faulty"):
            for path in sorted((shared / "audio/gear" / kind).glob("*.flac")):
                audio, rate = soundfile.read(path)
                for start in range(0, len(audio) - 5 * rate + 1, 5 * rate):
                    names.append(name := f"{len(names):03}-{kind}.flac")
                    samples = audio[start : start + 5 * rate]
                    (clips / name).write_bytes(file := as_file(samples, rate, "FLAC"))
                    if len(names) % 2:
                        client.send("gearbox", file, clip=name)
                    else:
                        client.send_chunks("gearbox", samples, rate, 7001, clip=name)
        client.wait("events", len(names))
        wait_for(lambda: not worker.metric("oddear_lag_records"), "the worker to finish")
        yield SimpleNamespace(
            worker=worker,
            names=names,
            clips=clips,
            events=client.published("events"),
            alerts=client.published("alerts"),
        )


def test_each_clip_gets_exactly_one_event_that_fits_the_schema(gear):
    assert [event["clip"] for event in gear.events] == gear.names
    for kind, published in (("event", gear.events), ("alert", gear.alerts)):
        schema = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
        validator = jsonschema.Draft202012Validator(schema)
        assert published
        assert [error for item in published for error in validator.iter_errors(item)] == []


def test_the_faulty_clips_are_flagged_and_the_sound_ones_are_not(gear):
    flagged = {
        kind: [event["anomalous"] for event in gear.events if kind in event["clip"]]
        for kind in ("normal", "faulty")
    }
    assert sum(flagged["faulty"]) >= 0.9 * len(flagged["faulty"]) > 0
    assert sum(flagged["normal"]) <= 0.05 * len(flagged["normal"])


def test_the_metrics_agree_with_the_events(gear):
    metric, events = gear.worker.metric, gear.events
    scores = [event["score"] for event in events if event["score"] is not None]
    assert metric("oddear_clips_total", group="default") == len(events)
    assert metric("oddear_anomalies_total") == sum(event["anomalous"] for event in events)
    assert metric("oddear_audio_seconds_total") == 5 * len(events)
    assert metric("oddear_score_count") == len(scores)
    assert metric("oddear_score_sum") == pytest.approx(sum(scores))
    faults = Counter(fault for event in events for fault in event["faults"])
    assert {fault: metric("oddear_faults_total", fault=fault) for fault in faults} == faults
    assert metric("oddear_faults_total") == faults.total()
    assert metric("oddear_alerts_total") == len(gear.alerts)
    assert metric("oddear_rejects_total") == metric("oddear_open_clips") == 0
    assert metric("oddear_refits_total") >= max(event["refit"] for event in events) > 0
    wait_for(lambda: not metric("oddear_warming_up"), "the next report")
    assert metric("oddear_baseline_windows") > 200
    for stage in ("decode", "health", "embed", "judge"):
        assert metric("oddear_stage_seconds_total", stage=stage) > 0


def test_promtool_accepts_the_metrics(gear):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    text = gear.worker.get("/metrics").content
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


def test_the_routes_are_on_loopback_and_nothing_else_listens(gear):
    process = psutil.Process(gear.worker.process.pid)
    listening = [tuple(c.laddr) for c in process.net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", gear.worker.port)]
    statuses = [gear.worker.get(route).status_code for route in ("/healthz", "/readyz", "/table/")]
    assert statuses == [200, 200, 404]


def test_scan_online_gives_the_workers_verdicts(gear, oddear):
    done = oddear("scan", "--online", "--embedder", "texture", "--format", "jsonl", gear.clips)
    scanned = [json.loads(line) for line in done.stdout.splitlines()]
    fields = ("clip", "anomalous", "score", "tail_probability", "faults", "reasons", "windows")
    for ours, its in zip(gear.events, scanned, strict=True):
        assert {name: ours[name] for name in fields} == {name: its[name] for name in fields}


def test_an_idle_worker_uses_under_a_twentieth_of_a_core(gear):
    before = gear.worker.metric("process_cpu_seconds_total")
    time.sleep(5)
    assert gear.worker.metric("process_cpu_seconds_total") - before < 0.05 * 5


def test_the_log_is_json_and_says_nothing_of_ordinary_work(gear):
    lines = [json.loads(line) for line in gear.worker.log().splitlines()]
    assert sorted(line["message"] for line in lines) == ["partitions assigned", "ready", "starting"]
    assert all(line["level"] == "info" and line["time"] for line in lines)
