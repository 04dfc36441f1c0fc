"""Runs the review site."""

import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import uvicorn

from oddear.embed.settings import ModelSettings
from oddear.errors import OddearError
from oddear.kafka.settings import KafkaSettings
from oddear.pipeline.settings import SeparateSettings
from oddear.review.guard import is_loopback
from oddear.review.scan import Scan
from oddear.review.settings import ReviewSettings
from oddear.review.site import Site
from oddear.review.source import Source
from oddear.review.store import Store
from oddear.separate.choose import load_separator
from oddear.separate.separator import Separator


def serve(
    settings: ReviewSettings,
    *,
    events: Path | None,
    kafka: KafkaSettings | None = None,
    separate: SeparateSettings | None = None,
    models: ModelSettings | None = None,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serves a scan's `events`, or with None follows Kafka, until Ctrl-C."""
    checkpoint, models = (separate or SeparateSettings()).separator, models or ModelSettings()

    @lru_cache(1)
    def separator(query: str) -> Separator:
        return load_separator(query, checkpoint, models.cache_dir, models.model_mirror)

    with (
        _bind(settings) as listener,
        _open(settings, events, kafka or KafkaSettings()) as (store, source),
    ):
        config = uvicorn.Config(
            Site(store, source, settings, separator).app(),
            lifespan="off",
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        listener.listen()
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        print(f"Review at {url} (Ctrl-C stops it)", file=sys.stderr, flush=True)
        if on_ready:
            on_ready(url)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


@contextmanager
def _bind(settings: ReviewSettings) -> Iterator[socket.socket]:
    """First, so that a taken port is found before any slow loading; it listens only after."""
    host = settings.host.strip("[]")
    if not settings.review_password and not is_loopback(host):
        raise OddearError(
            f"--host {host} would let other machines hear this audio; "
            "set a password in ODDEAR_REVIEW_PASSWORD"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's 40 ms delay only on sockets that name their protocol.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, settings.port))
        except OSError as error:
            raise OddearError(
                f"cannot listen on {host} port {settings.port}: {error.strerror}; "
                "check --host and --port"
            ) from error
        yield listener


@contextmanager
def _open(
    settings: ReviewSettings, events: Path | None, kafka: KafkaSettings
) -> Iterator[tuple[Store, Source]]:
    if events:
        with closing(Store(settings.data_dir / "scans.sqlite")) as store:
            yield store, Scan(events, store, settings)
        return
    from oddear.review.live import Live

    with (
        closing(Store(settings.data_dir / f"kafka-{kafka.topic_prefix}.sqlite")) as store,
        closing(Live(kafka, store, settings)) as live,
    ):
        yield store, live
