"""Where alerts are forwarded."""

from pydantic import Field, SecretStr

from oddear.settings import Settings


class ForwardSettings(Settings):
    webhook: SecretStr | None = None
    """The URL to which each alert is posted. If it holds a secret, set ODDEAR_WEBHOOK instead."""
    alertmanager: SecretStr | None = None
    """The URL of an Alertmanager, such as http://127.0.0.1:9093."""
    forward_token: SecretStr | None = None
    """A bearer token for either. Set ODDEAR_FORWARD_TOKEN: other users can see a flag."""
    resend_seconds: float = Field(60, gt=0)
    """Remind Alertmanager this often of what is firing, since it forgets when it restarts."""
