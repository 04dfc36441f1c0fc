"""What the site asks of wherever its events come from."""

from typing import Protocol

from oddear.detect.summary import ClusterSummary
from oddear.errors import OddearError
from oddear.review.clips import Clip


class GoneError(OddearError):
    """The audio cannot be had, now or later."""


class Source(Protocol):
    name: str
    live: bool
    """Whether a judge is there to be told of labels."""

    def flac(self, clip: Clip) -> bytes:
        """Raises `GoneError`, or `OddearError` if it may succeed later."""

    def clusters(self, group: str) -> list[ClusterSummary]:
        """What the group's baseline says of itself, where it can be asked. It never waits."""

    def troubles(self) -> list[str]:
        """What is going wrong at present, to show on every page."""
