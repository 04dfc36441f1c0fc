"""Spares blocks 1 and 2 a third of their work on a window that half overlaps the one before.

An output step of block 2 stands for 4 frames and hears 6 more on each side. So the steps well
inside the shared half are the same in both windows, and the rest can be computed from the window
with that stretch cut out. Later blocks hear too far for anything to be shared.
"""

import numpy as np

from oddear.arrays import Floats
from oddear.embed.panns.log_mel import BANDS

_STEP_FRAMES, _REACH_FRAMES = 4, 6
_STEP_ROWS = BANDS // 4
# The steps that hear a window's padded start or end, and those that hear the cut.
_START_STEPS, _END_STEPS, _CUT_STEPS = 3, 2, 2
# Windows that were resampled apart agree only to rounding. This is about 0.002 dB, RMS.
_SAME = 1e-4


def can_share(frames: int) -> bool:
    """Whether half a window is a whole number of steps, and enough of them."""
    steps, left_over = divmod(frames - 1, 2 * _STEP_FRAMES)
    return not left_over and steps >= 2 * (_START_STEPS + _END_STEPS)


def follows(before: Floats, features: Floats) -> bool:
    """Whether the frames that the shared steps hear are the same in both `[frames, ...]`."""
    half = len(features) // 2
    first = _START_STEPS * _STEP_FRAMES - _REACH_FRAMES
    last = half - _END_STEPS * _STEP_FRAMES + _REACH_FRAMES
    difference = features[first:last] - before[half + first : half + last]
    return bool(np.mean(difference**2) <= _SAME**2)


def cut(features: Floats) -> Floats:
    first = (_START_STEPS + _CUT_STEPS) * _STEP_FRAMES
    last = len(features) // 2 - (_END_STEPS + _CUT_STEPS) * _STEP_FRAMES
    return np.concatenate([features[:first], features[last:]])


def splice(result_before: Floats, result_of_cut: Floats) -> Floats:
    """Block 2's whole output, `[time × mel, ...]` like both arguments."""
    start, end, lost = (n * _STEP_ROWS for n in (_START_STEPS, _END_STEPS, 2 * _CUT_STEPS))
    shared = result_before[len(result_before) // 2 + start : -end]
    return np.concatenate([result_of_cut[:start], shared, result_of_cut[start + lost :]])
