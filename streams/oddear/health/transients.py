"""Measures of brief events in a second at 16 kHz: gaps, repeated packets and clicks."""

import numpy as np

from oddear.arrays import Floats

_BLOCK = 16
_BLOCKS = 1000
_ORDER = 8
_TOEPLITZ = np.abs(np.subtract.outer(np.arange(_ORDER), np.arange(_ORDER)))
_ONES = np.ones(_BLOCK, np.float32)

_SHORTEST_LAG, _LONGEST_LAG = 64, 4096
_PLACES = np.arange(_BLOCK * _BLOCKS, dtype=np.uint32)
_REPEATS = 2
_AROUND = (-6, -3, -1, 0, 1, 3, 6)  # packets before and after the likeliest copy
_SPIKES = 3
_REACH = 256
_RINGS = np.array([0, 1, 2, 3, 5, 8, 12, 18, 28, 44, 72, 120, 180, _REACH])
_RING_STARTS = np.concatenate([_REACH + 1 - _RINGS[:1:-1], _REACH + _RINGS[:-1]])
_RING_SIZES = np.diff(_RING_STARTS, append=2 * _REACH)


def whiten(samples: Floats) -> Floats:
    """What linear prediction cannot foresee, where faults stand out from tones and rumble."""
    lags = np.array([samples[lag:].dot(samples[: -lag or None]) for lag in range(_ORDER + 1)])
    covariance = lags[_TOEPLITZ] + (_TOEPLITZ == 0) * (3e-4 * lags[0] + 1e-9)
    taps = np.concatenate([-np.linalg.solve(covariance, lags[1:])[::-1], [1]])
    residual = np.empty_like(samples)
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


def _likely_lags(residual: Floats) -> list[tuple[int, float]]:
    """The lags at which runs of 18 signs recur most, with their votes.

    Signs survive a fade, and most of them a codec.
    """
    signs = (residual > 0).view(np.uint8)
    words = pairs = signs[:-2] * 2 + signs[2:]
    words = words[:-4] * 4 + words[4:]
    words = (words[:-8] * 16 + words[8:]).astype(np.uint32)
    # With its place in the low 14 bits, sorting puts each word next to its last occurrence.
    keys = words[:-20] << 24
    keys |= words[16:-4] << 16
    keys |= pairs[32:].astype(np.uint32) << 14
    keys |= _PLACES[: len(keys)]
    keys.sort()
    lags = (keys[1:] - keys[:-1]).compress((keys[1:] ^ keys[:-1]) < 1 << 14)
    votes = np.bincount(lags, minlength=_LONGEST_LAG)[_SHORTEST_LAG - 3 : _LONGEST_LAG]
    # A pitch wanders over neighbouring lags; a copy does not.
    sharp = (2 * votes[3:-3] - votes[:-6] - votes[6:] - votes[1:-5] - votes[5:-1])[: len(keys) // 2]
    best = []
    for _ in range(_REPEATS):
        at = int(sharp.argmax())
        best.append((at + _SHORTEST_LAG, max(float(sharp[at]) / 2, 0)))
        sharp[max(at - 1, 0) : at + 2] = -1
    return best


def _repeats(signals: Floats, energy: Floats) -> Floats:
    """`[candidates, measures]`: how exact each copy is, and how unlike the audio around it."""
    rows = []
    for lag, votes in _likely_lags(signals[1]):
        first = -(-lag // _BLOCK)
        now = signals[:, first * _BLOCK :].reshape(2, -1, _BLOCK)
        before = signals[:, first * _BLOCK - lag : -lag].reshape(2, -1, _BLOCK)
        # Every block has the same say, so a copy in a quiet passage counts like any other.
        sizes = np.sqrt(np.square(before) @ _ONES * energy[:, first:]) + 1e-7
        total = ((now * before) @ _ONES / sizes).cumsum(axis=1, dtype=float)
        packet = min(max(lag // _BLOCK - 1, 4), total.shape[1] // 4)
        brief = (total[:, 4:] - total[:, :-4]).max(axis=1) / 4
        spans = total[:, packet:] - total[:, :-packet]
        at = int(spans[1].argmax())
        around = spans.take([at + packet * step for step in _AROUND], axis=1, mode="clip") / packet
        alike = [*brief.tolist(), *around.ravel().tolist(), *total[:, -1] / total.shape[1]]
        loudness = float(energy[0, first + at : first + at + packet].sum()) / packet / _BLOCK
        rows.append([*(abs(1.001 - value) for value in alike), lag, votes + 1, loudness])
    logarithms: Floats = np.log10(np.array(rows) + 1e-4)
    return logarithms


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
    logarithms: Floats = np.log10(measures.transpose(1, 0, 2).reshape(_SPIKES, -1) + 1e-5)
    return logarithms
