"""Turns a checkpoint and a query into a graph, and checks a graph against torch.

Both functions run in a process of their own, and so take their paths as text.
"""

from pathlib import Path

import numpy as np
import torch

from oddear.errors import OddearError
from oddear.separate.audiosep import AudioSep
from oddear.separate.graph import write_graph
from oddear.separate.network import Network
from oddear.separate.spectrum import RATE
from oddear.separate.text import tokenize
from oddear.separate.weights import load_weights

TOLERANCE = 1e-3


def convert(checkpoint: str, tokenizer: str, query: str, graph: str) -> float:
    network, vector = _load(checkpoint, tokenizer, query)
    write_graph(network, vector, Path(graph))
    return compare(network, vector, Path(graph))


def verify(checkpoint: str, tokenizer: str, query: str, graph: str) -> float:
    return compare(*_load(checkpoint, tokenizer, query), Path(graph))


def compare(network: Network, vector: torch.Tensor, graph: Path) -> float:
    """The graph's error on a tone in noise, which is refused if past the tolerance.

    It is relative to torch's target, so that a query that lets little through is still tested.
    """
    time = np.arange(RATE * 3 // 4) / RATE
    noise = np.random.default_rng(0).normal(0, 0.1, len(time))
    probe = (noise + 0.3 * np.sin(2 * np.pi * (200 + 3000 * time) * time)).astype(np.float32)[None]
    expected = network(torch.from_numpy(probe), vector).double().numpy()
    if not np.isfinite(expected).all() or not expected.any():
        raise OddearError("this checkpoint's weights are damaged: the network gives no sound")
    actual = AudioSep(graph, "", "").target(probe)
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not error <= TOLERANCE:
        raise OddearError(
            f"AudioSep's converted graph disagrees with torch by {error:.1e} of the target's "
            f"level, and at most {TOLERANCE:.0e} is allowed"
        )
    return error


def _load(checkpoint: str, tokenizer: str, query: str) -> tuple[Network, torch.Tensor]:
    network, encoder = load_weights(Path(checkpoint))
    return network, encoder(tokenize(query, Path(tokenizer)))
