"""A 3×3 convolution as a few large matrix products (Lavin and Gray, arXiv 1509.09308).

The map is cut into overlapping tiles, and each tile is transformed so that the convolution
becomes one product over channels per position in the tile. A tile of 6×8 outputs then takes 80
multiplications for each pair of channels, where the direct sum takes 432.
"""

import sys
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Floats, Ints
from oddear.embed.graph import Graph
from oddear.embed.panns.weights import Layer


@dataclass(frozen=True)
class Axis:
    """A three-tap filter along one axis: `y = finish @ ((weigh @ taps) * (start @ x[reads]))`."""

    reads: Ints
    """`[inputs, tiles]`: where each tile reads. Beyond the axis there are zeros."""
    start: Floats
    weigh: Floats
    finish: Floats


def tile_axis(length: int, tile: int, wanted: int) -> Axis:
    """Tiles of `tile` outputs, enough to give the first `wanted` of an axis of `length`."""
    if length == tile == 2:
        # With zeros on both sides this is a 2×2 Toeplitz matrix, which takes three products.
        start = np.array([[1.0, 1], [0, 1], [1, 0]])
        weigh = np.array([[0.0, 1, 0], [0, -1, 1], [1, -1, 0]])
        return Axis(np.array([[0], [1]]), start, weigh, np.array([[1.0, 1, 0], [1, 0, 1]]))
    # Cook-Toom: evaluate polynomials at these points, multiply the values, and interpolate.
    # Spacing them evenly by angle, rather than at integers, keeps float32 rounding small.
    angles = np.arange(tile + 2)[:, None] * np.pi / (tile + 2)

    def evaluate(terms: int) -> Floats:
        powers = np.arange(terms)
        values: Floats = np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]
        return values

    reads = np.arange(-1, tile + 1)[:, None] + np.arange(0, wanted, tile)
    used = ((reads >= 0) & (reads < length)).any(axis=1)
    start = np.linalg.inv(evaluate(tile + 2)).T
    return Axis(reads[used], start[:, used], evaluate(3), evaluate(tile).T)


@dataclass(frozen=True)
class Tiling:
    time: int
    mel: int
    """Outputs per tile along each axis; even, if the layer is pooled."""
    heavy: bool = False
    """Whether the layer has more weights than data."""
    strip: int = sys.maxsize
    """How many tiles along time go through the layer together."""


@dataclass(frozen=True)
class FeatureMap:
    """A tensor `[rows, batch, channels]` whose rows lie in whatever order its layer left them."""

    tensor: str
    rows: int
    channels: int
    row_of: Ints
    """`[time, mel]`."""
    widen: Floats | None = None
    """A product, then ReLU, still owed to each row: rows are cheaper to move while narrow."""


def in_order(graph: Graph, source: FeatureMap) -> str:
    """`[time, mel, batch, channels]`."""
    rows = graph.reshape(source.tensor, source.rows, -1, source.channels)
    return graph.node("Gather", rows, source.row_of)


def convolve(graph: Graph, source: FeatureMap, layer: Layer, tiling: Tiling) -> FeatureMap:
    frames, bands = source.row_of.shape
    step = 2 if layer.pooled else 1
    time = tile_axis(frames, tiling.time, wanted=frames - frames % step)
    mel = tile_axis(bands, tiling.mel, wanted=bands)
    weigh = np.kron(time.weigh, mel.weigh).astype(np.float32)
    places, channels = len(weigh), len(layer.bias)
    weights = (weigh @ layer.kernel.reshape(-1, 9).T).reshape(places, channels, source.channels)
    constant = graph.constant(weights if tiling.heavy else weights.transpose(0, 2, 1))

    def multiply(x: str) -> str:
        """`[places, tiles × batch, channels]` from the tiles' inputs to their outputs."""
        x = graph.reshape(_transform(graph, x, time.start, mel.start), places, -1, source.channels)
        if not tiling.heavy:
            return _transform(graph, graph.node("MatMul", x, constant), time.finish, mel.finish)
        # ONNX Runtime repacks a product's right side on each run, and reads the left as it lies.
        x = graph.node("MatMul", constant, _swap_last_axes(graph, x))
        x = _transform(graph, x, time.finish, mel.finish)
        return _swap_last_axes(graph, graph.reshape(x, tiling.time * tiling.mel, channels, -1))

    # A row of zeros after the last stands for every place outside the map.
    padded = graph.node("Pad", graph.reshape(source.tensor, source.rows, -1), [0, 0, 1, 0])
    padded_row_of = np.pad(source.row_of, (0, 1), constant_values=source.rows)
    mels = mel.reads.clip(-1, bands)[None, :, None, :]
    height, width = tiling.time // step, tiling.mel // step
    strips, rows_of, rows = [], [], 0
    for first in range(0, time.reads.shape[1], tiling.strip):
        times = time.reads[:, first : first + tiling.strip].clip(-1, frames)[:, None, :, None]
        # Place in the tile is the leading axis throughout, so each step is one large product.
        reads = padded_row_of[times, mels]
        down, across = reads.shape[2:]
        x = _widen(graph, graph.node("Gather", padded, reads.ravel()), source.widen)
        x = _activate(graph, multiply(x), layer, tiling, down * across)
        order = np.arange(height * width * down * across).reshape(height, width, down, across)
        strips.append(graph.reshape(x, order.size, -1))
        rows_of.append(rows + order.transpose(2, 0, 3, 1).reshape(down * height, across * width))
        rows += order.size
    x = graph.node("Concat", *strips, axis=0) if len(strips) > 1 else strips[0]
    return FeatureMap(x, rows, channels, np.vstack(rows_of)[: frames // step, : bands // step])


def _widen(graph: Graph, x: str, matrix: Floats | None) -> str:
    if matrix is None:
        return x
    return graph.node("Relu", graph.node("MatMul", graph.reshape(x, -1, len(matrix)), matrix))


def _activate(graph: Graph, x: str, layer: Layer, tiling: Tiling, tiles: int) -> str:
    """Bias, ReLU and pooling of `x [time, mel, ...]`, the outputs of each tile."""
    bias = np.tile(layer.bias, tiles)  # Broadcasting is twice as fast over long rows.
    x = graph.node("Relu", graph.node("Add", graph.reshape(x, -1, len(bias)), bias))
    if not layer.pooled:
        return x
    average = np.tile(np.eye(tiling.mel // 2).repeat(2, axis=1), 2) / 4
    return graph.node("MatMul", average, graph.reshape(x, tiling.time // 2, 2 * tiling.mel, -1))


def _transform(graph: Graph, x: str, time: Floats, mel: Floats) -> str:
    """Applies a matrix to each of the two leading axes of `x [time, mel, ...]`."""
    x = graph.node("MatMul", time, graph.reshape(x, time.shape[1], -1))
    return graph.node("MatMul", mel, graph.reshape(x, len(time), mel.shape[1], -1))


def _swap_last_axes(graph: Graph, x: str) -> str:
    return graph.node("Transpose", x, perm=[0, 2, 1])
