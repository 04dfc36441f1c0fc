import json

import numpy as np

from benchmarks.client import as_file
from oddear.demo import sounds

RATE = 16_000


def listed(baseline):
    lines = baseline("list", "--format", "jsonl").stdout.splitlines()
    return {summary["group"]: summary for summary in map(json.loads, lines)}


def test_a_group_is_seeded_frozen_thawed_and_reset(start_worker, client, baseline, meal, tmp_path):
    (folder := tmp_path / "bowl").mkdir()
    for number in range(50):
        (folder / f"{number}.wav").write_bytes(as_file(meal(5), RATE))
    (folder / "notes.txt").write_text("not audio")
    assert "no group has been heard" in baseline("list").stderr
    start_worker()
    kitchen = ["--group", "kitchen", "--wait", 200]

    refused = baseline("seed", folder, *kitchen, "--embedder=texture", "--hop-seconds=2", status=1)
    assert "hop_seconds was 1 and is now 2" in refused.stderr
    seeded = baseline("seed", folder, *kitchen, "--embedder=texture").stdout
    assert "learning; 200 of 4096 windows" in seeded
    assert "warming up" not in seeded

    assert "frozen" in baseline("freeze", *kitchen).stdout
    client.send("bowl", as_file(meal(5), RATE), group="kitchen")
    (event,) = client.wait("events", 1)
    assert event["score"] is not None
    assert "learning; 200 of 4096 windows" in baseline("thaw", *kitchen).stdout

    assert "0 device(s)" in baseline("forget", "bowl", *kitchen).stdout
    assert "nothing learned yet" in baseline("reset", *kitchen).stdout
    assert listed(baseline)["kitchen"]["models"] == {}
    assert "did you mean --group 'kitchen'" in baseline("reset", "--group=kitchn", status=1).stderr


def test_an_accepted_fault_stops_flagging_and_a_command_waits_for_a_worker(
    start_worker, client, baseline, meal
):
    def send_hum():
        before = len(client.read("events"))
        client.send("loud", as_file(sounds.with_hum(meal(5), np.random.default_rng(0)), RATE))
        return client.wait("events", before + 1)[-1]

    worker = start_worker()
    for _ in range(4):
        client.send("loud", as_file(meal(5), RATE))
    client.wait("events", 4)
    assert all(send_hum()["anomalous"] for _ in range(3))
    assert (
        "has not heard the device 'lout'"
        in baseline("accept", "lout", "--wait=200", status=1).stderr
    )
    worker.stop()

    assert "when a worker gets there" in baseline("accept", "loud", "--wait", 0).stderr
    start_worker()
    event = send_hum()
    assert (event["anomalous"], "hum" in event["standing"]) == (False, True)
