"""oddear tells you which audio is wrong, when and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddear.errors import OddearError

if TYPE_CHECKING:
    from oddear.api.files import Checkup, check, scan
    from oddear.api.live import Alert, Event, alerts, events, send, sender

__all__ = [
    "Alert",
    "Checkup",
    "Event",
    "OddearError",
    "alerts",
    "check",
    "events",
    "scan",
    "send",
    "sender",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a device which only sends never loads the models."""
    if name not in __all__:
        raise AttributeError(f"module 'oddear' has no attribute {name!r}")
    module = "files" if name in ("Checkup", "check", "scan") else "live"
    return getattr(import_module(f"oddear.api.{module}"), name)
