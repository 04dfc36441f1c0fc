from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddear.packing import pack, unpack
from oddear.pipeline.messages import Position, decode
from oddear.pipeline.records import Record
from rig import RATE, Rig, as_file, meal

PCM = {"encoding": "s16le", "clip": "c", "rate": 16000}


@pytest.mark.parametrize(
    ("value", "headers", "cause", "words"),
    [
        (b"ab", PCM | {"device": None}, "key", "no key"),
        (b"ab", PCM | {"device": "x" * 513}, "key", "limit is 512"),
        (b"", {}, "empty", "empty"),
        (None, PCM, "empty", "empty"),
        (b"", PCM | {"last": 1}, "empty", "no audio"),
        (b"not audio" * 99, {}, "decode", "not audio"),
        (b"abc", PCM, "decode", "whole frames"),
        (b"ab", PCM | {"encoding": "mp3"}, "header", "s16le"),
        (b"ab", {"encoding": "s16le", "clip": "c"}, "header", "needs the header rate"),
        (b"ab", {"encoding": "s16le", "rate": 8000}, "header", "needs the header clip"),
        (b"ab", PCM | {"rate": 10**9}, "header", "4000 to 384000"),
        (b"ab", PCM | {"channels": 0}, "header", "1 to 8"),
        (b"ab", PCM | {"offset": -1}, "header", "offset"),
        (b"ab", PCM | {"offset": 10**30}, "header", "offset"),
        (b"ab", PCM | {"last": "maybe"}, "header", "1 or 0"),
        (b"ab", PCM | {"time": "01/02/2027"}, "header", "write it like"),
        (b"ab", PCM | {"time": "2027-01-02T10:00:00"}, "header", "time zone"),
    ],
)
def test_an_unusable_record_is_rejected_with_the_reason_and_costs_nothing_else(
    value, headers, cause, words
):
    rig = Rig()
    rig.put(value, **headers)
    rig.file(meal(2))
    [rejection] = rig.rejections
    assert rejection.cause == cause and words in rejection.reason
    assert rejection.record.first_offset == 0
    assert len(rig.events) == 1


def test_a_small_file_that_decodes_to_hours_is_rejected():
    file = as_file(np.zeros(2 * 3600 * 4000, np.int16), 4000, "FLAC", "PCM_16")
    (rig := Rig()).put(file)
    assert len(file) < 200_000
    assert [rejection.cause for rejection in rig.rejections] == ["length"] and not rig.log


def test_headers_may_be_spelled_loosely():
    headers = {"Encoding": "F32LE ", "CLIP": "c", "rate": "16000.0", "last": "True", "trace": "x"}
    (rig := Rig()).put(meal(2).tobytes(), time="2027-01-02t10:00:00+01:00", **headers)
    assert rig.events[0].time == datetime(2027, 1, 2, 9, tzinfo=UTC)


def test_a_file_takes_its_clip_id_from_its_place_and_its_time_from_the_record():
    (rig := Rig()).file(meal(2))
    assert (rig.events[0].clip, rig.events[0].time.timestamp()) == ("0-0", rig.now)


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"])
def test_a_wrong_device_clock_changes_only_the_time_on_the_event(time):
    (rig := Rig()).file(meal(2), time=time)
    assert not rig.events[0].anomalous and rig.events[0].model_dump_json()


def test_a_sender_can_say_that_its_file_was_cut_short():
    (rig := Rig()).chunk(meal(2))
    rig.chunk(np.empty(0), 2 * RATE, last=1, cut_short=1)
    assert "corrupt" in rig.events[0].faults


def header(*likely):
    return st.sampled_from([str(value).encode() for value in likely * 4] + [None, b"\xff", b"-1"])


record_parts = st.tuples(
    st.sampled_from([b"a", b"a", b"a", b"b", None, b"\xff"]),
    st.one_of(st.binary(max_size=48), st.just(b"\x01\x7f\xff\xc3" * 3000), st.none()),
    st.fixed_dictionaries(
        {
            "encoding": header("s16le", "s24le", "f32le", "mulaw"),
            "clip": header("c", "d"),
            "rate": header(4000, 8000, 384000),
        },
        optional={
            "channels": header(1, 2),
            "offset": header(0, 1, 3000, 6000, 10**6, 10**13),
            "last": header(0, 1),
            "time": header("2027-01-01T00:00:00Z"),
        },
    ),
    st.floats(-1, 1e16),
)


@settings(max_examples=150)
@given(st.lists(record_parts, min_size=1, max_size=8))
def test_whatever_comes_each_clip_ends_in_an_event_or_a_rejection(parts):
    records = [
        Record(key, value, list(headers.items()), timestamp, Position(0, offset))
        for offset, (key, value, headers, timestamp) in enumerate(parts)
    ]
    (rig := Rig()).take(records)
    rig.wait(30)
    rejected = {rejection.record.first_offset for rejection in rig.rejections}
    reported = {event.device.encode() for event in rig.events}
    assert all(r.position.offset in rejected or r.key in reported for r in records if r.value)
    assert len({event.id for event in rig.events}) == len(rig.events)
    assert rig.analyser.open_clips == rig.judge.summary().open_clips == 0


def test_a_state_comes_back_as_it_was_packed():
    state = {"a": [np.arange(6, dtype="f2").reshape(2, 3), np.empty((0, 2))], "\0array": "text"}
    back = unpack(pack(state))
    assert back["\0array"] == "text"
    assert [(a.dtype, a.tolist()) for a in back["a"]] == [(a.dtype, a.tolist()) for a in state["a"]]


@pytest.mark.parametrize(
    "record", [b"", b"garbage", pack({"version": 2}), pack({"version": 1, "messages": [{}]})]
)
def test_a_foreign_record_in_the_log_is_told_apart(record):
    with pytest.raises(ValueError):
        decode(record)
