"""Whose rows the bank holds, and which of them make way for new ones."""

import hashlib
from collections import Counter
from typing import Self

import numpy as np

from oddear.arrays import Bools, Ints, State, Views
from oddear.detect.radii import LARGE_SHARE
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.detect.summary import ClusterSummary
from oddear.detect.verdict import take

MAIN_SHARE = 0.25
"""A cluster with this much of a device's rows is one of its main clusters."""

_COLUMNS = "owners", "ages", "labelled"
_SUMMARISED = 32


def _number(device: str) -> int:
    name = device.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(name, digest_size=7).digest())


class Memory:
    def __init__(self, settings: DetectSettings, scorer: Scorer) -> None:
        self.scorer = scorer
        self.capacity = settings.bank_size
        self._devices: list[str] = []
        self.owners = np.zeros(len(scorer.sources), np.int64)
        self.ages = np.zeros(len(scorer.sources), np.int64)
        """Each row's place in the order of learning."""
        self.labelled = np.zeros(len(scorer.sources), bool)
        self._learned = 0
        self.cluster_ids: list[int] = []
        """The lasting id of each of the last refit's labels."""
        self._stabilities: list[float | None] = []
        self._next_id = 0

    @property
    def full(self) -> bool:
        return len(self.scorer) >= self.capacity - self.capacity // 64

    def rows_of(self, device: str) -> Ints:
        slots = self.scorer.slots
        return slots.compress(self.owners[slots] == _number(device))

    def holds(self, views: Views) -> bool:
        """Whether every window is an exact copy of a row, as in a loop or digital silence."""
        slots, known = self.scorer.slots, self.scorer.textures
        for row in views["texture"]:
            alike = slots[known[slots, 0] == row[0]]
            if not (known[alike[known[alike, 1] == row[1]]] == row).all(axis=1).any():
                return False
        return True

    def vouched_rows(self, device: str) -> int:
        return int(self.scorer.vouched[self.rows_of(device)].sum())

    def rows_from(self, source: int) -> Ints:
        slots = self.scorer.slots
        return slots.compress(self.scorer.sources[slots] == source)

    def admit(self, device: str, source: int, views: Views, *, vouched: bool = False) -> Ints:
        views = take(views, slice(self.capacity // 2))
        count = len(views["texture"])
        self._make_room(count)
        slots = self.scorer.insert(views, np.full(count, source))
        if vouched:
            self.scorer.vouch(slots)
        self._devices += [""] * (int(slots.max()) + 1 - len(self._devices))
        for slot in slots:
            self._devices[slot] = device
        self.owners[slots], self.labelled[slots] = _number(device), False
        self.ages[slots] = self._learned + np.arange(count)
        self._learned += count
        return slots

    def remove(self, slots: Ints) -> None:
        self.scorer.evict(slots)
        for slot in slots:
            self._devices[slot] = ""
        self.owners[slots] = 0

    def _make_room(self, rows: int) -> None:
        """Thins the largest cluster of the device with the most rows: old, crowded rows first."""
        if (excess := len(self.scorer) + rows - self.capacity) <= 0:
            return
        excess = max(excess, self.capacity // 256)
        slots = self.scorer.slots
        if self.labelled[slots].sum() < self.capacity // 2:
            slots = slots[~self.labelled[slots]]
        slots = slots[np.argsort(self.ages[slots])]
        _, owners, counts = np.unique(self.owners[slots], return_inverse=True, return_counts=True)
        clusters = self.scorer.clusters[slots].astype(np.intp) + 1
        left: Bools = np.ones(len(slots), bool)
        crowding = self.scorer.k_distances(slots)
        for _ in range(excess):
            owner = owners[(counts[owners] * left).argmax()]
            own = np.flatnonzero(left & (owners == owner))
            cell = own[clusters[own] == np.bincount(clusters[own]).argmax()]
            oldest = cell[: len(cell) // 4 + 1]
            left[oldest[crowding[oldest].argmin()]] = False
            counts[owner] -= 1
        self.remove(slots[~left])

    def apply_refit(self, job: State, result: State) -> None:
        slots = self.scorer.slots
        before = self.scorer.clusters[slots].astype(np.intp)
        self.scorer.apply_refit(job, result)
        after = self.scorer.clusters[slots].astype(np.intp)
        self._name_clusters(before, after, int(result["labels"].max(initial=-1)) + 1)
        self._vouch_for_main_clusters(slots, after)

    def _name_clusters(self, before: Ints, after: Ints, count: int) -> None:
        """A new cluster takes the id of the old one that it overlaps most, best matches first."""
        old_ids = self.cluster_ids
        shared = np.zeros((count + 1, len(old_ids) + 1))
        np.add.at(shared, (_known(after, count), _known(before, len(old_ids))), 1)
        union = shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared
        overlap = (shared / np.maximum(union, 1))[:-1, :-1]
        self._stabilities = [round(float(row.max()), 3) if old_ids else None for row in overlap]
        inherited: dict[int, int] = {}
        while overlap.size and overlap.max() >= 0.25:
            new, old = divmod(int(overlap.argmax()), len(old_ids))
            inherited[new] = old_ids[old]
            overlap[new] = overlap[:, old] = 0
        for label in range(count):
            if label not in inherited:
                inherited[label] = self._next_id
                self._next_id += 1
        self.cluster_ids = [inherited[label] for label in range(count)]

    def _vouch_for_main_clusters(self, slots: Ints, clusters: Ints) -> None:
        """Rows stay vouched for, so a sound that was once common is normal when it grows rare."""
        _, owners, owned = np.unique(self.owners[slots], return_inverse=True, return_counts=True)
        pairs = owners * (clusters.max(initial=0) + 2) + clusters + 1
        _, cells, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        main = sizes[cells] >= np.maximum(MAIN_SHARE * owned[owners], 8)
        labels = clusters + 1
        rows, vouched = np.bincount(labels), np.bincount(labels, self.scorer.vouched[slots])
        normal = ((rows >= LARGE_SHARE * len(slots)) | (2 * vouched > rows))[labels]
        # The largest is in no danger, and vouching for its stragglers would dull the scores.
        self.scorer.vouch(slots[(main | normal) & (labels > 0) & (labels != rows.argmax())])

    def cluster_id(self, label: int | None) -> int | None:
        known = label is not None and label < len(self.cluster_ids)
        return self.cluster_ids[label or 0] if known else None

    def clusters(self) -> list[ClusterSummary]:
        slots = self.scorer.slots
        found = []
        for label, cluster_id in enumerate(self.cluster_ids):
            if len(rows := slots[self.scorer.clusters[slots] == label]):
                large = len(rows) >= LARGE_SHARE * len(slots)
                devices = Counter(self._devices[slot] for slot in rows)
                sources = Counter(self.scorer.sources[rows].tolist())
                summary = ClusterSummary(
                    id=cluster_id,
                    size=len(rows),
                    normal=bool(large or self.scorer.vouched[rows].mean() >= 0.5),
                    devices=[device for device, _ in devices.most_common(3)],
                    examples=[source for source, _ in sources.most_common(3)],
                    stability=self._stabilities[label],
                )
                found.append(summary)
        return sorted(found, key=lambda cluster: -cluster.size)[:_SUMMARISED]

    def state(self) -> State:
        top = len(self._devices)
        return {name: getattr(self, name)[:top].copy() for name in _COLUMNS} | {
            "scorer": self.scorer.state(),
            "devices": list(self._devices),
            "learned": self._learned,
            "cluster_ids": self.cluster_ids,
            "stabilities": self._stabilities,
            "next_id": self._next_id,
        }

    @classmethod
    def restore(cls, settings: DetectSettings, state: State) -> Self:
        """A bank that was made smaller keeps its slots, and gives up rows by the usual rule."""
        top = len(state["devices"])
        roomy = settings.model_copy(update={"bank_size": max(settings.bank_size, top)})
        self = cls(settings, Scorer.restore(roomy, state["scorer"]))
        for name in _COLUMNS:
            getattr(self, name)[:top] = state[name]
        self._devices, self._learned = list(state["devices"]), state["learned"]
        self.cluster_ids, self._stabilities = state["cluster_ids"], state["stabilities"]
        self._next_id = state["next_id"]
        self._make_room(0)
        return self


def _known(labels: Ints, count: int) -> Ints:
    return np.where(labels < count, labels, -1)
