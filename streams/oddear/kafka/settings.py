"""How to reach Kafka, and how a worker runs."""

from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, model_validator

from oddear.settings import Settings


class KafkaSettings(Settings):
    brokers: str = Field(default="127.0.0.1:9092", min_length=1)
    """HOST:PORT of one or more Kafka brokers, separated by commas."""
    topic_prefix: str = Field(default="oddear", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """Begins the name of every topic, and names the workers' consumer group."""
    tls: bool | None = None
    """Encrypt the connection. On by default when a password or a certificate is given."""
    tls_ca: FilePath | None = None
    """The PEM certificate of the authority that signed the brokers', instead of the system's."""
    tls_certificate: FilePath | None = None
    """This client's PEM certificate, for brokers that ask for one."""
    tls_key: FilePath | None = None
    """The PEM key of that certificate."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How to sign in to Kafka."""
    sasl_username: str | None = None
    """Who signs in to Kafka."""
    sasl_password: SecretStr | None = None
    """Prefer ODDEAR_SASL_PASSWORD or the settings file: other users can see a flag."""
    connect_seconds: float = Field(default=10, gt=0)
    """Give up on a broker that does not answer at start-up after this long."""
    partitions: int = Field(default=12, ge=1)
    """Of each topic that oddear creates. It is the most workers that can share the audio."""
    replicas: int | None = Field(default=None, ge=1)
    """Of each topic that oddear creates.  [default: 3, or every broker if there are fewer]"""

    @model_validator(mode="after")
    def _come_in_pairs(self) -> Self:
        if (self.sasl_username is None) != (self.sasl_password is None):
            raise ValueError("--sasl-username and --sasl-password go together")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("--tls-certificate and --tls-key go together")
        return self

    @property
    def encrypted(self) -> bool:
        implied = (self.sasl_password, self.tls_ca, self.tls_certificate) != (None, None, None)
        return implied if self.tls is None else self.tls

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.encrypted else "PLAINTEXT"
        return transport if self.sasl_username is None else f"SASL_{transport}"

    @property
    def audio_topic(self) -> str:
        return f"{self.topic_prefix}.audio"

    @property
    def windows_topic(self) -> str:
        return f"{self.topic_prefix}.windows"

    @property
    def events_topic(self) -> str:
        return f"{self.topic_prefix}.events"

    @property
    def alerts_topic(self) -> str:
        return f"{self.topic_prefix}.alerts"

    @property
    def rejected_topic(self) -> str:
        return f"{self.topic_prefix}.rejected"

    @property
    def state_topic(self) -> str:
        return f"{self.topic_prefix}.state"

    @property
    def index_topic(self) -> str:
        return f"{self.topic_prefix}.index"


class WorkerSettings(Settings):
    metrics_port: int = Field(default=9464, ge=1, le=65535)
    """Serves /metrics, /healthz and /readyz."""
    metrics_host: str = "127.0.0.1"
    """The address to serve them on."""
    start_afresh: bool = False
    """Reset each baseline that other models made, or that cannot be recovered, and go on."""
    session_seconds: float = Field(default=15, ge=6)
    """A worker that is silent for this long loses its partitions to the others."""
    snapshot_seconds: float = Field(default=600, gt=0)
    """A baseline that has changed is stored at least this often; a busy one sooner."""
    max_loaded_megabytes: int = Field(default=1024, ge=1)
    """Past this much in baselines, the longest idle groups are put away until needed."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """Of the JSON lines on standard error."""
