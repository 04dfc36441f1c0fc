import itertools
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.processes import free_port, wait_for
from oddear.cli.main import main
from oddear.errors import BadAudioError, OddearError
from oddear.kafka.delivery import Delivery, NotDeliveredError
from oddear.kafka.reader import read_events
from oddear.kafka.sender import Sender
from oddear.sources.watch import Ledger


def test_a_folder_goes_in_name_order_and_a_bad_file_costs_only_itself(
    oddear, topic, tmp_path, noise
):
    for name in ("c été.WAV", "a.flac"):
        soundfile.write(tmp_path / name, noise, 8_000)
    (tmp_path / "b.wav").write_text("not audio")
    (tmp_path / "notes.txt").write_text("passed over")

    done = oddear("send", tmp_path, "--device", "bowl-7", "--group", "cats", status=1)

    assert "b.wav: it is not audio" in done.stderr
    for record, name in zip(topic.records(), ("a.flac", "c été.WAV"), strict=True):
        assert (record.device, record.value) == ("bowl-7", (tmp_path / name).read_bytes())
        assert record.headers["group"] == "cats"
        assert re.fullmatch(f"{name}-[0-9a-f]{{12}}", record.headers["clip"])


@pytest.mark.parametrize(("subtype", "encoding"), [("PCM_16", "s16le"), ("PCM_24", "f32le")])
def test_a_large_file_is_split_under_the_limit_with_its_samples_unchanged(
    kafka, topic, tmp_path, subtype, encoding
):
    sound = np.random.default_rng(0).uniform(-1, 1, (48_000 * 6, 3))
    soundfile.write(file := tmp_path / "long.wav", sound, 48_000, subtype)
    with Sender(kafka) as sender:
        clip = sender.send_file(file, "d")

    records = topic.records()
    [(offset, samples)] = topic.runs(clip)
    assert offset == 0
    np.testing.assert_array_equal(samples, soundfile.read(file, dtype="float32")[0])
    assert max(len(record.value) for record in records) <= 900_000
    assert {record.headers["encoding"] for record in records} == {encoding}
    assert [record.headers.get("last") for record in records[-2:]] == [None, "1"]


def test_a_small_file_that_is_too_long_for_one_record_goes_as_chunks(kafka, topic, tmp_path):
    soundfile.write(file := tmp_path / "quiet.flac", np.zeros(4_000 * 1_801, np.int16), 4_000)
    assert file.stat().st_size < 100_000
    with Sender(kafka) as sender:
        sender.send_file(file, "d")
    final = topic.records()[-1]
    assert final.offset + len(final.samples) == 4_000 * 1_801


def test_a_file_gets_the_same_verdict_whole_and_in_chunks_even_when_cut_short(
    kafka, start_worker, tmp_path, noise
):
    start_worker()
    soundfile.write(file := tmp_path / "cut.wav", noise, 8_000)
    file.write_bytes(file.read_bytes()[:100_000])
    for device, limit in ("whole", 900_000), ("chunked", 7_777):
        with Sender(kafka, max_record_bytes=limit) as sender:
            sender.send_file(file, device, group=device)

    events = []
    with read_events(kafka) as reader:
        wait_for(lambda: events.extend(reader.poll(1)) or len(events) == 2, "two events")
    assert ["corrupt" in event.faults for event in events] == [True, True]
    assert events[0].seconds == events[1].seconds


def test_a_clip_that_ends_on_a_cut_between_parts_is_reported_as_ended(
    kafka, start_worker, tmp_path, noise
):
    start_worker()
    samples = np.tile(noise, (2, 1))[: 30 * 8_000]
    soundfile.write(file := tmp_path / "a.wav", samples, 8_000)
    with Sender(kafka, max_record_bytes=50_000) as sender:
        sender.send_file(file, "file")
        sender.send_samples(samples, 8_000, "samples")

    events = []
    with read_events(kafka) as reader:
        wait_for(lambda: events.extend(reader.poll(1)) or len(events) == 2, "two events")
    assert [(event.ending, event.end_seconds) for event in events] == [("last", 30)] * 2


def test_realtime_sends_a_file_as_a_microphone_would(kafka, topic, tmp_path, noise):
    soundfile.write(file := tmp_path / "a.wav", noise[:8_000], 8_000)
    with Sender(kafka) as sender:
        began = time.monotonic()
        sender.send_file(file, "d", realtime=True)
        assert time.monotonic() - began >= 1
    assert [record.offset for record in topic.records()] == [0, 2_000, 4_000, 6_000]


def test_samples_of_each_kind_arrive_at_the_same_scale(kafka, topic, noise):
    began = datetime(2027, 1, 31, 8, 15, tzinfo=UTC)
    forms = noise, noise[:, 0] / 2**15, noise.astype(np.int32) << 16
    with Sender(kafka) as sender:
        clips = [sender.send_samples(form, 8_000, "d", began=began) for form in forms]
    for clip in clips:
        np.testing.assert_array_equal(topic.runs(clip)[0][1], noise / 2**15)
    assert len(set(clips)) == 3
    assert {record.headers["time"] for record in topic.records()} == {"2027-01-31T08:15:00+00:00"}


def test_samples_that_would_be_misread_or_rejected_are_refused(kafka, topic, noise):
    with Sender(kafka) as sender:
        for samples, rate, cause in [
            (noise.T, 8_000, "160000 channels"),
            (noise.astype(np.int64), 8_000, "not int64"),
            (noise, 16, "rate is 16 Hz"),
            (noise[:0], 8_000, "no samples"),
        ]:
            with pytest.raises(BadAudioError, match=cause):
                sender.send_samples(samples, rate, "d")
        for device in ("", "d" * 513):
            with pytest.raises(OddearError, match="the device"):
                sender.send_samples(noise, 8_000, device)
    assert topic.records() == []


def test_a_topic_with_a_lower_limit_refuses_with_the_fix(kafka, noise):
    admin = AdminClient({"bootstrap.servers": kafka.brokers})
    small = NewTopic(kafka.audio_topic, 1, 1, config={"max.message.bytes": "50000"})
    admin.create_topics([small])[kafka.audio_topic].result()
    with (
        pytest.raises(NotDeliveredError, match="lower --max-record-bytes"),
        Sender(kafka) as sender,
    ):
        sender.send_samples(noise, 8_000, "d")
    with Sender(kafka, max_record_bytes=40_000) as sender:
        sender.send_samples(noise, 8_000, "d")


def test_mistakes_end_with_a_message(oddear, tmp_path, noise):
    nowhere = ["--device", "d", "--brokers", f"127.0.0.1:{free_port()}", "--connect-seconds", 0.1]
    assert "no audio files" in oddear("send", tmp_path, *nowhere, status=1).stderr
    assert "only source" in oddear("send", "-", tmp_path, *nowhere, status=2).stderr
    soundfile.write(tmp_path / "a.wav", noise, 8_000)
    assert "cannot reach Kafka" in oddear("send", tmp_path, *nowhere, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_names_the_file_that_it_stopped_in(topic, start, tmp_path, noise, number):
    soundfile.write(tmp_path / "a.wav", noise[:2_000], 8_000)
    soundfile.write(tmp_path / "b.wav", np.tile(noise, (5, 1)), 8_000)
    sender = start("send", tmp_path, "--device", "d", "--realtime")
    topic.wait_for_records(3)
    sender.process.send_signal(number)
    assert sender.process.wait(60) == 1
    assert f"stopped in {tmp_path / 'b.wav'};" in sender.log()


@pytest.mark.parametrize(
    ("where", "call", "notice", "delivered"),
    [("put", 3, "c.wav; delivering", 2), ("flush", 1, "after the last file; delivering", 3)],
)
def test_ctrl_c_delivers_the_files_that_wait_in_the_buffer(
    topic, tmp_path, noise, monkeypatch, where, call, notice, delivered
):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", noise[:2_000], 8_000)
    interrupt(monkeypatch, where, call)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("oddear.cli.send.show_notices", lambda: None)
    done = CliRunner().invoke(main, ["send", str(tmp_path), "--device", "d"])
    assert done.exit_code == 1 and notice in done.stderr
    assert len(topic.records()) == delivered


def test_ctrl_c_during_an_acknowledgement_is_not_taken_for_an_outage(
    kafka, topic, noise, monkeypatch
):
    interrupt(monkeypatch, "_on_delivery", 1)
    with Sender(kafka, outage_seconds=10) as sender, pytest.raises(KeyboardInterrupt):
        sender.send_samples(noise, 8_000, "d")
        sender.flush()
    assert topic.records()


def interrupt(monkeypatch, method, call):
    """As if Ctrl-C came just as this method of `Delivery` began, for the nth time."""
    original, calls = getattr(Delivery, method), itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(Delivery, method, interrupted)


def test_sending_imports_none_of_the_scoring_stack(topic, tmp_path, noise):
    soundfile.write(tmp_path / "a.wav", noise, 8_000)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "oddear",
        "send",
        tmp_path,
        "--device",
        "d",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    heavy = {"scipy", "sklearn", "onnxruntime", "umap", "hdbscan", "numba", "faust", "torch"}
    assert "confluent_kafka" in imported
    assert not imported & heavy
    assert len(topic.records()) == 1


def test_a_watched_folder_sends_each_finished_file_once_across_restarts(
    topic, start, tmp_path, noise
):
    (folder := tmp_path / "inbox").mkdir()
    soundfile.write(whole := tmp_path / "whole.wav", noise, 8_000)
    content = whole.read_bytes()
    flags = "send", folder, "--watch", "--device", "d", "--settle-seconds", 0.5
    home = {"XDG_STATE_HOME": str(tmp_path), "HOME": str(tmp_path)}

    sender = start(*flags, env=home)
    sender.wait_until(lambda: "watching" in sender.log(), "it watched")
    (folder / "1-slow.wav").write_bytes(content[:9_000])
    (folder / "2.wav").write_bytes(content)
    topic.wait_for_records(1)
    (folder / "1-slow.wav").write_bytes(content)
    topic.wait_for_records(2)
    assert sender.stop() == 0

    (folder / "later").mkdir()
    (folder / "later/3.wav").write_bytes(content)
    sender = start(*flags, env=home)
    topic.wait_for_records(3)
    assert sender.stop() == 0
    sent = [(record.headers["clip"][:-13], record.value) for record in topic.records()]
    assert sent == [("2.wav", content), ("1-slow.wav", content), ("3.wav", content)]


def test_the_list_of_sent_files_forgets_only_old_ones_that_are_gone(tmp_path):
    (tmp_path / "kept").touch()
    stamps = {"kept": (1, 0), "gone": (1, 0), "unmounted": (1, time.time_ns())}
    with closing(Ledger(tmp_path / "sent.sqlite", "here")) as ledger:
        for name, stamp in stamps.items():
            ledger.add(tmp_path / name, stamp)
        ledger.prune()
        assert [name for name in stamps if not ledger.has(tmp_path / name, stamps[name])] == [
            "gone"
        ]
