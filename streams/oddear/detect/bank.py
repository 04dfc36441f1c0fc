"""The remembered windows, and exact distances to them."""

from collections import OrderedDict

import numpy as np

from oddear.arrays import Floats, Ints, Views
from oddear.embed import texture_parts

UNIT = 4000
"""Whole-numbered vectors this long have dot products that float32 holds exactly, in any order."""

FAR = 1 << 30
"""The squared distance to an empty slot, or to a row from the window's own source."""

Points = list[Floats]
"""One whole-numbered `[windows, dimensions]` array for each facet."""

_REMEMBERED = 64


def to_points(views: Views) -> Points:
    """Texture's facets, then each other view at unit length after a signed square root."""
    facets = texture_parts.facets(_finite(views["texture"]))
    shortest = [1.0] * len(facets)
    for name in sorted(views.keys() - {"texture"}):
        vectors = _finite(views[name])
        facets.append(np.copysign(np.sqrt(np.abs(vectors)), vectors))
        shortest.append(1e-12)
    points = []
    for facet, least in zip(facets, shortest, strict=True):
        length = np.maximum(np.sqrt((facet * facet).sum(axis=1, keepdims=True)), least)
        points.append(np.rint(facet * (UNIT / length)).astype(np.float32))
    return points


def _finite(vectors: Floats) -> Floats:
    return np.where(np.isfinite(vectors), vectors, 0).astype(np.float64)


def _squared_lengths(points: Floats) -> Ints:
    return np.einsum("ij,ij->i", points, points).astype(np.int32)


class Bank:
    """Rows in numbered slots. Memory is touched only as slots fill, lowest first."""

    def __init__(self, size: int, widths: list[int]) -> None:
        self.points = [np.zeros((size, width), np.float32) for width in widths]
        self.sources = np.zeros(size, np.int64)
        self.used = np.zeros(size, bool)
        self.serials = np.zeros(size, np.int64)
        """Each row's place in the order of insertion, from 1; tells a slot's tenants apart."""
        self.inserted = 0
        self.top = 0
        """No slot from here on has ever been used."""
        self._lengths = np.zeros((len(widths), size), np.int32)
        self._recent: OrderedDict[bytes, tuple[int, Ints]] = OrderedDict()

    def put(self, slots: Ints, points: Points, sources: Ints) -> None:
        for facet, new in enumerate(points):
            self.points[facet][slots] = new
            self._lengths[facet, slots] = _squared_lengths(new)
        self.sources[slots] = sources
        self.used[slots] = True
        self.serials[slots] = self.inserted + 1 + np.arange(len(slots))
        self.inserted += len(slots)
        self.top = max(self.top, int(slots.max()) + 1)

    def rows(self, slots: Ints) -> Points:
        return [facet[slots] for facet in self.points]

    def squared_distances(self, points: Points, sources: Ints) -> Ints:
        """`[windows, facets, top]`; `FAR` where the row may not be the window's neighbour."""
        if len(sources) == 1:
            squared = self._recalled(points)
        else:
            squared = self._between(points, slice(self.top))
            if len(sources) <= _REMEMBERED:
                for at in range(len(sources)):
                    self._remember(_key(points, at), squared[at : at + 1])
        return self._barring(squared, sources)

    def within_facet(self, facet: int, slots: Ints) -> Ints:
        """`[slots, top]`: the same for rows of the bank, in one facet."""
        dots = (self.points[facet][slots] @ self.points[facet][: self.top].T).astype(np.int32)
        squared = self._lengths[facet, slots, None] + self._lengths[facet, : self.top] - 2 * dots
        return self._barring(squared[:, None], self.sources[slots])[:, 0]

    def _barring(self, squared: Ints, sources: Ints) -> Ints:
        barred = (sources[:, None] == self.sources[: self.top]) | ~self.used[: self.top]
        return np.maximum(squared, (barred * np.int32(FAR))[:, None])

    def _between(self, points: Points, slots: slice | Ints) -> Ints:
        lengths = self._lengths[:, slots]
        squared = np.empty((len(points[0]), *lengths.shape), np.int32)
        for facet, new in enumerate(points):
            squared[:, facet] = new @ self.points[facet][slots].T
        squared *= -2
        squared += lengths
        squared += np.stack([_squared_lengths(new) for new in points], axis=1)[:, :, None]
        return squared

    def _recalled(self, points: Points) -> Ints:
        """A window is learned soon after it is scored: only newer rows need measuring then."""
        key = _key(points, 0)
        inserted, known = self._recent.get(key, (0, None))
        newer = np.flatnonzero(self.serials[: self.top] > inserted)
        if known is None or len(newer) > self.top // 4:
            squared = self._between(points, slice(self.top))
        else:
            squared = np.empty((1, len(points), self.top), np.int32)
            squared[..., : known.shape[-1]] = known
            if len(newer):
                squared[..., newer] = self._between(points, newer)
        self._remember(key, squared)
        return squared

    def _remember(self, key: bytes, squared: Ints) -> None:
        self._recent[key] = self.inserted, squared
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)


def _key(points: Points, at: int) -> bytes:
    return b"".join(facet[at].tobytes() for facet in points)
