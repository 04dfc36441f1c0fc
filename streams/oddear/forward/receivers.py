"""Posts alerts to a webhook or to Alertmanager."""

from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from oddear.errors import OddearError
from oddear.forward.settings import ForwardSettings
from oddear.pipeline.events import Alert

_TIMEOUT_SECONDS = 10

# Long, so that a forwarder's absence does not pass for the end of an incident.
_FIRING_LEASE = timedelta(days=1)


class RefusedError(OddearError):
    """The receiver did not take the alerts."""


class Receiver:
    def __init__(self, settings: ForwardSettings) -> None:
        address = settings.webhook or settings.alertmanager
        if address is None or (settings.webhook and settings.alertmanager):
            raise OddearError("give one of --webhook and --alertmanager; for both, run two")
        self.is_alertmanager = settings.alertmanager is not None
        self.kind = "alertmanager" if self.is_alertmanager else "webhook"
        try:
            url = httpx.URL(address.get_secret_value().strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise OddearError(f"--{self.kind} must be a valid URL that begins http:// or https://")
        if self.is_alertmanager:
            root = url.path.rstrip("/").removesuffix("/api/v2/alerts")
            url = url.copy_with(path=f"{root}/api/v2/alerts")
        self._url = url
        self.name = f"{url.scheme}://{url.netloc.decode()}"
        """Safe to print: the path of a webhook is often its secret."""
        token = settings.forward_token.get_secret_value().strip() if settings.forward_token else ""
        if not (token.isascii() and token.isprintable()):
            raise OddearError("--forward-token must be printable ASCII")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(timeout=_TIMEOUT_SECONDS, headers=headers)

    def post(self, alerts: list[Alert], lease: timedelta = _FIRING_LEASE) -> None:
        """Unless it hears again, Alertmanager resolves a firing alert after `lease`."""
        if self.is_alertmanager:
            self._post([_for_alertmanager(alert, lease) for alert in alerts])
        else:
            for alert in alerts:
                self._post(alert.model_dump(mode="json"))

    def _post(self, body: Any) -> None:
        try:
            response = self._client.post(self._url, json=body)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise RefusedError(f"cannot reach {self.name}: {cause}") from None
        if not response.is_success:
            raise RefusedError(
                f"{self.name} answered {response.status_code} {response.reason_phrase}"
            )


def _for_alertmanager(alert: Alert, lease: timedelta) -> dict[str, Any]:
    # A worker's clock that runs ahead must not keep a resolved alert alive.
    now = datetime.now(UTC)
    ends = now + lease if alert.state == "firing" else min(alert.time, now)
    return {
        "labels": {
            "alertname": "OddearIncident",
            "group": alert.group,
            "device": alert.device,
            "kind": alert.kind,
            "incident": alert.id,
        },
        "annotations": {"summary": alert.reason} | ({"event": alert.event} if alert.event else {}),
        "startsAt": min(alert.started, now, ends).isoformat(),
        "endsAt": ends.isoformat(),
    }
