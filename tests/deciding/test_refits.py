import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from oddear.detect.clusters import refit
from oddear.detect.refits import ProcessRefits, digest
from oddear.detect.schedule import LEAD_SECONDS, Schedule
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.embed.texture import Texture
from oddear.errors import OddearError
from oddear.packing import pack, unpack


def job_of(rows):
    noise = np.random.default_rng(rows).normal(0, 0.1, (rows, 32_000)).astype(np.float32)
    scorer = Scorer(DetectSettings())
    scorer.insert({"texture": Texture().embed(noise).vectors}, np.arange(rows))
    return scorer.refit_job()


def refit_children(parent):
    return [child for child in parent.children() if "oddear.detect.refits" in child.cmdline()]


def test_the_child_gives_what_a_refit_in_this_process_gives():
    jobs = job_of(120), job_of(12)
    with closing(ProcessRefits()) as refits:
        refits.start(jobs[0])
        for job in reversed(jobs):
            assert pack(refits.result(job)) == pack(refit(job))
    assert digest(unpack(pack(jobs[0]))) == digest(jobs[0]) != digest(jobs[1])


def test_a_killed_child_is_replaced_and_closing_leaves_none():
    others = refit_children(psutil.Process())
    with closing(ProcessRefits()) as refits:
        first = refits.result(job_of(12))
        [child] = set(refit_children(psutil.Process())) - set(others)
        child.kill()
        assert pack(refits.result(job_of(12))) == pack(first)
    assert refit_children(psutil.Process()) == others


def test_a_job_that_always_kills_the_child_is_an_error_and_not_a_hang():
    with closing(ProcessRefits()) as refits, pytest.raises(OddearError, match="died 3 times"):
        refits.result({"not": "a job"})


SCRIPT = """
import signal, sys
from pathlib import Path
from oddear.detect.refits import ProcessRefits
from oddear.packing import unpack

print("started", flush=True)
signal.signal(signal.SIGINT, lambda *_: None)
refits = ProcessRefits()
for line in sys.stdin:
    refits.result(unpack(Path(sys.argv[1]).read_bytes()))
    print("refitted", flush=True)
"""


def test_the_child_of_a_plain_script_is_nice_ignores_ctrl_c_and_dies_with_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "job").write_bytes(pack(job_of(12)))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "script.py", "job"]
    with psutil.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes) as script:

        def refitting_child():
            print(file=script.stdin, flush=True)
            assert script.stdout.readline() == "refitted\n"
            [child] = refit_children(script)
            return child

        assert script.stdout.readline() == "started\n"
        child = refitting_child()
        assert child.nice() == min(script.nice() + 10, 19)
        os.killpg(script.pid, signal.SIGINT)
        assert refitting_child() == child
        script.kill()
        # The child shares this pipe, which therefore ends only when the child has.
        assert script.stderr.read() == ""


@pytest.mark.parametrize("streams", [1, 10, 300])
def test_a_refit_has_a_minute_of_real_time_however_many_streams_are_live(streams):
    schedule = Schedule()
    schedule.start({"a": "job"}, rows=100)
    parts = ((30 * turn, str(device)) for turn in range(100) for device in range(streams))
    due = next(time for time, device in parts if schedule.hear(device, 30))
    assert (due, schedule.active) == (LEAD_SECONDS, streams)
