"""Says in plain words how one texture vector differs from the usual ones."""

import numpy as np

from oddear.arrays import Bools, Floats
from oddear.embed.texture_parts import Parts
from oddear.embed.texture_rhythm import FLUTTER_HZ
from oddear.embed.texture_spectrum import LINE_EDGES_HZ, RATE

_NOTICEABLE_DB = 4
_NOTICEABLE_PEAK_DB = 6
_NOTICEABLE_PACE = 1.35
_MOST_BANDS = 2
_PAIR_EDGES_HZ = np.minimum(LINE_EDGES_HZ[::2], RATE / 2)


def describe_difference(vector: Floats, usual_vectors: Floats) -> list[str]:
    """`[dimensions]` against `[n, dimensions]`; empty where no one difference stands out."""
    if not len(usual_vectors):
        return []
    window, usual = Parts.of(vector.astype(float)), Parts.of(usual_vectors.astype(float))
    words = _pace(window, usual) + _loudness(window, usual) + _flutter(window, usual)
    if window.salience[0] > max(2, usual.salience.max(), np.median(usual.salience) + 4):
        words.append("a distinct sound stands out from the background")
    return words


def _change(values: Floats, usual: Floats) -> Floats:
    """From the usual median, and 0 wherever the usual windows themselves go as far."""
    beyond = (values > usual.max(axis=0)) | (values < usual.min(axis=0))
    change: Floats = (values - np.median(usual, axis=0)) * beyond
    return change


def _loudness(window: Parts, usual: Parts) -> list[str]:
    # Gains are taken out first, so that neither hides a band nor passes for one.
    gains = np.median(window.steady + window.level - usual.steady - usual.level, axis=1)
    gain = float(np.median(gains))
    words = []
    if abs(gain) >= _NOTICEABLE_DB:
        words.append(f"the whole sound is {_by(gain)} than usual")
        than = "on top of that"
    else:
        gains, than = gains - gain, "than usual"
    usual_level = usual.level + gains[:, None]

    energy = _change(window.energy + window.level, usual.energy + usual_level)
    if bands := _bands(energy, _NOTICEABLE_DB):
        return words + [f"{band} is {_by(change)} {than}" for band, change in bands]
    peaks = _change(_peak_levels(window) + window.level, _peak_levels(usual) + usual_level)
    bands = _bands(np.maximum(peaks, 0), _NOTICEABLE_PEAK_DB)
    return words + [f"{band} is briefly {_by(change)} {than}" for band, change in bands]


def _peak_levels(parts: Parts) -> Floats:
    return (parts.steady[..., ::2] + parts.steady[..., 1::2]) / 2 + parts.peaks


def _bands(change: Floats, least_db: float) -> list[tuple[str, float]]:
    """The largest changes, each with the run of lines around it that changed half as much."""
    change, found = change.copy(), list[tuple[str, float]]()
    while len(found) < _MOST_BANDS:
        centre = int(np.abs(change).argmax())
        signed = change * np.sign(change[centre])
        if signed[centre] < least_db:
            break
        run = _run(signed >= signed[centre] / 2, centre)
        found.append((_span(*_PAIR_EDGES_HZ[[run.start, run.stop]]), float(np.median(change[run]))))
        least_db = max(least_db, signed[centre] / 2)
        change[_run(signed >= 1, centre)] = 0
    return found


def _run(within: Bools, centre: int) -> slice:
    gaps = np.flatnonzero(~within)
    return slice(
        gaps[gaps < centre].max(initial=-1) + 1, gaps[gaps > centre].min(initial=len(within))
    )


def _span(low_hz: float, high_hz: float) -> str:
    if low_hz < 1000 and high_hz < 2000:
        return f"{round(low_hz, -1):.0f}–{round(high_hz, -1):.0f} Hz"
    if low_hz < 1000:
        return f"{round(low_hz, -1):.0f} Hz–{high_hz / 1000:.1f} kHz"
    places = 1 if high_hz - low_hz > 100 else 2
    return f"{low_hz / 1000:.{places}f}–{high_hz / 1000:.{places}f} kHz"


def _by(change_db: float) -> str:
    return f"{abs(change_db):.0f} dB {'louder' if change_db > 0 else 'quieter'}"


def _pace(window: Parts, usual: Parts) -> list[str]:
    pace, usual_pace = float(window.pace[0]), float(np.median(usual.pace))
    agreed = np.mean(np.abs(usual.pace - usual_pace) < 0.2 * usual_pace) > 0.6
    if not pace or not agreed or 1 / _NOTICEABLE_PACE < pace / usual_pace < _NOTICEABLE_PACE:
        return []
    way = "faster" if pace > usual_pace else "slower"
    return [f"the rhythm is {way} than usual: {pace:.1f} beats a second, not {usual_pace:.1f}"]


def _flutter(window: Parts, usual: Parts) -> list[str]:
    """A single rate that has grown, as opposed to a bang, which raises them all."""
    change = (window.flutter - np.median(usual.flutter, axis=0)).reshape(2, -1)
    change -= np.maximum(np.median(change, axis=1, keepdims=True), 0)
    change *= (window.flutter > usual.flutter.max(axis=0) + 3).reshape(2, -1)
    at = int(change.max(axis=0).argmax())
    if change.max() < 8 or (window.pace[0] and FLUTTER_HZ[at] < 8 * window.pace[0]):
        return []
    return [f"it flutters or rattles about {FLUTTER_HZ[at]:.0f} times a second, more than usual"]
