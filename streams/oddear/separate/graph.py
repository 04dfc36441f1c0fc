"""Writes the network, steered by one query, as an ONNX graph for any number of frames.

The arithmetic is the network's own, rearranged. Batch norm and FiLM become one scale and shift,
and vanish where they follow a convolution. Each step is one that ONNX Runtime can fuse and keep
in its blocked layout, and the middle levels convolve by Winograd's method.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from oddear.arrays import Floats
from oddear.embed.graph import Graph
from oddear.embed.panns.winograd import tile_axis
from oddear.separate.audiosep import BINS
from oddear.separate.network import SLOPE, Network, Residual

TILES = {2: (4, 4), 3: (4, 4), 4: (2, 4)}
"""Winograd's tile, frames by bins, at each depth where it pays. Above these the maps are too
large to move about, and below them the weights are. A tile must divide every map at its depth."""


class Affine(NamedTuple):
    """Per channel."""

    scale: Floats
    shift: Floats


def write_graph(network: Network, query: Tensor, path: Path) -> None:
    """`magnitude [frames, bins]` and `heard [frames, 1]` to the mask's `logits [3, frames, bins]`.

    Frames come in multiples of 32, of which `heard` is 0 for those that are only padding.
    """
    _Writer(Graph(path), network, query).write()


class _Writer:
    def __init__(self, graph: Graph, network: Network, query: Tensor) -> None:
        self._graph, self._unet, self._shifts = graph, network.base, network.shifts(query)

    def write(self) -> None:
        graph, unet = self._graph, self._unet
        scale, shift = self._affine(unet.bn0)
        x = graph.node("Mul", graph.input("magnitude", ["frames", BINS]), scale[:BINS])
        x = graph.node("Add", x, shift[:BINS])
        x = graph.node("Mul", x, graph.input("heard", ["frames", 1]))
        x = self._conv(graph.node("Unsqueeze", x, [0, 1]), *_parameters(unet.pre_conv))
        skips = []
        for depth, (encoder, _, stride) in enumerate(unet.levels):
            skips.append(self._residual(encoder, [x], depth))
            x = graph.node("AveragePool", skips[-1], kernel_shape=stride, strides=stride)
        x = self._residual(unet.conv_block7a.conv_block1, [x], len(unet.levels))
        for depth, (_, decoder, stride) in reversed(list(enumerate(unet.levels))):
            x = self._activate(x, self._affine(decoder.bn1))
            x = graph.node("ConvTranspose", x, _array(decoder.conv1.weight), strides=stride)
            head = None if depth else unet.after_conv
            x = self._residual(decoder.conv_block2, [x, skips.pop()], depth, head)
        graph.output("logits", [3, "frames", BINS], graph.node("Squeeze", x, [0]))
        graph.save()

    def _residual(
        self, block: Residual, parts: list[str], depth: int, head: nn.Conv2d | None = None
    ) -> str:
        """The block over `parts` side by side, followed by the 1×1 convolution `head`."""
        graph = self._graph
        x = graph.node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        scale, shift = self._affine(block.bn2)
        first = _array(block.conv1.weight) * scale[:, None, None, None]
        second = _array(block.conv2.weight)
        shortcut = block.shortcut and _parameters(block.shortcut)
        if head and shortcut:
            # Nothing non-linear lies between, so the last convolutions need only 3 outputs.
            mix, bias = _parameters(head)
            mix = mix[:, :, 0, 0]
            second = np.tensordot(mix, second, 1)
            shortcut = np.tensordot(mix, shortcut[0], 1), mix @ shortcut[1] + bias

        y = self._activate(x, self._affine(block.bn1))
        if tile := TILES.get(depth):
            y = graph.node("Transpose", y, perm=[0, 2, 3, 1])
            y = graph.node("Add", self._winograd(y, first, tile, BINS >> depth), shift)
            y = self._winograd(graph.node("LeakyRelu", y, alpha=SLOPE), second, tile, BINS >> depth)
            y = graph.node("Transpose", y, perm=[0, 3, 1, 2])
        else:
            y = graph.node("LeakyRelu", self._conv(y, first, shift), alpha=SLOPE)
            y = self._conv(y, second, np.zeros(len(second)))
        return graph.node("Add", self._conv(x, *shortcut) if shortcut else x, y)

    def _winograd(self, x: str, kernel: Floats, tile: tuple[int, int], bins: int) -> str:
        """A zero-padded 3×3 convolution of `[1, frames, bins, channels]`."""
        graph, (outputs, inputs) = self._graph, kernel.shape[:2]
        time, frequency = (tile_axis(bins, size, bins) for size in tile)
        places = len(time.start) * len(frequency.start)

        # One copy gathers `[place in its tile, tile, channel]` from the padded map's rows.
        row = bins + 2
        rows = graph.node("Mul", graph.node("Gather", graph.node("Shape", x), 1), row)
        tops = graph.reshape(graph.node("Range", 0, rows, tile[0] * row), -1, 1)
        within = row * np.arange(tile[0] + 2)[:, None, None] + frequency.reads + 1
        x = graph.reshape(graph.node("Pad", x, [0, 1, 1, 0, 0, 1, 1, 0]), -1, inputs)
        x = graph.node("Gather", x, graph.node("Add", tops, within.reshape(places, 1, -1)))

        start = np.kron(time.start, frequency.start)
        x = graph.node("MatMul", start, graph.reshape(x, places, -1))
        weights = np.kron(time.weigh, frequency.weigh) @ kernel.swapaxes(0, 1).reshape(-1, 9).T
        x = graph.reshape(x, places, -1, inputs)
        x = graph.node("MatMul", x, weights.reshape(places, inputs, outputs))
        finish = np.kron(time.finish, frequency.finish)
        x = graph.node("MatMul", finish, graph.reshape(x, places, -1))
        x = graph.reshape(x, *tile, -1, bins // tile[1], outputs)
        return graph.reshape(graph.node("Transpose", x, perm=[2, 0, 3, 1, 4]), 1, -1, bins, outputs)

    def _activate(self, x: str, affine: Affine) -> str:
        # As a depthwise convolution, because Mul and Add would leave the blocked layout.
        scale, shift = affine
        x = self._graph.node("Conv", x, scale[:, None, None, None], shift, group=len(scale))
        return self._graph.node("LeakyRelu", x, alpha=SLOPE)

    def _conv(self, x: str, kernel: Floats, bias: Floats) -> str:
        return self._graph.node("Conv", x, kernel, bias, pads=[kernel.shape[-1] // 2] * 4)

    def _affine(self, norm: nn.BatchNorm2d) -> Affine:
        scale = _array(norm.weight) / np.sqrt(_array(norm.running_var) + norm.eps)
        shift = _array(norm.bias) - scale * _array(norm.running_mean)
        return Affine(scale, shift + _array(self._shifts[norm]) if norm in self._shifts else shift)


def _parameters(conv: nn.Conv2d) -> tuple[Floats, Floats]:
    return _array(conv.weight), _array(conv.bias)


def _array(tensor: Tensor | None) -> Floats:
    return np.asarray(tensor, np.float64)
