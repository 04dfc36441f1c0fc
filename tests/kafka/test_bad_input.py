"""Bad input costs only itself, on Apache Kafka."""

import shutil
import socket
import subprocess
from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import Producer

from benchmarks.client import Client, as_file, as_pcm
from oddear.kafka.fetch import Fetcher
from oddear.pipeline.events import Event

RATE = 16_000


def test_each_kind_of_bad_input_has_its_outcome_and_the_worker_goes_on(start_worker, client, meal):
    worker = start_worker("--idle-seconds", 5)
    trap = socket.create_server(("127.0.0.1", 0))
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{trap.getsockname()[1]}/a.ts\n#EXT-X-ENDLIST\n"
    second, pcm = as_pcm(meal(1)), {"encoding": "s16le", "rate": RATE, "clip": "c"}
    unusable = {
        None: ("key", as_file(meal(1), RATE), {}),
        "no value": ("empty", None, {}),
        "empty value": ("empty", b"", {}),
        "garbage": ("decode", np.random.default_rng(0).bytes(5000), {}),
        "no headers": ("decode", second, {}),
        "no rate": ("header", second, {"encoding": "s16le", "clip": "c"}),
        "absurd rate": ("header", second, pcm | {"rate": 10**12}),
        "absurd offset": ("header", second, pcm | {"offset": 10**30}),
        "negative offset": ("header", second, pcm | {"offset": -1}),
        "bytes for a group": ("header", second, pcm | {"group": b"\xff\xfe"}),
        "playlist": ("decode", playlist.encode(), {}),
        "hours of silence": ("length", as_file(np.zeros(8000 * 3600, "f4"), 8000, "FLAC"), {}),
    }
    for device, (_, value, headers) in unusable.items():
        client.send(device, value, **headers)

    def chunks(device, *seconds, **headers):
        for at in seconds:
            last = {"last": 1} if at == seconds[-1] and headers.get("ends", True) else {}
            client.send(device, second, **pcm | headers | last, offset=int(at * RATE))

    chunks("repeated", 0, 1, 1, 2)
    chunks("overlapping", 0, 0.5, 1.5, 2)
    chunks("missing", 0, 2)
    chunks("late", 0, 2, 1, 3)
    chunks("never ends", 0, 1, ends=False)
    chunks("rate changes", 0, 1, ends=False)
    chunks("rate changes", 2, rate=8000)
    chunks("reused id", 0, 1)
    chunks("reused id", 0, 1, 2)
    chunks("wrong clock", 0, 1, 2, at=1, time="9999-12-31T23:59:59Z")
    chunks('"}\n<b>\0', 0, 1, group='"}\n<b>\0')
    outcomes = {
        "repeated": [("last", 3, 0)],
        "overlapping": [("last", 3, 0)],
        "missing": [("last", 3, 1)],
        "late": [("last", 4, 1)],
        "never ends": [("timeout", 2, 0)],
        "rate changes": [("replaced", 2, 0), ("last", 6, 0)],
        "reused id": [("last", 2, 0), ("last", 3, 0)],
        "wrong clock": [("last", 3, 0)],
        '"}\n<b>\0': [("last", 2, 0)],
    }

    found = {}
    events = client.wait("events", sum(map(len, outcomes.values())))
    for event in events:
        outcome = event["ending"], event["end_seconds"], len(event["gaps"])
        found.setdefault(event["device"], []).append(outcome)
    assert found == outcomes
    assert len({event["id"] for event in events}) == len(events)
    causes = {device: cause for device, (cause, *_) in unusable.items()} | {"late": "late"}
    rejections = client.wait("rejected", len(causes))
    assert {rejection["device"]: rejection["cause"] for rejection in rejections} == causes
    assert worker.metric("oddear_rejects_total") == len(causes)
    assert worker.is_ready()
    with closing(trap), pytest.raises(BlockingIOError):
        trap.setblocking(False)
        trap.accept()


@pytest.mark.skipif(not shutil.which("kcat"), reason="needs kcat")
def test_whatever_a_kafka_client_can_write_stops_no_worker(start_worker, client, kafka, meal):
    worker, file = start_worker(), as_file(meal(2), RATE)
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        compressing = Client(kafka.brokers, client.prefix, {"compression.type": codec})
        compressing.send(codec, file + bytes(50_000))
        compressing.flush()

    transactional = Producer(client.config | {"transactional.id": client.prefix})
    transactional.init_transactions(120)
    for device in ("aborted", "committed"):
        transactional.begin_transaction()
        transactional.produce(kafka.audio_topic, file, device)
        transactional.flush()
        (
            transactional.abort_transaction
            if device == "aborted"
            else transactional.commit_transaction
        )(120)

    client.producer.produce(kafka.audio_topic, file, "null header", headers=[("group", None)])
    client.producer.produce(kafka.windows_topic, b"audio on the wrong topic", "default")
    client.send("bad name", file, clip="before")
    kcat = ["kcat", "-P", "-b", kafka.brokers, "-t", kafka.audio_topic, "-k", "bad name"]
    subprocess.run([*kcat, "-H", b"\xff=1"], input=b"audio", check=True)
    client.send("bad name", file, clip="after")
    client.send("afterwards", file)

    devices = {*codecs, "committed", "null header", "afterwards"}
    events = client.wait("events", len(devices) + 2)
    assert sorted(e["device"] for e in events) == sorted([*devices, "bad name", "bad name"])
    assert {rejection["cause"] for rejection in client.wait("rejected", 2)} == {"log", "header"}
    worker.wait_until(lambda: not worker.metric("oddear_lag_records"), "it had caught up")


@pytest.mark.skipif(not shutil.which("kcat"), reason="needs kcat")
def test_unreadable_headers_among_many_records_cost_only_themselves(
    start_worker, client, kafka, meal
):
    """Enough records that the interpreter has optimised the code that reads them."""
    pcm, layout = as_pcm(meal(2)), {"clip": "meal", "encoding": "s16le", "rate": RATE}
    kcat = ["kcat", "-P", "-b", kafka.brokers, "-t", kafka.audio_topic, "-k", "bowl"]
    for index in range(100):
        chunk = pcm[640 * index :][:640]
        client.send("bowl", chunk, offset=320 * index, last=int(index == 99), **layout)
        if index % 30 == 29:
            client.flush()
            subprocess.run([*kcat, "-H", b"\xff=1"], input=b"audio", check=True)
    client.flush()
    worker = start_worker()
    worker.wait_until(lambda: worker.metric("oddear_clips_total"), "it had judged the clip")

    [event] = map(Event.model_validate, client.wait("events", 1))
    assert (event.end_seconds, event.gaps) == (2, [])
    assert [rejection["cause"] for rejection in client.wait("rejected", 3)] == ["header"] * 3
    with closing(Fetcher(kafka)) as fetcher:
        assert len(fetcher.uploads(event)) == 100
