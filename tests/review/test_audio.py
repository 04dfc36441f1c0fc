import io
import os

import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy.signal import butter, sosfiltfilt

from benchmarks.review import made_up_event
from oddear.pipeline.events import Window
from oddear.pipeline.files import as_text
from oddear.pipeline.records import Chunk
from oddear.review.sound import cut
from oddear.review.spectrogram import draw, height_of


def noise(frames, channels=1):
    return np.random.default_rng(0).integers(-9000, 9000, (frames, channels)).astype(np.int16)


def fetch(site, event, dtype="int16", **query):
    response = site.http.get("/audio", params={"id": event.id, **query})
    assert response.status_code == 200, response.text
    return soundfile.read(io.BytesIO(response.content), dtype=dtype, always_2d=True)


@pytest.mark.parametrize("name", ["long.wav", "long.flac"])
def test_a_part_of_a_long_file_plays_its_own_samples_from_its_first_window_on(
    review, tmp_path, name
):
    soundfile.write(tmp_path / name, samples := noise(70 * 8000, 2), 8000)
    event = made_up_event(0, file=name, part=1, start_seconds=30, end_seconds=60)
    event.windows = [Window(start_seconds=29, end_seconds=31, lof=0, hdbscan=0, score=0)]
    played, rate = fetch(review([event]), event)
    assert rate == 8000
    np.testing.assert_array_equal(played, samples[29 * 8000 : 60 * 8000])


@pytest.mark.parametrize(("rate", "channels"), [(4000, 1), (192_000, 6)])
def test_unusual_layouts_and_broken_samples_are_made_playable(review, tmp_path, rate, channels):
    samples = noise(2 * rate, channels) / 1000
    samples[:3, 0] = np.nan, np.inf, -np.inf
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    event = made_up_event(0, seconds=2, file="a.wav")
    played, rate = fetch(review([event]), event)
    assert (played.shape, rate in (8000, 48_000), played.any()) == ((2 * rate, 1), True, True)


def test_of_overlapping_chunks_the_first_stands_and_a_gap_is_silent():
    def chunk(value, rate=8000):
        return Chunk(rate, 1, np.full((8000, 1), value, np.float32))

    pieces = [(0, chunk(0.25)), (4000, chunk(0.5)), (16_000, chunk(0.75)), (12_000, chunk(1, 9000))]
    samples, _ = soundfile.read(io.BytesIO(cut(made_up_event(0, seconds=3), pieces)))
    np.testing.assert_array_equal(samples, np.repeat([0.25, 0.25, 0.5, 0, 0.75, 0.75], 4000))


def test_ranges_are_honoured(review):
    site, path = review([event := made_up_event(0)]), f"/audio?id={made_up_event(0).id}"
    whole = site.http.get("/audio", params={"id": event.id}).content
    for header, part in [("10-19", whole[10:20]), ("100-", whole[100:]), ("-5", whole[-5:])]:
        response = site.http.get(path, headers={"Range": f"bytes={header}"})
        assert (response.status_code, response.content) == (206, part)
    assert (
        response.headers["content-range"] == f"bytes {len(whole) - 5}-{len(whole) - 1}/{len(whole)}"
    )
    assert site.http.get(path, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416
    assert site.http.get(path, headers={"Range": "bytes=a"}).content == whole


def test_a_file_is_found_from_the_working_folder_and_never_guessed(review, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    for name in "here.wav", "meal.wav":
        soundfile.write(name, noise(40_000), 8000)
    names = ["here.wav", "meal.wav", "lost.wav", "events.jsonl", "a\0b", "a" * 5000]
    site = review(events := [made_up_event(n, file=name) for n, name in enumerate(names)])
    np.testing.assert_array_equal(fetch(site, events[0])[0], noise(40_000))
    problems = ["could be", "is missing", "cannot be played", "is missing", "is missing"]
    for event, problem in zip(events[1:], problems, strict=True):
        response = site.http.get("/audio", params={"id": event.id})
        assert (response.status_code, problem in response.text) == (410, True)
    assert site.http.get("/audio", params={"id": "../meal.wav"}).status_code == 404


def test_a_file_whose_name_is_not_utf_8_is_played(review, tmp_path):
    name = os.fsdecode(b"\xe9t\xe9.wav")
    (tmp_path / "meal.wav").rename(tmp_path / name)
    event = made_up_event(0).model_copy(update={"file": as_text(name)})
    assert review([event]).http.get("/audio", params={"id": event.id}).status_code == 200


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_spectrogram_puts_a_tone_at_its_time_and_frequency(rate):
    time = np.arange(30 * rate) / rate
    tone = np.sin(2 * np.pi * 1000 * time) * (abs(time - 22.5) < 0.02)
    shades = np.array(Image.open(io.BytesIO(draw(tone.astype(np.float32), rate, 200, 100))))
    row, column = np.unravel_index(shades.argmax(), shades.shape)
    assert (row, column) == pytest.approx((100 * (1 - height_of(1000)), 150), abs=1.5)


def test_silence_and_a_single_sample_can_be_drawn():
    for samples in np.zeros(8000, np.float32), np.zeros(1, np.float32):
        assert not np.array(Image.open(io.BytesIO(draw(samples, 8000, 20, 10)))).any()


def test_the_comparison_is_the_nearest_normal_clip_or_is_said_not_to_be(review):
    normal = [made_up_event(n) for n in range(3)]
    odd = made_up_event(3, 5, nearest_normal=normal[0].id[:15])
    seeded = made_up_event(4, 5, nearest_normal="f" * 15)
    site = review([*normal, odd, seeded])
    page = site.text("/clip", id=odd.id)
    assert "The nearest normal clip" in page
    assert f"/audio?id={normal[0].id}" in page
    page = site.text("/clip", id=seeded.id)
    assert "not among these events" in page
    assert f"/audio?id={normal[2].id}" in page


class Bass:
    """Stands in for AudioSep: its target is all below 1 kHz."""

    version, rate = "1", 16_000

    def __init__(self, query):
        self.query = query

    def target(self, blocks):
        return sosfiltfilt(butter(8, 1000, fs=self.rate, output="sos"), blocks).astype(np.float32)


def test_a_separated_clip_plays_as_mix_target_and_residual(review, tmp_path):
    low, high = (0.3 * np.sin(np.arange(80_000)[:, None] * hz * np.pi / 8000) for hz in (200, 5000))
    soundfile.write(tmp_path / "both.wav", low + high, 16_000)
    event = made_up_event(0, file="both.wav", models={"separate": "a hum", "separator": "1"})
    stale = made_up_event(1, file="both.wav", models={"separate": "a hum", "separator": "0"})
    site = review([event, stale], separator=Bass)
    page = site.text("/clip", id=event.id)
    for track, expected in {"mix": low + high, "target": low, "residual": high}.items():
        assert f"/audio?id={event.id}&amp;track={track}" in page
        played = fetch(site, event, "float64", track=track)[0]
        np.testing.assert_allclose(played[500:-500], expected[500:-500], atol=1e-3)
    assert "--separator" in site.http.get(f"/audio?id={stale.id}&track=target").text
