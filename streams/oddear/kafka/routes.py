"""Serves /metrics, /healthz and /readyz, on a thread that a busy worker cannot hold up."""

import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from oddear.errors import OddearError
from oddear.kafka.metrics import Metrics
from oddear.kafka.settings import WorkerSettings


@dataclass
class Condition:
    """Why the worker is not ready, and why it needs a restart; None where all is well."""

    not_ready: str | None = "starting"
    stuck: str | None = None


def serve(settings: WorkerSettings, metrics: Metrics, condition: Condition) -> None:
    metrics.ready.set_function(lambda: condition.not_ready is None)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match urlsplit(self.path).path:
                case "/metrics":
                    self._answer(200, generate_latest(metrics.registry))
                case "/healthz":
                    self._judge(condition.stuck)
                case "/readyz":
                    self._judge(condition.not_ready)
                case _:
                    self._answer(404, b"try /metrics, /healthz or /readyz\n")

        def _judge(self, problem: str | None) -> None:
            self._answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.metrics_host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            """A scraper that hangs up early is no news."""

    address = settings.metrics_host, settings.metrics_port
    try:
        server = Server(address, Handler)
    except OSError as error:
        raise OddearError(
            f"cannot serve metrics on {address[0]}:{address[1]} ({error.strerror}); "
            "choose another --metrics-port or --metrics-host"
        ) from None
    threading.Thread(target=server.serve_forever, name="routes", daemon=True).start()
