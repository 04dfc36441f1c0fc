"""What an operator is told of a baseline. Light to import."""

from pydantic import BaseModel, ConfigDict


class ClusterSummary(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: int
    """The same from refit to refit, for as long as the cluster lasts."""
    size: int
    normal: bool
    """It is large, or most of its rows are vouched for."""
    devices: list[str]
    """Those with the most rows in it, most first."""
    examples: list[int]
    """The sources with the most rows in it."""
    stability: float | None
    """Its Jaccard overlap with the likest cluster of the refit before; null at the first."""


class BaselineSummary(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    rows: int
    capacity: int
    warming_up: bool
    warm_up_progress: float
    """From 0 to 1."""
    clips: int
    audio_seconds: float
    frozen: bool
    refits: int
    seconds_since_refit: float
    """Of audio."""
    clusters: list[ClusterSummary]
    """The largest, largest first."""
