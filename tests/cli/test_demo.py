import json
import re
import subprocess
import sys

import httpx
import numpy as np
import soundfile

from oddear.audio.resample import resample
from rig import meal


def test_the_demo_finds_what_it_planted_and_opens_the_review_site(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setenv("ODDEAR_TOPIC_PREFIX", "meant-for-another-deployment")
    command = [sys.executable, "-m", "oddear", "demo", "--review"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as demo:
        try:
            url = next(
                found[0] for line in demo.stderr if (found := re.search("http://\\S+", line))
            )
            queue = httpx.get(url, trust_env=False, timeout=60)
        finally:
            demo.terminate()
        table = demo.stdout.read()
    assert "<audio" in queue.text and "bowl-" in queue.text
    found, false_alarms = re.search(r"Found (\d) of 5 .* flagged (\d+) of", table).groups()
    assert int(found) == 5 and int(false_alarms) <= 4
    for planted, words in ("clipping", "clipping"), ("hum", "hum"), ("a dead microphone", "silent"):
        assert re.search(f"^{planted} .*{words}", table, re.MULTILINE)


def test_the_demo_loses_nothing_of_a_file_far_larger_than_its_broker_holds(oddear, tmp_path):
    sound = resample(meal(100), 16_000, 48_000)
    soundfile.write(tmp_path / "big.wav", np.column_stack([sound, sound]), 48_000, "FLOAT")
    done = oddear("demo", tmp_path, "--format", "jsonl")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(e["end_seconds"], e["gaps"]) for e in events] == [(s, []) for s in (30, 60, 90, 100)]
    assert events[0]["file"] == str(tmp_path / "big.wav")
