"""How long to wait before trying again."""

import random

_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 15.0


class Backoff:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seconds = _FIRST_SECONDS

    def next_seconds(self) -> float:
        """Doubles each time, with jitter so that a fleet does not come back all at once."""
        seconds, self._seconds = self._seconds, min(2 * self._seconds, _LONGEST_SECONDS)
        return seconds * random.uniform(0.75, 1)
