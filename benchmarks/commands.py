"""Each command and the Python API, timed from outside, on short input and long.

python -m benchmarks.commands DATA [--hours 10]

DATA holds audio/ambient and audio/machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.processes import Broker
from oddear.arrays import Floats
from oddear.audio.resample import resample

RATE = 16_000


def measure(what: str, *arguments: object, output: Path | None = None) -> None:
    """One run, start-up included. CPU time counts its children; memory is its largest process's."""
    command = [sys.executable, *map(str, arguments)]
    with Path(output or os.devnull).open("wb") as stdout:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=stdout, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"| {what} | {seconds:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True)


def write_inputs(data: Path, folder: Path, hours: int) -> None:
    files = sorted([*(data / "audio/machine").glob("*.flac"), *data.glob("audio/ambient/*.ogg")])
    read = (soundfile.read(file, dtype="float32", always_2d=True) for file in files)
    audio = np.concatenate([resample(samples[:, 0], rate, RATE) for samples, rate in read]) / 2
    rng = np.random.default_rng(0)

    def excerpt(seconds: int) -> Floats:
        return audio[rng.integers(len(audio) - seconds * RATE) :][: seconds * RATE]

    for name, clips, rate in ("few", 200, RATE), ("many", 2000, RATE), ("fine", 200, 48_000):
        (folder / name).mkdir()
        for index in range(clips):
            soundfile.write(
                folder / name / f"{index:04}.wav", resample(excerpt(5), RATE, rate), rate
            )
    for name, minutes in ("hour.wav", 60), ("long.wav", 60 * hours):
        with soundfile.SoundFile(folder / name, "w", RATE, 1, format="RF64") as file:
            for _ in range(minutes):
                file.write(excerpt(60))
    rows = (f"{index:04}.wav,{int(index % 10 == 0)}\n" for index in range(2000))
    (folder / "labels.csv").write_text("file,anomalous\n" + "".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hours", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, arguments.data, folder, arguments.hours).result()
        os.sync()  # Or the first commands would wait behind those writes.
        few, many, hour, events = (folder / n for n in ("few", "many", "hour.wav", "events.jsonl"))
        one, oddear = few / "0000.wav", ("-m", "oddear")
        texture = "--embedder", "texture"
        scan = *oddear, "scan", *texture, "--format", "jsonl"
        print("| Command | Seconds | CPU seconds | Peak MB |\n| --- | --- | --- | --- |")
        measure("`--help`", *oddear, "--help")
        measure("`models list`", *oddear, "models", "list")
        measure("`check`, one 5 s file", *oddear, "check", one)
        measure("`check`, a 1-hour file", *oddear, "check", hour)
        measure("`embed`, a 1-hour file", *oddear, "embed", hour, *texture, "-o", folder / "o.npy")
        measure("`scan`, 200 files of 5 s", *scan, few)
        measure("`scan`, the same at 48 kHz", *scan, folder / "fine")
        measure("`scan`, 2,000 files", *scan, many, output=events)
        measure("`scan --online`, 2,000 files", *scan, "--online", many)
        measure("`scan`, a 1-hour file", *scan, hour)
        measure(f"`scan`, a {arguments.hours}-hour file", *scan, folder / "long.wav")
        api = f"import oddear; oddear.scan({str(few)!r}, embedder='texture')"
        measure("`oddear.scan()`, 200 files", "-c", api)
        measure("`evaluate`, 2,000 events", *oddear, "evaluate", events, folder / "labels.csv")
        measure("`demo`", *oddear, "demo")
        with Broker(folder / "kafka") as broker:
            send = *oddear, "send", "--brokers", broker.address, "--device", "d"
            measure("`send`, one file, creating the topic", *send, one)
            measure("`send`, one file", *send, one)
            measure("`send`, 2,000 files", *send, many)
            measure("`send`, a 1-hour file", *send, hour)
            api = f"import oddear; oddear.send({str(one)!r}, 'd', brokers={broker.address!r})"
            measure("`oddear.send()`, one file", "-c", api)


if __name__ == "__main__":
    main()
