import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import oddear as api
from oddear.demo import sounds
from rig import RATE, meal

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def meals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meals") / "bowl"
    folder.mkdir()
    for seed in range(60):
        soundfile.write(folder / f"{seed:02}.wav", meal(seed=seed), RATE)
    soundfile.write(folder / "07.wav", sounds.with_tone(meal(seed=7), RNG), RATE)
    soundfile.write(folder / "09.wav", sounds.with_hum(meal(seed=9), RNG), RATE)
    (folder / "notes.txt").write_text("not audio")
    return folder


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_scan_finds_the_odd_files_and_goes_on_with_texture_where_panns_cannot_be_had(oddear, meals):
    done = oddear("scan", meals, "--format", "jsonl")
    events = {event["clip"]: event for event in lines(done)}
    assert len(events) == 60 and events["07.wav"]["file"] == str(meals / "07.wav")
    assert {event["device"] for event in events.values()} == {"bowl"}
    flagged = {name for name, event in events.items() if event["anomalous"]}
    assert {"07.wav", "09.wav"} <= flagged and len(flagged) <= 4
    assert "hum" in events["09.wav"]["faults"]
    assert done.stderr.count("going on with --embedder texture") == 1


def test_the_parts_of_an_odd_file_do_not_vouch_for_each_other(shared, tmp_path):
    gearbox, rate = soundfile.read(shared / "audio/gear/faulty/01.flac")
    soundfile.write(tmp_path / "odd.wav", gearbox[: 45 * rate], rate)
    events = api.scan([shared / "audio/machine", tmp_path], embedder="texture")
    odd = [event for event in events if event.clip == "odd.wav"]
    assert [event.anomalous for event in odd] == [True, True]
    assert sum(event.anomalous for event in events) <= 4
    for event in odd:
        [nearest] = [other for other in events if other.id.startswith(event.nearest_normal)]
        assert nearest.clip != "odd.wav"


def test_a_scan_that_refits_says_nothing_but_its_count(oddear, meals):
    said = oddear("scan", meals, "--online", "--embedder", "texture").stderr
    assert "Warning" not in said and "anomalous among 60" in said


def test_a_named_embedder_is_never_replaced(oddear, meals):
    assert not oddear("scan", meals, "--embedder", "panns", status=1).stdout


@pytest.mark.parametrize("online", [False, True])
def test_scan_judges_against_a_baseline(meals, tmp_path, online):
    for seed in range(3):
        soundfile.write(tmp_path / f"odd-{seed}.wav", sounds.with_bang(meal(seed=seed), RNG), RATE)
        soundfile.write(tmp_path / f"usual-{seed}.wav", meal(seed=100 + seed), RATE)
    events = api.scan(tmp_path, baseline=meals, online=online, embedder="texture")
    assert [event.anomalous for event in events] == [True] * 3 + [False] * 3


def test_exported_labels_steer_the_next_scan(oddear, meals, tmp_path):
    tone = next(event for event in api.scan(meals, embedder="texture") if event.clip == "07.wav")
    (labels := tmp_path / "labels.csv").write_text(f"id,label\n{tone.id},rare\n")
    done = oddear("scan", meals, "--embedder", "texture", "--labels", labels, "--format", "jsonl")
    assert tone.anomalous
    assert [event["anomalous"] for event in lines(done) if event["id"] == tone.id] == [False]
    assert "1 of 1 labels" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--online"]])
def test_too_little_audio_is_said_and_health_is_still_reported(oddear, tmp_path, flags):
    soundfile.write(tmp_path / "dead.wav", np.zeros(3 * RATE), RATE)
    done = oddear("scan", tmp_path, "--embedder", "texture", *flags)
    assert "too little audio" in done.stderr
    assert "ANOMALOUS" in done.stdout and "silent" in done.stdout


@pytest.mark.parametrize("command", [["check"], ["scan", "--embedder", "texture"]])
def test_an_unreadable_file_is_reported_and_the_rest_go_on(oddear, meals, tmp_path, command):
    (tmp_path / "a broken.wav").write_bytes(b"RIFF" + bytes(50))
    shutil.copy(meals / "00.wav", tmp_path / "Küche É.WAV")
    shutil.copy(meals / "01.wav", tmp_path / os.fsdecode(b"latin-\xe9\x1b[2J.wav"))
    done = oddear(*command, tmp_path, status=1)
    assert "skipped" in done.stderr and "a broken.wav" in done.stderr
    assert "Küche É.WAV" in done.stdout and "latin-" in done.stdout and "\x1b" not in done.stdout


def test_check_names_every_fault_in_a_long_file_and_a_file_cut_short(oddear, tmp_path):
    sound = np.concatenate([meal(30), sounds.with_hum(meal(30), RNG), sounds.clipped(meal(9), RNG)])
    soundfile.write(tmp_path / "long.wav", sound, RATE)
    (tmp_path / "short.wav").write_bytes((tmp_path / "long.wav").read_bytes()[:100_000])
    long, short = lines(oddear("check", tmp_path, "--format", "jsonl"))
    assert long["faults"] == ["hum", "clipped"] and len(long["seconds"]) == 69
    assert short["faults"] == ["corrupt"]


def test_the_same_sound_in_any_lossless_form_gets_the_same_verdict(tmp_path):
    sound = (sounds.with_hum(meal(), RNG) * 2**15).astype(np.int16)
    for name, subtype in ("a.wav", "PCM_16"), ("b.flac", "PCM_24"), ("c.aiff", "PCM_32"):
        soundfile.write(tmp_path / name, sound, RATE, subtype)
    first, *others = (checkup.model_dump(exclude={"file"}) for checkup in api.check(tmp_path))
    assert first["faults"] == ["hum"] and others == [first, first]


def test_folders_of_one_name_are_different_devices(meals, tmp_path):
    for site in "north", "south":
        (tmp_path / site / "pump").mkdir(parents=True)
        shutil.copy(meals / "00.wav", tmp_path / site / "pump")
    assert len({event.device for event in api.scan(tmp_path, embedder="texture")}) == 2


def test_a_folder_with_no_audio_is_an_error(oddear, tmp_path):
    assert "no audio files in" in oddear("check", tmp_path, status=1).stderr


def test_the_api_sends_and_reads(brokers, prefix, start_worker, meals):
    start_worker()
    kafka = {"brokers": brokers, "topic_prefix": prefix}
    clips = {api.send(meals / "00.wav", "a", **kafka), api.send(meal(), "b", rate=RATE, **kafka)}
    with api.events(**kafka) as reader:
        events = iter(reader)
        assert {next(events).clip, next(events).clip} == clips


def test_sending_through_the_api_loads_no_model():
    program = "import oddear, sys; oddear.send; print({'onnxruntime', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_one_long_file_is_judged_against_itself(tmp_path):
    sound = meal(120)
    sound[70 * RATE : 73 * RATE] = sounds.with_tone(sound[70 * RATE : 73 * RATE], RNG)
    soundfile.write(tmp_path / "long.wav", sound, RATE)
    events = api.scan(tmp_path, embedder="texture")
    assert [event.anomalous for event in events] == [False, False, True, False]
    assert 68 <= events[2].oddest.start_seconds <= 73


def test_a_link_to_a_file_is_a_clip_of_its_own(meals, tmp_path):
    for name in "a.wav", "b.wav":
        (tmp_path / name).symlink_to(meals / "00.wav")
    assert len(api.scan(tmp_path, online=True, embedder="texture")) == 2


def test_an_id_is_the_same_by_whichever_way_its_folder_is_reached(meals, tmp_path):
    (tmp_path / "link").symlink_to(meals)
    ways = [folder / "00.wav" for folder in (meals, meals / ".." / meals.name, tmp_path / "link")]
    assert len({api.scan(way, embedder="texture")[0].id for way in ways}) == 1
    assert len(api.scan(ways, embedder="texture")) == 1


@pytest.mark.parametrize("command", [["check"], ["scan", "--embedder", "texture"]])
def test_json_lines_are_utf_8_whatever_the_locale(oddear, meals, tmp_path, command):
    shutil.copy(meals / "00.wav", file := tmp_path / "Küche ポンプ.wav")
    done = oddear(*command, file, "--format", "jsonl", env={"PYTHONIOENCODING": "cp1252"})
    assert lines(done)[0]["file"] == str(file)
