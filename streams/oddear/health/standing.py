"""Which of a device's faults are simply how it is.

A fault in the device's first sound stands, as does one that an operator accepts. A borderline one
that goes away by itself, like a fan's rush or a fire's crackle, is excused when it returns, unless
it is much clearer or lasts much longer. Anything else is new, and time never excuses it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from oddear.arrays import Floats, State
from oddear.health.faults import FAULTS
from oddear.health.readings import SILENCE_DB, column
from oddear.health.verdict import Finding

_CAN_STAND = ("dc_offset", "hum", "bandwidth_loss", "hiss", "clicks")
_OPENING_SECONDS = 0.9  # of sound: less cannot show that a device is free of hum
_BORDERLINE = 5.5  # evidence
_MUCH_CLEARER = 2.0
_LASTING_SECONDS = 15
_MUCH_LONGER = 4


@dataclass(frozen=True)
class Spell:
    """Clips in a row that had one fault."""

    evidence: float = 0.0
    """The most that any of them had."""
    seconds: float = 0.0
    """How long it has gone on without a break."""
    flagged: bool = False


@dataclass
class Standing:
    """One device's standing conditions."""

    _sound_seconds: float = 0.0
    _standing: set[str] = field(default_factory=set)
    _present: dict[str, Spell] = field(default_factory=dict)
    _passed: dict[str, Spell] = field(default_factory=dict)
    """The clearest and longest of each fault's borderline spells that ended."""

    @property
    def conditions(self) -> list[str]:
        recurring = {
            fault
            for fault, spell in self._present.items()
            if fault in _CAN_STAND and fault in self._passed and not spell.flagged
        }
        return [fault for fault in FAULTS if fault in self._standing | recurring]

    def flagged(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings that make a clip anomalous. Changes nothing."""
        return [finding for finding in findings if finding.severe or self._is_new(finding)]

    def learn(self, findings: Sequence[Finding], readings: Floats, seconds: float) -> None:
        """Called after `flagged`, for every clip. Silence says nothing about other faults."""
        sounding = column(readings, "level_db") > SILENCE_DB
        if not sounding.any():
            return
        present = {}
        for finding in (finding for finding in findings if not finding.severe):
            fault, new = finding.fault, self._is_new(finding)
            if self._opening and fault in _CAN_STAND and not new:
                self._standing.add(fault)
            spell = self._present.get(fault, Spell())
            evidence = min(max(spell.evidence, finding.evidence), _BORDERLINE)
            unbroken = finding.seconds >= 0.75 * seconds
            present[fault] = Spell(evidence, (spell.seconds + finding.seconds) * unbroken, new)
        ended = self._present.keys() - {finding.fault for finding in findings}
        for fault in sorted(ended):
            spell, passed = self._present[fault], self._passed.get(fault, Spell())
            if spell.evidence < _BORDERLINE:
                self._passed[fault] = Spell(
                    max(spell.evidence, passed.evidence), max(spell.seconds, passed.seconds)
                )
        self._present = present
        self._sound_seconds += seconds * float(sounding.mean())

    def accept(self) -> None:
        """What the latest clip had now stands, unless it was severe."""
        self._standing |= self._present.keys()

    def state(self) -> State:
        return {
            "sound_seconds": self._sound_seconds,
            "standing": sorted(self._standing),
            "present": {fault: asdict(spell) for fault, spell in self._present.items()},
            "passed": {fault: asdict(spell) for fault, spell in self._passed.items()},
        }

    @classmethod
    def restore(cls, state: State) -> Standing:
        present, passed = (
            {fault: Spell(**spell) for fault, spell in state[name].items()}
            for name in ("present", "passed")
        )
        return cls(state["sound_seconds"], set(state["standing"]), present, passed)

    @property
    def _opening(self) -> bool:
        return self._sound_seconds < _OPENING_SECONDS

    def _is_new(self, finding: Finding) -> bool:
        fault = finding.fault
        if fault in self._standing:
            return False
        if self._opening and fault in _CAN_STAND:
            return finding.plain and finding.onset
        spell, passed = self._present.get(fault, Spell()), self._passed.get(fault, Spell())
        clearer = finding.plain and finding.evidence > passed.evidence + _MUCH_CLEARER
        longer = spell.seconds >= max(_LASTING_SECONDS, _MUCH_LONGER * passed.seconds)
        return spell.flagged or clearer or longer
