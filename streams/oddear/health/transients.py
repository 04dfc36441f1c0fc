"""Measures of brief events in a second at 16 kHz: gaps, repeated packets and clicks."""

import numpy as np

from oddear.arrays import Floats, Ints

_BLOCK = 16
_BLOCKS = 1000
_ORDER = 10
_TOEPLITZ = np.abs(np.subtract.outer(np.arange(_ORDER), np.arange(_ORDER)))
_ONES = np.ones(_BLOCK, np.float32)

_SHORTEST_LAG, _LONGEST_LAG = 64, 4096
_REPEATS = 3
_SPIKES = 4
_REACH = 320
_RINGS = np.array([0, 1, 2, 3, 5, 8, 12, 18, 28, 44, 72, 120, 200, _REACH])
_RING_STARTS = np.concatenate([_REACH + 1 - _RINGS[:1:-1], _REACH + _RINGS[:-1]])
_RING_SIZES = np.diff(_RING_STARTS, append=2 * _REACH)


def whiten(samples: Floats) -> Floats:
    """What linear prediction cannot foresee, where faults stand out from tones and rumble."""
    lags = np.array([samples[lag:] @ samples[: len(samples) - lag] for lag in range(_ORDER + 1)])
    covariance = lags[_TOEPLITZ] + np.eye(_ORDER) * (3e-4 * lags[0] + 1e-9)
    taps = np.concatenate([-np.linalg.solve(covariance, lags[1:])[::-1], [1]])
    residual = np.zeros_like(samples)
    residual[_ORDER:] = np.correlate(samples, taps.astype(np.float32))
    residual[:_ORDER] = residual[2 * _ORDER : _ORDER : -1]
    return residual


def measure_transients(samples: Floats) -> dict[str, Floats]:
    """`samples` is at most a second, of unit variance."""
    samples = samples[: len(samples) // _BLOCK * _BLOCK]
    signals = np.empty((3, len(samples)), np.float32)
    signals[0], signals[1] = samples, whiten(samples)
    np.subtract(samples[1:], samples[:-1], out=signals[2, 1:])
    signals[2, 0] = signals[2, 1]
    squares = np.square(signals)
    energy = (squares.reshape(-1, _BLOCK) @ _ONES).reshape(3, -1)
    usual = energy.sum(axis=1, keepdims=True) / energy.shape[1] + 1e-9

    # A short clip's envelope holds its last value, which is neither a gap nor a click.
    envelope = np.empty((3, _BLOCKS), np.float32)
    envelope[:, : energy.shape[1]] = np.log10(energy / usual + 1e-6)
    envelope[:, energy.shape[1] :] = envelope[:, energy.shape[1] - 1, None]
    return {
        "envelope": envelope,
        "repeats": _repeats(signals[:2], energy[:2]),
        "spikes": _spikes(squares, energy[1], usual / _BLOCK),
    }


def _likely_lags(residual: Floats) -> tuple[Ints, Floats]:
    """The lags at which runs of 18 signs recur most: signs survive a fade, and most a codec."""
    signs = (residual > 0).astype(np.uint32)
    words = pairs = signs[:-2] * 2 + signs[2:]
    for bits in (2, 4, 8):
        words = (words[: -2 * bits] << bits) | words[2 * bits :]
    words = (words[:-4] << 2) | pairs[32:]
    # With its place in the low 14 bits, sorting puts each word next to its last occurrence.
    keys = np.sort((words << 14) | np.arange(len(words), dtype=np.uint32))
    lags = keys[1:] - keys[:-1]
    lags = lags[((keys[1:] ^ keys[:-1]) < 1 << 14) & (lags < _LONGEST_LAG)]
    votes = np.bincount(lags, minlength=_LONGEST_LAG + 3)
    # A pitch wanders over neighbouring lags; a copy does not.
    sharp = votes[3:-3] - (votes[:-6] + votes[6:] + votes[1:-5] + votes[5:-1]) / 2
    sharp = sharp[_SHORTEST_LAG - 3 : len(residual) // 2]
    best = np.argpartition(sharp, -_REPEATS)[-_REPEATS:]
    return best + _SHORTEST_LAG, np.maximum(sharp[best], 0)


def _repeats(signals: Floats, energy: Floats) -> Floats:
    """`[candidates, measures]`: how exact each copy is, and how unlike the audio around it."""
    lags, votes = _likely_lags(signals[1])
    count = energy.shape[1]
    sums = np.zeros((_REPEATS, 2, 2, count + 1))
    for row, lag in zip(sums, lags, strict=True):
        first = -(-lag // _BLOCK)
        now = signals[:, first * _BLOCK :].reshape(2, -1, _BLOCK)
        before = signals[:, first * _BLOCK - lag : -lag].reshape(2, -1, _BLOCK)
        row[0, :, first + 1 :] = (now * before) @ _ONES
        row[1, :, first + 1 :] = np.sqrt(np.square(before) @ _ONES * energy[:, first:])
    # Every block has the same say, so a copy in a quiet passage counts like any other.
    alike = sums[:, 0] / (sums[:, 1] + 1e-7)
    running = alike.cumsum(axis=2)
    rows = []
    for lag, vote, total in zip(lags, votes, running, strict=True):
        packet = min(max(lag // _BLOCK - 1, 4), count // 4)
        brief = (total[:, 4:] - total[:, :-4]).max(axis=1) / 4
        spans = (total[:, packet:] - total[:, :-packet]) / packet
        at, last = spans[1].argmax(), spans.shape[1] - 1
        near = np.array([-6, -3, -1, 0, 1, 3, 6]) * packet + at
        around = spans[:, np.minimum(np.maximum(near, 0), last)].ravel()
        unlike = 1.001 - np.concatenate([brief, around, total[:, -1] / count])
        loudness = energy[0, at : at + packet].sum() / packet / _BLOCK
        rows.append([*np.abs(unlike), lag, vote + 1, loudness + 1e-5])
    return np.log10(np.array(rows) + 1e-4)


def _spikes(squares: Floats, energy: Floats, usual: Floats) -> Floats:
    """`[candidates, measures]`: the energy in rings around the most isolated peaks.

    An electrical click is over at once; a tick or a crackle rings on in the room.
    """
    padded = np.concatenate([energy[6:0:-1], energy, energy[-2:-8:-1]])
    around = padded[:-12] + padded[2:-10] + padded[4:-8] + padded[8:-4] + padded[9:-3]
    isolation = energy / (around + padded[12:] + 0.1 * usual[1])
    blocks = np.argpartition(isolation, -_SPIKES)[-_SPIKES:]
    peaks = blocks * _BLOCK + squares[1].reshape(-1, _BLOCK)[blocks].argmax(axis=1)
    near = np.abs(peaks[:, None] + np.arange(-_REACH, _REACH))
    near = squares.shape[1] - 1 - np.abs(squares.shape[1] - 1 - near)  # mirrored at the ends
    rings = np.add.reduceat(squares[:2].take(near, axis=1), _RING_STARTS, axis=2) / _RING_SIZES
    highest = rings.max(axis=2, keepdims=True) + 1e-9
    measures = np.concatenate([rings / highest, highest / usual[:2, None]], axis=2)
    return np.log10(measures.transpose(1, 0, 2).reshape(_SPIKES, -1) + 1e-5)
