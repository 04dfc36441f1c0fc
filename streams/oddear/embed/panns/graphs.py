"""CNN14 as the ONNX graphs that suit a CPU or a GPU, up to its embeddings and tags."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from oddear.arrays import Ints
from oddear.embed.graph import Graph
from oddear.embed.panns import overlap
from oddear.embed.panns.log_mel import BANDS, LEAST_POWER, LogMel
from oddear.embed.panns.stages import Plan
from oddear.embed.panns.weights import BLOCKS, Layer, Weights, front_end, layer
from oddear.embed.panns.winograd import FeatureMap, Tiling, convolve, in_order

type MapShape = tuple[int, int, int]
"""Time, mel and channels."""

type Tilings = dict[tuple[int, int], Tiling]
"""By block and layer."""

# Early blocks have large maps, which must stay in the cache. Late ones have large weights, and
# a batch shares the cost of reading them.
_CPU_STAGES = [([1, 2], 1), ([3], 2), ([4], 8), ([5], 16), ([6], 16)]

# Larger tiles take fewer multiplications, but round worse and have more weights: 0.8 GB here.
_TILINGS = {
    (1, 2): Tiling(8, 8, strip=9),
    (2, 1): Tiling(5, 8),
    (2, 2): Tiling(4, 8),
    (3, 1): Tiling(7, 8, heavy=True),
    (3, 2): Tiling(8, 8, heavy=True),
    (4, 1): Tiling(5, 8, heavy=True),
    (4, 2): Tiling(6, 8, heavy=True),
    (5, 1): Tiling(6, 4, heavy=True),
    (5, 2): Tiling(6, 4, heavy=True),
    (6, 1): Tiling(2, 2, heavy=True),
    (6, 2): Tiling(2, 2, heavy=True),
}
# A few windows spend their time reading weights. Block 5 has most to gain from a second, small set.
_TILINGS_FOR_FEW = {(5, index): Tiling(2, 2, heavy=True) for index in (1, 2)}


def write_for_cpu(weights: Weights, frames: int, folder: Path) -> list[Plan]:
    """Winograd convolutions, which take a fifth of the multiplications."""
    plans, shape = [], (frames, BANDS, 1)
    for blocks, batch in _CPU_STAGES:
        stem = f"to-block-{blocks[-1]}"
        tilings = {key: tiling for key, tiling in _TILINGS.items() if key[0] in blocks}
        plan = Plan(f"{stem}.onnx", _scaled(batch, frames))
        if tilings.keys() == _TILINGS_FOR_FEW.keys():
            plan = replace(plan, for_few=(name := f"{stem}-few.onnx"))
            _write_layers(weights, _TILINGS_FOR_FEW, shape, folder / name)
        if blocks == [1, 2] and overlap.can_share(frames):
            plan = replace(plan, for_overlap=(name := f"{stem}-overlap.onnx"))
            cut_frames = len(overlap.cut(np.zeros(frames)))
            _write_layers(weights, tilings, (cut_frames, BANDS, 1), folder / name)
        shape = _write_layers(weights, tilings, shape, folder / plan.graph)
        plans.append(plan)
    return plans


def write_for_gpu(weights: Weights, frames: int, folder: Path) -> list[Plan]:
    """From the waveform, by plain convolutions, for which cuDNN chooses its own algorithms."""
    graph = Graph(folder / "whole.onnx")
    x = _log_mel_image(graph, front_end(weights))
    for block in BLOCKS:
        for index in (1, 2):
            step = layer(weights, block, index)
            x = graph.node("Relu", graph.node("Conv", x, step.kernel, step.bias, pads=[1] * 4))
            if step.pooled:
                x = graph.node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    _head(graph, weights, graph.node("Transpose", x, perm=[2, 3, 0, 1]))
    graph.save()
    return [Plan("whole.onnx", _scaled(16, frames))]


def _write_layers(weights: Weights, tilings: Tilings, shape: MapShape, path: Path) -> MapShape:
    """Takes the shape of the map that goes in, and gives that of the one that comes out."""
    graph, (frames, bands, channels) = Graph(path), shape
    if (1, 2) in tilings:
        x = _first_layer(graph, frames, layer(weights, 1, 1))
    else:
        features = graph.input("features", [frames * bands, "batch", channels])
        x = FeatureMap(features, frames * bands, channels, _grid(frames, bands))
    for (block, index), tiling in tilings.items():
        x = convolve(graph, x, layer(weights, block, index), tiling)
    frames, bands = x.row_of.shape
    if (BLOCKS[-1], 2) in tilings:
        _head(graph, weights, in_order(graph, x))
    else:
        result = graph.reshape(in_order(graph, x), frames * bands, -1, x.channels)
        graph.output("result", [frames * bands, "batch", x.channels], result)
    graph.save()
    return frames, bands, x.channels


def _grid(frames: int, bands: int) -> Ints:
    return np.arange(frames * bands).reshape(frames, bands)


def _scaled(batch: int, frames: int) -> int:
    """Batch sizes are for the 201 frames of 2 s; longer windows go fewer at a time."""
    return max(1, batch * 201 // max(frames, 201))


def _log_mel_image(graph: Graph, log_mel: LogMel) -> str:
    """What `log_mel` computes, which on the CPU would take longer than all the rest on a GPU."""
    size = len(log_mel.taper)
    waves = np.fft.rfft(np.diag(log_mel.taper.astype(float))).T
    x = graph.node("Transpose", graph.input("features", [1, "batch", "samples"]), perm=[1, 0, 2])
    x = graph.node("Pad", x, [0, 0, size // 2] * 2, mode="reflect")
    x = graph.node("Conv", x, np.vstack([waves.real, waves.imag])[:, None], strides=[log_mel.hop])
    x = graph.node("Transpose", graph.node("Mul", x, x), perm=[0, 2, 1])
    x = graph.node("MatMul", x, np.vstack([log_mel.filters] * 2))
    x = graph.node("Log", graph.node("Max", x, np.array([LEAST_POWER])))
    x = graph.node("Add", graph.node("Mul", x, log_mel.scale * 10 / np.log(10)), log_mel.shift)
    return graph.node("Unsqueeze", x, [1])


def _first_layer(graph: Graph, frames: int, first: Layer) -> FeatureMap:
    """With one input channel, an output is a product with its nine neighbours and a one."""
    picks, one = np.eye(10, 9).reshape(10, 1, 3, 3), np.eye(10)[9]
    features = graph.input("features", [frames, "batch", BANDS])
    image = graph.node("Unsqueeze", graph.node("Transpose", features, perm=[1, 0, 2]), [1])
    patches = graph.node("Conv", image, picks, one, pads=[1] * 4)
    patches = graph.node("Transpose", patches, perm=[2, 3, 0, 1])
    widen = np.vstack([first.kernel.reshape(-1, 9).T, first.bias])
    return FeatureMap(patches, frames * BANDS, len(first.bias), _grid(frames, BANDS), widen)


def _head(graph: Graph, weights: Weights, x: str) -> None:
    """From `x [time, mel, batch, channels]`."""

    def reduce(operator: str, x: str, axis: int) -> str:
        return graph.node(operator, x, [axis], keepdims=0)

    def dense(x: str, name: str) -> str:
        # With the weights on the left, ONNX Runtime makes no copy of them.
        bias = weights[f"{name}.bias"][:, None]
        return graph.node(
            "Transpose", graph.node("Gemm", weights[f"{name}.weight"], x, bias, transB=1)
        )

    x = reduce("ReduceMean", x, 1)
    x = graph.node("Add", reduce("ReduceMax", x, 0), reduce("ReduceMean", x, 0))
    x = graph.node("Relu", dense(x, "fc1"))
    graph.output("embedding", ["batch", len(weights["fc1.bias"])], x)
    tags = graph.node("Sigmoid", dense(x, "fc_audioset"))
    graph.output("tags", ["batch", len(weights["fc_audioset.bias"])], tags)
