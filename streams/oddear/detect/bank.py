"""The remembered windows, and exact distances to them."""

from collections import OrderedDict

import numpy as np

from oddear.arrays import Floats, Ints, Views
from oddear.detect.kernels import FAR, UNIT, measure
from oddear.embed.texture_parts import facets

_REMEMBERED = 64
_VECTOR = 32
"""Facets are padded to whole multiples of this, which the processor takes in one step."""


def to_points(views: Views) -> tuple[Ints, Ints]:
    """Whole-numbered points `[windows, columns]`, and the columns at which facets begin and end.

    Texture's facets come first. Every other view is one more facet, at unit length after a signed
    square root, which keeps a few large activations from deciding the distance.
    """
    spaces = [(facet, 1.0) for facet in facets(_finite(views["texture"]))]
    for name in sorted(views.keys() - {"texture"}):
        vectors = _finite(views[name])
        spaces.append((np.copysign(np.sqrt(np.abs(vectors)), vectors), 1e-12))
    edges = np.array(
        [0, *(-(-facet.shape[1] // _VECTOR) * _VECTOR for facet, _ in spaces)]
    ).cumsum()
    points = np.zeros((len(views["texture"]), edges[-1]))
    for start, (facet, _) in zip(edges, spaces, strict=False):
        points[:, start : start + facet.shape[1]] = facet
    lengths = np.sqrt(np.add.reduceat(points * points, edges[:-1], axis=1))
    scales = UNIT / np.maximum(lengths, [shortest for _, shortest in spaces])
    points *= scales.repeat(edges[1:] - edges[:-1], axis=1)
    return np.rint(points).astype(np.int16), edges


def _finite(vectors: Floats) -> Floats:
    return np.where(np.isfinite(vectors), vectors, 0).astype(np.float64)


class Bank:
    """Rows in numbered slots. Memory is touched only as slots fill, lowest first."""

    def __init__(self, size: int, edges: Ints) -> None:
        self.edges = np.array(edges, np.int64)
        self.facets = len(edges) - 1
        self.points = np.zeros((size, edges[-1]), np.int16)
        self.sources = np.zeros(size, np.int64)
        self.used = np.zeros(size, bool)
        self.serials = np.zeros(size, np.int64)
        """Each row's place in the order of insertion, from 1; tells a slot's tenants apart."""
        self.inserted = 0
        self.top = 0
        """No slot from here on has ever been used."""
        self._recent: OrderedDict[bytes, tuple[int, Ints]] = OrderedDict()

    def put(self, slots: Ints, points: Ints, sources: Ints) -> None:
        self.points[slots], self.sources[slots], self.used[slots] = points, sources, True
        self.serials[slots] = np.arange(self.inserted + 1, self.inserted + 1 + len(slots))
        self.inserted += len(slots)
        self.top = max(self.top, int(slots.max()) + 1)

    def squared_distances(self, points: Ints, sources: Ints) -> Ints:
        """`[windows, facets, top]`; `FAR` where the row may not be the window's neighbour."""
        if points.shape[1] != self.edges[-1]:
            raise ValueError(f"the bank has {self.edges[-1]} columns, not {points.shape[1]}")
        squared = np.empty((len(points), self.facets, self.top), np.int32)
        since = 0
        if len(points) == 1 and (recalled := self._recent.get(points.tobytes())):
            # A window is learned soon after it is scored: only newer rows need measuring then.
            since, known = recalled
            squared[0, :, : known.shape[1]] = known
        measure(
            points,
            self.points,
            (self.serials[: self.top] > since).nonzero()[0],
            self.edges,
            squared,
        )
        self._remember(points, squared)
        return self._barring(squared, sources)

    def within(self, slots: Ints, facets: slice) -> Ints:
        """The same for rows of the bank, in a run of facets."""
        edges = self.edges[facets.start : facets.stop + 1]
        squared = np.empty((len(slots), len(edges) - 1, self.top), np.int32)
        measure(self.points[slots], self.points, np.arange(self.top), edges, squared)
        return self._barring(squared, self.sources[slots])

    def _barring(self, squared: Ints, sources: Ints) -> Ints:
        barred = (sources[:, None] == self.sources[: self.top]) | ~self.used[: self.top]
        allowed: Ints = np.maximum(squared, (barred * np.int32(FAR))[:, None])
        return allowed

    def _remember(self, points: Ints, squared: Ints) -> None:
        for point, distances in zip(points[-_REMEMBERED:], squared[-_REMEMBERED:], strict=True):
            self._recent[point.tobytes()] = self.inserted, distances.copy()
        while len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
