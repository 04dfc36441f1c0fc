"""Reads the format that torch wrote before 1.6, as it did PANNs' checkpoints.

Recent versions of torch open it only with `weights_only=False`, which runs whatever code the file
names. Here no name in the file is ever imported: each stands for a dictionary, a view of plain
numbers or nothing, and any other is refused.

The file is five pickles (a magic number, a version, the platform, the contents and the order of
the storages), then each storage as a count and its little-endian numbers.
"""

import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
import torch

MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)

_DTYPES = {"Half": "<f2", "Float": "<f4", "Double": "<f8", "Int": "<i4", "Long": "<i8"}
_NUMPY_NAMES = {"ndarray", "dtype", "_reconstruct", "scalar"}


def read_legacy(file: BinaryIO) -> Any:
    storages: dict[str, np.ndarray[Any, Any]] = {}
    *_, contents, order = (_Reader(file, storages).load() for _ in range(5))
    if sorted(order) != sorted(storages):
        raise ValueError("the storages are not those that the tensors use")
    for storage in map(storages.__getitem__, order):
        count = int.from_bytes(file.read(8), "little")
        if count != storage.size or file.readinto(storage.data) != storage.nbytes:  # type: ignore[attr-defined]
            raise ValueError("a storage is cut short")
    return contents


class _Reader(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: dict[str, np.ndarray[Any, Any]]) -> None:
        super().__init__(file, encoding="latin1")
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _view
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return _DTYPES[name.removesuffix("Storage")]
        if module == "_codecs" or (module.startswith("numpy") and name in _NUMPY_NAMES):
            return _Skipped
        raise pickle.UnpicklingError(f"it names {module}.{name}")

    def persistent_load(self, pid: Any) -> Any:
        _, dtype, key, _device, count, part = pid
        if dtype not in _DTYPES.values() or part is not None:
            raise pickle.UnpicklingError("it has a kind of storage that is not supported")
        return self._storages.setdefault(key, np.zeros(count, dtype))


def _view(
    storage: np.ndarray[Any, Any], offset: int, shape: list[int], steps: list[int], *_: object
) -> torch.Tensor:
    size = storage.itemsize
    strides = [step * size for step in steps]
    # NumPy checks that the view lies within the storage.
    return torch.from_numpy(np.ndarray(shape, storage.dtype, storage.data, offset * size, strides))


class _Skipped:
    """Stands for the training state that is saved beside the weights."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass
