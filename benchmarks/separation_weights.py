"""Seeded stand-ins for AudioSep's weights, the same on every machine and library version."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from oddear.arrays import Floats


def uniform(name: str, *shape: int) -> Floats:
    """In [-1, 1). A bit generator's raw stream is the one that NumPy promises never to change."""
    size = math.prod(shape)
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(size // 4 + 1)
    return (bits.astype("<u8").view("<i2")[:size] / np.float32(2**15)).reshape(shape)


def seeded(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """A module's `state_dict` with each weight drawn from its name in the checkpoint."""
    import torch

    return {
        prefix + name: torch.from_numpy(_weight(prefix + name, *value.shape))
        if value.is_floating_point()
        else torch.zeros(value.shape, dtype=value.dtype)
        for name, value in state.items()
    }


def _weight(name: str, *shape: int) -> Floats:
    """Scaled so that every layer, every batch-norm statistic and the query all move the output."""
    values = uniform(name, *shape)
    if name.endswith("running_var") or (name.endswith("weight") and len(shape) == 1):
        return 1 + values / 2
    if len(shape) == 1:
        return values / 5
    if "embeddings" in name or ".film." in name:
        return values / 2
    upsamples = shape[-2:] in [(2, 2), (1, 2)]
    inputs = shape[0] if upsamples else math.prod(shape[1:])
    return values * np.float32(math.sqrt((4 if len(shape) == 4 else 2) / inputs))


def mixture(samples: int) -> Floats:
    """A rising tone in bursts, over noise."""
    time = np.arange(samples) / 32_000
    tone = np.sin(2 * np.pi * (300 + 2000 * time) * time) * (time % 0.25 < 0.15)
    return (0.3 * tone + 0.2 * uniform("mixture", samples)).astype(np.float32)
