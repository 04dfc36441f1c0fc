import json

import numpy as np
import pytest

from oddear.health.faults import HEAD_FAULTS
from oddear.health.readings import READINGS
from oddear.health.standing import Standing
from oddear.health.verdict import faults_by_second, find_faults

SURE, FAINT = 0.9999, 0.7
CAN_STAND = ["dc_offset", "hum", "bandwidth_loss", "hiss", "clicks"]


def clip(seconds=5, **columns):
    values = dict.fromkeys(HEAD_FAULTS, 0.001) | {"level_db": -30} | columns
    readings = np.zeros((seconds, len(READINGS)), np.float32)
    for name, value in values.items():
        readings[:, READINGS.index(name)] = value
    return readings


def findings(readings):
    return find_faults(readings, np.arange(len(readings))[:, None] + np.array([0.0, 1]))


def hear(standing, *clips):
    """The flagged faults of each clip."""
    flagged = []
    for readings in clips:
        found = findings(readings)
        flagged.append([finding.fault for finding in standing.flagged(found)])
        standing.learn(found, readings, len(readings))
    return flagged


def during(seconds, where, probability=SURE):
    values = np.full(seconds, 0.001)
    values[where] = probability
    return values


@pytest.mark.parametrize("fault", HEAD_FAULTS)
def test_one_doubtful_second_in_thirty_is_no_finding(fault):
    readings = clip(30, **{fault: during(30, 11, 0.97)})
    assert findings(readings) == []
    assert faults_by_second(readings)[10:13] == [[], [fault], []]


@pytest.mark.parametrize("fault", HEAD_FAULTS)
def test_a_lone_second_is_judged_at_one_half(fault):
    assert [finding.fault for finding in findings(clip(1, **{fault: 0.51}))] == [fault]
    assert findings(clip(1, **{fault: 0.49})) == []


def test_one_certain_dropout_in_thirty_seconds_is_found_where_it_is():
    (finding,) = findings(clip(30, dropout=during(30, 17)))
    assert (finding.fault, finding.start_seconds, finding.seconds) == ("dropout", 17, 1)


def test_a_finding_says_how_much_of_the_clip_had_it():
    (finding,) = findings(clip(hum=during(5, slice(1, 5))))
    assert finding.text == "mains hum in 4 of 5 s"


def test_silence_needs_the_whole_clip():
    assert [finding.fault for finding in findings(clip(level_db=-95))] == ["silence"]
    assert findings(clip(level_db=[-95, -95, -40, -95, -95])) == []


def test_two_sides_of_a_call_taking_turns_are_no_dead_channel():
    assert findings(clip(6, dead_channels=[1, 1, 1, 2, 2, 2])) == []
    assert [finding.text for finding in findings(clip(dead_channels=2))] == ["channel 2 is dead"]


@pytest.mark.parametrize("fault", CAN_STAND)
def test_a_fault_from_the_start_stands(fault):
    standing, faulty = Standing(), clip(**{fault: SURE})
    assert not any(hear(standing, *[faulty, faulty, clip()] * 20))
    assert standing.conditions == [fault]


@pytest.mark.parametrize("fault", HEAD_FAULTS)
@pytest.mark.parametrize("healthy", [1, 50])
def test_a_new_fault_is_flagged_at_once_and_for_good(fault, healthy):
    standing = Standing()
    hear(standing, *[clip()] * healthy)
    assert hear(standing, *[clip(**{fault: SURE})] * 100) == [[fault]] * 100
    assert standing.conditions == []


@pytest.mark.parametrize("columns", [{"clipped": SURE}, {"dropout": SURE}, {"dead_channels": 1}])
def test_lost_audio_stands_only_once_accepted(columns):
    standing = Standing()
    assert all(hear(standing, *[clip(**columns)] * 3))
    standing.accept()
    assert not any(hear(standing, clip(**columns)))


def test_accepting_excuses_only_what_the_device_has_now():
    standing = Standing()
    hear(standing, clip(), clip(hiss=SURE), clip(hum=SURE))
    standing.accept()
    assert hear(standing, clip(hum=SURE, hiss=SURE)) == [["hiss"]]


@pytest.mark.parametrize(
    "columns", [{"level_db": -140}, {"clipped": SURE, "peak_share": 0.3}, {"corrupt": 1}]
)
def test_severe_faults_are_flagged_whatever_was_accepted(columns):
    standing = Standing()
    hear(standing, clip(clipped=SURE))
    standing.accept()
    for _ in range(3):
        assert all(hear(standing, clip(**columns)))
        standing.accept()


def test_a_borderline_fault_that_comes_and_goes_stands_until_it_is_much_clearer():
    standing = Standing()
    assert not any(hear(standing, clip(), clip(hum=0.98), *[clip(), clip(hum=0.995)] * 20))
    assert standing.conditions == ["hum"]
    assert all(hear(standing, *[clip(hum=1.0)] * 5))
    assert standing.conditions == []


def test_a_plain_fault_that_comes_and_goes_is_flagged_every_time():
    assert hear(Standing(), *[clip(), clip(hum=SURE)] * 10) == [[], ["hum"]] * 10


def test_a_faint_new_fault_is_flagged_once_it_lasts():
    standing = Standing()
    hear(standing, *[clip()] * 20)
    flagged = hear(standing, *[clip(hum=FAINT)] * 10)
    assert not flagged[0]
    assert all(flagged[5:])


def test_hum_that_begins_within_the_first_part_is_new():
    begins = clip(30, hum=during(30, slice(15, 30)))
    assert hear(Standing(), begins, clip(30, hum=SURE)) == [["hum"], ["hum"]]


def test_a_silent_first_clip_does_not_make_the_hum_after_it_new():
    assert hear(Standing(), clip(level_db=-140), clip(hum=SURE)) == [["silence"], []]


def test_a_restored_device_goes_on_as_the_original_would():
    rng = np.random.default_rng(0)
    clips = [
        clip(**{fault: rng.choice([0.001, 0.001, FAINT, SURE]) for fault in HEAD_FAULTS})
        for _ in range(40)
    ]
    expected, standing = hear(Standing(), *clips), Standing()
    for readings, flagged in zip(clips, expected, strict=True):
        standing = Standing.restore(json.loads(json.dumps(standing.state())))
        assert hear(standing, readings) == [flagged]
