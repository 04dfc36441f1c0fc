"""The judge's two tracks, behind a separator that knows the truth."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from benchmarks.separation import DETECT, SHARES, scan
from benchmarks.separation_scene import CLIP, Clip, IdealMask, write_scene
from oddear.audio.resample import resample
from oddear.demo import sounds
from oddear.embed.settings import EmbedSettings
from oddear.pipeline.files import Observer
from oddear.pipeline.models import load_models
from oddear.pipeline.scan import scan_files
from oddear.pipeline.settings import HealthSettings, SeparateSettings
from oddear.separate.spectrum import RATE

SPEECH, BANG, CHANGE, CLIPS = 85, 92, 100, 120


@pytest.fixture(scope="module")
def scene(shared, tmp_path_factory):
    """Meals beside a fan, until it is switched for a shriller and louder one."""
    rng = np.random.default_rng(0)
    bowl = sounds.Bowl.draw(rng)
    words, rate = soundfile.read(shared / "audio/speech/103-1240-0000.flac", dtype="float32")
    words = resample(words, rate, RATE)
    hz = np.fft.rfftfreq(CLIP, 1 / RATE)
    clips = []
    for index in range(CLIPS):
        meal = sounds.eating(bowl, rng)
        meal = resample(sounds.with_bang(meal, rng) if index == BANG else meal, sounds.RATE, RATE)
        colour = hz / (hz + 200) ** 2 if index < CHANGE else hz / (hz + 3000) ** 2
        fan = np.fft.irfft(np.fft.rfft(rng.normal(size=CLIP)) * colour)
        mix = meal + fan / fan.std() * (0.01 if index < CHANGE else 0.02)
        if index == SPEECH:
            mix[: len(words)] += words / words.std() * 0.02
        clips.append(Clip("normal", meal, mix.astype(np.float32)))
    plain = load_models(EmbedSettings(embedder="texture"), HealthSettings(), SeparateSettings())
    files = write_scene(clips, tmp_path_factory.mktemp("bowl"))
    return replace(plain, separator=IdealMask(clips)), files


@pytest.fixture(scope="module")
def events(scene):
    return scan(*scene, online=True)


def odd_tracks(event):
    return [track for track, verdict in event.tracks.items() if verdict.odd]


def test_speech_is_odd_in_the_residual_alone(events):
    assert odd_tracks(events[SPEECH]) == ["residual"]
    assert events[SPEECH].anomalous
    assert "in the residual" in events[SPEECH].reasons[-1]


def test_a_falling_bowl_is_odd_in_the_target(events):
    assert "target" in odd_tracks(events[BANG])
    assert any("in the target sound" in reason for reason in events[BANG].reasons)


def test_a_new_background_is_odd_at_most_once(events):
    assert all(event.tracks["residual"].score is not None for event in events[CHANGE:])
    assert sum("residual" in odd_tracks(event) for event in events[CHANGE:]) <= 1


def test_a_background_that_the_known_good_files_lack_is_not_odd(scene):
    listener, files = scene
    events = list(scan_files(listener, files[CHANGE:], files[:30], DETECT, SHARES, Observer()))
    assert all(event.tracks["residual"].score is not None for event in events)
    assert sum("residual" in odd_tracks(event) for event in events) <= 1
