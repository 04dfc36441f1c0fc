"""What an operator is told of a group."""

from pydantic import BaseModel, ConfigDict

from oddear.detect.summary import BaselineSummary
from oddear.pipeline.events import Track


class GroupSummary(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    group: str
    models: dict[str, str]
    """Empty until the group has heard audio, and again after a reset."""
    heard: float | None
    """When it last heard audio, in seconds since 1970."""
    due: float | None
    """When a tick would next change something."""
    devices: int
    offline: int
    firing: int
    """Open incidents other than `offline`."""
    open_clips: int
    baselines: dict[Track, BaselineSummary]
