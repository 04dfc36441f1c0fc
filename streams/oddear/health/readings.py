"""What is known about one second of audio: the columns of a row of readings."""

from oddear.arrays import Floats
from oddear.health.faults import HEAD_FAULTS

READINGS = (
    *HEAD_FAULTS,  # probabilities; 0.5 is the threshold for a lone second
    "level_db",  # of the loudest channel, without its offset, relative to full scale
    "peak_share",  # of the samples near the extremes, in a clipped second
    "dead_channels",  # one bit per channel
    "corrupt",  # 0 or 1
    "opening_zeros_seconds",
    "closing_zeros_seconds",
    "opening_db",  # the first and the last 5 ms that are not digital silence
    "closing_db",
)

FLOOR_DB = -140.0
"""The level given for digital silence."""

SILENCE_DB = -78.0
"""Four steps of 16-bit audio: above any dither, and below a working microphone's own noise."""


def column(readings: Floats, name: str) -> Floats:
    return readings[:, READINGS.index(name)]
