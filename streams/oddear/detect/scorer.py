"""Scores windows against a bank, with LOF and with its clusters, on one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddear.arrays import Bools, Floats, Ints, State, Views
from oddear.detect.bank import Bank, to_points
from oddear.detect.clusters import NEIGHBOURS
from oddear.detect.lof import Lof
from oddear.detect.radii import Radii
from oddear.detect.settings import DetectSettings
from oddear.embed.texture_parts import BACKGROUND_FACET, DIMENSIONS, prominence
from oddear.errors import OddearError

STATE_VERSION = 1

_RESCALES_PER_TURNOVER = 16
_PROMINENCE_WEIGHT = 0.3
_LEAST_SPREAD = 0.03
_LEAST_POOLED_SPREAD = 0.5
"""Floors under the scales, which would be zero for a bank of identical rows."""


@dataclass(frozen=True)
class Scores:
    """Per window. On each detector a typical row of the bank scores 0, its 85th percentile 1."""

    lof: Floats
    hdbscan: Floats
    combined: Floats
    nearest: Ints
    """`[windows, k]` slots, nearest first; -1 where the bank has too few."""
    cluster: Ints
    """The nearest row's cluster; -1 for none."""


class Scorer:
    """Every facet of every view is scored apart, and the facets are pooled by a soft maximum.

    A `source` names the clip that a window came from: windows of one source overlap, so they are
    never each other's neighbours. No result depends on how windows are batched.
    """

    def __init__(self, settings: DetectSettings) -> None:
        self._settings = settings
        self.map = np.zeros((settings.bank_size, 2), np.float32)
        """By slot: the row's place on the latest refit's map."""
        self._changes = 0
        self._allocate(np.zeros(1, np.int64))

    def _allocate(self, edges: Ints) -> None:
        size, k = self._settings.bank_size, self._settings.neighbours
        self._bank = Bank(size, edges)
        self._lof = Lof(self._bank, k)
        self._radii = Radii(self._lof, size, self._bank.facets, k)
        self.textures = np.zeros((size, DIMENSIONS), np.float16)
        """By slot: the row's texture vector."""
        # Each is a centre and a spread: for every detector and facet, then for every detector.
        self._facet_scale: Floats = np.stack(
            [np.zeros((2, self._bank.facets)), np.ones((2, self._bank.facets))]
        )
        self._pooled_scale = np.array([[0.0, 0.0], [1.0, 1.0]])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._bank.used))

    @property
    def slots(self) -> Ints:
        """Those in use."""
        return np.flatnonzero(self._bank.used)

    @property
    def sources(self) -> Ints:
        """By slot."""
        return self._bank.sources

    @property
    def clusters(self) -> Ints:
        """By slot; a row newer than the latest refit has its nearest row's."""
        return self._radii.clusters

    @property
    def vouched(self) -> Bools:
        """By slot."""
        return self._radii.vouched

    def k_distances(self, slots: Ints) -> Floats:
        """Small for a row that adds little to the bank; 0 while it has under k neighbours."""
        distances: Floats = self._lof.k_distances(slots).mean(axis=1)
        return distances

    def score(self, views: Views, sources: Ints) -> Scores:
        settings = self._settings
        if not len(self) or not len(sources):
            zeros, none = np.zeros(len(sources)), np.full((len(sources), settings.neighbours), -1)
            return Scores(zeros, zeros, zeros, none, none[:, 0])
        squared = self._bank.squared_distances(to_points(views)[0], sources)
        factors, near = self._lof.score(squared)
        covered = np.asarray((squared < self._radii.covers[:, : self._bank.top]).any(axis=-1))
        ratios = np.stack([factors, self._radii.score(squared)], axis=1)
        ratios = np.where(covered[:, None], np.minimum(ratios, 1), ratios)
        both = _scaled(self._pooled(np.log(ratios)), self._pooled_scale)
        intrusion = self._intrusion(views["texture"], near[:, BACKGROUND_FACET])
        both[:, 1] += _PROMINENCE_WEIGHT * intrusion * ~covered.any(axis=1)
        # Rounded, since the last bits of a logarithm differ between processors.
        lof, hdbscan = both.round(6).T
        combined = (settings.lof_weight * lof + settings.hdbscan_weight * hdbscan) / (
            settings.lof_weight + settings.hdbscan_weight
        )
        nearest = near[:, 0]
        cluster = np.where(nearest[:, 0] < 0, -1, self.clusters[nearest[:, 0]])
        return Scores(lof, hdbscan, combined, nearest, cluster)

    def _intrusion(self, textures: Floats, near: Ints) -> Floats:
        """How much more a sound stands out than it does in most rows with this background."""
        theirs = np.where(near < 0, np.inf, prominence(self.textures[near]))
        usual = np.sort(theirs, axis=1)[:, -1 - near.shape[1] // 5]
        excess: Floats = np.fmax(prominence(textures) - usual, 0)
        return excess

    def _pooled(self, logs: Floats) -> Floats:
        """`[windows, 2, facets]` to `[windows, 2]`. One odd facet is enough, and more add to it."""
        pooled: Floats = np.logaddexp.reduce(_scaled(logs, self._facet_scale), axis=-1)
        return pooled

    def rescale(self) -> None:
        """Measures the clusters and the scale afresh. Insertions and refits do this as needed."""
        self._changes = 0
        slots = self.slots
        if not len(slots):
            return
        near, distances = self._lof.neighbours(slots)
        self._radii.measure(slots, distances)
        factors = self._lof.own_factors(slots)
        logs = np.log(np.stack([factors, self._radii.own_scores(slots, near, distances)], axis=1))
        self._facet_scale = _scale_of(logs, _LEAST_SPREAD)
        self._pooled_scale = _scale_of(self._pooled(logs), _LEAST_POOLED_SPREAD)

    def _count_changes(self, rows: int) -> None:
        self._changes += rows
        if self._changes > len(self) // _RESCALES_PER_TURNOVER:
            self.rescale()

    def insert(self, views: Views, sources: Ints) -> Ints:
        """Learns windows, and returns their slots. The caller makes room first."""
        slots, points = self._reserve(views, len(sources))
        for at in range(len(slots)):
            slot, source = slots[at : at + 1], sources[at : at + 1]
            point = points[at : at + 1]
            squared = self._bank.squared_distances(point, source)
            self._bank.put(slot, point, source)
            self._adopt(slot, self._lof.insert(slots[at], squared)[:1])
            self._radii.settle(slot)
            self._count_changes(1)
        return slots

    @classmethod
    def filled(cls, settings: DetectSettings, views: Views, sources: Ints) -> Self:
        """A scorer holding these windows in slots from 0; much quicker than inserting them."""
        scorer = cls(settings)
        if len(sources):
            scorer._bank_all(views, sources)
        return scorer

    def _bank_all(self, views: Views, sources: Ints) -> None:
        slots, points = self._reserve(views, len(sources))
        self._bank.put(slots, points, sources)
        self._lof.link_all()
        self.rescale()

    def _reserve(self, views: Views, count: int) -> tuple[Ints, Ints]:
        points, edges = to_points(views)
        if not self._bank.facets:
            self._allocate(edges)
        slots = np.flatnonzero(~self._bank.used)[:count]
        if len(slots) < count:
            raise ValueError(f"the bank has room for {len(slots)} more rows, not {count}")
        self.textures[slots] = views["texture"]
        return slots, points

    def _adopt(self, slots: Ints, nearest: Ints) -> None:
        self.clusters[slots] = np.where(nearest < 0, 0, self.clusters[nearest])
        self.map[slots] = np.where(nearest[:, None] < 0, 0, self.map[nearest])

    def evict(self, slots: Ints) -> None:
        for slot in slots:
            self._bank.used[slot] = self.vouched[slot] = False
            self._lof.evict(slot)

    def vouch(self, slots: Ints, vouched: bool = True) -> None:
        """Makes these rows' sound normal on both detectors, however rare it is."""
        changed = slots[self.vouched[slots] != vouched]
        if len(changed):
            self.vouched[changed] = vouched
            near = self._lof.neighbours(changed)[0]
            self._radii.settle(np.union1d(changed, near[near >= 0]))
            self._count_changes(len(changed))

    def refit_job(self) -> State:
        """The input of `clusters.refit`: the neighbour graph of the broadest facet."""
        slots = self.slots
        job: State = {"slots": slots, "serials": self._bank.serials[slots]}
        if not len(slots):
            return job | {"neighbours": np.zeros((0, 1), np.int32)}
        near, distances = (both[:, 0, :NEIGHBOURS] for both in self._lof.neighbours(slots))
        rows = np.where(near < 0, -1, np.searchsorted(slots, near))
        return job | {"neighbours": rows.astype(np.int32), "distances": distances.astype("f4")}

    def apply_refit(self, job: State, result: State) -> None:
        """Rows newer than the job join their nearest fitted row's cluster."""
        slots = job["slots"]
        kept = self._bank.used[slots] & (self._bank.serials[slots] == job["serials"])
        if not kept.any():
            return
        fitted = slots[kept]
        self.clusters[fitted], self.map[fitted] = result["labels"][kept], result["map"][kept]
        newer = np.setdiff1d(self.slots, fitted)
        for at in range(0, len(newer), 256):
            rows = newer[at : at + 256]
            squared = self._bank.within(rows, slice(0, 1))[:, 0, fitted]
            self._adopt(rows, fitted[squared.argmin(axis=1)])
        self.rescale()

    def _columns(self) -> State:
        """Every array whose first axis is the slot."""
        return {
            "points": self._bank.points,
            "used": self._bank.used,
            "sources": self._bank.sources,
            "serials": self._bank.serials,
            "textures": self.textures,
            "map": self.map,
            "clusters": self.clusters,
            "vouched": self.vouched,
            "closeness": self._radii.closeness.T,
            "covers": self._radii.covers.T,
            "listed": self._lof.listed,
            "horizons": self._lof.horizons,
        }

    def state(self) -> State:
        top = self._bank.top
        return {name: column[:top].copy() for name, column in self._columns().items()} | {
            "version": STATE_VERSION,
            "neighbours": self._settings.neighbours,
            "edges": self._bank.edges,
            "inserted": self._bank.inserted,
            "changes": self._changes,
            "spreads": self._radii.spreads,
            "trust": self._radii.trust,
            "facet_scale": self._facet_scale,
            "pooled_scale": self._pooled_scale,
        }

    @classmethod
    def restore(cls, settings: DetectSettings, state: State) -> Self:
        """`settings` may differ from the stored scorer's, if the bank is no smaller."""
        if state["version"] != STATE_VERSION:
            raise OddearError(
                f"the stored bank has format {state['version']}, and this oddear reads format "
                f"{STATE_VERSION}; reset the baseline, or run the oddear that stored it"
            )
        scorer = cls(settings)
        if len(state["used"]):
            scorer._load(state)
        return scorer

    def _load(self, state: State) -> None:
        top = len(state["used"])
        self._allocate(state["edges"])
        self._bank.top = top
        same_k = state["neighbours"] == self._settings.neighbours
        for name, column in self._columns().items():
            if same_k or name != "listed":
                column[:top] = state[name]
        self._bank.inserted, self._changes = state["inserted"], state["changes"]
        self._radii.spreads, self._radii.trust = state["spreads"], state["trust"]
        self._facet_scale, self._pooled_scale = state["facet_scale"], state["pooled_scale"]
        if same_k:
            self._lof.relink()
        else:
            self._lof.link_all()
            self.rescale()


def _scale_of(values: Floats, least_spread: float) -> Floats:
    median, middle, high = np.quantile(values, [0.5, 0.7, 0.85], axis=0)
    # The 85th percentile is about twice as far out as the 70th, unless it lies among faults.
    spread = np.minimum(high - median, 3.5 * (middle - median))
    return np.stack([median, np.maximum(spread, least_spread)])


def _scaled(values: Floats, scale: Floats) -> Floats:
    scaled: Floats = (values - scale[0]) / scale[1]
    return scaled
