"""A 3×3 convolution as a few large matrix products (Lavin and Gray, arXiv 1509.09308).

The map is cut into overlapping tiles, and each tile is transformed so that the convolution
becomes one product over channels per position in the tile. A tile of 6×8 outputs then takes 80
multiplications for each pair of channels, where the direct sum takes 432.
"""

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
class FeatureMap:
    """A tensor `[rows, batch, channels]` whose rows lie in whatever order its layer left them."""

    tensor: str
    rows: int
    channels: int
    row_of: Ints
    """`[time, mel]`."""
    widen: Floats | None = None
    """A product, then ReLU, still owed to each row: rows are cheaper to move while narrow."""


def gather(graph: Graph, source: FeatureMap, times: Ints, mels: Ints) -> str:
    """The rows at these places, zero outside the map: one copy pads, overlaps and reorders."""
    row_of = np.pad(source.row_of, (0, 1), constant_values=source.rows)
    frames, bands = source.row_of.shape
    rows = row_of[times.clip(-1, frames), mels.clip(-1, bands)]
    tensor = graph.reshape(source.tensor, source.rows, -1)
    if (rows == source.rows).any():
        tensor = graph.node("Pad", tensor, [0, 0, 1, 0])
    tensor = graph.node("Gather", tensor, rows.ravel())
    if source.widen is None:
        return tensor
    narrow = graph.reshape(tensor, -1, len(source.widen))
    return graph.node("Relu", graph.node("MatMul", narrow, source.widen))


def convolve(
    graph: Graph, source: FeatureMap, layer: Layer, tile: tuple[int, int], *, heavy: bool
) -> FeatureMap:
    """One layer, in tiles of `(time, mel)` outputs. A `heavy` one has more weights than data."""
    frames, bands = source.row_of.shape
    step = 2 if layer.pooled else 1
    time = tile_axis(frames, tile[0], wanted=frames - frames % step)
    mel = tile_axis(bands, tile[1], wanted=bands)
    grid = time.reads.shape[1], mel.reads.shape[1]
    tiles, channels = grid[0] * grid[1], len(layer.bias)
    weigh = np.kron(time.weigh, mel.weigh).astype(np.float32)
    weights = (weigh @ layer.kernel.reshape(-1, 9).T).reshape(-1, channels, source.channels)

    # Position in the tile is the leading axis throughout, so each step is one large product.
    x = gather(graph, source, time.reads[:, None, :, None], mel.reads[None, :, None, :])
    x = _transform(graph, x, time.start, mel.start)
    x = graph.reshape(x, len(weights), -1, source.channels)
    if heavy:
        # ONNX Runtime repacks a product's right side on each run, and reads the left as it lies.
        x = graph.node("MatMul", weights, _swap_last_axes(graph, x))
        x = _transform(graph, x, time.finish, mel.finish)
        x = _swap_last_axes(graph, graph.reshape(x, tile[0] * tile[1], channels, -1))
    else:
        x = graph.node("MatMul", x, weights.transpose(0, 2, 1))
        x = _transform(graph, x, time.finish, mel.finish)
    # Broadcasting is twice as fast over long rows.
    x = graph.node("Add", graph.reshape(x, -1, tiles * channels), np.tile(layer.bias, tiles))
    x = graph.node("Relu", x)
    height, width = tile[0] // step, tile[1] // step
    if layer.pooled:
        average = np.tile(np.eye(width).repeat(2, axis=1), 2) / 4
        x = graph.node("MatMul", average, graph.reshape(x, height, 2 * tile[1], -1))

    rows = np.arange(height * width * tiles).reshape(height, width, *grid)
    row_of = rows.transpose(2, 0, 3, 1).reshape(grid[0] * height, grid[1] * width)
    return FeatureMap(x, rows.size, channels, row_of[: frames // step, : bands // step])


def _transform(graph: Graph, x: str, time: Floats, mel: Floats) -> str:
    """Applies a matrix to each of the two leading axes of `x [time, mel, ...]`."""
    x = graph.node("MatMul", time, graph.reshape(x, time.shape[1], -1))
    return graph.node("MatMul", mel, graph.reshape(x, len(time), mel.shape[1], -1))


def _swap_last_axes(graph: Graph, x: str) -> str:
    return graph.node("Transpose", x, perm=[0, 2, 1])
