"""Reads a torch checkpoint as data, running none of the code that one can hold."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from oddear.errors import OddearError


def read_checkpoint(path: Path) -> Any:
    import torch

    from oddear.embed.legacy_checkpoint import MAGIC, read_legacy

    # Training state saved beside the weights holds NumPy objects, by NumPy 1's names or 2's.
    rebuilders = np.empty(0).__reduce__()[0], np.int64().__reduce__()[0]
    dtypes = [type(np.dtype(kind)) for kind in "?bBhHiIlLqQefd"]
    old_names = [(f, f"numpy.core.multiarray.{f.__name__}") for f in rebuilders]  # type: ignore[union-attr]
    allowed: list[Any] = [np.ndarray, np.dtype, *dtypes, *rebuilders, *old_names]
    with path.open("rb") as file, torch.serialization.safe_globals(allowed):
        try:
            if file.peek().startswith(MAGIC):
                return read_legacy(file)
            with warnings.catch_warnings(action="ignore"):
                return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # Damage surfaces as almost any kind of error.
            raise OddearError(
                f"{path} is not a torch checkpoint of plain weights: it is cut short, damaged, "
                f"or holds Python objects, which are never loaded ({type(error).__name__})"
            ) from error
