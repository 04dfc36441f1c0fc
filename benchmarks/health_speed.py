"""CPU time of the health head, features included: python -m benchmarks.health_speed AUDIO"""

import argparse
import time
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from oddear.audio.resample import resample
from oddear.health.head import SHIPPED, Health


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    paths = sorted(parser.parse_args().audio.glob("esc50/*/4-*.ogg"))[::2]
    recordings = [soundfile.read(path, 44_100, dtype="float32", always_2d=True) for path in paths]
    health = Health()
    print(f"| Rate | ms per second of audio ({SHIPPED.stat().st_size / 1000:.0f} KB model) |")
    print("| --- | --- |")
    for rate in (8000, 16_000, 48_000):
        # Silent seconds skip the head, and would flatter it.
        seconds = [resample(x, own, rate) for x, own in recordings if x.std() > 0.001]
        rounds = []
        with threadpool_limits(1):
            for _ in range(15):
                start = time.process_time()
                for second in seconds:
                    health.read([(second, rate)])
                rounds.append((time.process_time() - start) / len(seconds))
        print(f"| {rate / 1000:g} kHz | {np.median(rounds) * 1000:.2f} |")


if __name__ == "__main__":
    main()
