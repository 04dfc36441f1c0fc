"""How `oddear send` treats its sources and an outage."""

from pydantic import Field, SecretStr

from oddear.settings import Settings


class SendSettings(Settings):
    buffer_megabytes: float = Field(64, gt=0, le=100_000)
    """Audio kept while Kafka is away. Past it files wait, and live audio is dropped."""
    outage_seconds: float = Field(60, gt=0)
    """Give up after waiting this long for Kafka. A live source waits only when it is stopped."""
    max_record_bytes: int = Field(900_000, ge=1_024, le=60_000_000)
    """A larger file is sent as chunks."""
    settle_seconds: float = Field(3, gt=0)
    """A watched file is sent once it has not changed for this long."""
    stall_seconds: float = Field(10, gt=0)
    """Reconnect to a live source that has sent nothing for this long."""
    source_password: SecretStr | None = None
    """For the user in a source's URL. Set ODDEAR_SOURCE_PASSWORD: other users can see a flag."""
