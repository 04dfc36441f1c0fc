import json
import re
import shutil
import subprocess
import sys

import pytest
import soundfile

from benchmarks.processes import ROOT, Process


def test_the_examples_in_the_docs_work(kafka, start_worker, tmp_path, noise):
    if not shutil.which("kcat"):
        pytest.skip("needs kcat")
    start_worker()
    for name in ("meal.flac", "meal.wav"):
        soundfile.write(tmp_path / name, noise[:30_000], 8_000)
    page = (ROOT / "docs/sending.md").read_text(encoding="utf-8")
    page = page.replace('brokers="', f'topic_prefix="{kafka.topic_prefix}", brokers="')
    page = re.sub(r'(-t |")oddear\.', rf"\1{kafka.topic_prefix}.", page)
    page = page.replace("127.0.0.1:9092", kafka.brokers).replace("mine", f"{kafka.topic_prefix}-c")
    api, kcat, producer, consumer = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)

    assert json.loads(run("sh", "-ec", kcat))["device"] == "bowl-7"
    assert "bowl-8 " in run(sys.executable, "-c", api)
    run(sys.executable, "-c", producer)
    with Process(tmp_path / "consumer.log", [sys.executable, "-c", consumer], {}) as reader:
        reader.wait_until(lambda: "bowl-9 " in reader.log(), "it printed the chunked clip")
