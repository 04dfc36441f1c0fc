"""When a refit starts and when it takes effect, by the audio alone."""

from dataclasses import dataclass, field

from oddear.arrays import State

LEAD_SECONDS = 60
"""The audio that the average active device sends while a refit runs: live, that much real time."""
MOST_ACTIVE = 1000


@dataclass
class Schedule:
    job: State | None = None
    """The refit under way."""
    heard: dict[str, bool] = field(default_factory=dict)
    """The devices heard since it started, in order."""
    lead_seconds: float = 0
    active: int = 1
    """How many devices were heard while the last refit ran."""
    inserted: int = 0
    """Rows learned since the last refit started."""
    fitted_rows: int = 0
    refits: int = 0
    seconds_since_refit: float = 0

    def wants_refit(self, capacity: int) -> bool:
        """Each time the bank doubles, and then each time half of it has been replaced."""
        return self.job is None and self.inserted >= max(1, min(self.fitted_rows, capacity // 2))

    def start(self, job: State, rows: int) -> None:
        self.job, self.inserted, self.fitted_rows = job, 0, rows

    def hear(self, device: str, seconds: float) -> State | None:
        """Returns the job whose result takes effect now, if any."""
        self.seconds_since_refit += seconds
        if self.job is None:
            return None
        # A device's first clip was recorded mostly before the start, so it shows no time passing.
        if device in self.heard or len(self.heard) >= MOST_ACTIVE:
            self.lead_seconds += seconds
        else:
            self.heard[device] = True
        if self.lead_seconds < LEAD_SECONDS * len(self.heard):
            return None
        job, self.active = self.job, len(self.heard)
        self.job, self.heard, self.lead_seconds = None, {}, 0
        self.refits += 1
        self.seconds_since_refit = 0
        return job
