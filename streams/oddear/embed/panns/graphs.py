"""CNN14 as ONNX graphs, from log-mel frames to embeddings and tags.

Each kind of processor gets the graphs that suit it. They form a chain of stages, each taking
`features [rows, batch, channels]`, and each run on the number of windows that it is fastest at.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from oddear.embed.graph import Graph
from oddear.embed.panns.log_mel import BANDS
from oddear.embed.panns.weights import BLOCKS, Layer, Weights, layer
from oddear.embed.panns.winograd import FeatureMap, convolve, gather

Stages = dict[str, int]
"""Each graph's file name and batch size, in running order."""

# Early blocks have large maps, which must stay in the cache. Late ones have large weights, and
# a batch shares the cost of reading them. The sizes are for windows of 2 s.
_CPU_STAGES = [([1, 2], 1), ([3], 2), ([4, 5, 6], 16)]
_FIRST_HEAVY_BLOCK = 3

# Outputs per tile, (time, mel), by block and layer. Larger tiles take fewer multiplications, but
# round worse and have more weights: these come to 0.8 GB. Tiles that are pooled must be even.
_TILES = {
    (1, 2): (8, 8),
    (2, 1): (5, 8),
    (2, 2): (4, 8),
    (3, 1): (7, 8),
    (3, 2): (8, 8),
    (4, 1): (5, 8),
    (4, 2): (6, 8),
    (5, 1): (4, 4),
    (5, 2): (4, 4),
    (6, 1): (3, 2),
    (6, 2): (3, 2),
}


def write_for_cpu(weights: Weights, frames: int, folder: Path) -> Stages:
    """Winograd convolutions, which take a fifth of the multiplications."""
    stages = {}
    x = FeatureMap("features", frames, BANDS, np.arange(frames)[:, None])
    for blocks, batch in _CPU_STAGES:
        name = f"blocks-{blocks[0]}-{blocks[-1]}.onnx"
        graph = Graph(folder / name)
        x = replace(x, tensor=graph.input("features", [x.rows, "batch", x.channels]))
        for block in blocks:
            for index in (1, 2):
                step = layer(weights, block, index)
                if (block, index) in _TILES:
                    heavy = block >= _FIRST_HEAVY_BLOCK
                    x = convolve(graph, x, step, _TILES[block, index], heavy=heavy)
                else:
                    x = _first_layer(graph, x, step)
        if blocks[-1] == BLOCKS[-1]:
            places = np.indices(x.row_of.shape)
            last = graph.reshape(gather(graph, x, *places), *x.row_of.shape, -1, x.channels)
            _head(graph, weights, last)
        else:
            result = graph.reshape(x.tensor, x.rows, -1, x.channels)
            graph.output("result", [x.rows, "batch", x.channels], result)
        graph.save()
        stages[name] = min(batch, max(1, batch * 201 // frames))
    return stages


def write_for_gpu(weights: Weights, frames: int, folder: Path) -> Stages:
    """Plain convolutions, for which cuDNN chooses its own algorithms."""
    graph = Graph(folder / "blocks-1-6.onnx")
    x = _as_image(graph, graph.input("features", [frames, "batch", BANDS]))
    for block in BLOCKS:
        for index in (1, 2):
            step = layer(weights, block, index)
            x = graph.node("Relu", graph.node("Conv", x, step.kernel, step.bias, pads=[1] * 4))
            if step.pooled:
                x = graph.node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    _head(graph, weights, graph.node("Transpose", x, perm=[2, 3, 0, 1]))
    graph.save()
    return {"blocks-1-6.onnx": 32 * 201 // frames}


def _as_image(graph: Graph, features: str) -> str:
    return graph.node("Unsqueeze", graph.node("Transpose", features, perm=[1, 0, 2]), [1])


def _first_layer(graph: Graph, features: FeatureMap, first: Layer) -> FeatureMap:
    """With one input channel, an output is a product with its nine neighbours and a one."""
    picks, one = np.eye(10, 9).reshape(10, 1, 3, 3), np.eye(10)[9]
    patches = graph.node("Conv", _as_image(graph, features.tensor), picks, one, pads=[1] * 4)
    rows = np.arange(features.rows * BANDS).reshape(-1, BANDS)
    widen = np.vstack([first.kernel.reshape(-1, 9).T, first.bias])
    patches = graph.node("Transpose", patches, perm=[2, 3, 0, 1])
    return FeatureMap(patches, rows.size, len(first.bias), rows, widen)


def _head(graph: Graph, weights: Weights, x: str) -> None:
    """From `x [time, mel, batch, channels]`."""

    def reduce(operator: str, x: str, axis: int) -> str:
        return graph.node(operator, x, [axis], keepdims=0)

    def dense(x: str, name: str) -> str:
        return graph.node("Gemm", x, weights[f"{name}.weight"], weights[f"{name}.bias"], transB=1)

    x = reduce("ReduceMean", x, 1)
    x = graph.node("Add", reduce("ReduceMax", x, 0), reduce("ReduceMean", x, 0))
    x = graph.node("Relu", dense(x, "fc1"))
    graph.output("embedding", ["batch", len(weights["fc1.bias"])], x)
    tags = graph.node("Sigmoid", dense(x, "fc_audioset"))
    graph.output("tags", ["batch", len(weights["fc_audioset.bias"])], tags)
