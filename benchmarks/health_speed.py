"""CPU time of the health head, features included: python -m benchmarks.health_speed AUDIO"""

import argparse
import time
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from oddear.arrays import Floats
from oddear.audio.resample import resample
from oddear.health.head import SHIPPED, Health


def milliseconds(health: Health, seconds: list[tuple[Floats, int]], batch: int) -> float:
    rounds = []
    with threadpool_limits(1):
        for _ in range(15):
            start = time.process_time()
            for at in range(0, len(seconds), batch):
                health.read(seconds[at : at + batch])
            rounds.append((time.process_time() - start) / len(seconds))
    return float(np.median(rounds)) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    paths = sorted(parser.parse_args().audio.glob("esc50/*/4-*.ogg"))[::2]
    recordings = [soundfile.read(path, 44_100, dtype="float32", always_2d=True) for path in paths]
    health = Health()
    print(f"The model is {SHIPPED.stat().st_size / 1000:.0f} KB.\n")
    print("| Rate | ms per second, one at a time | in batches of 16 |\n| --- | --- | --- |")
    for rate in (8000, 16_000, 48_000):
        # Silent seconds skip the head, and would flatter it.
        seconds = [(resample(x, own, rate), rate) for x, own in recordings if x.std() > 0.001]
        alone, batched = (milliseconds(health, seconds, batch) for batch in (1, 16))
        print(f"| {rate / 1000:g} kHz | {alone:.2f} | {batched:.2f} |")


if __name__ == "__main__":
    main()
