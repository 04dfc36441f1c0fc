"""What a baseline remembers of each device: whether it is new, and whether it is in trouble."""

import math
from dataclasses import dataclass, fields

import numpy as np

from oddear.arrays import State

PROBATION_SECONDS = 60
FITTING_SECONDS = 12
"""A new device that sounds like the group for this long has passed its probation."""
STRANGE_SECONDS = 7
SETTLING_SECONDS = 285
GRACE_SECONDS = 120
"""The first part of settling, in which there is too little of the new sound to judge by."""

# Surprise is -ln(tail probability): 1 on average for normal clips, and 4.6 at 1 %.
MOST_SURPRISE = 7.0
DOUBT, TROUBLE, MOST_EVIDENCE = 3.0, 8.0, 14.0


@dataclass(slots=True)
class Device:
    seconds: float = 0
    """Heard on probation."""
    strange_seconds: float = 0
    settling_seconds: float = 0
    """What is left of the time in which its sound is taken as normal."""
    usual_surprise: float = 1
    evidence: float = 0
    """A CUSUM of its clips' surprise, which grows only while they keep being odd."""
    changing: float = 0
    """For a `Background`: 1 if most of its last clip was strange."""

    @property
    def unproven(self) -> bool:
        """It has yet to sound like the group."""
        return self.seconds < PROBATION_SECONDS and self.strange_seconds >= 0.4 * self.seconds

    @property
    def in_grace(self) -> bool:
        return self.settling_seconds > SETTLING_SECONDS - GRACE_SECONDS

    @property
    def in_doubt(self) -> bool:
        return self.evidence >= DOUBT

    @property
    def in_trouble(self) -> bool:
        return self.evidence >= TROUBLE

    def start_settling(self) -> None:
        self.seconds, self.settling_seconds, self.evidence = PROBATION_SECONDS, SETTLING_SECONDS, 0

    def serve_probation(self, seconds: float, strange_share: float) -> None:
        """A device that is strange from the start is in another room, and starts settling."""
        if self.seconds >= PROBATION_SECONDS:
            return
        self.seconds += seconds
        self.strange_seconds += seconds * strange_share
        if self.strange_seconds > max(0.4 * self.seconds, STRANGE_SECONDS):
            self.start_settling()
        elif self.seconds >= max(5 * self.strange_seconds, FITTING_SECONDS):
            self.seconds = PROBATION_SECONDS

    def weigh(self, tail_probability: float) -> None:
        """Against its own usual surprise, so that a lively device is not forever in trouble."""
        if self.in_grace:
            return
        excess = min(-math.log(tail_probability), MOST_SURPRISE) - self.usual_surprise
        if not self.settling_seconds:
            allowance = 1.5 if self.in_trouble else 2.5
            self.evidence = min(max(self.evidence + excess - allowance, 0), MOST_EVIDENCE)
        if not self.in_doubt:
            moved = self.usual_surprise + excess / (10 if self.settling_seconds else 200)
            # Rounded, since CPUs differ in a logarithm's last bit.
            self.usual_surprise = round(min(max(moved, 1), 3), 4)
        self.evidence = round(self.evidence, 4)


def as_state(devices: dict[str, Device]) -> State:
    names = [field.name for field in fields(Device)]
    columns = [[getattr(device, name) for device in devices.values()] for name in names]
    return {"names": list(devices), "values": np.array(columns, float).T}


def from_state(state: State) -> dict[str, Device]:
    rows = state["values"].tolist()
    return {name: Device(*row) for name, row in zip(state["names"], rows, strict=True)}
