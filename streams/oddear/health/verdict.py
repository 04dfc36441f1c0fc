"""From a clip's readings to the faults that it has."""

import math
from dataclasses import dataclass, replace

import numpy as np

from oddear.arrays import Bools, Floats
from oddear.health.faults import FAULTS, HEAD_FAULTS
from oddear.health.readings import FLOOR_DB, SILENCE_DB, column

_BRIEF = ("clipped", "dropout", "clicks")
_PLAIN = 4.5  # evidence
_FREE_SECONDS = 5
_HEAVY_PEAK_SHARE = 0.08
_WORDS = {
    "clipped": "clipping",
    "dropout": "dropouts",
    "dc_offset": "a DC offset",
    "hum": "mains hum",
    "bandwidth_loss": "treble cut off",
    "hiss": "hiss",
    "clicks": "clicks",
    "corrupt": "samples that are NaN or infinite",
}


@dataclass(frozen=True)
class Finding:
    """One fault in one clip."""

    fault: str
    start_seconds: float
    seconds: float
    """How much of the audio had it."""
    severe: bool
    """Flagged whatever the device's history: wholly silent, heavily clipped or corrupt."""
    text: str
    evidence: float = math.inf
    """Log odds, less an allowance for the length of the clip; above 0 in any finding."""
    onset: bool = False
    """The clip begins clearly free of it."""

    @property
    def plain(self) -> bool:
        """Beyond reasonable doubt. One that is not is listed, and flags nothing by itself."""
        return self.severe or self.evidence > _PLAIN


def find_faults(readings: Floats, spans: Floats) -> list[Finding]:
    """The faults of one clip or part, in the order of `FAULTS`.

    `readings` is `[seconds, READINGS]`; `spans` is `[seconds, 2]`, the start and end of the new
    audio that each reading covers.
    """
    if not len(readings):
        return []
    corrupt = column(readings, "corrupt") > 0
    sounding = column(readings, "level_db") > SILENCE_DB
    found = [_head_fault(fault, readings, spans, sounding) for fault in HEAD_FAULTS]
    found.append(_long_gap(readings, spans))
    if not sounding.any() and not corrupt.any():
        seconds = float(np.diff(spans).sum())
        found.append(Finding("silence", float(spans[0, 0]), seconds, True, "silent throughout"))
    found.append(_dead_channel(readings[sounding], spans[sounding]))
    if corrupt.any():
        found.append(_finding("corrupt", corrupt, spans, severe=True))
    by_fault = {f.fault: f for f in sorted(filter(None, found), key=lambda f: f.evidence)}
    return [by_fault[fault] for fault in FAULTS if fault in by_fault]


def faults_by_second(readings: Floats) -> list[list[str]]:
    """What each second shows on its own; `find_faults` weighs them together."""
    corrupt = column(readings, "corrupt") > 0
    silent = column(readings, "level_db") <= SILENCE_DB
    shown = np.column_stack(
        [
            readings[:, : len(HEAD_FAULTS)] > 0.5,
            silent & ~corrupt,
            (column(readings, "dead_channels") > 0) & ~silent,
            corrupt,
        ]
    )
    return [[FAULTS[index] for index in np.flatnonzero(row)] for row in shown]


def _logits(readings: Floats, fault: str) -> Floats:
    probability = np.clip(column(readings, fault).astype(float), 1e-6, 1 - 1e-6)
    odds: Floats = np.log(probability / (1 - probability))
    return odds


def _head_fault(fault: str, readings: Floats, spans: Floats, sounding: Bools) -> Finding | None:
    """Every further second is another chance to be wrong, so a longer clip needs more evidence."""
    if not (column(readings, fault) > 0.5)[sounding].any():
        return None
    readings, spans = readings[sounding], spans[sounding]
    odds = _logits(readings, fault)
    ordered, count = np.sort(odds)[::-1], len(odds)
    doubt = math.log(count)
    # Most of the clip is enough; so are three clear seconds, or for a brief fault one very clear.
    evidence = max(ordered[count // 2], ordered[min(count // 2, 2)] - doubt)
    if fault in _BRIEF:
        evidence = max(evidence, ordered[0] - 2 * doubt)
    if evidence <= 0:
        return None
    heavy = (odds > _PLAIN) & (column(readings, "peak_share") > _HEAVY_PEAK_SHARE)
    severe = bool(fault == "clipped" and 2 * heavy.sum() >= count)
    first = int((odds > 0).argmax())
    onset = first >= _FREE_SECONDS and odds[: first - 1].max() < -2 and odds[first:].mean() > 2
    finding = _finding(fault, odds > 0, spans, severe=severe)
    return replace(finding, evidence=float(evidence), onset=bool(onset))


def _finding(fault: str, had: Bools, spans: Floats, *, severe: bool) -> Finding:
    lengths = np.diff(spans)[:, 0]
    seconds = float(lengths[had].sum())
    words = "heavy clipping" if severe and fault == "clipped" else _WORDS[fault]
    text = f"{words} in {seconds:.3g} of {lengths.sum():.3g} s"
    return Finding(fault, float(spans[had][0, 0]), seconds, severe, text)


def _long_gap(readings: Floats, spans: Floats) -> Finding | None:
    """Digital silence across the edge of a second, which the head sees only half of.

    It is a dropout if the sound is cut off and comes back at full strength; a noise gate or an
    edit lets it die away first, or leaves only snippets.
    """
    level = column(readings, "level_db")
    live = np.flatnonzero(level > FLOOR_DB)
    before, after = live[:-1], live[1:]
    opening, closing = (column(readings, f"{end}_zeros_seconds") for end in ("opening", "closing"))
    starts = spans[before, 1] - closing[before]
    # The last reading of a clip looks back a whole second from its end.
    lengths = spans[after, 1] - 1 + opening[after] - starts
    enough = np.maximum(level - 25, SILENCE_DB + 10)
    cut = ((column(readings, "closing_db") > enough) & (opening == 0))[before]
    resumed = ((column(readings, "opening_db") > enough) & (closing == 0))[after]
    intact = not column(readings, "corrupt").any()
    joined = np.cumsum(np.append(0, spans[1:, 0] - spans[:-1, 1]))  # missing chunks are not zeros
    gaps = cut & resumed & (lengths >= 0.004) & (joined[after] - joined[before] < 1e-3) & intact
    if not gaps.any():
        return None
    seconds = float(lengths[gaps].sum())
    text = f"the sound cuts out for {seconds:.3g} s"
    return Finding("dropout", float(starts[gaps][0]), seconds, False, text)


def _dead_channel(readings: Floats, spans: Floats) -> Finding | None:
    """One channel must stay dead while the others sound: two sides of a call take turns."""
    if not len(readings):
        return None
    bits = column(readings, "dead_channels").astype(int)[:, None] >> np.arange(24) & 1
    dead = np.flatnonzero(bits.mean(axis=0) >= 0.9)
    if not len(dead):
        return None
    names = ", ".join(str(channel + 1) for channel in dead)
    text = f"channel {names} is dead" if len(dead) == 1 else f"channels {names} are dead"
    return Finding("dead_channel", float(spans[0, 0]), float(np.diff(spans).sum()), False, text)
