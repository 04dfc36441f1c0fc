"""Turns causes for alarm into incidents, each of which fires once and resolves once."""

import math
from dataclasses import dataclass
from typing import Literal

from oddear.arrays import State
from oddear.pipeline.events import Alert, stable_id
from oddear.pipeline.wording import as_time


@dataclass
class Incident:
    id: str
    started: float
    reason: str
    event: str | None
    latest: float
    """When its cause was last heard."""
    pause_seconds: float
    """How long its device tends to send nothing, which must not pass for quiet."""
    quiet_seconds: float = 0
    """Of audio heard since."""
    fired: bool = False
    """Not while it is muted."""


class Incidents:
    """One group's. Times are the workers' clocks, as the log recorded them."""

    def __init__(self, group: str, quiet_seconds: float) -> None:
        self._group, self._quiet_seconds = group, quiet_seconds
        self._open: dict[str, dict[str, Incident]] = {}
        self._muted_until: dict[str, float] = {}
        """By device; under the empty name, the whole group."""

    def kinds(self, device: str) -> list[str]:
        return list(self._open.get(device, ()))

    def count(self, *, offline: bool) -> int:
        return sum((kind == "offline") == offline for its in self._open.values() for kind in its)

    def cause(
        self, device: str, kind: str, now: float, reason: str, event: str | None, pause: float = 0
    ) -> list[Alert]:
        """Opens an incident, or keeps the open one going."""
        incidents = self._open.setdefault(device, {})
        if kind not in incidents:
            incident_id = stable_id(self._group, device, kind, now, event or "", reason)
            incidents[kind] = Incident(incident_id, now, reason, event, now, pause)
        incident = incidents[kind]
        incident.latest, incident.quiet_seconds, incident.pause_seconds = now, 0, pause
        return self._fire(device, kind, now)

    def hear(self, device: str, seconds: float, now: float, caused: list[str]) -> list[Alert]:
        """The device sent this much audio, with cause for only these kinds."""
        alerts = []
        for kind, incident in list(self._open.get(device, {}).items()):
            incident.quiet_seconds += 0 if kind in caused else seconds
            if kind == "offline":
                alerts += self.resolve(device, kind, now, "it is sending again")
            elif incident.quiet_seconds >= self._quiet_seconds:
                alerts += self.resolve(device, kind, now, "it is no longer heard")
        return alerts

    def resolve(self, device: str, kind: str, now: float, reason: str) -> list[Alert]:
        incident = self._open[device].pop(kind)
        if not self._open[device]:
            del self._open[device]
        fired = incident.fired
        return [self._alert(device, kind, incident, "resolved", now, reason)] if fired else []

    def resolve_all(self, device: str, now: float, reason: str) -> list[Alert]:
        return [a for kind in self.kinds(device) for a in self.resolve(device, kind, now, reason)]

    def mute(self, device: str | None, until: float) -> None:
        self._muted_until[device or ""] = until

    def tick(self, now: float) -> list[Alert]:
        alerts = []
        for device, kind, incident in self._all():
            if now >= self._lapses(kind, incident):
                alerts += self.resolve(device, kind, now, "it is no longer heard")
            elif kind == "offline":
                alerts += self._fire(device, kind, now)
        self._muted_until = {name: end for name, end in self._muted_until.items() if end > now}
        return alerts

    @property
    def due(self) -> float:
        """When `tick` would next do something; infinite for never."""
        times = (
            self._unmutes(device) if kind == "offline" and not it.fired else self._lapses(kind, it)
            for device, kind, it in self._all()
        )
        return min(times, default=math.inf)

    def state(self) -> State:
        return {
            "open": [[device, kind, vars(incident)] for device, kind, incident in self._all()],
            "muted_until": list(self._muted_until.items()),
        }

    def load(self, state: State) -> None:
        for device, kind, incident in state["open"]:
            self._open.setdefault(device, {})[kind] = Incident(**incident)
        self._muted_until = dict(state["muted_until"])

    def _all(self) -> list[tuple[str, str, Incident]]:
        return [(device, *item) for device, its in self._open.items() for item in its.items()]

    def _lapses(self, kind: str, incident: Incident) -> float:
        """A sound passes, but a microphone is broken until it has been heard to work."""
        if kind != "anomaly" and not incident.quiet_seconds:
            return math.inf
        return incident.latest + self._quiet_seconds + 2 * incident.pause_seconds

    def _unmutes(self, device: str) -> float:
        return max(self._muted_until.get(device, 0), self._muted_until.get("", 0))

    def _fire(self, device: str, kind: str, now: float) -> list[Alert]:
        incident = self._open[device][kind]
        if incident.fired or now < self._unmutes(device):
            return []
        incident.fired = True
        return [self._alert(device, kind, incident, "firing", now, incident.reason)]

    def _alert(
        self,
        device: str,
        kind: str,
        incident: Incident,
        state: Literal["firing", "resolved"],
        now: float,
        reason: str,
    ) -> Alert:
        return Alert(
            id=incident.id,
            device=device,
            group=self._group,
            state=state,
            kind=kind,
            started=as_time(incident.started),
            time=as_time(max(now, incident.started)),
            reason=reason,
            event=incident.event,
        )
