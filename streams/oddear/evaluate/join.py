"""Sets labels beside the scores that each run gave the same clips."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Bools, Floats
from oddear.errors import OddearError
from oddear.evaluate.run import Judged, Match, Run
from oddear.evaluate.sheet import Row, meaning


@dataclass(frozen=True)
class Joined:
    truth: Bools
    scores: Floats
    """`[runs, clips]`; a clip of several parts has its highest."""
    flagged: Bools
    notes: list[str]
    """What was left out, and why."""


@dataclass(frozen=True)
class Labelled:
    row: Row
    anomalous: bool
    events: list[frozenset[Judged]]
    """The clip's, in each run."""


def match_labels(
    runs: list[Run], rows: list[Row], anomaly_words: Collection[str] = ()
) -> tuple[list[Labelled], list[str]]:
    """Each labelled clip that is in every run, once; and notes on the rows that were left out."""
    if not (filled := [row for row in rows if row.labels]):
        raise OddearError("no row of the labels holds a label")
    matches = [_match(run, filled) for run in runs]
    found = {row.line: row for row in filled if all(row.line in match for match in matches)}
    truth = _read_labels(list(found.values()), anomaly_words)
    clips: dict[object, Labelled] = {}
    for line, anomalous in truth.items():
        events = [match[line].events for match in matches]
        first = clips.setdefault(events[0], Labelled(found[line], anomalous, events))
        if first.anomalous != anomalous:
            raise OddearError(
                f"lines {first.row.line} and {line} of the labels disagree about {_name(first.row)}"
            )
    empty = [r for r in rows if not r.labels or (r.line in found and r.line not in truth)]
    lost = [row for row in filled if row.line not in found]
    # A few accents are too little to tell one code page from another.
    garbled = [row for row in lost if not _name(row).isascii()]
    moved = [row for row in found.values() if any(m[row.line].elsewhere for m in matches)]
    return list(clips.values()), [
        *_note(empty, "left out for an empty label"),
        *_note(lost, "left out for matching no event" + " in some run" * (len(runs) > 1)),
        *_note(garbled, "of those may be misread; if so, save the labels as UTF-8"),
        *_note(moved, "matched to a file of that name in another folder"),
    ]


def join(runs: list[Run], rows: list[Row], anomaly_words: Collection[str] = ()) -> Joined:
    """Keeps the clips that have a label, and a score in every run."""
    clips, notes = match_labels(runs, rows, anomaly_words)
    truth, unscored, scores, flagged = [], [], [], []
    for clip in clips:
        known = [[event.score for event in own if event.score is not None] for own in clip.events]
        if all(known):
            truth.append(clip.anomalous)
            scores.append([max(own) for own in known])
            flagged.append([any(event.flagged for event in own) for own in clip.events])
        else:
            unscored.append(clip.row)
    notes += _note(unscored, "left out for having no score, as in warm-up")
    for at, run in enumerate(runs):
        if left := len(run) - len({event for clip in clips for event in clip.events[at]}):
            notes.append(f"{left} of {len(run)} events in {run.title} left out for having no label")
    if len(set(truth)) < 2:
        counts = f"{sum(truth)} anomalous and {len(truth) - sum(truth)} normal"
        raise OddearError("; ".join([f"both kinds are needed, and the clips are {counts}", *notes]))
    return Joined(np.array(truth), np.array(scores).T, np.array(flagged).T, notes)


def _note(rows: list[Row], remark: str) -> list[str]:
    count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
    return [f"{count} {remark} (line {row.line}: {_name(row)})" for row in rows[:1]]


def _name(row: Row) -> str:
    return repr(next(iter(row.keys.values()), ""))


def _match(run: Run, rows: list[Row]) -> dict[int, Match]:
    """By line. A row gives up a file in another folder to a row whose path fits it better."""
    matches = {row.line: match for row in rows if (match := run.find(row))}
    if not matches:
        raise OddearError(
            f"no label matches an event: the labels name {_name(rows[0])}, "
            f"and {run.title} names {run.example!r}"
        )
    deepest: dict[object, int] = {}
    for match in matches.values():
        deepest[match.events] = max(
            deepest.get(match.events, 0), match.depth + (not match.elsewhere)
        )
    return {
        line: match
        for line, match in matches.items()
        if not match.elsewhere or match.depth == deepest[match.events]
    }


def _read_labels(rows: list[Row], anomaly_words: Collection[str]) -> dict[int, bool]:
    """By line. Of several likely columns, those that are wholly understood must agree."""
    words = {word.casefold() for word in anomaly_words}
    columns: dict[str, dict[int, bool | None]] = {}
    for row in rows:
        for heading, cell in row.labels.items():
            said = cell.casefold() in words if words else meaning(heading, cell)
            columns.setdefault(heading, {})[row.line] = said
    understood = [heading for heading, said in columns.items() if None not in said.values()]
    if rows and not understood:
        heading = min(columns, key=lambda name: list(columns[name].values()).count(None))
        row = next(row for row in rows if columns[heading].get(row.line, False) is None)
        raise OddearError(
            f"line {row.line} of the labels: {row.labels[heading]!r} is not a known label. Write 1 "
            "or `anomaly`, and 0 or `normal`; or name each anomalous value with --anomaly"
        )
    truth = {}
    for row in rows:
        answers = {columns[heading][row.line] for heading in understood if heading in row.labels}
        if len(answers) > 1:
            raise OddearError(
                f"line {row.line} of the labels: the columns {' and '.join(understood)} "
                "disagree; choose one with --label-column"
            )
        if answers:
            truth[row.line] = bool(answers.pop())
    return truth
