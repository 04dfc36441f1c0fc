import numpy as np
import pytest
from scipy.stats import genpareto

from oddear.detect.calibration import Calibration
from oddear.detect.tail import Tail
from oddear.packing import pack, unpack

SHAPES = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "heavy": lambda rng, n: rng.lognormal(0, 0.6, n),
}


def clip(rng, windows=4, shape="exponential", kinship=0.5):
    """Windows overlap their neighbours, and share `kinship` of their score with the whole clip."""
    draws = SHAPES[shape](rng, windows + 2)
    return kinship * draws[0] + (1 - kinship) * (draws[1:-1] + draws[2:])


def follow(clips):
    """The tail probability of each clip after the first 48."""
    calibration, found = Calibration.of(dict(enumerate(clips[:48]))), []
    for source, scores in enumerate(clips[48:], 48):
        found.append(calibration.probability(scores))
        calibration.offer(source, scores, found[-1])
    return np.array(found)


@pytest.mark.parametrize("shape", [0, 0.2])
def test_the_tail_agrees_with_the_distribution_that_it_was_drawn_from(shape):
    truth = genpareto(shape)
    tail = Tail.fit(truth.rvs(8000, random_state=0))
    for probability in 0.5, 0.05, 0.01, 0.001:
        assert tail.probability(truth.isf(probability)) == pytest.approx(probability, rel=0.5)
    assert tail.probability(tail.level(1e-5)) == pytest.approx(1e-5)


def test_a_small_sample_reaches_far_beyond_its_maximum_and_errs_on_the_quiet_side():
    rng = np.random.default_rng(0)
    levels = [Tail.fit(rng.exponential(size=40)).level(0.001) for _ in range(2000)]
    assert 0.0002 < np.exp(-np.array(levels)).mean() < 0.001


@pytest.mark.parametrize("shape", SHAPES)
def test_the_realised_rate_is_within_a_factor_of_two_whatever_the_scale(shape):
    rng = np.random.default_rng(1)
    found = follow([100 + 7 * clip(rng, shape=shape) for _ in range(6000)])[252:]
    for rate in 0.01, 0.05:
        assert rate / 2 < np.mean(found < rate) < 2 * rate


@pytest.mark.parametrize("kinship", [0, 0.7])
def test_long_clips_are_flagged_about_as_often_as_set_like_short_ones(kinship):
    rng = np.random.default_rng(2)
    lengths = rng.choice([1, 4, 29], 4000)
    found = follow([clip(rng, length, kinship=kinship) for length in lengths])
    short, long = (np.mean(found[lengths[48:] == length] < 0.05) for length in (4, 29))
    assert 0.025 < long < 0.065
    assert 0.025 < short < 0.1


def test_a_fault_in_every_fifth_clip_does_not_lift_the_threshold():
    rng = np.random.default_rng(3)
    faulty = (np.arange(2048) % 5 == 0) & (np.arange(2048) >= 48)
    found = follow(
        [clip(rng) + fault * np.array([0, rng.uniform(7, 14), 0, 0]) for fault in faulty]
    )
    assert np.mean(found[faulty[48:]][-100:] < 0.01) > 0.9


def test_a_tenth_of_anomalies_does_not_hide_itself():
    rng = np.random.default_rng(4)
    clips = [clip(rng) + (at < 20) * np.array([0, rng.uniform(7, 14), 0, 0]) for at in range(200)]
    calibration = Calibration.of(dict(enumerate(clips)))
    odd = np.array([calibration.probability(scores) < 0.01 for scores in clips])
    assert odd[:20].mean() >= 0.9
    assert odd[20:].mean() <= 0.02


def test_equal_scores_are_ordinary_and_survive_a_snapshot():
    calibration = Calibration.of(dict.fromkeys(range(50), np.zeros(4)))
    restored = Calibration.restore(unpack(pack(calibration.state())))
    assert restored.probability(np.zeros(4)) > 0.3
    assert 0 < restored.probability(np.full(4, 50.0)) < 1e-6
