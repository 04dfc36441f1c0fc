"""Judge: one group's messages in, its events and alerts out.

It is a fold that reads no clock and draws no lots, so a replay of the log says the same again.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from oddear.arrays import State
from oddear.detect.refits import Refits
from oddear.detect.settings import DetectSettings
from oddear.pipeline.alerts import Incidents
from oddear.pipeline.causes import Causes, lasting_faults, odd_sound
from oddear.pipeline.devices import Device
from oddear.pipeline.events import Alert, Event, source_of
from oddear.pipeline.faults import faults_of, names
from oddear.pipeline.messages import (
    Accept,
    Forget,
    Freeze,
    Label,
    Message,
    Mute,
    Piece,
    Position,
    Reset,
    Seed,
    Tick,
    differences,
)
from oddear.pipeline.parts import Growth, Part
from oddear.pipeline.report import report
from oddear.pipeline.settings import JudgeSettings
from oddear.pipeline.summary import GroupSummary
from oddear.pipeline.tracks import Baselines


class Judge:
    def __init__(
        self,
        group: str,
        settings: JudgeSettings,
        detect: DetectSettings,
        refits: Refits,
        *,
        topic_prefix: str | None = "oddear",
    ) -> None:
        self._group, self._settings, self._topic_prefix = group, settings, topic_prefix
        self._baselines = Baselines(detect, settings, refits)
        self._incidents = Incidents(group, settings.quiet_seconds)
        self._devices: OrderedDict[str, Device] = OrderedDict()
        """The longest silent first."""
        self._marks: dict[str, list[int]] = {}
        """For each audio partition, the offset and order of the latest piece."""
        self._now = 0.0

    def take(self, messages: list[Message], position: Position) -> list[Event | Alert]:
        """`position` is that of the record which held the messages."""
        said: list[Event | Alert] = []
        for message in messages:
            if not isinstance(message, Piece):
                said += self._obey(message)
            elif self._is_news(message):
                said += self._hear(message, position)
        return said

    def _is_news(self, piece: Piece) -> bool:
        """Pieces come in their audio's order, so one at or below the mark is a replay."""
        partition, place = f"{piece.origin}/{piece.partition}", [piece.offset, piece.order]
        if place > self._marks.get(partition, []):
            self._marks[partition] = place
            return True
        # A clip that is given up on keeps the place of its latest chunk, which others have passed.
        device = self._devices.get(piece.device)
        return piece.is_abandonment and device is not None and device.parts.awaits(piece)

    def _hear(self, piece: Piece, position: Position) -> Iterator[Event | Alert]:
        self._now = now = piece.heard
        device = self._devices.setdefault(piece.device, Device(now))
        if not piece.is_abandonment:
            device.hear(now)
            self._devices.move_to_end(piece.device)
            self._baselines.adopt(piece.models)
        causes: Causes = {}
        seconds, event_id = 0.0, None
        for step in device.parts.take(piece, position):
            if isinstance(step, Growth):
                device.watch(step)
                found = self._score(step) | lasting_faults(step)
                seconds += float(np.diff(step.piece.seconds).sum())
                part = step.part
            else:
                event, found = self._conclude(device, part := step)
                yield event
            if found and not causes:
                event_id = part.id
            causes = found | causes
        yield from self._alert(piece.device, device, causes, event_id)
        if seconds:
            yield from self._incidents.hear(piece.device, seconds, now, list(causes))
        if device.stops_with(piece):
            reason = "its live stream stopped"
            yield from self._incidents.cause(piece.device, "offline", now, reason, None)
        if len(self._devices) > self._settings.max_devices:
            yield from self._remove(next(iter(self._devices)), "the group has too many devices")

    def _score(self, growth: Growth) -> Causes:
        """Windows are scored as they come, so that an alert need not wait for the clip's end."""
        part = growth.part
        causes: Causes = {}
        for track, baseline in self._baselines.of(part.models).items():
            views = growth.piece.tracks.get(track)
            if (
                views
                and (new := baseline.score(part.device, source_of(part.id), views)) is not None
            ):
                part.scores[track] = np.concatenate([part.scores.get(track, new[:0]), new])
                causes |= odd_sound(growth, track, new[:, 2], baseline)
        return causes

    def _conclude(self, device: Device, part: Part) -> tuple[Event, Causes]:
        findings = faults_of(part)
        flagged = device.standing.flagged(findings)
        verdicts = {}
        for track, baseline in self._baselines.of(part.models).items():
            if views := part.tracks.get(track):
                scores = part.scores.get(track)
                verdicts[track] = baseline.conclude(
                    part.device,
                    source_of(part.id),
                    views,
                    scores if scores is not None and len(scores) == len(part.windows) else None,
                    seconds=part.duration_seconds,
                    faulty=bool(flagged),
                )
        device.standing.learn(findings, part.readings, part.duration_seconds)
        conditions = device.standing.conditions
        event = report(
            self._group, part, findings, flagged, conditions, verdicts, self._topic_prefix
        )
        if (
            not verdicts
            and self._baselines.models
            and (changes := differences(self._baselines.models, part.models))
        ):
            event.reasons.append("not scored, since for its baseline " + " and ".join(changes))

        recurring = device.recurring(names(flagged))
        causes = {f.fault: f.text for f in flagged if f.severe or f.fault in recurring}
        if "anomaly" in self._incidents.kinds(part.device) and any(
            v.odd for v in verdicts.values()
        ):
            causes["anomaly"] = event.reasons[-1]
        return event, causes

    def _alert(self, name: str, device: Device, causes: Causes, event: str | None) -> list[Alert]:
        alerts = []
        for kind, reason in causes.items():
            if kind not in device.announced:
                device.announced.append(kind)
            elif kind in device.standing.conditions and kind not in self._incidents.kinds(name):
                continue
            alerts += self._incidents.cause(
                name, kind, self._now, reason, event, device.pause_seconds
            )
        return alerts

    def _obey(self, command: Message) -> Iterable[Event | Alert]:
        match command:
            case Label():
                for track, baseline in self._baselines.of(command.models).items():
                    views = command.tracks.get(track, {})
                    baseline.label(command.device, source_of(command.event), command.label, views)
            case Seed():
                self._baselines.adopt(command.models)
                for track, baseline in self._baselines.of(command.models).items():
                    views = command.tracks.get(track, {})
                    baseline.seed(command.device, source_of(command.id), views, command.seconds)
            case Freeze():
                self._baselines.freeze(command.frozen)
            case Reset():
                self._baselines.reset()
                self._baselines.adopt(command.models)
                for device in self._devices.values():
                    device.parts.unscore()
            case Accept():
                return self._accept(command.device)
            case Forget():
                for baseline in self._baselines.tracks.values():
                    baseline.forget(command.device)
                return self._remove(command.device, "the device was forgotten")
            case Mute():
                self._incidents.mute(command.device, command.until)
            case Tick():
                return self._tick(command.now)
        return []

    def _accept(self, name: str) -> list[Alert]:
        for baseline in self._baselines.tracks.values():
            baseline.accept(name)
        if device := self._devices.get(name):
            device.standing.accept()
            device.announced = sorted({*device.announced, *device.standing.conditions})
        return self._incidents.resolve_all(name, self._now, "an operator accepted it")

    def _remove(self, name: str, reason: str) -> Iterator[Event | Alert]:
        yield from self._close_clips(name)
        self._devices.pop(name, None)
        yield from self._incidents.resolve_all(name, self._now, reason)

    def _close_clips(self, name: str) -> list[Event]:
        device = self._devices.get(name) or Device(self._now)
        return [self._conclude(device, part)[0] for part in device.parts.close_all("evicted")]

    def _tick(self, now: float) -> Iterator[Event | Alert]:
        self._now = now
        absent_seconds = self._settings.absent_seconds
        for name, device in self._expected():
            if device.heard + absent_seconds > now:
                break
            yield from self._close_clips(name)
            reason = f"it has sent nothing for {absent_seconds:g} s"
            yield from self._incidents.resolve_all(name, now, reason)
            yield from self._incidents.cause(name, "offline", now, reason, None)
        yield from self._incidents.tick(now)

    def _expected(self) -> Iterator[tuple[str, Device]]:
        offline = self._incidents.kinds
        return (item for item in self._devices.items() if "offline" not in offline(item[0]))

    @property
    def due(self) -> float | None:
        """When a `Tick` would next change something, in seconds since 1970."""
        due = self._incidents.due
        if longest_silent := next(self._expected(), None):
            due = min(due, longest_silent[1].heard + self._settings.absent_seconds)
        return due if due < math.inf else None

    def knows(self, device: str) -> bool:
        return device in self._devices

    def summary(self) -> GroupSummary:
        return GroupSummary(
            group=self._group,
            models=self._baselines.models,
            heard=next((device.heard for device in reversed(self._devices.values())), None),
            due=self.due,
            devices=len(self._devices),
            offline=self._incidents.count(offline=True),
            firing=self._incidents.count(offline=False),
            open_clips=sum(len(device.parts.open) for device in self._devices.values()),
            baselines={track: its.summary() for track, its in self._baselines.tracks.items()},
        )

    def state(self) -> State:
        """It shares the judge's own lists, so pack it before the judge takes anything more."""
        return {
            "now": self._now,
            "marks": self._marks,
            "devices": [[name, device.state()] for name, device in self._devices.items()],
            "incidents": self._incidents.state(),
            "baselines": self._baselines.state(),
        }

    @classmethod
    def restore(
        cls,
        state: State,
        group: str,
        settings: JudgeSettings,
        detect: DetectSettings,
        refits: Refits,
        *,
        topic_prefix: str | None = "oddear",
    ) -> Self:
        judge = cls(group, settings, detect, refits, topic_prefix=topic_prefix)
        judge._now, judge._marks = state["now"], state["marks"]
        judge._devices.update((name, Device.restore(device)) for name, device in state["devices"])
        judge._incidents.load(state["incidents"])
        judge._baselines.load(state["baselines"])
        return judge
