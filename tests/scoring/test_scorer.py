from dataclasses import astuple

import numpy as np
import pytest

from oddear.demo import sounds
from oddear.detect.clusters import refit
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.errors import OddearError

SETTINGS = DetectSettings(bank_size=512)


def take(heard, rows):
    return {name: vectors[rows] for name, vectors in heard[0].items()}, heard[1][rows]


def peaks(scorer, heard, detector="combined"):
    return getattr(scorer.score(*heard), detector).reshape(-1, 4).max(axis=1)


def assert_same(one, other):
    for a, b in zip(astuple(one), astuple(other), strict=True):
        np.testing.assert_array_equal(a, b)


def with_model(heard):
    signed = np.random.default_rng(0).normal(size=(len(heard[1]), 50))
    return heard[0] | {"model": signed}, heard[1]


@pytest.fixture
def scorer(meals):
    return Scorer.filled(SETTINGS, *meals)


@pytest.fixture
def eat(bowl):
    rng = np.random.default_rng(2)

    def eat(count, change=lambda clip, rng: clip, **options):
        return [change(sounds.eating(bowl, rng, **options), rng) for _ in range(count)]

    return eat


def whirring(clip, rng):
    return clip + np.float32(0.03) * rng.standard_normal(len(clip), np.float32)


def test_both_detectors_share_one_scale(scorer, meals):
    scores = scorer.score(*meals)
    for values in scores.lof, scores.hdbscan:
        np.testing.assert_allclose(np.quantile(values, [0.5, 0.85]), [0, 1], atol=0.25)
    np.testing.assert_allclose(scores.combined, 0.4 * scores.lof + 0.6 * scores.hdbscan)


@pytest.mark.parametrize("pace", [0.5, 2])
def test_chewing_at_half_or_twice_the_pace_outscores_every_usual_clip(scorer, hear, eat, pace):
    usual = peaks(scorer, hear(eat(30), 100))
    assert peaks(scorer, hear(eat(8, pace=pace), 200)).min() > usual.max()


@pytest.mark.parametrize("gain", [0.5, 2])
def test_six_decibels_of_gain_hardly_move_a_score(scorer, hear, eat, gain):
    clips = eat(8)
    changed = peaks(scorer, hear([clip * gain for clip in clips], 100))
    np.testing.assert_allclose(changed, peaks(scorer, hear(clips, 100)), atol=0.2)


def test_batches_change_nothing(meals):
    heard = with_model(meals)
    together, apart = Scorer(SETTINGS), Scorer(SETTINGS)
    together.insert(*take(heard, slice(200)))
    for at in range(0, 200, 4):
        apart.score(*take(heard, slice(at, at + 8)))
        for row in range(at, at + 4):
            apart.insert(*take(heard, [row]))
    assert_same(together.score(*heard), apart.score(*heard))
    singly = [apart.score(*take(heard, [row])).combined[0] for row in range(190, 230)]
    assert singly == together.score(*heard).combined[190:230].tolist()


def test_a_restored_scorer_carries_on_identically(meals):
    heard = with_model(meals)
    scorer = Scorer(SETTINGS)
    scorer.insert(*take(heard, slice(200)))
    job = scorer.refit_job()
    scorer.vouch(np.arange(20))
    scorer.evict(np.arange(10, 200, 3))
    restored = Scorer.restore(SETTINGS, scorer.state())
    assert_same(scorer.score(*heard), restored.score(*heard))
    result = refit(job)
    for one in scorer, restored:
        one.insert(*take(heard, slice(200, 300)))
        one.evict(one.slots[::2])
        one.apply_refit(job, result)
    assert_same(scorer.score(*heard), restored.score(*heard))


def test_a_bank_can_be_restored_with_another_k_and_more_room(scorer, meals):
    wider = DetectSettings(bank_size=600, neighbours=4)
    restored = Scorer.restore(wider, scorer.state())
    assert_same(restored.score(*meals), Scorer.filled(wider, *meals).score(*meals))


def test_a_state_of_another_format_is_refused(scorer):
    with pytest.raises(OddearError, match="format 99"):
        Scorer.restore(SETTINGS, scorer.state() | {"version": 99})


def test_a_full_bank_refuses_more_and_is_unharmed(scorer, meals):
    before = scorer.score(*meals)
    with pytest.raises(ValueError, match="room for 192"):
        scorer.insert(*meals)
    assert_same(before, scorer.score(*meals))


@pytest.mark.parametrize("rows", [0, 1, 4, 5, 9])
def test_a_nearly_empty_bank_gives_finite_scores(meals, rows):
    scorer = Scorer(SETTINGS)
    scorer.insert(*take(meals, slice(rows)))
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    scorer = Scorer.restore(SETTINGS, scorer.state())
    assert np.isfinite(scorer.score(*meals).combined).all()


@pytest.mark.parametrize("gain", [0, 1])
def test_a_thousand_identical_windows_are_ordinary_and_another_sound_is_not(hear, eat, gain):
    clip = eat(1, seconds=2)[0] * gain
    vector = hear([clip])[0]["texture"]
    scorer = Scorer.filled(DetectSettings(), {"texture": vector.repeat(1000, 0)}, np.arange(1000))
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    assert np.abs(scorer.score(*hear([clip, clip * 1.01], -2)).combined).max() < 1
    assert 5 < peaks(scorer, hear(eat(1, sounds.with_tone), -1))[0] < 1000


def test_vectors_that_are_not_finite_do_not_spoil_the_bank(meals):
    heard = with_model(meals)
    heard[0]["model"][:3] = [[np.nan], [np.inf], [0]]
    assert np.isfinite(Scorer.filled(SETTINGS, *heard).score(*heard).combined).all()


def test_a_small_cluster_is_odd_until_it_is_vouched_for(scorer, hear, eat):
    slots = scorer.insert(*hear(eat(6, whirring), 100))
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    fresh = hear(eat(6, whirring), 200)
    assert np.median(scorer.score(*fresh).lof) < 2
    assert np.median(scorer.score(*fresh).hdbscan) > 5
    scorer.vouch(slots)
    assert np.median(scorer.score(*fresh).hdbscan) < 2


@pytest.mark.parametrize("clips", [1, 3])
def test_a_vouched_sound_is_normal_at_once_and_excuses_no_other(scorer, hear, eat, clips):
    fresh, bangs = hear(eat(6, whirring), 200), hear(eat(4, sounds.with_bang), 300)
    before = peaks(scorer, bangs)
    assert peaks(scorer, fresh).min() > 10
    scorer.vouch(scorer.insert(*hear(eat(clips, whirring), 100)))
    scores = scorer.score(*fresh)
    assert max(np.median(scores.lof), np.median(scores.hdbscan)) < 2
    assert (peaks(scorer, bangs) > 0.8 * before).all()


def test_rows_that_arrive_during_a_refit_join_their_sounds_cluster(scorer, hear, eat):
    old = scorer.insert(*hear(eat(8, whirring), 100))
    job = scorer.refit_job()
    scorer.evict(np.arange(8))
    new = scorer.insert(*hear(eat(2, whirring), 200))
    result = refit(job)
    scorer.apply_refit(job, result)
    assert new.tolist() == list(range(8))
    assert set(scorer.clusters[new]) == set(scorer.clusters[old]) != {result["labels"][0]}


def test_a_refit_is_seeded_and_maps_like_sounds_together(scorer, hear, eat):
    odd = scorer.insert(*hear(eat(10, whirring), 100))
    job = scorer.refit_job()
    result, again = refit(job), refit(job)
    np.testing.assert_equal(result, again)
    gaps = np.linalg.norm(result["map"][odd, None] - result["map"], axis=-1)
    assert np.isin(gaps.argsort(axis=1)[:, :10], odd).all()
