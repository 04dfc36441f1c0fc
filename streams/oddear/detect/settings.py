"""Settings of the detector."""

from typing import Self

from pydantic import Field, model_validator

from oddear.settings import Settings


class DetectSettings(Settings):
    false_alarm_rate: float = Field(0.01, gt=0, le=0.25)
    """The share of normal clips that may be flagged: 0.01 is 1 %."""
    false_alerts_per_day: float = Field(1, gt=0, le=1000)
    """How many alerts a day of one device's normal audio may raise."""
    neighbours: int = Field(10, ge=1, le=100)
    """How many remembered windows each window is compared with (k)."""
    lof_weight: float = Field(0.4, ge=0)
    """The weight of the local outlier factor in a window's score."""
    hdbscan_weight: float = Field(0.6, ge=0)
    """The weight of the distance from the normal clusters in a window's score."""
    bank_size: int = Field(4096, ge=128, le=32_768)
    """How many windows a group remembers."""

    @model_validator(mode="after")
    def _weigh_something(self) -> Self:
        if not self.lof_weight + self.hdbscan_weight:
            raise ValueError("--lof-weight and --hdbscan-weight cannot both be 0")
        return self
