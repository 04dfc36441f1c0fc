"""Where the review site listens, what it queues, and how much it keeps."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator

from oddear.settings import Settings


class ReviewSettings(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs a password."""
    port: int = Field(8765, ge=0, le=65_535)
    """The port to listen on; 0 takes a free one."""
    data_dir: Path = Field(default_factory=lambda: user_data_path("oddear") / "review")
    """Where labels, events and the queue's audio are kept."""
    review_password: SecretStr | None = Field(None, min_length=1)
    """The password that browsers are asked for. Prefer ODDEAR_REVIEW_PASSWORD to the flag."""
    top_share: float = Field(0.04, gt=0, le=1)
    """The share of clips, highest scores first, that enter the queue: 0.04 is 4 %."""
    random_clips: int = Field(20, ge=0, le=1000)
    """How many of the other clips are drawn at random, to show what is missed."""
    keep_audio_days: float = Field(14, gt=0, le=36_500)
    """Audio copied from Kafka is deleted this long after its event arrived."""
    keep_audio_megabytes: float = Field(2000, gt=0)
    """Past this much audio copied from Kafka, labelled clips go first, then the oldest."""
    keep_events: int = Field(2_000_000, ge=1)
    """Past this many events, the oldest from Kafka are deleted, and a larger file is refused."""

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()
