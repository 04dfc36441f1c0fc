"""Which of a device's faults are simply how it is."""

from collections.abc import Sequence

from oddear.arrays import Floats, State
from oddear.health.faults import FAULTS
from oddear.health.verdict import Finding

_CAN_STAND = ("clipped", "dc_offset", "hum", "bandwidth_loss", "hiss", "clicks")


class Standing:
    """One device's standing conditions: faults that it began with, or that an operator accepted."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._standing: set[str] = set()
        self._latest: set[str] = set()

    @property
    def conditions(self) -> list[str]:
        return [fault for fault in FAULTS if fault in self._standing]

    def flagged(self, findings: Sequence[Finding]) -> list[Finding]:
        excused = self._standing if self._seconds else self._standing | set(_CAN_STAND)
        return [f for f in findings if f.severe or (f.plain and f.fault not in excused)]

    def learn(self, findings: Sequence[Finding], readings: Floats, seconds: float) -> None:
        self._latest = {f.fault for f in findings if not f.severe}
        if not self._seconds:
            self._standing |= self._latest & set(_CAN_STAND)
        self._seconds += seconds

    def accept(self) -> None:
        self._standing |= self._latest

    def state(self) -> State:
        return {
            "seconds": self._seconds,
            "standing": self.conditions,
            "latest": sorted(self._latest),
        }

    @classmethod
    def restore(cls, state: State) -> "Standing":
        standing = cls()
        standing._seconds = state["seconds"]
        standing._standing, standing._latest = set(state["standing"]), set(state["latest"])
        return standing
