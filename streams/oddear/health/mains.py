"""Looks for the harmonics of 50 and 60 Hz mains in a second of audio.

Each harmonic's band is brought down to a slow complex envelope. Hum is the part of it that
holds its size and turns at a steady rate, so loud moments are turned down before averaging:
that finds hum between barks and thunderclaps, where a plain spectrum shows only them.
"""

import numpy as np
import scipy.fft

from oddear.arrays import Bools, Floats

RATE = 16_000
_HARMONICS = np.arange(1, 11)
_WIDTH = 40  # hertz around each harmonic, and so steps in its envelope
_STEP_HZ = 0.0625
_OFFSETS_HZ = np.arange(-80, 81) * _STEP_HZ
_DRIFTS_HZ = np.linspace(-0.5, 0.5, 33)

_AROUND = np.fft.fftfreq(_WIDTH, 1 / _WIDTH).astype(np.intp)
_BINS = np.outer([50, 60], _HARMONICS).reshape(-1, 1) + _AROUND
_TAPER = np.minimum(1, (_WIDTH / 2 + 1 - np.abs(_AROUND)) / 8).astype(np.float32) / RATE
_DFT = np.exp(-2j * np.pi * np.outer(_AROUND, np.arange(_WIDTH)) / _WIDTH).astype("c8")
_TO_ENVELOPE = _DFT.conj() * _TAPER[:, None]
_TURNS = np.exp(-2j * np.pi * np.outer(np.arange(_WIDTH) / _WIDTH, _OFFSETS_HZ)).astype("c8")
_COMBS = (
    np.rint(np.outer(_HARMONICS, _DRIFTS_HZ) / _STEP_HZ).astype(np.intp) + len(_OFFSETS_HZ) // 2
)
_ROWS = np.arange(len(_BINS))
_COMB_CELLS = _ROWS.reshape(2, -1, 1) * len(_OFFSETS_HZ) + _COMBS
_COMB_WEIGHTS = (_HARMONICS**-0.5).astype(np.float32)
_PROBES = (np.arange(_WIDTH) + np.array([[-0.3], [0], [0.3]])) / _WIDTH  # seconds
_LAG = np.abs(np.subtract.outer(np.arange(_WIDTH), np.arange(_WIDTH)))
_SMOOTH = np.maximum(0, 3 - _LAG).astype(np.float32)
_SMOOTH /= _SMOOTH.sum(axis=0)
_NEIGHBOURS = np.array([(low <= abs(_AROUND)) & (abs(_AROUND) < 3 * low) for low in (1, 3, 7)]).T
_NEIGHBOURS = (_NEIGHBOURS / _NEIGHBOURS.sum(axis=0)).astype(np.float32)
_FLOORS = np.array([1e-6, 1e-6, 0.01, 1e-3, 0.01, 1e-3, 0.1, 0.1, 0.1, 0.01, 0.1, 0.2, 0])[:, None]

_DECIMATION, _PHASES = 8, 6
_TAPS = np.arange(_DECIMATION * _PHASES) - (_DECIMATION * _PHASES - 1) / 2
_LOW_PASS = (np.sinc(_TAPS / _DECIMATION) * np.kaiser(len(_TAPS), 5)).astype(np.float32)


def measure_mains(samples: Floats, live: Bools, rate: int) -> Floats:
    """`[2 mains, 13 measures, 10 harmonics]` from at most a second at `RATE`, of unit variance.

    `live` is false in its gaps, and is sampled at `rate`.
    """
    envelopes = _low_spectrum(samples)[_BINS] @ _TO_ENVELOPE
    power = np.square(np.abs(envelopes)) + 1e-12
    probes = (_PROBES * rate).astype(np.intp)
    heard = (live.take(probes, mode="clip") & (probes < len(live))).all(axis=0)
    heard[0] |= not heard.any()
    steps = np.count_nonzero(heard)
    local = power @ _SMOOTH
    ordered = np.sort(local.compress(heard, axis=1))
    floor, middle = ordered[:, steps // 8], ordered[:, steps // 2]
    weights = heard / np.maximum(local, ordered[:, steps // 3, None])
    weights /= weights.sum(axis=1, keepdims=True)

    lines = (envelopes * weights) @ _TURNS
    strength = np.square(np.abs(lines))
    total = (power * weights).sum(axis=1)
    evidence = -np.log(1.01 - strength.take(_COMB_CELLS) / total.reshape(2, -1, 1))
    drift = (_COMB_WEIGHTS @ evidence).argmax(axis=1)
    at = _COMBS[:, drift].T.ravel()
    line = strength[_ROWS, at] + 1e-12

    # What is left once the line is taken away shows how far it stands above its surroundings.
    stilled = envelopes * _TURNS.T[at]
    rest = (stilled - lines[_ROWS, at, None]) * weights
    beside = np.square(np.abs(rest @ _DFT)) @ _NEIGHBOURS + 1e-12
    highest = strength.argmax(axis=1)
    plain = np.square(np.abs(stilled.sum(axis=1) / steps)) + 1e-12
    ratios = [
        line,
        total,
        power.sum(axis=1) / steps / total,
        np.maximum(1 - line / total, 0),
        plain / line,
        floor / middle,
        *(line / beside.T),
        np.maximum(1 - line / (strength[_ROWS, highest] + 1e-12), 0),
    ]
    places = [
        np.abs(_OFFSETS_HZ[highest]),
        np.abs(_DRIFTS_HZ[drift]).repeat(len(_HARMONICS)),
        _BINS[:, 0] / 50,
    ]
    measures = np.log10(np.array(ratios + places) + _FLOORS)
    by_mains: Floats = measures.reshape(-1, 2, len(_HARMONICS)).transpose(1, 0, 2)
    return by_mains


def _low_spectrum(samples: Floats) -> Floats:
    """1 Hz bins up to 1 kHz; decimating first is cheaper than transforming every sample."""
    rows = samples[: len(samples) // _DECIMATION * _DECIMATION].reshape(-1, _DECIMATION)
    parts = _LOW_PASS.reshape(_PHASES, _DECIMATION) @ rows.T
    count = len(rows) - _PHASES + 1
    low = sum(part[phase : phase + count] for phase, part in enumerate(parts))
    spectrum: Floats = scipy.fft.rfft(low, RATE // _DECIMATION)
    return spectrum
