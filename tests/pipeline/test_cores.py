import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import soundfile

from oddear.embed.texture import Texture
from oddear.errors import OddearError
from oddear.health.head import Health
from oddear.pipeline.files import Observer, pieces_of
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import encode


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cores") / "long.wav"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 600 * 16_000), 16_000)
    return path


def pieces_on(cores, file, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    return pieces_of(Listener(Health(), [Texture()]), [file], Observer())


def hearers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "oddear.pipeline.cores" in child.cmdline()]


def test_processes_hear_exactly_what_one_core_hears_and_then_end(long_file, monkeypatch):
    alone = list(pieces_on(1, long_file, monkeypatch))
    pieces = pieces_on(3, long_file, monkeypatch)
    first = next(pieces)
    assert len(hearers()) == 3
    assert encode([first, *pieces]) == encode(alone)
    assert not hearers()


def test_a_process_that_dies_is_an_error_and_not_missing_audio(long_file, monkeypatch):
    pieces = pieces_on(2, long_file, monkeypatch)
    next(pieces)
    hearers()[0].kill()
    with pytest.raises(OddearError, match="died"):
        list(pieces)
    assert not hearers()


def test_a_plain_script_runs_once_and_its_processes_die_with_it(long_file, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys, oddear\n"
        "os.process_cpu_count = lambda: 2\n"
        "print('began', file=sys.stderr, flush=True)\n"
        f"oddear.scan([{str(long_file)!r}], embedder='texture')\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stderr=subprocess.PIPE) as run:
        while len(hearers(run.pid)) < 2:
            assert run.poll() is None
            time.sleep(0.02)
        run.kill()
        # The children share this pipe, so it ends only when they do.
        assert run.stderr.read() == b"began\n"
