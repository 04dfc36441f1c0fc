"""Changes a signal's sample rate."""

import soxr

from oddear.arrays import Floats


def resample(samples: Floats, rate: int, to_rate: int) -> Floats:
    """`[frames]` or `[frames, channels]`, float32."""
    resampled: Floats = samples if rate == to_rate else soxr.resample(samples, rate, to_rate)
    return resampled
