from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from oddear.audio.resample import resample
from oddear.demo.sounds import RATE, Bowl, eating
from oddear.health.faults import HEAD_FAULTS
from oddear.health.head import READINGS, SHIPPED, Health
from oddear.health.verdict import find_faults

HEALTH = Health()


def faults(samples, rate=RATE):
    """Cut as the pipeline cuts: whole seconds, and the last one aligned to the end."""
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    starts = np.arange(0, len(samples), rate)
    ends = np.minimum(starts + rate, len(samples))
    readings = HEALTH.read([(samples[max(0, end - rate) : end], rate) for end in ends])
    return [finding.fault for finding in find_faults(readings, np.c_[starts, ends] / rate)]


@pytest.fixture
def meal():
    rng = np.random.default_rng(0)
    return eating(Bowl.draw(rng), rng)


@pytest.fixture(scope="module")
def waves(shared):
    """Three seconds of a recording that training never read, at 44.1 kHz."""
    return soundfile.read(shared / "audio/ambient/waves.ogg", 3 * 44_100, 441_000, dtype="f4")[0][
        :, 0
    ]


def damaged(x, rate, fault):
    x, time = x.copy(), np.arange(len(x)) / rate
    match fault:
        case "clipped":
            return np.clip(x, -x.std(), x.std())
        case "dropout":
            x[(time + 0.3) % 0.7 < 0.02] = 0
        case "dc_offset":
            x += 0.05
        case "hum":
            x += x.std() * sum(np.sin(2 * np.pi * 50.1 * k * time) / k for k in (1, 2, 3))
        case "bandwidth_loss":
            return signal.sosfilt(signal.butter(8, 2000, fs=rate, output="sos"), x)
        case "hiss":
            x += np.random.default_rng(0).normal(0, x.std(), len(x))
        case "clicks":
            x[rate // 7 :: rate // 3] += 25 * x.std()
    return x


def test_the_shipped_head_is_at_most_250_kb():
    assert SHIPPED.stat().st_size <= 250_000


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100, 48_000])
@pytest.mark.parametrize("fault", [None, *HEAD_FAULTS])
def test_each_fault_is_heard_alone_at_each_rate(waves, fault, rate):
    found = faults(damaged(resample(waves, 44_100, rate), rate, fault), rate)
    assert found == ([fault] if fault else [])


@pytest.mark.parametrize("fault", ["clipped", "dropout"])
@pytest.mark.parametrize("suffix", ["wav", "mp3", "ogg"])
def test_a_fault_is_still_heard_after_resampling_and_a_codec(waves, fault, suffix, tmp_path):
    path = tmp_path / f"coded.{suffix}"
    soundfile.write(path, resample(damaged(waves, 44_100, fault), 44_100, RATE), RATE)
    assert fault in faults(soundfile.read(path)[0])


def test_a_repeated_packet_is_a_dropout(waves):
    x = resample(waves, 44_100, RATE)
    for at in range(5000, len(x), RATE):
        x[at : at + 640] = np.tile(x[at - 320 : at], 2)
    assert faults(x) == ["dropout"]


@pytest.mark.parametrize(("start", "end"), [(1.99, 2.01), (2, 3), (1.5, 3.7), (1.9, 2)])
def test_a_gap_across_the_edge_of_a_second_is_a_dropout(meal, start, end):
    meal[round(start * RATE) : round(end * RATE)] = 0
    assert faults(meal) == ["dropout"]


def test_digital_silence_before_and_after_a_recording_is_no_fault(meal):
    assert faults(np.pad(meal, (20_000, 30_000))) == []


@pytest.mark.parametrize("frames", [1700, 3000, 8000, 15_999, 16_001, 25_000])
def test_a_short_clip_or_tail_is_no_fault(meal, frames):
    assert faults(meal[:frames]) == []


def test_a_short_clip_is_still_judged(meal):
    assert faults(damaged(meal[:6000], RATE, "clipped")) == ["clipped"]


@pytest.mark.parametrize("hertz", [220, 440, 1000, 1234.5])
def test_a_pure_tone_is_neither_clipped_nor_repeated(hertz):
    tone = np.round(16_000 * np.sin(2 * np.pi * hertz * np.arange(2 * RATE) / RATE)) / 32768
    assert set(faults(tone)) <= {"bandwidth_loss"}  # a lone tone does lack treble


def test_uniform_noise_is_not_clipped():
    assert "clipped" not in faults(np.random.default_rng(0).uniform(-0.3, 0.3, 3 * RATE))


@pytest.mark.parametrize("dead", [np.zeros(RATE), np.full(RATE, 0.2), np.resize([3e-5, 0], RATE)])
def test_zeros_a_stuck_value_and_dither_are_silence(dead):
    assert faults(dead) == ["silence"]


def test_channels_in_opposite_phase_do_not_cancel(meal):
    assert faults(np.c_[meal, -meal]) == []


def test_a_dead_channel_is_found(meal):
    dither = np.random.default_rng(0).normal(0, 2e-5, len(meal))
    assert faults(np.c_[meal, dither]) == faults(np.c_[0 * meal, meal, meal]) == ["dead_channel"]
    assert faults(np.c_[meal, meal / 10]) == []


def test_a_fault_in_one_channel_is_not_mixed_away(meal):
    assert faults(np.c_[meal, damaged(meal, RATE, "clipped")]) == ["clipped"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_one_impossible_sample_is_corrupt_and_nothing_else(meal, value):
    meal[20_000] = value
    assert faults(meal) == faults(np.full(RATE, value)) == ["corrupt"]


def test_a_reading_depends_on_neither_its_batch_nor_other_threads(meal):
    seconds = [(x[:, None], RATE) for x in meal.reshape(5, -1)] + [(meal[:8000, None], 8000)]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda second: HEALTH.read([second])[0], seconds * 4))
    assert np.array_equal(HEALTH.read(seconds * 4), alone)
    assert HEALTH.read([]).shape == (0, len(READINGS))


@pytest.mark.filterwarnings("error")
@given(
    rate=st.sampled_from([4000, 8000, 11_025, 16_000, 44_100, 192_000, 384_000]),
    seconds=st.sampled_from([0, 0.001, 0.1, 0.101, 0.37, 1]),
    channels=st.integers(1, 3),
    scale=st.sampled_from([1e-40, 1e-4, 1, 2**31]),
    kind=st.sampled_from(["noise", "nyquist", "step", "sparse", "last"]),
)
def test_any_audio_gives_finite_readings(rate, seconds, channels, scale, kind):
    frames = np.arange(max(1, round(seconds * rate)))
    x = {
        "noise": np.random.default_rng(0).normal(size=len(frames)),
        "nyquist": (-1.0) ** frames,
        "step": frames > len(frames) // 2,
        "sparse": frames % (rate // 1000) == 0,
        "last": 1e-3 + (frames == frames[-1]),
    }[kind]
    samples = np.outer(x * scale, np.arange(1, channels + 1)).astype(np.float32)
    assert np.isfinite(HEALTH.read([(samples, rate)])).all()
