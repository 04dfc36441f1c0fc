"""Writes an ONNX graph node by node, with its weights in a file beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import external_data_helper, helper, numpy_helper

_INLINE_BYTES = 4096
_ALIGNMENT = 65536

type Shape = Sequence[int | str]


class Graph:
    """Tensors are known by name; an array given in place of a name becomes a constant.

    Large constants go to disk as they come, so writing a graph never holds them all, and
    ONNX Runtime maps them from there, so loading one copies nothing.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._weights = path.with_suffix(".weights")
        self._weights.write_bytes(b"")
        self._graph = helper.make_graph([], path.stem, [], [])

    def input(self, name: str, shape: Shape) -> str:
        self._graph.input.append(_describe(name, shape))
        return name

    def output(self, name: str, shape: Shape, tensor: str) -> None:
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(_describe(name, shape))

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def reshape(self, tensor: str, *shape: int) -> str:
        return self.node("Reshape", tensor, shape)

    def constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        array = array.astype("<f4" if array.dtype.kind == "f" else "<i8", order="C", copy=False)
        name = f"constant_{len(self._graph.initializer)}"
        if array.nbytes <= _INLINE_BYTES or array.dtype.kind != "f":
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        with self._weights.open("ab") as file:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            file.write(array.data)
        tensor = onnx.TensorProto(
            name=name, dims=array.shape, data_type=onnx.TensorProto.FLOAT, raw_data=b""
        )
        external_data_helper.set_external_data(tensor, self._weights.name, offset, array.nbytes)
        tensor.ClearField("raw_data")
        self._graph.initializer.append(tensor)
        return name

    def save(self) -> None:
        opsets = [helper.make_opsetid("", 18)]
        onnx.save(helper.make_model(self._graph, opset_imports=opsets, ir_version=9), self._path)


def _describe(name: str, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
