"""What a judge keeps on each device."""

from dataclasses import dataclass, field, replace

from oddear.arrays import State
from oddear.health.standing import Standing
from oddear.pipeline.messages import Piece
from oddear.pipeline.parts import Growth, Parts

_LIVE_SECONDS = 30
# The first chunk leaves only once it is recorded, so sending takes less long than the audio.
_LIVE_SENDING_SECONDS = 20
_FLAGGED_IN_A_ROW = 3


@dataclass
class Device:
    heard: float
    """When it last sent audio, by the worker's clock."""
    pause_seconds: float = 0
    """The longest of its recent silences between records."""
    live: bool = False
    """It streams at the pace of real time, so it should not just stop."""
    stopped: str | None = None
    """The live clip that last timed out. If it goes on, it is live at once."""
    announced: list[str] = field(default_factory=list)
    """The faults that it has raised an alert for."""
    streaks: dict[str, int] = field(default_factory=dict)
    """For each fault, how many events in a row it has flagged."""
    parts: Parts = field(default_factory=Parts)
    standing: Standing = field(default_factory=Standing)

    def hear(self, now: float) -> None:
        if (pause := now - self.heard) > 0:
            self.pause_seconds = max(pause, self.pause_seconds - pause / 10)
            self.heard = now

    def watch(self, growth: Growth) -> None:
        clip = growth.clip
        paced = (
            clip.audio_seconds >= _LIVE_SECONDS and clip.sending_seconds >= _LIVE_SENDING_SECONDS
        )
        self.live |= paced or growth.part.clip == self.stopped

    def stops_with(self, piece: Piece) -> bool:
        """Whether this piece, once taken, leaves a live device silent with no `last`."""
        if not self.live or self.parts.open or piece.ending not in ("last", "timeout"):
            return False
        self.live, self.stopped = False, piece.clip if piece.ending == "timeout" else None
        return self.stopped is not None

    def recurring(self, flagged: list[str]) -> list[str]:
        """Counts an event's faults, and gives those that keep flagging events."""
        self.streaks = {fault: self.streaks.get(fault, 0) + 1 for fault in flagged}
        return [fault for fault, streak in self.streaks.items() if streak >= _FLAGGED_IN_A_ROW]

    def state(self) -> State:
        return vars(self) | {"parts": self.parts.state(), "standing": self.standing.state()}

    @classmethod
    def restore(cls, state: State) -> Device:
        parts, standing = Parts.restore(state["parts"]), Standing.restore(state["standing"])
        return replace(cls(**state), parts=parts, standing=standing)
