"""AudioSep's graph beside the same network in plain torch: seeded weights, one thread each.

python -m benchmarks.separation_speed [--rounds N]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.clock import CLOCK, DEVICE
from benchmarks.separation_weights import mixture, seeded, uniform
from oddear.arrays import Floats
from oddear.separate.audiosep import AudioSep
from oddear.separate.graph import write_graph
from oddear.separate.network import QUERY_SIZE, Network


def seeded_network() -> tuple[Network, torch.Tensor]:
    """And a query vector for it."""
    network, prefix = Network(), "ss_model."
    weights = seeded(prefix, network.state_dict())
    network.load_state_dict({name.removeprefix(prefix): w for name, w in weights.items()})
    query = torch.from_numpy(uniform("query", QUERY_SIZE))
    return network.eval().requires_grad_(False), query / query.norm()


def milliseconds(separate: Callable[[Floats], Floats], window: Floats) -> float:
    start = CLOCK()
    separate(window)
    return (CLOCK() - start) * 1000


def race(peer: Callable[[Floats], Floats], rounds: int) -> None:
    """`peer` separates with the weights and query of `seeded_network`."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_graph(*seeded_network(), graph := Path(folder, "audiosep.onnx"))
        ours = AudioSep(graph, "", "").target
        window = mixture(2 * AudioSep.rate)[None]
        error = np.abs(ours(window) - peer(window)).max()  # This also warms both up.
        times = [[milliseconds(each, window) for each in (peer, ours)] for _ in range(rounds)]
    peer_ms, our_ms = map(statistics.median, zip(*times, strict=True))
    ratios = [theirs / mine for theirs, mine in times]
    print("| torch, ms a window | oddear | Speed-up (range) | Difference |")
    print("| --- | --- | --- | --- |")
    print(
        f"| {peer_ms:.0f} | {our_ms:.0f} | {peer_ms / our_ms:.2f}x "
        f"({min(ratios):.2f}-{max(ratios):.2f}) | {error:.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    network, query = (each.to(DEVICE) for each in seeded_network())

    def peer(window: Floats) -> Floats:
        return network(torch.from_numpy(window).to(DEVICE), query).cpu().numpy()

    race(peer, parser.parse_args().rounds)


if __name__ == "__main__":
    main()
