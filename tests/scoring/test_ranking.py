import numpy as np
import pytest
import soundfile
from sklearn.metrics import roc_auc_score

from oddear.demo import sounds
from oddear.detect.ranking import rank
from oddear.detect.settings import DetectSettings


@pytest.fixture(scope="module")
def bangs(hear, bowl):
    rng = np.random.default_rng(3)
    return hear([sounds.with_bang(sounds.eating(bowl, rng), rng) for _ in range(3)], 80)


def joined(*heard):
    vectors = np.concatenate([views["texture"] for views, _ in heard])
    return {"texture": vectors}, np.concatenate([sources for _, sources in heard])


def peaks(scores):
    return scores.combined.reshape(-1, 4).max(axis=1)


@pytest.mark.parametrize("bank_size", [128, 4096])
def test_odd_clips_come_first_also_from_a_sampled_bank(meals, bangs, bank_size):
    scores, scorer, _ = rank(*joined(meals, bangs), DetectSettings(bank_size=bank_size))
    assert len(scorer) <= bank_size
    assert set(peaks(scores).argsort()[-3:]) == {80, 81, 82}


def test_against_a_baseline_even_a_folder_of_nothing_but_faults_is_odd(meals, bangs):
    scores, scorer, _ = rank(*bangs, DetectSettings(), baseline=meals)
    assert peaks(scores).min() > peaks(scorer.score(*meals)).max()


def test_vouched_sources_are_in_the_bank_and_barred_ones_are_not(meals, bangs):
    settings = DetectSettings(bank_size=128)
    _, scorer, _ = rank(*joined(meals, bangs), settings, vouched=[80], barred=range(40))
    assert scorer.sources[scorer.slots].min() >= 40
    assert scorer.sources[scorer.vouched].tolist() == [80] * 4


@pytest.fixture(scope="module")
def gear(shared):
    def clips(name):
        whole = (soundfile.read(path, dtype="float32")[0] for path in sorted(shared.glob(name)))
        return [c for x in whole for c in x[: len(x) // 80_000 * 80_000].reshape(-1, 80_000)]

    return clips("audio/gear/normal/*"), clips("audio/gear/faulty/*")


def test_a_real_fault_that_recurs_is_found_whatever_the_gain(hear, gear):
    rng = np.random.default_rng(0)
    clips = [clip * 10 ** rng.uniform(-0.3, 0.3) for clip in gear[0][:135] + gear[1][::4][:15]]
    scores, _, _ = rank(*hear(clips), DetectSettings())
    assert roc_auc_score(np.arange(150) >= 135, peaks(scores)) > 0.95


def test_speech_ten_decibels_under_a_real_machine_is_found(hear, gear, shared):
    clips = [clip.copy() for clip in gear[0][:100]]
    for clip, path in zip(clips[::10], sorted(shared.glob("audio/speech/*.flac")), strict=False):
        speech = soundfile.read(path, dtype="float32")[0][8000:32_000]
        clip[30_000:][: len(speech)] += speech * 0.316 * clip.std() / speech.std()
    scores, _, _ = rank(*hear(clips), DetectSettings())
    assert roc_auc_score(np.arange(100) % 10 == 0, peaks(scores)) > 0.95
