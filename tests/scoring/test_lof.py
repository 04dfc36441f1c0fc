import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import LocalOutlierFactor

from oddear.detect.bank import Bank
from oddear.detect.kernels import UNIT
from oddear.detect.lof import Lof


class Rig:
    def __init__(self, size, edges, k):
        self.bank = Bank(size, np.array(edges))
        self.lof = Lof(self.bank, k)

    def insert(self, point, source):
        slot = np.flatnonzero(~self.bank.used)[:1]
        point, source = np.array([point], np.int16), np.array([source])
        squared = self.bank.squared_distances(point, source)
        self.bank.put(slot, point, source)
        self.lof.insert(slot[0], squared)

    def evict(self, slot):
        self.bank.used[slot] = False
        self.lof.evict(slot)

    def score(self, points, source=-1):
        points = np.array(points, np.int16)
        return self.lof.score(self.bank.squared_distances(points, np.full(len(points), source)))


def test_three_points_give_the_factor_worked_out_by_hand():
    rig = Rig(4, [0, 1], k=1)
    for source, x in enumerate([0, 100, 400]):
        rig.insert([x], source)
    # 1000 reaches 400 in 600, and 400 reaches its own neighbour in 300.
    assert rig.score([[1000]])[0][0, 0] == pytest.approx(2)


@given(
    k=st.integers(1, 8),
    seed=st.integers(0, 1000),
    runs=st.lists(st.integers(-50, 50), min_size=1, max_size=8),
)
def test_it_equals_scikit_learn_after_any_inserts_and_evictions(k, seed, runs):
    rng = np.random.default_rng(seed)
    rig = Rig(80, [0, 6, 16], k)

    def points(count):
        return rng.normal(0, rng.uniform(200, 500), (count, 16)).round()

    for run in [30, *runs]:
        for _ in range(abs(run)):
            used = np.flatnonzero(rig.bank.used)
            if (run < 0 and len(used) > k + 1) or len(used) == 80:
                rig.evict(rng.choice(used))
            if run > 0:
                rig.insert(points(1)[0], rig.bank.inserted)
        queries, rows = points(10), rig.bank.points[rig.bank.used].astype(float)
        factors = rig.score(queries)[0]
        for facet, columns in enumerate([slice(0, 6), slice(6, 16)]):
            oracle = LocalOutlierFactor(k, novelty=True).fit(rows[:, columns])
            expected = -oracle.score_samples(queries[:, columns])
            np.testing.assert_allclose(factors[:, facet], expected, rtol=0, atol=1e-4)


def test_a_change_touches_only_the_rows_near_it(monkeypatch):
    rng = np.random.default_rng(0)
    rig = Rig(1000, [0, 8], k=10)
    for source in range(1000):
        rig.insert(rng.normal(0, 500, 8), source)
    searches, within = [], rig.bank.within
    monkeypatch.setattr(rig.bank, "within", lambda *a: searches.append(a) or within(*a))
    touched = []
    for slot in range(1000):
        before = rig.lof.listed.copy()
        rig.evict(slot)
        rig.insert(rng.normal(0, 500, 8), 1000 + slot)
        touched.append((before != rig.lof.listed).any(axis=(1, 2)).sum())
    assert np.mean(touched) < 60
    assert len(searches) < 50


def test_a_window_has_no_neighbour_from_its_own_source():
    rig = Rig(8, [0, 1], k=3)
    for x, source in (0, 7), (100, 7), (900, 8), (2000, 9):
        rig.insert([x], source)
    assert rig.score([[50]], source=7)[1][0, 0].tolist() == [2, 3, -1]
    assert rig.lof.neighbours(np.array([0]))[0][0, 0].tolist() == [2, 3, -1]


def test_distances_are_exact_even_between_opposite_points():
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(20, 2048)) ** 9
    points = np.rint(directions * UNIT / np.linalg.norm(directions, axis=1, keepdims=True))
    points = np.vstack([points, -points]).astype(np.int16)
    bank = Bank(40, np.array([0, 2048]))
    bank.put(np.arange(40), points, np.zeros(40, int))
    expected = ((points[:, None].astype(np.int64) - points) ** 2).sum(axis=-1)
    np.testing.assert_array_equal(bank.squared_distances(points, np.ones(40))[:, 0], expected)
