import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddear.separate.spectrum import istft, stft
from oddear.separate.stream import split


class LowPass:
    """Keeps what lies below 1 kHz."""

    version, query, rate = "1", "low sounds", 32_000

    def target(self, blocks):
        return np.stack([istft(stft(b) * (np.arange(1025) < 64), len(b)) for b in blocks])


class Fickle:
    """Keeps all of one segment and none of the next: the worst that a seam can be."""

    version, query, rate = "1", "anything", 32_000
    calls = 0

    def target(self, blocks):
        self.calls += 1
        return blocks * np.float32(self.calls % 2)


def tracks(separator, blocks, rate):
    return [np.concatenate(track) for track in zip(*split(separator, blocks, rate), strict=True)]


def tone(hertz, seconds, rate):
    return (0.4 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)).astype(np.float32)


@pytest.mark.parametrize("length", [1, 319, 320, 1024, 5000])
def test_the_inverse_transform_restores_any_length(length):
    samples = np.random.default_rng(0).uniform(-1, 1, length).astype(np.float32)
    assert np.abs(istft(stft(samples), length) - samples).max() < 1e-5


@given(
    rate=st.sampled_from([4000, 11_025, 32_000, 44_100, 384_000]),
    seconds=st.sampled_from([0, 1, 4, 5, 9]),
    frames=st.integers(-3, 13),
    shape=st.sampled_from([(), (1,), (2,)]),
)
def test_the_tracks_add_up_to_audio_of_any_length_and_rate(rate, seconds, frames, shape):
    length = max(1, seconds * rate + frames)
    audio = np.random.default_rng(0).random((length, *shape), np.float32) - 0.5
    target, residual = tracks(Fickle(), [audio], rate)
    assert target.shape == residual.shape == audio.shape
    assert np.abs(target + residual - audio).max() < 1e-6


def test_no_audio_gives_no_tracks():
    assert list(split(LowPass(), [np.zeros(0, np.float32)], 8000)) == []


@pytest.mark.parametrize("rate", [8000, 32_000, 44_100])
def test_each_channels_target_is_the_wanted_sound_across_segments(rate):
    low = np.stack([tone(333.3, 10, rate), tone(127.7, 10, rate)], axis=1)
    target, _ = tracks(LowPass(), [low + tone(3001.7, 10, rate)[:, None]], rate)
    assert np.abs(target - low)[rate // 4 : -rate // 4].max() < 1e-3


def test_segments_that_disagree_meet_without_a_step():
    target, _ = tracks(Fickle(), [np.ones(14 * 32_000, np.float32)], 32_000)
    assert (target.min(), target.max()) == (0, 1)
    assert np.abs(np.diff(target)).max() < 1e-4


@given(cuts=st.lists(st.integers(0, 44_000), max_size=8))
def test_chunking_changes_nothing(cuts):
    audio = tone(440.5, 11, 4000)
    chunks = [audio[a:b] for a, b in pairwise([0, *sorted(cuts), len(audio)])]
    assert np.array_equal(tracks(Fickle(), chunks, 4000), tracks(Fickle(), [audio], 4000))


def test_a_sample_that_is_no_number_spoils_only_itself():
    audio = tone(440, 2, 8000)
    audio[[100, 200]] = np.nan, np.inf
    target, residual = tracks(LowPass(), [audio], 8000)
    assert np.isfinite(target).all()
    assert np.flatnonzero(~np.isfinite(residual)).tolist() == [100, 200]


def test_an_hour_takes_no_more_memory_than_a_few_segments():
    hour = (np.ones(32_000, np.float32) for _ in range(3600))
    tracemalloc.start()
    frames = sum(len(target) for target, _ in split(Fickle(), hour, 32_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 3600 * 32_000
    assert peak < 10e6
