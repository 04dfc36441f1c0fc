"""Which of a device's faults are simply how it is.

A fault in the device's first sound stands, as does one that an operator accepts. One that is only
faint while the device settles in, like borderline hum or a fire's crackle, stands until it is far
clearer than it was then. Anything else is new, and time alone never excuses it.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from oddear.arrays import Floats, State
from oddear.health.faults import FAULTS
from oddear.health.readings import SILENCE_DB, column
from oddear.health.verdict import Finding

_CAN_STAND = ("dc_offset", "hum", "bandwidth_loss", "hiss", "clicks")
_OPENING_SECONDS = 0.9  # of sound: less cannot show that a device is free of hum
_SETTLING_SECONDS = 60
_FAR_CLEARER = 5.0
_FAINT_IN_A_ROW = 4


@dataclass
class Standing:
    """One device's standing conditions."""

    _sound_seconds: float = 0.0
    _standing: list[str] = field(default_factory=list)
    _faint: dict[str, float] = field(default_factory=dict)
    """The most evidence that each faint fault had while the device settled in."""
    _in_a_row: dict[str, int] = field(default_factory=dict)
    """The latest clip's faults, and how many clips in a row have had each."""
    _flagged: list[str] = field(default_factory=list)

    @property
    def conditions(self) -> list[str]:
        faint = (self._faint.keys() & _CAN_STAND) - set(self._flagged)
        return [fault for fault in FAULTS if fault in self._standing or fault in faint]

    def flagged(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings that make a clip anomalous. Changes nothing."""
        return [finding for finding in findings if finding.severe or self._is_new(finding)]

    def learn(self, findings: Sequence[Finding], readings: Floats, seconds: float) -> None:
        """Called after `flagged`, for every clip. Silence says nothing about other faults."""
        sounding = column(readings, "level_db") > SILENCE_DB
        if not sounding.any():
            return
        flagged = {finding.fault for finding in self.flagged(findings)}
        for finding in findings:
            if finding.fault in flagged or self._sound_seconds >= _SETTLING_SECONDS:
                continue
            if finding.plain and self._sound_seconds < _OPENING_SECONDS:
                self._standing = sorted({*self._standing, finding.fault})
            elif finding.fault not in self._standing:
                self._faint[finding.fault] = max(
                    finding.evidence, self._faint.get(finding.fault, 0)
                )
        self._flagged = sorted(flagged)
        mild = [finding.fault for finding in findings if not finding.severe]
        self._in_a_row = {fault: self._in_a_row.get(fault, 0) + 1 for fault in mild}
        self._sound_seconds += seconds * float(sounding.mean())

    def accept(self) -> None:
        """What the latest clip had now stands, unless it was severe."""
        self._standing = sorted({*self._standing, *self._in_a_row})

    def state(self) -> State:
        return {name.removeprefix("_"): copy(value) for name, value in vars(self).items()}

    @classmethod
    def restore(cls, state: State) -> "Standing":
        return cls(**{f"_{name}": copy(value) for name, value in state.items()})

    def _is_new(self, finding: Finding) -> bool:
        fault = finding.fault
        if fault in self._standing:
            return False
        if self._sound_seconds < _OPENING_SECONDS and fault in _CAN_STAND:
            return finding.plain and finding.onset
        if fault in self._faint:
            bar = self._faint[fault] + (0 if fault in self._flagged else _FAR_CLEARER)
            return finding.plain and finding.evidence > bar
        lasting = self._in_a_row.get(fault, 0) + 1 >= _FAINT_IN_A_ROW
        return finding.plain or fault in self._flagged or lasting
