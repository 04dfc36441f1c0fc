import re

import numpy as np
import pytest

from oddear.demo import sounds
from oddear.embed.texture import Texture, describe_difference
from oddear.embed.texture_foreground import listen, relief
from oddear.embed.texture_parts import DIMENSIONS, Parts
from oddear.embed.texture_spectrum import spectrogram

RATE = 16_000
TIME = np.arange(2 * RATE) / RATE


def embed(windows):
    return Texture().embed(np.array(windows, np.float32)).vectors


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, (count, 2 * RATE))


def boosted(window, low_hz, high_hz, db):
    hz = np.fft.rfftfreq(len(window), 1 / RATE)
    return np.fft.irfft(np.fft.rfft(window) * 10 ** (db / 20 * ((low_hz < hz) & (hz < high_hz))))


def describe(window, usual=None):
    usual = embed(noise(10) if usual is None else usual).astype(np.float16)
    return describe_difference(embed([window])[0].astype(np.float16), usual)


@pytest.mark.parametrize("samples", [8000, 12_345, 32_000, 160_000])
def test_any_window_gives_a_vector_that_fits_float16(samples):
    rng = np.random.default_rng(0)
    click = np.arange(samples) == 4000
    hard = [np.zeros(samples), np.ones(samples), click, rng.choice([-1, 1], samples)]
    vectors = embed([*hard, rng.normal(0, 1e-9, samples), rng.normal(0, 32_768, samples)])
    assert vectors.shape == (6, DIMENSIONS)
    assert np.isfinite(vectors.astype(np.float16)).all()


def test_a_vector_does_not_depend_on_its_batch():
    windows = noise(11)
    np.testing.assert_array_equal(embed(windows), [embed([window])[0] for window in windows])


def test_gain_changes_only_the_level():
    quiet, loud = embed(noise(1) * [[1], [10]])
    assert loud[0] - quiet[0] == pytest.approx(20, abs=0.01)
    np.testing.assert_allclose(loud[1:], quiet[1:], atol=0.01)


def test_the_lines_add_up_to_the_power():
    assert spectrogram(noise(1)[0]).sum(axis=1).mean() == pytest.approx(0.02**2, rel=0.03)


def test_the_network_hears_a_faint_cry_and_not_plain_noise():
    phase = 2 * np.pi * (400 * TIME + 60 * TIME**2)
    cry = sum(np.sin(k * phase) for k in range(1, 5)) * (np.abs(TIME - 1) < 0.3) * 0.0045
    assert Parts.of(embed(noise(5) + cry)).salience.min() > 2
    assert Parts.of(embed(noise(5))).salience.max() < 0


@pytest.mark.torch
def test_the_recipe_trains_a_network_that_numpy_runs_alike(monkeypatch):
    import torch

    from models.foreground import train

    rng = np.random.default_rng(0)
    network = train.train(rng, train.synthesise(rng, 2), steps=3)
    weights = {name: array.astype(np.float32) for name, array in network.arrays().items()}
    monkeypatch.setattr("oddear.embed.texture_foreground._weights", lambda: weights)
    power = spectrogram((noise(3) * (1.1 + np.sin(TIME * [[3], [9], [30]]))).astype(np.float32))
    expected = network(torch.from_numpy(relief(power)))[0][:, :1].detach().numpy()
    np.testing.assert_allclose(listen(power)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("db", "way"), [(14, "louder"), (-10, "quieter")])
def test_a_changed_band_is_named_with_its_size(db, way):
    (words,) = describe(boosted(noise(1, 1)[0], 2000, 3500, db))
    assert words == f"2.0–3.5 kHz is {abs(db)} dB {way} than usual"


def test_a_band_is_told_apart_from_a_change_of_gain():
    assert describe(4 * boosted(noise(1, 1)[0], 4000, 6000, 9)) == [
        "the whole sound is 12 dB louder than usual",
        "4.0–6.0 kHz is 9 dB louder on top of that",
    ]


def test_a_short_beep_is_placed():
    beep = 0.01 * np.sin(2 * np.pi * 700 * TIME) * (np.abs(TIME - 1) < 0.06)
    low, high = re.match(r"(\d+)–(\d+) Hz is .*louder", describe(noise(1, 1)[0] + beep)[0]).groups()
    assert 600 < int(low) < 700 < int(high) < 800


def test_a_rattle_is_named_with_its_rate():
    (words,) = describe(noise(1, 1)[0] * (1 + 0.3 * np.sin(2 * np.pi * 50 * TIME)))
    assert 44 < int(re.search(r"rattles about (\d+) times", words)[1]) < 56


@pytest.mark.parametrize(("pace", "way"), [(0.5, "slower"), (2, "faster"), (1, "")])
def test_a_change_of_pace_is_named(bowl, pace, way):
    rng = np.random.default_rng(0)
    usual = [sounds.eating(bowl, rng, 2) for _ in range(10)]
    said = [" ".join(describe(sounds.eating(bowl, rng, 2, pace), usual)) for _ in range(10)]
    assert sum(f"the rhythm is {way}" in words for words in said) in ((9, 10) if way else (0,))


def test_nothing_is_said_of_a_usual_window_or_without_usual_ones():
    assert [describe(window) for window in noise(10, 1)] == [[]] * 10
    assert describe_difference(embed(noise(1))[0], np.zeros((0, DIMENSIONS))) == []
