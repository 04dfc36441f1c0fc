"""Settings of analyse and judge."""

from pathlib import Path

from pydantic import Field

from oddear.settings import Settings


class HealthSettings(Settings):
    health_model: Path | None = None
    """An ONNX health head to use instead of the one that ships."""


class SeparateSettings(Settings):
    separate: str | None = Field(None, min_length=1)
    """Split off the sound that this text describes, and judge it apart from the residual."""
    separator: Path | None = None
    """An AudioSep checkpoint to use instead of downloading the official one."""


class AnalyseSettings(Settings):
    idle_seconds: float = Field(30, gt=0)
    """A clip with no `last` chunk ends after this long without one."""
    max_open_clips: int = Field(20_000, ge=1)
    """Past this many open clips in a worker, the longest idle is ended."""
    max_open_megabytes: int = Field(1024, ge=1)
    """Past this much audio held for open clips, the longest idle is ended."""


class TrackSettings(Settings):
    residual_share: float = Field(0.1, gt=0, lt=1)
    """With separation, the share of the false-alarm rate that the residual may use."""


class JudgeSettings(TrackSettings):
    quiet_seconds: float = Field(30, gt=0)
    """An alert resolves after this long without its cause."""
    absent_seconds: float = Field(86_400, gt=0)
    """A device that sends only now and then is offline after this long."""
    max_devices: int = Field(100_000, ge=1)
    """Past this many devices in a group, the longest silent is forgotten."""
