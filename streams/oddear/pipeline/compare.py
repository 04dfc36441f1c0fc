"""Compares parts with each other, or with known-good ones, however few they are."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from oddear.arrays import Ints, Views
from oddear.detect.offline import conclude_all
from oddear.detect.radii import LARGE_SHARE
from oddear.detect.settings import DetectSettings
from oddear.detect.verdict import Label, Verdict
from oddear.pipeline.events import Track, source_of
from oddear.pipeline.messages import PART_SECONDS, joined
from oddear.pipeline.parts import Part

# No window is compared with its own part, so the few parts of one long file are cut smaller.
_FEW_PARTS = 10
_STRETCH_SECONDS = 5


def compare(
    parts: list[Part],
    known_good: list[Part],
    track: Track,
    settings: DetectSettings,
    faulty: Collection[str],
    labels: Mapping[str, Label],
) -> dict[str, Verdict]:
    """`faulty`, `labels` and the result go by the parts' ids."""
    seconds = _STRETCH_SECONDS if len(known_good or parts) < _FEW_PARTS else PART_SECONDS
    sources = {part.id: _sources(part, seconds) for part in known_good + parts}
    stretches = {name: list(dict.fromkeys(its.tolist())) for name, its in sources.items()}

    def stack(some: list[Part]) -> tuple[Views, Ints]:
        views = joined({track: part.tracks[track]} for part in some)[track]
        return views, np.concatenate([sources[part.id] for part in some])

    verdicts = conclude_all(
        *stack(parts),
        settings,
        stack(known_good) if known_good else None,
        [source for name in faulty for source in stretches[name]],
        {source: label for name, label in labels.items() for source in stretches.get(name, ())},
        _families(known_good or parts, stretches),
    )
    owners = {source: source_of(name) for name, its in stretches.items() for source in its}
    return {
        part.id: _as_one(
            [verdicts[s] for s in stretches[part.id]], owners, settings, part.id in labels
        )
        for part in parts
    }


def _families(known: list[Part], stretches: Mapping[str, list[int]]) -> dict[int, int]:
    """A file's parts may not vouch for each other, unless it is a large share of the audio."""
    seconds: Counter[str | None] = Counter()
    for part in known:
        seconds[part.file] += len(part.seconds)
    firsts: dict[str | None, int] = {}
    most = LARGE_SHARE * seconds.total()
    return {
        source: firsts.setdefault(part.file, source)
        for part in known
        if part.file and seconds[part.file] < most
        for source in stretches[part.id]
    }


def _sources(part: Part, stretch_seconds: float) -> Ints:
    within = part.windows[:, 1] - part.index * PART_SECONDS
    sources: Ints = source_of(part.id) ^ (np.ceil(within / stretch_seconds).astype(np.int64) - 1)
    return sources


def _as_one(
    verdicts: list[Verdict], owners: Mapping[int, int], settings: DetectSettings, labelled: bool
) -> Verdict:
    top = max(verdicts, key=lambda verdict: verdict.score or 0)
    top = replace(top, nearest_source=owners.get(top.nearest_source or -1))
    if len(verdicts) == 1 or top.tail_probability is None:
        return top
    scores = np.concatenate([verdict.scores for verdict in verdicts if verdict.scores is not None])
    # Each stretch was another chance to score this high.
    probability = min(1, len(verdicts) * top.tail_probability)
    odd = top.odd and (labelled or probability < settings.false_alarm_rate)
    oddest = int(scores[:, 2].argmax())
    return replace(top, scores=scores, oddest=oddest, tail_probability=probability, odd=odd)
