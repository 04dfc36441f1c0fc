import io
import re
import signal
import subprocess
import sys
from itertools import islice

import httpx
import numpy as np
import soundfile

from oddear.demo import sounds
from oddear.demo.fleet import meals


def test_a_scan_is_reviewed_from_another_folder_until_ctrl_c(oddear, tmp_path):
    (tmp_path / "meals").mkdir()
    for at, meal in enumerate(islice(meals(), 0, 72, 6)):
        samples = (
            sounds.with_tone(meal.samples, np.random.default_rng(0)) if at == 7 else meal.samples
        )
        soundfile.write(tmp_path / f"meals/{at}.wav", samples, sounds.RATE)
    scan = ["scan", "meals", "--embedder", "texture", "--format", "jsonl"]
    (events := tmp_path / "events.jsonl").write_text(oddear(*scan, cwd=tmp_path).stdout)

    command = ["review", events, "--port", "0", "--data-dir", tmp_path / "data"]
    site = subprocess.Popen([sys.executable, "-m", "oddear", *command], stderr=subprocess.PIPE)
    try:
        url = re.search(r"http://127.0.0.1:\d+", site.stderr.readline().decode())[0]
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
            first = re.search(r'<audio [^>]*src="([^"&]+)', http.get("/").text)[1]
            played, _ = soundfile.read(io.BytesIO(http.get(first).content))
            for path in first.replace("audio", "clip"), "/quality", "/map", "/devices":
                assert http.get(path).status_code == 200
            http.post("/labels", json={"verdicts": [{"id": first.split("=")[1], "label": "rare"}]})
            (tmp_path / "labels.csv").write_bytes(http.get("/labels.csv").content)
        np.testing.assert_array_equal(played, soundfile.read(tmp_path / "meals/7.wav")[0])
        site.send_signal(signal.SIGINT)
        assert (site.wait(60), site.stderr.read()) == (0, b"")
    finally:
        site.kill()
    assert "1 of 1 labels match" in oddear(*scan, "--labels", "labels.csv", cwd=tmp_path).stderr
