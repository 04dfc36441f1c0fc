import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from models.health.corpus import held_out, training_recordings
from oddear.demo.sounds import RATE, Bowl, eating
from oddear.health.head import SHIPPED, Health

ROOT = Path(__file__).parents[2]


def test_training_reads_only_free_recordings_outside_fold_4_and_credits_them(shared):
    recordings = training_recordings(shared / "audio")
    credits = SHIPPED.with_suffix(".credits.txt").read_text(encoding="utf-8").splitlines()
    assert {recording.credit for recording in recordings} == set(credits)
    assert all(credit.count("-NC") + credit.count("Sampling+") == 0 for credit in credits)
    assert not [r for r in recordings if r.path.match("esc50/*/4-*") or "machine" in r.path.parts]
    assert all(held_out(shared / "audio").values())


def test_the_head_meets_its_accuracy_on_a_fresh_fault_set(shared, tmp_path):
    """A tenth of the benchmark's size, so the floors leave room for chance."""
    tool = [sys.executable, "-B", shared / "tools/make_faults.py", tmp_path / "faults", "4", "240"]
    subprocess.run(tool, check=True)
    command = [sys.executable, "-m", "benchmarks.health", tmp_path / "faults"]
    table = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    *faults, mean = (float(row.split("|")[4]) for row in table.splitlines()[2:])
    assert len(faults) == 6
    assert min(faults) > 0.9
    assert mean > 0.975


@pytest.mark.torch
def test_the_recipe_is_seeded_and_its_models_drop_in(tmp_path):
    from models.health.network import Nano
    from models.health.train import main

    rng = np.random.default_rng(0)
    meal = eating(Bowl.draw(rng), rng)
    soundfile.write(tmp_path / "meal.wav", meal, RATE)
    for name, *flags in (["first"], ["again"], ["nano", "--nano"]):
        main([str(tmp_path), f"{tmp_path / name}.onnx", "--examples=60", "--epochs=8", *flags])
    first, again, nano = (Health(tmp_path / f"{name}.onnx") for name in ("first", "again", "nano"))
    assert first.version == again.version != Health().version
    assert nano.read([(meal[:RATE, None], RATE)])[0, :6].all()
    assert sum(parameter.numel() for parameter in Nano().parameters()) == 47_094
