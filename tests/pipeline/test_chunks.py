import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddear.audio.cut import mix_down
from oddear.pipeline.messages import decode, joined
from oddear.pipeline.parts import tracks_of
from rig import RATE, Rig, as_file, listener, meal


def spans(items):
    return [(item.start_seconds, item.end_seconds) for item in items]


def heard(event):
    return event.model_dump(exclude={"id", "audio", "analysis"})


@given(
    rate=st.sampled_from([8000, 11025, 16000, 44100]),
    channels=st.integers(1, 3),
    seconds=st.floats(0.01, 5),
    grid=st.sampled_from([(2, 1), (1.5, 0.4)]),
    cuts=st.lists(st.floats(0, 1), max_size=12),
)
def test_how_a_clip_was_chunked_never_changes_its_windows(rate, channels, seconds, grid, cuts):
    samples = np.random.default_rng(0).normal(0, 0.1, (round(seconds * rate), channels))
    whole, chunked = Rig(listener(*grid)), Rig(listener(*grid))
    whole.put(as_file(samples.astype("f4"), rate), clip="meal")
    edges = sorted({0, len(samples), *(round(cut * len(samples)) for cut in cuts)})
    for start, end in itertools.pairwise(edges):
        chunked.chunk(samples[start:end], start, rate=rate, last=int(end == len(samples)))

    [one], [other] = whole.events, chunked.events
    assert heard(one) == heard(other)
    vectors = [joined(m.tracks for m in rig.messages)["mix"]["texture"] for rig in (whole, chunked)]
    np.testing.assert_array_equal(*vectors)


def test_the_tail_of_a_clip_is_judged():
    (rig := Rig()).file(meal(3.5))
    assert spans(rig.events[0].windows) == [(0, 2), (1, 3), (1.5, 3.5)]
    assert spans(rig.events[0].seconds) == [(0, 1), (1, 2), (2, 3), (3, 3.5)]


@pytest.mark.parametrize("seconds", [0.05, 0.3, 1, 1.7, 2.01])
def test_a_short_clip_is_judged_and_its_padding_is_no_fault(seconds):
    (rig := Rig()).file(meal(seconds))
    [event] = rig.events
    assert event.windows[-1].end_seconds == seconds
    assert not event.anomalous
    assert not {"dropout", "silence", "clipped", "clicks"} & set(event.faults)


def test_a_long_clip_is_reported_in_parts_and_loses_no_window_at_a_cut():
    (rig := Rig()).stream(meal(65))
    assert spans(rig.events) == [(0, 30), (30, 60)]
    rig.chunk(np.empty(0), 65 * RATE, last=1)
    assert [event.ending for event in rig.events] == ["part", "part", "last"]
    windows = spans(window for event in rig.events for window in event.windows)
    assert windows == [(start, start + 2) for start in range(64)]


def test_an_event_says_where_its_audio_and_its_vectors_are():
    (rig := Rig()).stream(meal(62))
    event = rig.events[1]
    assert (event.audio.first_offset, event.audio.last_offset) == (28, 59)
    records = rig.log[event.analysis.first_offset : event.analysis.last_offset + 1]
    found = tracks_of(event, [message for record in records * 2 for message in decode(record)])
    every = joined(message.tracks for message in rig.messages)
    np.testing.assert_array_equal(found["mix"]["texture"], every["mix"]["texture"][29:59])


def test_channels_in_opposite_phase_do_not_cancel():
    sound = meal(3)
    (rig := Rig()).file(np.column_stack([sound, -sound]))
    assert "silence" not in rig.events[0].faults
    np.testing.assert_allclose(mix_down(np.column_stack([sound, -sound])), sound)


def test_samples_that_are_not_numbers_are_corrupt_and_give_finite_vectors():
    sound = meal(3)
    sound[[100, 20_000, 30_000]] = np.nan, np.inf, 3e38
    (rig := Rig()).file(sound)
    assert rig.events[0].anomalous and "corrupt" in rig.events[0].faults
    assert np.isfinite(rig.messages[0].tracks["mix"]["texture"]).all()


def send(pieces, sound):
    rig = Rig()
    for start, end in pieces:
        rig.chunk(sound[int(start * RATE) : int(end * RATE)], int(start * RATE), last=int(end == 5))
    rig.wait(30)
    return rig


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, 2), (0, 2), (2, 5)],
        [(0, 1), (1, 4), (0, 1), (1, 4), (4, 5)],
        [(0, 2), (1.5, 3.5), (3, 5)],
        [(0, 2), (2, 5), (2, 5)],
        [(0, 2), (2, 4), (4, 5), (2, 4)],
    ],
)
def test_repeated_and_overlapping_chunks_change_nothing(pieces):
    rig = send(pieces, meal())
    assert [heard(event) for event in rig.events] == [heard(send([(0, 5)], meal()).events[0])]
    assert not rig.rejections


@pytest.mark.parametrize(
    ("pieces", "gap"), [([(0, 2), (2.5, 5)], (2, 2.5)), ([(0.25, 5)], (0, 0.25))]
)
def test_a_missing_chunk_is_a_dropout_of_known_length(pieces, gap):
    [event] = send(pieces, meal()).events
    assert event.anomalous and "dropout" in event.faults
    assert spans(event.gaps) == [gap]
    assert f"{gap[1] - gap[0]} s of audio never arrived" in event.reasons[-1]


@pytest.mark.parametrize("pieces", [[(0, 1), (2, 3), (1, 2), (3, 5)], [(1, 2), (0, 1), (2, 5)]])
def test_a_late_chunk_is_rejected_and_its_place_stays_a_dropout(pieces):
    rig = send(pieces, meal())
    assert [rejection.cause for rejection in rig.rejections] == ["late"]
    assert [len(event.gaps) for event in rig.events] == [1]


def test_a_clip_that_never_ends_is_reported_after_the_idle_timeout_and_may_go_on():
    rig, sound = Rig(), meal(6)
    rig.chunk(sound[:8000])
    rig.file(meal(), device="other")
    rig.wait(29)
    assert len(rig.events) == 1
    rig.wait(1)
    assert rig.analyser.needed() == {}
    rig.chunk(sound[8000:], 8000, last=1)
    first, second = rig.events[1:]
    assert (first.ending, spans([first, second])) == ("timeout", [(0, 0.5), (0.5, 6)])
    assert first.id != second.id and not second.gaps


def test_a_backlog_is_not_an_idle_clip():
    rig, sound = Rig(), meal()
    rig.chunk(sound[:RATE])
    rig.now += 3600
    rig.chunk(sound[RATE:], RATE, last=1)
    assert [(event.ending, event.gaps) for event in rig.events] == [("last", [])]


def test_a_reused_clip_id_is_a_new_clip():
    rig = Rig()
    rig.chunk(meal(3, seed=1))
    rig.chunk(meal(4, seed=2), last=1)
    rig.chunk(meal(4, seed=2), last=1)
    assert [(e.ending, e.end_seconds) for e in rig.events] == [
        ("replaced", 3),
        ("last", 4),
        ("last", 4),
    ]
    assert len({event.id for event in rig.events}) == 3


@pytest.mark.parametrize("ending", ["last", "timeout"])
@pytest.mark.parametrize(("seconds", "again_from"), [(5, 1), (40, 0.5)])
def test_a_reused_clip_id_is_a_new_clip_even_without_its_first_chunk(ending, seconds, again_from):
    rig = Rig()
    end = rig.stream(meal(seconds, seed=1))
    if ending == "last":
        rig.chunk(np.empty(0), end, last=1)
    rig.wait(30)
    before = len(rig.events)
    rig.chunk(np.empty(0), rig.stream(meal(3, seed=2), int(again_from * RATE)), last=1)
    assert spans(rig.events[before:]) == [(again_from, again_from + 3)]


def test_a_change_of_rate_ends_one_event_and_begins_another():
    rig = Rig()
    rig.chunk(meal(3))
    rig.chunk(meal(1), 3 * RATE, rate=8000, last=1)
    assert [(event.ending, event.gaps) for event in rig.events] == [("replaced", []), ("last", [])]


def test_one_wild_offset_does_not_silence_the_chunks_after_it():
    rig, sound = Rig(), meal()
    rig.chunk(sound[:RATE])
    rig.chunk(sound[:RATE], 10**12)
    rig.chunk(sound[RATE:], RATE, last=1)
    assert spans(rig.events)[-1] == (1, 5)


def test_a_shredded_clip_gives_an_event_of_bounded_size():
    rig, sound = Rig(), meal(1)
    for index in range(300):
        rig.chunk(sound[:40], index * 80)
    rig.wait(30)
    assert len(rig.events[0].model_dump_json()) < 100_000


@pytest.mark.parametrize(
    ("limit", "kept"), [({"max_open_clips": 3}, 3), ({"max_open_megabytes": 1}, 8)]
)
def test_past_a_limit_the_longest_idle_clip_is_ended_and_still_reported(limit, kept):
    rig = Rig(**limit)
    for device in range(10):
        rig.chunk(meal(3), device=str(device))
    assert rig.analyser.open_clips == kept
    assert [(e.device, e.ending) for e in rig.events] == [
        (str(d), "evicted") for d in range(10 - kept)
    ]


def test_an_endless_stream_holds_back_only_its_last_two_seconds():
    (rig := Rig()).stream(meal(40))
    assert rig.analyser.needed() == {0: 38}


def test_every_piece_fits_a_record_at_the_smallest_hop():
    (rig := Rig(listener(2, 0.1))).file(meal(20))
    assert max(len(piece.windows) for piece in rig.messages) <= 32
    assert len(rig.events[0].windows) == 181


@given(
    steps=st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from([0.1, 0.7, 1, 2.6]), st.integers(0, 9)),
        min_size=1,
        max_size=20,
    ),
    data=st.data(),
)
def test_a_replay_from_any_commit_gives_the_same_events_once(steps, data):
    steady, sound, offsets, commits = Rig(), meal(60), {}, [0]
    for device, seconds, luck in steps:
        clip, at = offsets.get(device, (0, 0))
        at += 800 * (luck == 1)
        end = at + int(seconds * RATE)
        steady.chunk(sound[at:end], at, device=str(device), clip=clip, last=int(luck == 0))
        offsets[device] = (clip + 1, 0) if luck == 0 else (clip, end)
        commits.append(steady.analyser.needed().get(0, len(steady.records)))
    steady.wait(30)

    crashing, crash = Rig(), data.draw(st.integers(0, len(steps)))
    crashing.take(steady.records[:crash])
    crashing.restart_analyser()
    crashing.restart_judge()
    crashing.take(steady.records[commits[data.draw(st.integers(0, crash))] :])
    crashing.wait(30)
    assert [(e.id, heard(e)) for e in crashing.events] == [(e.id, heard(e)) for e in steady.events]
    assert not crashing.rejections


def test_a_repeated_chunk_of_many_seconds_is_heard_once():
    rig, sound = Rig(), meal(20)
    for start in 0, 0, 10, 10:
        rig.chunk(sound[start * RATE :][: 10 * RATE], start * RATE)
    rig.wait(30)
    assert spans(rig.events) == [(0, 20)]


def test_a_device_that_reboots_with_the_same_id_and_opening_is_heard():
    rig = Rig()
    for seed, seconds in (1, 40), (2, 5):
        rig.chunk(np.zeros(1600))
        rig.stream(meal(seconds, seed), 1600)
    rig.wait(30)
    assert spans(rig.events) == [(0, 30), (30, 40.1), (0.1, 5.1)]


def test_repeats_alone_do_not_keep_a_clip_open():
    rig = Rig()
    for _ in range(3):
        rig.chunk(np.zeros(1600))
        rig.wait(10)
    assert [event.ending for event in rig.events] == ["timeout"]


def test_a_stream_may_be_joined_anywhere_in_chunks_of_any_size():
    rig, sound = Rig(), meal(3)
    for at in range(0, len(sound), 1600):
        rig.chunk(sound[at : at + 1600], 3600 * RATE + at)
    rig.wait(30)
    assert [(event.part, event.gaps) for event in rig.events] == [(120, [])]
