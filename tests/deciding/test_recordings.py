"""Real audio through the real judge."""

import numpy as np
import pytest

from benchmarks import deciding_trials as trials
from benchmarks.deciding_rig import RATE, Group, mixed, scan
from benchmarks.deciding_trials import flagged, scored, shuffled
from oddear.pipeline.messages import Accept


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_clean_streams_are_flagged_at_about_the_set_rate(studio, rate):
    scenes = ["gear", "machine", "outdoor"]
    streams = [trials.clean_stream(studio, scenes, rate, seed)[0] for seed in range(2)]
    assert rate / 2 <= flagged([e for events in streams for e in scored(events)]) <= 2 * rate


def test_warm_up_ends_within_five_minutes_and_a_plain_fault_is_then_flagged(studio):
    sound, faulty = trials.gearbox(studio)
    events = Group().play(sound[:60] + faulty[:1])
    assert [event.warming_up for event in events] == [True] * 48 + [False] * 13
    assert [event.anomalous for event in events].index(True) == 60
    assert events[-1].tail_probability < 0.01
    assert "Hz" in events[-1].reasons[0]
    assert "outside every cluster" in events[-1].reasons[0]


@pytest.mark.parametrize(("gain_db", "spoiled"), [(0, 0), (6, 0), (0, 4)])
def test_a_lasting_fault_stays_flagged(studio, gain_db, spoiled):
    events = trials.lasting_fault(*trials.gearbox(studio, gain_db), spoiled)
    assert min(flagged(events[:12]), flagged(events), flagged(events[-12:])) >= 0.9


def test_a_lasting_fault_is_not_learned_until_an_operator_accepts_it(studio):
    sound, faulty = trials.gearbox(studio)
    group = Group()
    group.play(sound[:100])
    rows = group.summary.rows
    assert flagged(group.play(faulty[:20])) == 1
    assert group.summary.rows == rows
    group.tell(Accept("a"))
    assert flagged(group.play(faulty[20:])) <= 0.1
    assert flagged(group.play(faulty[:20] + sound[100:150])) <= 0.05


def test_a_slow_drift_raises_no_flood(studio):
    cuts = trials.drift(shuffled(studio.cuts("gear"), 0), 6, treble=True)
    assert flagged(scored(Group().play(studio.hear_all(cuts)))) <= 0.04


def test_a_device_in_another_room_settles_in(studio):
    events = trials.newcomer(studio, "machine", seed=0)
    assert events[0].anomalous
    assert "the device is new" in events[1].reasons[-1]
    assert flagged(events[2:60]) <= 0.07
    assert flagged(events[60:]) <= 0.1


def test_three_labels_silence_a_harmless_sound_and_no_other(studio):
    barks = studio.recordings("esc50/dog")[0]

    def pooled(labels):
        # One order is a matter of luck: refits differ between processors.
        runs = [trials.feedback(studio, barks, labels, seed) for seed in (1, 2, 3)]
        return ([event for run in runs for event in run[at]] for at in (0, 1))

    unlabelled, speech = pooled(labels=0)
    labelled, speech_after = pooled(labels=3)
    assert flagged(unlabelled) >= 0.9
    assert len(labelled) >= 8
    assert flagged(labelled) <= 0.1
    assert flagged(speech_after) >= flagged(speech) - 0.1 >= 0.7


def test_a_fault_in_a_live_stream_fires_within_ten_seconds_and_clean_audio_does_not(studio):
    speech = np.concatenate(studio.recordings("speech")[:5])
    talk = mixed(studio.recordings("gear")[10][13 * RATE :], speech, 0)
    for fault in studio.recordings("gear/faulty")[0], talk:
        seconds, false_alerts = trials.seconds_to_alert(studio, fault)
        assert 0 < seconds <= 10
        assert not false_alerts


@pytest.mark.parametrize("pets", [1, 4])
def test_chewing_at_half_or_twice_the_pace_is_caught(studio, pets):
    for events in trials.changed_pace(studio, pets, seed=0).values():
        assert flagged(events) >= 0.9


def test_a_scan_flags_the_plain_anomalies_among_a_tenth(studio):
    spoiled, rest = trials.spoiled_scan(studio, "gear", seed=0)
    assert np.mean(spoiled) >= 0.8
    assert np.mean(rest) <= 0.05


def test_a_scan_of_twenty_clips_finds_the_faulty_one_and_of_three_gives_no_score(studio):
    sound, faulty = trials.gearbox(studio)
    assert [verdict.odd for verdict in scan(faulty[:1] + sound[20:39])] == [True] + [False] * 19
    assert [verdict.score for verdict in scan(sound[:3])] == [None] * 3


def test_against_known_good_audio_even_a_folder_of_nothing_but_faults_is_flagged(studio):
    sound, faulty = trials.gearbox(studio)
    sound = shuffled(sound, 0)
    odd = [verdict.odd for verdict in scan(faulty + sound[:40], known_good=sound[40:])]
    assert all(odd[:60])
    assert sum(odd[60:]) <= 2
