"""Verdicts on a whole collection at once, some of which may be anomalous."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from oddear.arrays import Floats, Ints, Views
from oddear.detect.calibration import Calibration
from oddear.detect.ranking import rank
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import Label, Verdict, as_columns, explain, take

FEWEST_CLIPS = 5
FEWEST_WINDOWS = 12
_MOST_CALIBRATING = 2000
_FEWEST_COPIES_IN_A_LOOP = 3


def conclude_all(
    views: Views,
    sources: Ints,
    settings: DetectSettings,
    baseline: tuple[Views, Ints] | None = None,
    faulty: Collection[int] = (),
    labels: Mapping[int, Label] | None = None,
    families: Mapping[int, int] | None = None,
) -> dict[int, Verdict]:
    """Judges each source against the others, or against the known-good `baseline`.

    Sources that `families` maps to the same number cannot vouch for each other.
    """

    def family(some: Ints) -> Ints:
        return np.array([(families or {}).get(s, s) for s in some.tolist()], np.int64)

    clips, labels = _rows_by_source(sources), labels or {}
    known_sources = baseline[1] if baseline else sources
    if not clips or not _enough(known_sources):
        return dict.fromkeys(clips, Verdict())
    harmless = [source for source, label in labels.items() if label != "anomaly"]
    barred = {*faulty, *labels}.difference(harmless)
    if not baseline and not _enough(sources[~np.isin(sources, list(barred))]):
        barred = set()
    scores, scorer, by_slot = rank(
        views, sources, settings, baseline, vouched=harmless, barred=barred, family=family
    )
    columns = as_columns(scores)
    if baseline:
        normal = {
            source: scorer.score(take(baseline[0], rows), family(known_sources[rows])).combined
            for source, rows in _sample(_rows_by_source(known_sources)).items()
        }
    else:
        sound = _sample({source: rows for source, rows in clips.items() if source not in barred})
        normal = {source: scores.combined[rows] for source, rows in sound.items()}
    calibration = Calibration.of(normal)
    looped = _looped_shares(views, baseline or (views, sources))
    verdicts = {}
    for source, rows in clips.items():
        combined = scores.combined[rows]
        probability = max(calibration.probability(combined), float(looped[rows].min()))
        nearest = scores.nearest[rows[combined.argmax()]]
        label = labels.get(source)
        odd = label == "anomaly" if label else probability < settings.false_alarm_rate
        verdict = explain(
            scorer, take(views, rows), columns[rows], nearest, probability, odd=odd, mapped=True
        )
        nearest_source = int(by_slot[nearest[0]]) if nearest[0] >= 0 else None
        verdicts[source] = replace(verdict, refit=1, nearest_source=nearest_source)
    return verdicts


def _looped_shares(views: Views, known: tuple[Views, Ints]) -> Floats:
    """Where the known audio is a loop, the share of its clips that hold each window; otherwise 0.

    A loop has only a few distinct scores, so a fitted tail may take its highest for an outlier.
    """
    theirs = [hash(row.tobytes()) for row in known[0]["texture"]]
    copies = Counter(row for row, _ in set(zip(theirs, known[1].tolist(), strict=True)))
    usual = float(np.median([copies[row] for row in theirs]))
    counts = np.array([copies[hash(row.tobytes())] for row in views["texture"]])
    in_loop = (usual >= _FEWEST_COPIES_IN_A_LOOP) & (counts >= usual / 2)
    return np.where(in_loop, counts / len(np.unique(known[1])), 0)


def _enough(sources: Ints) -> bool:
    return len(sources) >= FEWEST_WINDOWS and len(np.unique(sources)) >= FEWEST_CLIPS


def _rows_by_source(sources: Ints) -> dict[int, Ints]:
    order = np.argsort(sources, kind="stable")
    names, starts = np.unique(sources[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def _sample(clips: dict[int, Ints]) -> dict[int, Ints]:
    return dict(list(clips.items())[:: len(clips) // _MOST_CALIBRATING + 1])
