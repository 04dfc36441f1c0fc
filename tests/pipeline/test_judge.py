import copy
import dataclasses

import numpy as np
import pytest

from oddear.demo import sounds
from oddear.packing import pack
from oddear.pipeline.messages import (
    Accept,
    Forget,
    Freeze,
    Label,
    Mute,
    Position,
    Reset,
    Tick,
    decode,
)
from oddear.pipeline.parts import tracks_of
from rig import RATE, Rig, listener, meal

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def _settled():
    rig = Rig()
    for seed in range(130):
        rig.now += 5
        rig.file(meal(seed=seed))
    return rig


@pytest.fixture
def rig(_settled):
    """A group that has learned one bowl."""
    rig = copy.copy(_settled)
    rig.records, rig.log, rig.said = list(rig.records), list(rig.log), []
    rig.restart_analyser()
    rig.restart_judge()
    return rig


def whine(seconds, seed=500):
    tone = 0.03 * np.sin(2 * np.pi * 3100 * np.arange(seconds * RATE) / RATE)
    return meal(seconds, seed) + tone.astype("f4")


def story(alerts):
    return [(alert.kind, alert.state) for alert in alerts]


def test_warm_up_is_visible_and_over_within_five_minutes(_settled):
    events = _settled.events
    assert events[0].warming_up and events[0].score is None and events[0].windows[0].lof is None
    assert not any(event.warming_up or event.score is None for event in events[60:])
    assert not _settled.alerts


def test_an_odd_clip_says_when_and_why_and_takes_its_highest_window(rig):
    rig.file(np.concatenate([meal(4, seed=900), whine(1), meal(3, seed=901)]))
    [event] = rig.events
    assert event.anomalous and event.tail_probability < 0.01
    assert event.oddest.start_seconds <= 4 and event.oddest.end_seconds >= 5
    assert event.score == max(window.score for window in event.windows)
    assert "Hz is" in event.reasons[-1] and event.reasons[-1].startswith("0:0")
    for window in event.windows:
        assert window.score == pytest.approx(0.6 * window.hdbscan + 0.4 * window.lof, abs=1e-4)


def test_a_judge_restored_at_every_step_equals_a_fresh_fold_of_the_log(rig):
    sound = np.concatenate([meal(4), whine(6), meal(24, seed=7)])
    for at in range(0, len(sound), 2 * RATE):
        rig.stream(sound[at : at + 2 * RATE], at)
        rig.restart_judge()
    fresh = Rig().judge
    said = [
        s for n, record in enumerate(rig.log) for s in fresh.take(decode(record), Position(0, n))
    ]
    assert rig.alerts and said[-len(rig.said) :] == rig.said
    assert pack(fresh.state()) == pack(rig.judge.state())


def test_a_recreated_audio_topic_is_not_taken_for_a_replay(rig):
    first = rig.messages[0]
    rig.tell(first)
    assert not rig.events
    rig.tell(dataclasses.replace(first, origin="another topic id"))
    assert len(rig.events) == 1


def test_vectors_from_other_settings_are_never_mixed_in_until_a_reset(rig):
    before = rig.judge.summary().baselines
    rig.listener = listener(1, 1)
    rig.restart_analyser()
    rig.file(meal())
    assert rig.events[0].score is None and not rig.events[0].anomalous
    assert "window_seconds was 2 and is now 1" in rig.events[0].reasons[0]
    assert rig.judge.summary().baselines == before
    rig.tell(Reset())
    rig.file(meal())
    assert rig.events[1].warming_up and rig.judge.summary().models["window_seconds"] == "1"


def test_a_frozen_baseline_learns_nothing(rig):
    rows = rig.judge.summary().baselines["mix"].rows
    for frozen in True, False:
        rig.tell(Freeze(frozen))
        for seed in 900, 901, 902:
            rig.file(meal(seed=seed))
        assert (rig.judge.summary().baselines["mix"].rows == rows) is frozen


def test_labels_reach_the_baseline(rig):
    for seed in range(3):
        rig.file(whine(5, seed))
        event = rig.events[-1]
        rig.tell(
            Label(event.id, "bowl", "rare", event.models, tracks_of(event, rig.messages[130:]))
        )
    for seed in range(3, 6):
        rig.file(whine(5, seed))
    assert rig.events[0].anomalous and not any(event.anomalous for event in rig.events[3:])


def test_hum_from_the_start_is_listed_and_alerts_once_but_flags_nothing():
    rig = Rig()
    for seed in range(12):
        rig.now += 600
        rig.tell(Tick(rig.now))
        rig.file(sounds.with_hum(meal(seed=seed), RNG))
    assert all("hum" in event.faults and "hum" in event.standing for event in rig.events)
    assert not any(event.anomalous for event in rig.events)
    assert story(rig.alerts).count(("hum", "firing")) == 1


def test_new_hum_is_flagged_until_an_operator_accepts_it(rig):
    for seed in range(3):
        rig.file(sounds.with_hum(meal(seed=seed), RNG))
    assert all(event.anomalous and "hum" not in event.standing for event in rig.events)
    rig.tell(Accept("bowl"))
    rig.file(sounds.with_hum(meal(), RNG))
    assert not rig.events[-1].anomalous and "hum" in rig.events[-1].standing
    assert [alert.state for alert in rig.alerts if alert.kind == "hum"] == ["firing", "resolved"]


def test_silence_and_heavy_clipping_are_flagged_from_the_first_clip_on():
    rig = Rig()
    for _ in range(3):
        rig.file(sounds.dead(meal(), RNG), device="dead")
        rig.file(sounds.clipped(meal(), RNG), device="loud")
    assert all(event.anomalous for event in rig.events)


@pytest.mark.parametrize(
    ("kind", "sound"),
    [
        ("anomaly", whine(10)),
        ("hum", sounds.with_hum(meal(10), RNG)),
        ("clipped", sounds.clipped(meal(10), RNG)),
        ("silence", np.zeros(10 * RATE)),
    ],
)
def test_a_planted_fault_fires_within_ten_seconds_before_its_clip_ends(rig, kind, sound):
    rig.stream(sound, rig.stream(meal(8)))
    assert (kind, "firing") in story(rig.alerts) and not rig.events


def test_a_ten_minute_fault_is_one_incident_across_restarts(rig):
    at = 0
    for minute in range(10):
        at = rig.stream(whine(60, minute), at)
        rig.restart_judge()
    assert story(rig.alerts) == [("anomaly", "firing")]
    rig.stream(meal(90), at)
    firing, resolved = rig.alerts
    assert (resolved.id, resolved.state) == (firing.id, "resolved")
    assert firing.event == rig.events[0].id


def test_an_incident_resolves_when_its_device_falls_quiet(rig):
    rig.file(whine(5))
    rig.tell(Tick(rig.judge.due - 1))
    assert story(rig.alerts) == [("anomaly", "firing")]
    assert rig.judge.due < rig.now + 60
    rig.tell(Tick(rig.judge.due))
    assert story(rig.alerts)[1:] == [("anomaly", "resolved")]


def test_a_live_stream_that_stops_is_offline_until_it_sends_again():
    rig = Rig()
    at = rig.stream(meal(30))
    rig.wait(30)
    assert story(rig.alerts) == [("offline", "firing")]
    rig.stream(meal(3), at)
    rig.wait(30)
    assert [alert.state for alert in rig.alerts] == ["firing", "resolved", "firing"]


def test_a_finished_a_short_or_an_uploaded_stream_is_not_offline():
    rig = Rig()
    rig.chunk(np.empty(0), rig.stream(meal(31), device="finished"), device="finished", last=1)
    rig.stream(meal(10), device="short")
    for at in range(40):
        rig.chunk(meal(1, at), at * RATE, device="uploaded")
    rig.wait(30)
    assert "offline" not in {alert.kind for alert in rig.alerts}


def test_a_device_that_sends_now_and_then_is_offline_after_its_own_setting():
    (rig := Rig(absent_seconds=7200)).file(meal())
    assert rig.judge.due == rig.now + 7200
    rig.tell(Tick(rig.now + 7199))
    assert not rig.alerts
    rig.tell(Tick(rig.now + 7200), Tick(rig.now + 9000))
    assert story(rig.alerts) == [("offline", "firing")] and rig.judge.due is None
    rig.tell(Forget("bowl"))
    assert rig.alerts[-1].state == "resolved" and rig.judge.summary().devices == 0


@pytest.mark.parametrize("muted", ["bowl", None])
def test_a_mute_holds_an_alert_back_until_it_ends(rig, muted):
    rig.tell(Mute(muted, rig.now + 20))
    at = rig.stream(whine(18))
    assert not rig.alerts
    rig.stream(whine(5), at)
    assert story(rig.alerts) == [("anomaly", "firing")]


def test_past_the_limit_on_devices_the_longest_silent_is_reported_and_forgotten():
    rig = Rig(max_devices=2)
    for device in "abc":
        rig.chunk(meal(3), device=device)
    assert [(event.device, event.ending) for event in rig.events] == [("a", "evicted")]
    assert rig.judge.summary().devices == 2


@pytest.mark.parametrize("named", [False, True])
def test_an_open_clip_does_not_bring_the_old_models_back_after_a_reset(named):
    at = (rig := Rig()).stream(meal(5))
    rig.listener = listener(1, 1)
    rig.restart_analyser()
    rig.tell(Reset(rig.listener.models if named else {}))
    rig.stream(meal(5), at)
    assert rig.judge.summary().models["window_seconds"] == "1"


def test_a_broken_microphone_that_is_seldom_used_is_one_incident():
    rig = Rig()
    for clip in range(3):
        rig.chunk(np.empty(0), rig.stream(np.zeros(10 * RATE), clip=clip), clip=clip, last=1)
        rig.now += 3600
        rig.tell(Tick(rig.now))
    assert story(rig.alerts) == [("silence", "firing")]
    rig.file(meal())
    rig.tell(Tick(rig.judge.due))
    assert story(rig.alerts)[1:] == [("silence", "resolved")]


def test_a_device_that_once_streamed_is_not_offline_after_every_short_clip():
    (rig := Rig()).stream(meal(31))
    for clip in range(3):
        rig.wait(600)
        rig.chunk(meal(3), clip=clip)
    assert story(rig.alerts) == [("offline", "firing"), ("offline", "resolved")]


def test_a_channel_that_waits_its_turn_raises_no_alert_and_a_dead_one_does():
    rig, sound = Rig(), meal(30)
    turn = np.arange(len(sound)) // (10 * RATE) % 2
    at = rig.stream(np.column_stack([sound * turn, sound * (1 - turn)]))
    assert not rig.alerts
    rig.stream(np.column_stack([meal(90), np.zeros(90 * RATE)]), at)
    assert story(rig.alerts) == [("dead_channel", "firing")]
