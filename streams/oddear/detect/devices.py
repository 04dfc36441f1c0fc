"""What a baseline remembers of each device: whether it is new, and whether it is in trouble."""

import math
from dataclasses import dataclass, fields

import numpy as np

from oddear.arrays import State

PROBATION_SECONDS = 30
"""A device that sounds like the group for this long is settled."""
SETTLING_SECONDS = 270
GRACE_SECONDS = 120
"""The first part of settling, in which there is too little of the new sound to judge by."""

TROUBLE = 8.0
MOST_EVIDENCE = 16.0


@dataclass(slots=True)
class Device:
    seconds: float = 0
    """Counted up to the end of probation."""
    strange_seconds: float = 0
    settling_seconds: float = 0
    """What is left of the time in which its sound is taken as normal."""
    evidence: float = 0
    """A CUSUM of its clips' surprise: it grows only while they keep being unusual."""

    @property
    def in_trouble(self) -> bool:
        return self.evidence >= TROUBLE

    @property
    def in_grace(self) -> bool:
        return self.settling_seconds > SETTLING_SECONDS - GRACE_SECONDS

    def settle(self) -> None:
        self.seconds, self.settling_seconds, self.evidence = PROBATION_SECONDS, SETTLING_SECONDS, 0

    def serve_probation(self, seconds: float, strange_share: float) -> None:
        """A device that is strange from its first words is in another room, and starts settling."""
        if self.seconds < PROBATION_SECONDS:
            self.seconds += seconds
            self.strange_seconds += seconds * strange_share
            if self.strange_seconds > max(self.seconds / 2, 6):
                self.settle()

    def weigh(self, tail_probability: float) -> None:
        surprise = min(-math.log(tail_probability), 6.0) - 2.5
        self.evidence = min(max(self.evidence + surprise, 0), MOST_EVIDENCE)


def as_state(devices: dict[str, Device]) -> State:
    names = [field.name for field in fields(Device)]
    columns = [[getattr(device, name) for device in devices.values()] for name in names]
    return {"names": list(devices), "values": np.array(columns, float).T}


def from_state(state: State) -> dict[str, Device]:
    rows = state["values"].tolist()
    return {name: Device(*row) for name, row in zip(state["names"], rows, strict=True)}
