"""Every speed figure in the docs, one benchmark after another: python -m benchmarks DATA"""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds audio/")
    data = parser.parse_args().data
    for name, *arguments in (
        ["cnn14"],
        ["health_speed", str(data / "audio")],
        ["scoring"],
        ["separation_speed"],
        ["worker", str(data)],
        ["commands", str(data)],
        ["review"],
    ):
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


if __name__ == "__main__":
    main()
