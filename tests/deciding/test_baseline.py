import tracemalloc
from itertools import count, cycle, islice

import numpy as np
import pytest

from benchmarks.deciding_rig import stacked
from oddear.detect.baseline import Baseline
from oddear.detect.offline import conclude_all
from oddear.detect.refits import InlineRefits
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import take
from oddear.embed.texture import Texture
from oddear.packing import pack, unpack


@pytest.fixture(scope="module")
def sounds(studio):
    """Each sound's clips, as views."""

    def views_of(name):
        views, sources = stacked(studio.scene(name))
        order = np.random.default_rng(0).permutation(np.unique(sources))
        return [take(views, sources == source) for source in order]

    return {name: views_of(name) for name in ("gear", "gear/faulty", "machine")}


class Driven:
    def __init__(self, state=None, first_source=1, **settings):
        given = DetectSettings(**settings), InlineRefits()
        self.baseline = Baseline.restore(unpack(state), *given) if state else Baseline(*given)
        self.sources = count(first_source)

    def play(self, clips, device="a", faulty=False):
        conclude = self.baseline.conclude
        return [
            conclude(device, next(self.sources), views, None, seconds=5, faulty=faulty)
            for views in clips
        ]

    def odd(self, clips, device="a"):
        return np.mean([verdict.odd for verdict in self.play(clips, device)])

    @property
    def rows(self):
        return self.baseline.summary().rows

    @property
    def packed(self):
        return pack(self.baseline.state())


@pytest.fixture(scope="module")
def settled(sounds):
    driven = Driven()
    driven.play(sounds["gear"][:100])
    return driven.packed


def described(verdicts):
    return pack({"verdicts": [vars(verdict) for verdict in verdicts]})


def test_a_restored_baseline_continues_bit_for_bit(sounds):
    """In warm-up, during a refit, with a full bank, a new device and a fault."""
    turns = [("a", views) for views in sounds["gear"][:90]]
    turns += [("b", views) for views in sounds["machine"][:40]]
    turns += [("a", views) for views in sounds["gear/faulty"][:10] + sounds["gear"][90:100]]
    steady, state = Driven(bank_size=256), None
    for at in range(0, len(turns), 25):
        restarted = Driven(state, at + 1, bank_size=256)
        for device, views in turns[at : at + 25]:
            assert described(restarted.play([views], device)) == described(
                steady.play([views], device)
            )
        state = restarted.packed
        assert state == steady.packed
    assert steady.baseline.summary().refits >= 2


def test_the_numbers_that_name_sources_change_no_verdict(sounds):
    ours, theirs = Driven(bank_size=256), Driven(bank_size=256)
    theirs.sources = iter(np.random.default_rng(0).integers(2**60, size=100).tolist())
    first, second = (driven.play(sounds["gear"][:100]) for driven in (ours, theirs))
    assert [v.tail_probability for v in first] == [v.tail_probability for v in second]


def test_scoring_changes_nothing_and_is_the_same_window_by_window(sounds, settled):
    driven, views = Driven(settled), sounds["gear"][100]
    singly = [driven.baseline.score("a", 999, take(views, slice(at, at + 1))) for at in range(4)]
    assert np.array_equal(np.concatenate(singly), driven.baseline.score("a", 999, views))
    assert driven.packed == settled


@pytest.mark.parametrize(
    "changed", [{"neighbours": 5}, {"bank_size": 200}, {"bank_size": 8192}, {"lof_weight": 0.9}]
)
def test_what_was_learned_outlives_a_change_of_settings(sounds, settled, changed):
    driven = Driven(settled, 1000, **changed)
    assert 190 < driven.rows <= changed.get("bank_size", 4096)
    assert driven.odd(sounds["gear"][100:150]) <= 0.1
    assert driven.odd(sounds["gear/faulty"][:10]) == 1


def test_neither_a_faulty_clip_nor_any_clip_while_frozen_is_learned(sounds, settled):
    driven = Driven(settled, 1000)
    rows = driven.rows
    driven.play(sounds["gear"][100:110], faulty=True)
    driven.baseline.frozen = True
    driven.play(sounds["gear"][110:120])
    assert driven.odd(sounds["machine"][:20], "new") == 1
    assert driven.rows == rows


def test_labels_admit_and_remove_rows_once_and_can_be_undone_even_while_frozen(sounds, settled):
    driven = Driven(settled)
    driven.baseline.frozen, rows = True, driven.rows

    def gained(source, label, views):
        driven.baseline.label("a", source, label, views)
        return driven.rows - rows

    new, known = sounds["gear/faulty"][0], sounds["gear"][99]
    assert [gained(999, label, new) for label in ("rare", "rare", "normal", None)] == [4, 4, 4, 0]
    assert [gained(100, label, known) for label in ("anomaly", "anomaly", None)] == [-4, -4, 0]


def test_a_clip_labelled_an_anomaly_in_warm_up_is_never_learned(sounds):
    driven = Driven()
    driven.play(sounds["gear"][:10])
    driven.baseline.label("a", 3, "anomaly", {})
    assert driven.rows == 36


def test_labelled_rows_outlast_the_turnover_of_the_bank(sounds):
    driven = Driven(bank_size=128)
    driven.play(sounds["gear"][:50])
    for source, views in enumerate(sounds["gear/faulty"][:3], 1000):
        driven.baseline.label("a", source, "rare", views)
    driven.play(sounds["gear"][50:])
    assert driven.odd(sounds["gear/faulty"][3:8]) == 0


def test_a_seeded_group_needs_no_warm_up_and_adopts_no_stranger(sounds):
    driven = Driven(first_source=1000)
    for source, views in [*enumerate(sounds["gear"][:60])] * 2:
        driven.baseline.seed("good", source, views, 5)
    assert driven.rows == 240
    assert driven.odd(sounds["gear"][60:80], "like") <= 0.1
    assert driven.odd(sounds["gear/faulty"], "unlike") == 1


def test_a_new_device_that_first_sounded_like_the_group_cannot_settle_a_fault(sounds, settled):
    driven = Driven(settled, 1000)
    driven.play(sounds["gear"][100:104], "new")
    assert driven.odd(sounds["gear/faulty"], "new") == 1


def test_a_mildly_odd_sound_is_learned_if_it_passes_and_not_if_it_lasts(sounds, settled):
    usual, views = sounds["gear"][100:102]
    level = Driven(settled).baseline._learner.calibration.floors.level(3.5e-5)
    mild, ordinary = np.full((4, 3), level), np.full((4, 3), -1.0)

    def learned(*turns):
        driven = Driven(settled)
        for source, (clip, scores) in enumerate(turns, 1000):
            driven.baseline.conclude("a", source, clip, scores, seconds=5, faulty=False)
        return driven.baseline._learner.memory.holds(views)

    assert learned((views, mild), (usual, ordinary))
    assert not learned((views, mild))
    assert not learned(*[(views, mild)] * 10, (usual, ordinary))


def test_a_talkative_device_does_not_crowd_a_quiet_one_out(sounds):
    driven = Driven(bank_size=256)
    driven.play(sounds["machine"][:20], "quiet")
    driven.play(sounds["gear"] * 2, "talkative")
    rows = driven.rows
    driven.baseline.forget("quiet")
    assert rows > 250
    assert rows - driven.rows >= 70


def test_the_night_is_remembered_through_a_day_longer_than_the_bank(sounds):
    driven, night, day = Driven(bank_size=256), sounds["machine"], sounds["gear"]
    driven.play(night[:20] + day[:30])
    driven.play(day[30:] * 2)
    assert driven.baseline.summary().rows > 250
    assert driven.odd(night[20:40]) <= 0.15


def test_clusters_keep_their_ids_and_say_whose_they_are(sounds):
    driven, ids = Driven(), []
    for turn in range(110):
        driven.play(sounds["gear"][turn : turn + 1], "gear")
        [verdict] = driven.play(sounds["machine"][turn : turn + 1], "machine")
        if turn in (45, 109):
            ids.append({c.id: c.devices for c in driven.baseline.summary().clusters})
    summary = driven.baseline.summary()
    assert summary.refits == verdict.refit >= 2
    assert ids[1][verdict.cluster] == ["machine"]
    lasting = ids[0].keys() & ids[1].keys()
    assert {ids[0][cluster][0] for cluster in lasting} == {"gear", "machine"}
    assert all(ids[0][cluster] == ids[1][cluster] for cluster in lasting)
    assert max(cluster.stability for cluster in summary.clusters) > 0.5


def test_a_forgotten_device_leaves_no_trace_and_an_emptied_baseline_warms_up_again(sounds, settled):
    driven = Driven(settled, 1000)
    rows = driven.rows
    driven.play(sounds["machine"][:10], "mrs-smiths-kitchen")
    driven.baseline.forget("mrs-smiths-kitchen")
    assert driven.rows == rows
    assert b"mrs-smiths-kitchen" not in driven.packed
    driven.baseline.forget("a")
    assert driven.baseline.summary().warming_up
    assert driven.play(sounds["gear"][:49])[-1].score is not None


def silence():
    return {"texture": Texture().embed(np.zeros((4, 32_000), np.float32)).vectors.astype("f2")}


@pytest.mark.parametrize("kind", ["silence", "identical", "looped"])
def test_monotony_is_normal_and_a_change_from_it_is_not(sounds, kind):
    loop = {"silence": [silence()], "identical": sounds["gear"][:1], "looped": sounds["gear"][:7]}
    clips = [*islice(cycle(loop[kind]), 1000 if kind == "identical" else 150), sounds["machine"][0]]
    views = {"texture": np.concatenate([clip["texture"] for clip in clips])}
    sources = np.arange(4 * len(clips)) // 4
    offline = conclude_all(views, sources, DetectSettings(bank_size=256)).values()
    for verdicts in Driven(bank_size=256).play(clips)[48:], list(offline):
        assert all(np.isfinite(verdict.scores).all() for verdict in verdicts)
        assert [verdict.odd for verdict in verdicts] == [False] * (len(verdicts) - 1) + [True]


def test_a_young_group_and_a_device_are_both_small(sounds, settled):
    tracemalloc.start()
    young = Driven()
    young.play(sounds["gear"][:2])
    assert tracemalloc.get_traced_memory()[0] < 20_000
    tracemalloc.stop()
    crowded = Driven(settled)
    for device in range(10_000):
        crowded.baseline.accept(f"d{device}")
    assert len(crowded.packed) - len(settled) < 10_000 * 60


def test_a_scan_takes_labels(sounds):
    clips = sounds["gear/faulty"][:6] + sounds["gear"][:100]
    views = {"texture": np.concatenate([clip["texture"] for clip in clips])}
    given = views, np.arange(4 * len(clips)) // 4, DetectSettings()

    def odd(labels):
        return [verdict.odd for verdict in conclude_all(*given, labels=labels).values()][:6]

    assert odd(dict.fromkeys(range(4), "anomaly")) == [True] * 6
    assert odd(dict.fromkeys(range(3), "rare")) == [False] * 6


def test_copies_of_an_odd_file_among_distinct_ones_do_not_pass_for_a_loop(sounds):
    clips = [*sounds["gear"][:100], *[sounds["machine"][0]] * 4]
    views = {"texture": np.concatenate([clip["texture"] for clip in clips])}
    verdicts = conclude_all(views, np.arange(4 * len(clips)) // 4, DetectSettings())
    assert all(verdicts[source].odd for source in range(100, 104))
