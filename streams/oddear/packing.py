"""Turns a `State` into bytes and back, with no pickle: JSON, then the arrays that it names."""

import json
import struct
from typing import Any

import numpy as np

from oddear.arrays import State

_ARRAY = "\0array"
_LENGTH = struct.Struct("<I")


def pack(state: State) -> bytes:
    """Equal states give equal bytes. Tuples come back as lists."""
    data = bytearray()

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"a state cannot hold {type(value).__name__}")
        place = [value.dtype.str, value.shape, len(data)]
        data.extend(value.tobytes())
        return {_ARRAY: place}

    text = json.dumps(state, default=describe, separators=(",", ":")).encode()
    return b"".join([_LENGTH.pack(len(text)), text, data])


def unpack(packed: bytes) -> State:
    """Raises `ValueError` for bytes that `pack` did not write."""

    def revive(value: State) -> Any:
        match value.get(_ARRAY):
            case [str(dtype), list(shape), int(at)]:
                return np.ndarray(shape, _numeric(dtype), packed, end + at).copy()
        return value

    try:
        end = _LENGTH.size + _LENGTH.unpack_from(packed)[0]
        return dict(json.loads(packed[_LENGTH.size : end], object_hook=revive))
    except (struct.error, TypeError, RecursionError) as error:
        raise ValueError(f"not a packed state: {error}") from error


def _numeric(name: str) -> np.dtype[Any]:
    if (dtype := np.dtype(name)).kind not in "biuf":
        raise TypeError(f"arrays of {dtype} are not allowed")
    return dtype
