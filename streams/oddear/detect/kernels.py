"""The loops that run over the whole bank for every window, compiled on first use.

A *key* is a squared distance with a slot in its low bits, so that ties go to the lower slot.
Each row has, for each facet, a sorted list of keys followed by a *horizon*: the list holds every
row whose key is under the horizon, and is padded with `NONE`.
"""

from collections.abc import Callable
from typing import cast

import numba
import numpy as np

from oddear.arrays import Floats, Ints

UNIT = 4000
"""Points are whole numbers within this radius, so distances are exact on every processor."""
CLOSEST = UNIT // 100
"""Distances count as at least this, or identical rows would have infinite density."""
FAR = 1 << 30
"""The squared distance to an empty slot, or to a row from the window's own source."""

SLOT_BITS = 16
SLOT = (1 << SLOT_BITS) - 1
NONE = FAR << SLOT_BITS


def _compiled[Function: Callable[..., object]](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@_compiled
def measure(points: Ints, rows: Ints, slots: Ints, edges: Ints, squared: Ints) -> None:
    """Fills `squared[window, facet, slot]`; a facet is the columns between two `edges`."""
    for slot in slots:
        for window in range(len(points)):
            for facet in range(len(edges) - 1):
                total = np.int32(0)
                for column in range(np.uint64(edges[facet]), np.uint64(edges[facet + 1])):
                    # Narrow types let the compiler use its 16-bit multiply-add.
                    gap = np.int16(points[window, column] - rows[slot, column])
                    total = np.int32(total + gap * gap)
                squared[window, facet, slot] = total


@_compiled
def _enlist(keys: Ints, key: np.int64) -> None:
    """Puts a key that is under the horizon in its place; one pushed out becomes the horizon."""
    horizon = keys[-1]
    at = len(keys) - 1
    while at and keys[at - 1] > key:
        keys[at] = keys[at - 1]
        at -= 1
    keys[at] = key
    keys[-1] = min(keys[-1], horizon)


@_compiled
def search(squared: Ints, keys: Ints) -> None:
    """Makes lists `[windows, facets, length]` of the nearest in `[windows, facets, slots]`."""
    for window in range(squared.shape[0]):
        for facet in range(squared.shape[1]):
            best = keys[window, facet]
            best[:] = horizon = NONE
            for slot in range(squared.shape[2]):
                key = np.int64(squared[window, facet, slot]) << SLOT_BITS | slot
                if key < horizon:
                    _enlist(best, key)
                    horizon = best[-1]


@_compiled
def link(keys: Ints, horizons: Ints, listed: Ints, squared: Ints, slot: int) -> None:
    """Adds a new row to the lists of the rows that it is near. `squared` is `[facets, slots]`."""
    for row in range(squared.shape[1]):
        for facet in range(squared.shape[0]):
            key = np.int64(squared[facet, row]) << SLOT_BITS | slot
            if key < horizons[row, facet]:
                near = keys[row, facet]
                _enlist(near, key)
                horizons[row, facet] = near[-1]
                for at in range(len(near) - 1):
                    listed[row, facet, at] = near[at] & SLOT if near[at] < NONE else SLOT


@_compiled
def _length(key: int) -> float:
    return max(float(np.sqrt(key >> SLOT_BITS)), CLOSEST) if key < NONE else 0.0


@_compiled
def _reach(near: Ints, keys: Ints, facet: int, k: int) -> float:
    """The mean reachability distance: one over the paper's local reachability density."""
    total, count = 0.0, 0
    for key in near[:k]:
        if key < NONE:
            total += max(_length(key), _length(keys[key & SLOT, facet, k - 1]))
            count += 1
    return total / count if count else CLOSEST


@_compiled
def outlier_factors(near: Ints, keys: Ints, k: int, factors: Floats) -> None:
    """Fills `[windows, facets]` from the windows' lists; 1 for a window with no neighbours."""
    for window in range(near.shape[0]):
        for facet in range(near.shape[1]):
            density, count = 0.0, 0
            for key in near[window, facet, :k]:
                if key < NONE:
                    density += 1 / _reach(keys[key & SLOT, facet], keys, facet, k)
                    count += 1
            reach = _reach(near[window, facet], keys, facet, k)
            factors[window, facet] = reach * density / count if count else 1
