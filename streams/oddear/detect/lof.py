"""The local outlier factor (Breunig et al. 2000) over a bank that changes one row at a time."""

import numpy as np

from oddear.arrays import Bools, Floats, Ints
from oddear.detect.bank import FAR, UNIT, Bank

CLOSEST = UNIT // 100
"""Distances count as at least this, or identical rows would have infinite density."""

# A key is a squared distance with a slot in its low bits, so that ties go to the lower slot.
_SLOT_BITS = 16
_SLOT = (1 << _SLOT_BITS) - 1
_NONE = FAR << _SLOT_BITS


def _smallest_keys(squared: Ints, count: int) -> Ints:
    keys = np.full((*squared.shape[:-1], max(squared.shape[-1], count)), _NONE)
    known = keys[..., : squared.shape[-1]]
    np.left_shift(squared, _SLOT_BITS, out=known, dtype=np.int64)
    known |= np.arange(squared.shape[-1])
    keys.partition(count - 1, axis=-1)
    return np.minimum(np.sort(keys[..., :count], axis=-1), _NONE)


class Lof:
    """Keeps each row's nearest rows in every facet; densities follow from them when asked for.

    A row lists spare neighbours beyond its k, so that evicting one seldom needs a new search.
    """

    def __init__(self, bank: Bank, neighbours: int) -> None:
        self._bank, self._k = bank, neighbours
        self._listed = 2 * neighbours + 4
        shape = len(bank.used), len(bank.points)
        self._facets = np.arange(shape[1])[:, None]
        self._keys = np.zeros((*shape, self._listed), np.int64)
        self._slots = np.zeros((*shape, self._listed), np.uint16)
        # A row's list holds every row whose key is under its horizon.
        self._horizons = np.zeros(shape, np.int64)

    def insert(self, slot: int, squared: Ints) -> None:
        """Links a new row, given its `[facets, rows]` squared distances to the others."""
        keys = (squared.T.astype(np.int64) << _SLOT_BITS) | slot
        rows, facets = np.nonzero(keys < self._horizons[: len(keys)])
        merged = np.column_stack([self._keys[rows, facets], keys[rows, facets]])
        merged.sort(axis=1)
        merged[:, -1] = np.minimum(merged[:, -1], self._horizons[rows, facets])
        self._list(rows, facets, merged)
        self._list(slot, slice(None), _smallest_keys(squared, self._listed + 1))

    def evict(self, slot: int) -> None:
        """Unlinks a row that the bank has just freed."""
        self._slots[slot] = _SLOT
        found = np.flatnonzero(self._slots[: self._bank.top] == slot)
        rows, facets, places = np.unravel_index(found, self._slots.shape)
        keys = np.column_stack([self._keys[rows, facets], self._horizons[rows, facets]])
        keys[np.arange(len(keys)), places] = _NONE
        keys[:, :-1].sort(axis=1)
        self._list(rows, facets, keys)
        short = (keys[:, self._k - 1] == _NONE) & (keys[:, -1] < _NONE)
        for facet in set(facets[short].tolist()):
            self._search(rows[short & (facets == facet)], facet)

    def link_all(self) -> None:
        """Searches afresh for every row's neighbours."""
        used = np.flatnonzero(self._bank.used)
        self._slots[: self._bank.top] = _SLOT
        for facet in range(len(self._facets)):
            for at in range(0, len(used), 256):
                self._search(used[at : at + 256], facet)

    def _search(self, rows: Ints, facet: int) -> None:
        squared = self._bank.within_facet(facet, rows)
        self._list(rows, facet, _smallest_keys(squared, self._listed + 1))

    def _list(self, rows: int | Ints, facets: int | slice | Ints, keys: Ints) -> None:
        """`keys` are sorted lists, each followed by its horizon."""
        listed = keys[..., :-1]
        self._keys[rows, facets] = listed
        self._slots[rows, facets] = np.where(listed < _NONE, listed & _SLOT, _SLOT)
        self._horizons[rows, facets] = keys[..., -1]

    def neighbours(self, slots: Ints) -> tuple[Ints, Floats]:
        """Rows' nearest rows (-1 where there are too few) and distances, `[rows, facets, k]`."""
        return _split(self._keys[slots, :, : self._k])

    def k_distances(self, slots: Ints) -> Floats:
        """`[rows, facets]`; 0 for a row with fewer than k neighbours."""
        return _distances(self._keys[slots, :, self._k - 1])

    def distances(self, near: Ints, rank: int) -> Floats:
        """How far each of `[..., facets, k]` rows is from its own neighbour of this rank."""
        return _distances(self._keys[near, self._facets, rank]) * (near >= 0)

    def score(self, squared: Ints) -> tuple[Floats, Ints]:
        """Factors `[windows, facets]` and nearest slots `[windows, facets, k]`."""
        near, distances = _split(_smallest_keys(squared, self._k))
        theirs = self._keys[near.swapaxes(1, 2), self._facets[:, 0], : self._k]
        their_reach = self._reach(*_split(theirs)).swapaxes(1, 2)
        return _factors(near, self._reach(near, distances), their_reach), near

    def own_factors(self, slots: Ints, near: Ints, distances: Floats) -> Floats:
        """`[rows, facets]` for all the bank's rows at once, given their `neighbours`."""
        reach = np.ones(self._horizons.shape)
        reach[slots] = self._reach(near, distances)
        return _factors(near, reach[slots], reach[near, self._facets])

    def _reach(self, near: Ints, distances: Floats) -> Floats:
        """The mean reachability distance: one over the paper's local reachability density."""
        reach: Floats = np.maximum(distances, self.distances(near, self._k - 1)).mean(axis=-1)
        return reach


def _factors(near: Ints, reach: Floats, their_reach: Floats) -> Floats:
    return mean_of_known(reach[..., None] / their_reach, near >= 0)


def mean_of_known(ratios: Floats, known: Bools) -> Floats:
    """Over the last axis; 1, which is ordinary, where there is nothing to compare with."""
    count = known.sum(axis=-1)
    return (np.where(known, ratios, 0).sum(axis=-1) + (count == 0)) / np.maximum(count, 1)


def _distances(keys: Ints) -> Floats:
    return np.sqrt((keys >> _SLOT_BITS) * (keys < _NONE))


def _split(keys: Ints) -> tuple[Ints, Floats]:
    """Sorted keys as slots and distances; where they run out, the last distance repeats."""
    distances = np.maximum.accumulate(np.maximum(_distances(keys), CLOSEST), axis=-1)
    return np.where(keys < _NONE, keys & _SLOT, -1), distances
