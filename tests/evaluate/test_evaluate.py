import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from oddear.cli.main import main
from oddear.demo.sounds import Bowl, eating
from oddear.evaluate.metrics import measure, precision_at
from oddear.evaluate.run import read_run

# Of the six pairs of an anomalous and a normal clip, the anomalous one is higher in five.
SCORES = {"0001.wav": 0.1, "0002.wav": 0.4, "0003.wav": 0.35, "café.wav": 0.8, "0005.wav": 0.2}
CLEAN = "file,anomalous\n0001.wav,0\n0002.wav,0\n0003.wav,1\ncafé.wav,1\n0005.wav,0\n"


def event(file, score, **more):
    fields = {"device": "d", "clip": file, "part": 0, "file": file, "score": score}
    return fields | {"id": f"e-{file}-{more}", "anomalous": (score or 0) > 0.5} | more


EVENTS = [event(f"data/pump/{name}", score) for name, score in SCORES.items()]


@pytest.fixture
def evaluate(tmp_path):
    def run(labels, *options, runs=(EVENTS,), status=0, output="jsonl"):
        paths = [tmp_path / f"run{at}.jsonl" for at in range(len(runs))]
        for path, events in zip(paths, runs, strict=True):
            path.write_text("".join(json.dumps(one) + "\n" for one in events))
        sheet = tmp_path / "labels.csv"
        sheet.write_bytes(labels if isinstance(labels, bytes) else labels.encode())
        arguments = ["evaluate", *map(str, [*paths, sheet]), "--format", output, *options]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        if status or output == "table":
            return done.output
        return [json.loads(line) | {"notes": done.stderr} for line in done.stdout.splitlines()]

    return run


def test_the_figures_are_those_worked_out_by_hand(evaluate):
    [got] = evaluate(CLEAN)
    assert (got["clips"], got["anomalous"], got["k"], got["notes"]) == (5, 2, 2, "")
    assert got["auc"] == pytest.approx(5 / 6)
    # The area up to 0.1 is 0.05, between chance's 0.005 and the most, 0.1.
    assert got["partial_auc"] == pytest.approx(0.5 * (1 + 0.045 / 0.095))
    assert (got["precision_at_k"], got["recall"], got["false_alarm_rate"]) == (0.5, 0.5, 0)
    assert evaluate(CLEAN, "--k", "3")[0]["precision_at_k"] == pytest.approx(2 / 3)


def words(anomalous, normal):
    return CLEAN.replace(",1", f",{anomalous}").replace(",0", f",{normal}")


SAVED = {
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": CLEAN.replace(",", ";"),
    "a sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows ansi": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "a title, gaps and a total": f"My labels, May\n,\n{CLEAN}\n,\nTotal,2\n",
    "no header": CLEAN.partition("\n")[2],
    "padding": CLEAN.replace(",", " , ").replace("file", "File Name"),
    "words": words("True anomaly", "Rare but fine"),
    "booleans": words("TRUE", "FALSE"),
    "decimal commas": words('"1,0"', '"0,0"'),
    "a column that says normal": words("no", "yes").replace("anomalous", "is_normal"),
    "no extensions or leading zeros": CLEAN.replace(".wav", "").replace("000", ""),
    "windows paths": CLEAN.replace("\n0", "\nC:\\pump\\0"),
    "capitals": CLEAN.upper(),
    "a repeated row": CLEAN + "0002.wav,0\n",
    "row numbers as ids": "id,label,file\n5,0,0001\n3,0,0002\n2,1,0003\n1,1,café\n4,0,0005\n",
    "a class beside the label": CLEAN.replace(",", ",dog,").replace("file,dog", "file,class"),
}


@pytest.mark.parametrize("form", SAVED)
def test_labels_as_people_save_them_give_the_same_figures(evaluate, form):
    [got] = evaluate(SAVED[form])
    assert (got["clips"], got["auc"]) == (5, pytest.approx(5 / 6))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (words(-1, 1), "line 4 of the labels: '-1' is not a known label"),
        (CLEAN + "0002.wav,1\n", "lines 3 and 7 of the labels disagree"),
        ("file,label,anomalous\n0001.wav,normal,1\n", "columns label and anomalous disagree"),
        (CLEAN.replace("anomalous", "gut"), "--label-column"),
        (words(0, 0), "0 anomalous and 5 normal"),
        ("file,label\nother.wav,1\n", "the labels name 'other.wav'"),
        (b"PK\3\4 and so on", "save the sheet as CSV"),
        ("", "has no header"),
    ],
)
def test_unclear_labels_are_refused_with_the_cause(evaluate, labels, cause):
    assert cause in evaluate(labels, status=1)


def test_other_headings_and_values_can_be_named(evaluate):
    labels = words(-1, 1).replace("file,anomalous", "Datei,Urteil")
    options = "--file-column", "Datei", "--label-column", "urteil", "--anomaly", "-1"
    assert evaluate(labels, *options)[0]["auc"] == pytest.approx(5 / 6)


def test_files_of_one_name_are_told_apart_by_folder_or_device(evaluate):
    runs = [[event("good/1.wav", 0, device="good"), event("bad/1.wav", 1, device="bad")]]
    for labels in (
        "file,label\n/x/good/1.wav,0\n/x/bad/1.wav,1\n",
        "device,file,label\ngood,1.wav,0\nbad,1.wav,1\n",
    ):
        assert evaluate(labels, runs=runs)[0]["auc"] == 1
    assert "fits 2 clips" in evaluate("file,label\n1.wav,0\n", runs=runs, status=1)


def test_a_label_for_another_folder_gives_way_to_the_right_one(evaluate):
    [got] = evaluate(CLEAN.replace("0001", "pump/0001") + "fan/0001.wav,1\n")
    assert got["auc"] == pytest.approx(5 / 6)
    assert "1 row left out for matching no event" in got["notes"]


def test_a_long_file_counts_once_by_its_highest_part_unless_parts_are_labelled(evaluate):
    parts = [event("a.wav", 0.1), event("a.wav", 0.9, part=1), event("b.wav", 0.5)]
    [got] = evaluate("file,label\na.wav,1\nb.wav,0\n", runs=[parts + parts])
    assert (got["clips"], got["auc"]) == (2, 1)
    [got] = evaluate("file,part,label\na.wav,0,1\na.wav,1,0\nb.wav,0,0\n", runs=[parts])
    assert (got["clips"], got["auc"]) == (3, 0)


def test_live_events_are_labelled_by_id_and_alerts_are_passed_over(evaluate):
    alert = {"id": "z", "device": "d", "state": "firing", "kind": "anomaly"}
    live = [event(None, 0.1, id="a", clip="c"), alert, event(None, 0.9, id="b", clip="c", part=1)]
    assert evaluate("id,file,label\na,,rare\nb,,anomaly\n", runs=[live])[0]["auc"] == 1


def test_whatever_is_left_out_is_counted(evaluate):
    events = [*EVENTS, event("early.wav", None), event("unlabelled.wav", 1)]
    [got] = evaluate(CLEAN + "early.wav,1\nlost.wav,1\nunlabelled.wav,\n", runs=[events])
    assert got["clips"] == 5
    for remark in "an empty label (line 9", "no event (line 8", "warm-up (line 7", "1 of 7 events":
        assert remark in got["notes"]


def test_runs_are_compared_on_the_clips_that_all_of_them_scored(evaluate):
    other = [event(name, -score) for name, score in list(SCORES.items())[1:]]
    first, second = evaluate(CLEAN, runs=[EVENTS, other])
    assert (first["clips"], first["auc"], second["auc"]) == (4, 0.75, 0.25)
    assert second["auc_difference"] == -0.5
    table = evaluate(CLEAN, runs=[EVENTS, other], output="table").splitlines()
    assert "0.750" in table[-2]
    assert "-0.500 ±" in table[-1]


def test_a_line_that_is_no_event_is_named(evaluate):
    assert "line 2, is not an event" in evaluate(CLEAN, runs=[[EVENTS[0], {"a": 1}]], status=1)


def test_tied_clips_share_the_last_places():
    truth = np.array([True, True, False, False, False])
    assert precision_at(2, truth, np.array([2.0, 1, 1, 1, 1])) == (1 + 1 / 4) / 2


def test_the_interval_of_the_auc_covers_the_true_value_95_times_in_100():
    rng, truth = np.random.default_rng(0), np.arange(300) < 60
    draws = [measure(truth, rng.normal(size=300) + truth, truth, None, 0.1) for _ in range(200)]
    assert 0.9 < np.mean([abs(draw.auc - 0.76025) < draw.auc_margin for draw in draws]) < 0.99


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_events_are_read_as_powershell_saves_them(tmp_path, encoding):
    path = tmp_path / "events.jsonl"
    path.write_text(json.dumps(EVENTS[3], ensure_ascii=False) + "\r\n\r\n", encoding)
    assert read_run(path).example == "data/pump/café.wav"


def test_the_dcase_recipe_in_the_docs_runs(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(48_000) / 16_000
    for folder, label, count in (
        ("train", "normal", 12),
        ("test", "normal", 3),
        ("test", "anomaly", 3),
    ):
        (path := tmp_path / "dev_data/fan" / folder).mkdir(parents=True, exist_ok=True)
        for at in range(count):
            sound = eating(Bowl.draw(np.random.default_rng(0)), rng, 3)
            sound += (label == "anomaly") * 0.05 * np.sin(2 * np.pi * 3000 * time)
            soundfile.write(path / f"{label}_id_00_{at:08}.wav", sound, 16_000)
    page = (Path(__file__).parents[2] / "docs/evaluating.md").read_text()
    recipe = page.split("```sh")[1].split("```")[0]
    script = f'oddear() {{ "{sys.executable}" -m oddear "$@"; }}\n{recipe}'
    env = os.environ | {"ODDEAR_EMBEDDER": "texture"}
    out = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env, text=True)
    assert "6 clips, 3 anomalous" in out
    assert "1.000 ±0.000" in out


def test_a_name_that_a_code_page_may_have_garbled_comes_with_the_cure(evaluate):
    assert "save the labels as UTF-8" in evaluate(CLEAN + "gone,0\nK³che.wav,1\n")[0]["notes"]
    assert "UTF-8" not in evaluate(CLEAN + "gone,0\n")[0]["notes"]
