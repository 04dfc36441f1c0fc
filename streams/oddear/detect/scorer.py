"""Scores windows against a bank with LOF and with its clusters, on one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddear.arrays import Bools, Floats, Ints, State, Views
from oddear.detect.bank import FAR, Bank, Points, to_points
from oddear.detect.lof import CLOSEST, Lof, lengths
from oddear.detect.settings import DetectSettings

LARGE_SHARE = 0.12


@dataclass(frozen=True)
class Scores:
    """Per window. A typical row of the bank scores 0, and its 85th percentile 1."""

    lof: Floats
    hdbscan: Floats
    combined: Floats
    nearest: Ints
    """`[windows, k]` slots, nearest first; -1 where the bank has too few."""
    cluster: Ints
    """The normal cluster that fits best; -1 for none."""


class Scorer:
    def __init__(self, settings: DetectSettings) -> None:
        self._settings = settings
        size = settings.bank_size
        self.clusters = np.zeros(size, np.int16)
        self.vouched = np.zeros(size, bool)
        self.map = np.zeros((size, 2), np.float32)
        self._changes = 0
        self._refitted = False
        self._allocate([], 0)

    def _allocate(self, widths: list[int], texture_width: int) -> None:
        self._bank = Bank(self._settings.bank_size, widths)
        self._lof = Lof(self._bank, self._settings.neighbours)
        self.textures = np.zeros((self._settings.bank_size, texture_width), np.float16)
        self._normal = np.zeros(1, np.int16)
        self._spreads = np.ones((1, len(widths)))
        self._scale = np.stack([np.zeros((2, len(widths))), np.ones((2, len(widths)))])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._bank.used))

    @property
    def slots(self) -> Ints:
        return np.flatnonzero(self._bank.used)

    @property
    def sources(self) -> Ints:
        return self._bank.sources

    def score(self, views: Views, sources: Ints) -> Scores:
        if not len(self) or not len(sources):
            zeros, none = np.zeros(len(sources)), np.full(len(sources), -1)
            return Scores(
                zeros, zeros, zeros, np.tile(none[:, None], self._settings.neighbours), none
            )
        raw, nearest, cluster = self._raw(to_points(views), sources)
        both = ((raw - self._scale[0]) / self._scale[1]).mean(axis=-1).round(6)
        weights = np.array([self._settings.lof_weight, self._settings.hdbscan_weight])
        return Scores(
            both[:, 0], both[:, 1], (both * weights).sum(1) / weights.sum(), nearest, cluster
        )

    def _raw(self, points: Points, sources: Ints) -> tuple[Floats, Ints, Ints]:
        squared = self._bank.squared_distances(points, sources)
        factors, nearest = self._lof.score(squared)
        ratios = self._to_clusters(squared) / self._spreads
        raw = np.stack([factors, ratios.min(axis=1)], axis=1)
        raw[~np.isfinite(raw)] = 1
        odd = np.flatnonzero(self.vouched & ~np.isin(self.clusters, self._normal))
        if len(odd):
            radii = np.maximum(0.6 * self._lof.k_distances(odd).T, CLOSEST)
            excuse = (np.sqrt(squared[..., odd]) / radii).min(axis=-1)
            raw = np.minimum(raw, np.maximum(excuse, 1)[:, None])
        return np.log(raw), nearest[:, 0], self._normal[ratios.mean(axis=-1).argmin(axis=1)]

    def _members(self, cluster: int) -> Bools:
        return self._bank.used & (self.clusters == cluster)

    def _to_clusters(self, squared: Ints) -> Floats:
        out = np.full((len(squared), len(self._normal), squared.shape[1]), np.inf)
        for at, cluster in enumerate(self._normal):
            own = squared[..., np.flatnonzero(self._members(cluster))]
            if k := min(self._settings.neighbours, own.shape[-1]):
                near = np.sort(np.partition(own, k - 1)[..., :k])
                out[:, at] = np.where(near[..., 0] < FAR, lengths(near).mean(axis=-1), np.inf)
        return out

    def _rescale(self) -> None:
        self._changes = 0
        slots = self.slots
        if not len(slots):
            return
        labels, counts = np.unique(self.clusters[slots], return_counts=True)
        self._normal = labels[(labels >= 0) & (counts >= LARGE_SHARE * len(slots))]
        if not len(self._normal):
            self._normal = labels
        sample = slots[:: len(slots) // 256 + 1]
        points, sources = self._bank.rows(sample), self.sources[sample]
        far = self._to_clusters(self._bank.squared_distances(points, sources))
        far[~np.isfinite(far)] = CLOSEST
        own = [far[self.clusters[sample] == c, at] for at, c in enumerate(self._normal)]
        self._spreads = np.array([np.median(d if len(d) else far[:, 0], axis=0) for d in own])
        median, high = np.quantile(self._raw(points, sources)[0], [0.5, 0.85], axis=0)
        self._scale = np.stack([median, np.maximum(high - median, 0.02)])

    def insert(self, views: Views, sources: Ints) -> Ints:
        points = to_points(views)
        if not self._bank.points:
            self._allocate([p.shape[1] for p in points], views["texture"].shape[1])
        slots = np.flatnonzero(~self._bank.used)[: len(sources)]
        if len(slots) < len(sources):
            raise ValueError(f"the bank has room for {len(slots)} rows, not {len(sources)}")
        self.textures[slots] = views["texture"]
        for at, slot in enumerate(slots):
            one, source = [p[at : at + 1] for p in points], sources[at : at + 1]
            self._bank.put(slots[at : at + 1], one, source)
            self._lof.insert(slot, self._bank.squared_distances(one, source)[0])
            near = self._lof.neighbours(slots[at : at + 1])[0][0, 0, 0]
            self.vouched[slot] = False
            self.clusters[slot], self.map[slot] = (
                (self.clusters[near], self.map[near]) if near >= 0 else (0, 0)
            )
            self._changes += 1
            if self._changes > len(self) // 8:
                self._rescale()
        return slots

    def evict(self, slots: Ints) -> None:
        for slot in slots:
            self._bank.used[slot] = self.vouched[slot] = False
            self._lof.evict(slot)

    def vouch(self, slots: Ints, vouched: bool = True) -> None:
        self.vouched[slots] = vouched

    def k_distances(self, slots: Ints) -> Floats:
        return self._lof.k_distances(slots).mean(axis=1)

    def refit_job(self) -> State:
        slots = self.slots
        near, distances = self._lof.neighbours(slots)
        rows = np.where(near[:, 0] < 0, -1, np.searchsorted(slots, near[:, 0]))
        return {
            "slots": slots,
            "serials": self._bank.serials[slots],
            "neighbours": rows,
            "distances": distances[:, 0],
        }

    def apply_refit(self, job: State, result: State) -> None:
        kept = self._bank.used[job["slots"]] & (self._bank.serials[job["slots"]] == job["serials"])
        self.clusters[:] = -1
        self.clusters[job["slots"][kept]] = result["labels"][kept]
        self.map[job["slots"][kept]] = result["map"][kept]
        self._rescale()

    def state(self) -> State:
        bank, top = self._bank, self._bank.top
        rows = {
            "used": bank.used,
            "sources": bank.sources,
            "serials": bank.serials,
            "textures": self.textures,
            "clusters": self.clusters,
            "vouched": self.vouched,
            "map": self.map,
        }
        return {name: column[:top].copy() for name, column in rows.items()} | {
            "points": [p[:top].astype(np.int16) for p in bank.points],
            "inserted": bank.inserted,
            "changes": self._changes,
            "normal": self._normal,
            "spreads": self._spreads,
            "scale": self._scale,
        }

    @classmethod
    def restore(cls, settings: DetectSettings, state: State) -> Self:
        self = cls(settings)
        if top := len(state["used"]):
            self._allocate([p.shape[1] for p in state["points"]], state["textures"].shape[1])
            bank = self._bank
            bank.put(
                np.arange(top), [p.astype(np.float32) for p in state["points"]], state["sources"]
            )
            bank.used[:top], bank.serials[:top], bank.inserted = (
                state["used"],
                state["serials"],
                state["inserted"],
            )
            for name in "textures", "clusters", "vouched", "map":
                getattr(self, name)[:top] = state[name]
            self._changes, self._normal = state["changes"], state["normal"]
            self._spreads, self._scale = state["spreads"], state["scale"]
            self._lof.link_all()
        return self
