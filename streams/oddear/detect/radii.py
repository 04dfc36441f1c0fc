"""The cluster score: distance to the nearest rows, in units of their cluster's own spread.

HDBSCAN's labels decide each row's radius. A cluster much smaller than the others gets a radius
far below its spread, so a fault that recurs cannot vouch for itself as it does under LOF.
"""

import numpy as np

from oddear.arrays import Bools, Floats, Ints
from oddear.detect.kernels import CLOSEST, FAR
from oddear.detect.lof import Lof

LARGE_SHARE = 0.12
"""A cluster with this share of the rows is normal, however large the others are."""

_LOOSER = 1.2
"""A vouched-for sound this much more varied than its cluster keeps a radius of its own."""
_LONE = 1.5
_LONE_REACH = 0.7
"""A vouched-for row whose k-distance is `_LONE` radii covers this share of that distance."""


class Radii:
    """Arrays are by slot."""

    def __init__(self, lof: Lof, size: int, facets: int, neighbours: int) -> None:
        self._lof, self._k = lof, neighbours
        self._facets = np.arange(facets)[:, None]
        self.clusters = np.zeros(size, np.int16)
        self.vouched = np.zeros(size, bool)
        self.closeness = np.zeros((facets, size), np.float32)
        """One over each radius squared."""
        self.covers = np.zeros((facets, size), np.int32)
        """The squared distance within which a lone vouched-for row makes a window ordinary."""
        # By cluster; the last entry serves rows in none, which are labelled -1.
        self.spreads = np.full((2, facets), float(CLOSEST))
        self.trust = np.ones(2)

    def score(self, squared: Ints) -> Floats:
        """`[windows, facets]`, about 1 for a member of a normal cluster."""
        top = squared.shape[-1]
        ratios = np.maximum(squared, CLOSEST**2).astype(np.float32)
        ratios *= self.closeness[:, :top]
        ratios[squared == FAR] = np.inf
        k = min(self._k, top)
        ratios.partition(k - 1, axis=-1)
        least = np.sqrt(np.sort(ratios[..., :k], axis=-1), dtype=np.float64)
        return _mean_of_known(least, least < np.inf)

    def own_scores(self, slots: Ints, near: Ints, distances: Floats) -> Floats:
        """Nearly the same for the bank's rows, from their listed neighbours alone."""
        # A row beside a distrusted cluster has rows of its own nearly as close.
        closeness = np.minimum(self.closeness[self._facets, near], self.closeness.T[slots, :, None])
        return _mean_of_known(distances * np.sqrt(closeness), near >= 0)

    def measure(self, slots: Ints, distances: Floats) -> None:
        """Takes every cluster's spread and size afresh, from all rows' neighbour distances."""
        labels, typical = self.clusters[slots], distances.mean(axis=-1)
        count = int(labels.max(initial=0)) + 2
        self.spreads = np.tile(np.median(typical, axis=0), (count, 1))
        for label in np.unique(labels[labels >= 0]):
            self.spreads[label] = np.median(typical[labels == label], axis=0)
        sizes = np.bincount(labels % count, minlength=count)
        ample = np.median(sizes[labels])
        self.trust = np.sqrt(np.clip(sizes / ample, 0.01, 1))
        self.trust[sizes >= LARGE_SHARE * len(slots)] = 1
        self.settle(slots)

    def settle(self, slots: Ints) -> None:
        """Sets these rows' radii from their labels and whether they are vouched for."""
        labels, vouched = self.clusters[slots], self.vouched[slots]
        radii = self.spreads[labels] * np.where(vouched, 1, self.trust[labels])[:, None]
        self.covers[:, slots] = 0
        if vouched.any():
            rows = slots[vouched]
            local = self._local_spreads(rows)
            radii[vouched] = np.where(local > _LOOSER * radii[vouched], local, radii[vouched])
            far = self._lof.k_distances(rows)
            self.covers[:, rows] = ((far > _LONE * radii[vouched]) * (_LONE_REACH * far) ** 2).T
        self.closeness[:, slots] = 1 / (radii * radii).T

    def _local_spreads(self, slots: Ints) -> Floats:
        """The neighbours' spread, not the row's own: that of a lone sound spans the whole bank."""
        near = self._lof.neighbours(slots)[0]
        middle = (self._k - 1) // 2
        return np.sort(self._lof.distances(near, middle), axis=-1)[..., middle]


def _mean_of_known(ratios: Floats, known: Bools) -> Floats:
    """Over the last axis; 1, which is ordinary, where there is nothing to compare with."""
    count = known.sum(axis=-1)
    mean: Floats = (np.where(known, ratios, 0).sum(axis=-1) + (count == 0)) / np.maximum(count, 1)
    return mean
