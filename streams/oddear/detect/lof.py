"""The local outlier factor (Breunig et al. 2000) over a bank that changes one row at a time."""

import numpy as np

from oddear.arrays import Floats, Ints
from oddear.detect import kernels
from oddear.detect.bank import Bank
from oddear.detect.kernels import CLOSEST, NONE, SLOT, SLOT_BITS

_BATCH = 32


class Lof:
    """Keeps each row's nearest rows in every facet; densities follow from them when asked for.

    A row lists spare neighbours beyond its k, so that evicting one seldom needs a new search.
    """

    def __init__(self, bank: Bank, neighbours: int) -> None:
        self._bank, self._k = bank, neighbours
        shape = len(bank.used), bank.facets
        self._facets = np.arange(bank.facets)[:, None]
        self._keys = np.zeros((*shape, 2 * neighbours + 5), np.int64)
        # Compact copies of the horizons and slots, which insertion and eviction read in full.
        self.horizons = np.zeros(shape, np.int64)
        self.listed = np.zeros((*shape, self._keys.shape[2] - 1), np.uint16)

    def insert(self, slot: int, squared: Ints) -> Ints:
        """Links a row by its `[1, facets, slots]` distances; returns its nearest in each facet."""
        kernels.link(self._keys, self.horizons, self.listed, squared[0], slot)
        self._list(slot, slice(None), _nearest(squared, self._keys.shape[2])[0])
        return _slots(self._keys[slot, :, 0])

    def evict(self, slot: int) -> None:
        """Unlinks a row that the bank has just freed."""
        self.listed[slot] = SLOT
        found = (self.listed[: self._bank.top].ravel() == int(slot)).nonzero()[0]
        rows, facets, places = np.unravel_index(found, self.listed.shape)
        keys = self._keys[rows, facets]
        keys[np.arange(len(keys)), places] = NONE
        keys[:, :-1].sort(axis=1)
        self._list(rows, facets, keys)
        for at in ((keys[:, self._k - 1] == NONE) & (keys[:, -1] < NONE)).nonzero()[0]:
            self._search(rows[at : at + 1], slice(facets[at], facets[at] + 1))

    def link_all(self) -> None:
        """Searches afresh for every row's neighbours."""
        used = np.flatnonzero(self._bank.used)
        self.listed[: self._bank.top] = SLOT
        for facet in range(self._bank.facets):
            for at in range(0, len(used), _BATCH):
                self._search(used[at : at + _BATCH], slice(facet, facet + 1))

    def relink(self) -> None:
        """Rebuilds the lists from `listed` and `horizons`, which are all that is stored of them."""
        bank = self._bank
        squared = np.zeros((1, bank.facets, SLOT + 1), np.int32)
        for row in np.flatnonzero(bank.used):
            near = self.listed[row].astype(np.int64)
            kernels.measure(
                bank.points[row : row + 1], bank.points, near[near < SLOT], bank.edges, squared
            )
            keys = squared[0, self._facets, near].astype(np.int64) << SLOT_BITS | near
            self._keys[row, :, :-1] = np.where(near < SLOT, keys, NONE)
        self._keys[: bank.top, :, -1] = self.horizons[: bank.top]

    def _search(self, rows: Ints, facets: slice) -> None:
        self._list(rows, facets, _nearest(self._bank.within(rows, facets), self._keys.shape[2]))

    def _list(self, rows: int | Ints, facets: slice | Ints, keys: Ints) -> None:
        self._keys[rows, facets] = keys
        self.listed[rows, facets] = _slots(keys[..., :-1]) & SLOT
        self.horizons[rows, facets] = keys[..., -1]

    def neighbours(self, slots: Ints) -> tuple[Ints, Floats]:
        """Rows' nearest rows and their distances, `[rows, facets, k]`.

        Where there are too few the slots are -1, and the last distance repeats.
        """
        keys = self._keys[slots, :, : self._k]
        return _slots(keys), np.maximum.accumulate(np.maximum(_distances(keys), CLOSEST), axis=-1)

    def k_distances(self, slots: Ints) -> Floats:
        """`[rows, facets]`; 0 for a row with fewer than k neighbours."""
        return _distances(self._keys[slots, :, self._k - 1])

    def distances(self, near: Ints, rank: int) -> Floats:
        """How far each of `[..., facets, k]` rows is from its own neighbour of this rank."""
        return _distances(self._keys[near, self._facets, rank]) * (near >= 0)

    def score(self, squared: Ints) -> tuple[Floats, Ints]:
        """Factors `[windows, facets]` and nearest slots `[windows, facets, k]`."""
        near = _nearest(squared, self._k + 1)
        return self._factors(near), _slots(near[..., :-1])

    def own_factors(self, slots: Ints) -> Floats:
        """`[rows, facets]`."""
        return self._factors(self._keys[slots])

    def _factors(self, near: Ints) -> Floats:
        factors = np.empty(near.shape[:2])
        kernels.outlier_factors(near, self._keys, self._k, factors)
        return factors


def _nearest(squared: Ints, length: int) -> Ints:
    keys = np.empty((*squared.shape[:2], length), np.int64)
    kernels.search(squared, keys)
    return keys


def _slots(keys: Ints) -> Ints:
    return np.where(keys < NONE, keys & SLOT, -1)


def _distances(keys: Ints) -> Floats:
    distances: Floats = np.sqrt((keys >> SLOT_BITS) * (keys < NONE))
    return distances
