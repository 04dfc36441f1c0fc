"""CNN14 beside `panns_inference`: the same seeded weights, one thread each, taking turns.

python -m benchmarks.cnn14 [--rounds N]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from benchmarks.clock import CLOCK, DEVICE
from benchmarks.panns_oracle import load_oracle, varied_windows, write_seeded_checkpoint
from oddear.arrays import Floats
from oddear.embed.choose import load_embedder
from oddear.embed.panns.probes import disagreement
from oddear.embed.settings import EmbedSettings


def ms_per_window(embed: Callable[[Floats], object], windows: Floats, batch: int) -> float:
    start = CLOCK()
    for first in range(0, len(windows), batch):
        embed(windows[first : first + batch])
    return (CLOCK() - start) * 1000 / len(windows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        checkpoint = write_seeded_checkpoint(Path(folder, "cnn14.pth"))
        ours = load_embedder(EmbedSettings(embedder=str(checkpoint), cache_dir=Path(folder)))
        oracle, peer = load_oracle(checkpoint), load_oracle(checkpoint, device=DEVICE)
        unrelated = varied_windows(16, 2 * ours.rate)
        clip = varied_windows(1, 17 * ours.rate)[0]
        consecutive = sliding_window_view(clip, 2 * ours.rate)[:: ours.rate].copy()
        print(
            "| Windows | `panns_inference`, ms a window | oddear | Speed-up (range) | Difference |"
        )
        print("| --- | --- | --- | --- | --- |")
        for label, windows, batch in [
            ("16 unrelated", unrelated, 16),
            ("16 of one clip", consecutive, 16),
            ("One at a time", unrelated[:4], 1),
        ]:
            first = windows[:batch]
            peer.inference(first)  # To warm it up, as the comparison does ours.
            error = disagreement(ours.embed(first).vectors, oracle.inference(first)[1])
            times = [
                [ms_per_window(embed, windows, batch) for embed in (peer.inference, ours.embed)]
                for _ in range(rounds)
            ]
            peer_ms, our_ms = map(statistics.median, zip(*times, strict=True))
            ratios = [theirs / mine for theirs, mine in times]
            print(
                f"| {label} | {peer_ms:.3g} | {our_ms:.3g} | {peer_ms / our_ms:.2f}x "
                f"({min(ratios):.2f}-{max(ratios):.2f}) | {error:.0e} |"
            )


if __name__ == "__main__":
    main()
