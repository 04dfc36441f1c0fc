"""Sets labels beside the scores that each run gave the same clips."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Bools, Floats
from oddear.errors import OddearError
from oddear.evaluate.run import Match, Run
from oddear.evaluate.sheet import Row, meaning


@dataclass(frozen=True)
class Joined:
    truth: Bools
    scores: Floats
    """`[runs, clips]`; a clip of several parts has its highest."""
    flagged: Bools
    notes: list[str]
    """What was left out, and why."""


def join(runs: list[Run], rows: list[Row], anomaly_words: Collection[str] = ()) -> Joined:
    """Keeps the clips that have a label, and a score in every run."""
    labelled = [row for row in rows if row.labels]
    if not labelled:
        raise OddearError("no row of the labels holds a label")
    matches = [_match(run, labelled) for run in runs]
    found = [row for row in labelled if all(row.line in match for match in matches)]
    truth = _read_labels(found, anomaly_words)
    unique: dict[object, Row] = {}
    for row in (row for row in found if row.line in truth):
        first = unique.setdefault(matches[0][row.line].events, row)
        if truth[first.line] != truth[row.line]:
            raise OddearError(
                f"lines {first.line} and {row.line} of the labels disagree about {_name(row)}"
            )
    kept, unscored, scores, flagged = [], [], [], []
    for row in unique.values():
        events = [match[row.line].events for match in matches]
        known = [[event.score for event in own if event.score is not None] for own in events]
        if all(known):
            kept.append(truth[row.line])
            scores.append([max(own) for own in known])
            flagged.append([any(event.flagged for event in own) for own in events])
        else:
            unscored.append(row)
    remarks = {
        "left out for an empty label": [row for row in rows if not row.labels]
        + [row for row in found if row.line not in truth],
        "left out for matching no event" + " in some run" * (len(runs) > 1): [
            row for row in labelled if not all(row.line in match for match in matches)
        ],
        "left out for having no score, as in warm-up": unscored,
        "matched to a file of that name in another folder": [
            row for row in found if any(match[row.line].elsewhere for match in matches)
        ],
    }
    notes = [
        f"{len(some)} {'row' if len(some) == 1 else 'rows'} {remark} "
        f"(line {some[0].line}: {_name(some[0])})"
        for remark, some in remarks.items()
        if some
    ]
    for run, match in zip(runs, matches, strict=True):
        if left := len(run) - len({event for one in match.values() for event in one.events}):
            notes.append(f"{left} of {len(run)} events in {run.path} left out for having no label")
    if len(set(kept)) < 2:
        counts = f"{sum(kept)} anomalous and {len(kept) - sum(kept)} normal"
        raise OddearError(
            "; ".join([f"both kinds of clip are needed, and there are {counts}", *notes])
        )
    return Joined(np.array(kept), np.array(scores).T, np.array(flagged).T, notes)


def _name(row: Row) -> str:
    return repr(next(iter(row.keys.values()), ""))


def _match(run: Run, rows: list[Row]) -> dict[int, Match]:
    """By line. A row gives up a file in another folder to a row whose path fits it better."""
    matches = {row.line: match for row in rows if (match := run.find(row))}
    if not matches:
        raise OddearError(
            f"no label matches an event: the labels name {_name(rows[0])}, "
            f"and {run.path} names {run.example!r}"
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
