"""Times the review site's pages with a million events stored.

The first events go in as real ones do. SQL then multiplies them, with new ids, devices, times and
scores, since parsing a million would take minutes; the indexes, counts and queue are the real ones.
"""

import argparse
import hashlib
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import uvicorn
from starlette.types import ASGIApp

from benchmarks.processes import wait_for
from oddear.health.faults import HEAD_FAULTS
from oddear.pipeline.events import Event
from oddear.review.curate import curate
from oddear.review.labels import Verdict, set_label
from oddear.review.scan import Scan
from oddear.review.settings import ReviewSettings
from oddear.review.site import Site
from oddear.review.store import Store, column
from oddear.separate.choose import load_separator

BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
PARSED = 1000
DEVICES = 1000
LABELS = 5000


def made_up_event(number: int, score: float | None = 0, seconds: int = 5, **fields: Any) -> Event:
    """An hour after the one before. Its second window has the score, and 3 or more is flagged."""
    odd = score is not None and bool(score >= 3)
    scores = [None if score is None else score * (at == 1) for at in range(seconds - 1)]
    tail = None if score is None else min(10 ** (-2 * score / 3), 1)
    health = dict.fromkeys(HEAD_FAULTS, 0.001)
    usual = {
        "id": hashlib.sha256(str(number).encode()).hexdigest()[:32],
        "device": "bowl-1",
        "group": "default",
        "clip": f"meal-{number}",
        "part": 0,
        "time": BEGAN + timedelta(hours=number),
        "start_seconds": 0,
        "end_seconds": seconds,
        "ending": "last",
        "anomalous": odd,
        "score": score,
        "tail_probability": tail,
        "warming_up": score is None,
        "faults": [],
        "standing": [],
        "reasons": ["louder than usual near 3 kHz"] * odd,
        "oddest": None if score is None else {"start_seconds": 1, "end_seconds": 3},
        "tags": [],
        "level_db": -30,
        "gaps": [],
        "windows": [
            {"start_seconds": at, "end_seconds": at + 2, "lof": its, "hdbscan": its, "score": its}
            for at, its in enumerate(scores)
        ],
        "seconds": [
            {"start_seconds": at, "end_seconds": at + 1, "level_db": -30, "health": health}
            | {"faults": fields.get("faults", []) if at == 2 else []}
            for at in range(seconds)
        ],
        "tracks": {"mix": {"odd": odd, "score": score, "tail_probability": tail}},
        "cluster": None if score is None else 0,
        "map": None if score is None else (number * 37 % 101, number * 53 % 103),
        "refit": 1,
        "models": {"texture": "1"},
    }
    return Event.model_validate(usual | fields)


@contextmanager
def serving(app: ASGIApp) -> Iterator[str]:
    """Runs it on a free port of loopback, and gives its address."""
    config = uvicorn.Config(app, port=0, lifespan="off", ws="none", log_level="warning")
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_for(lambda: server.started, "the site to start")
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


def fill(store: Store, settings: ReviewSettings, events: int) -> Scan:
    rng = np.random.default_rng(0)
    path = settings.data_dir / "events.jsonl"
    parsed = (made_up_event(n, score, 30) for n, score in enumerate(rng.normal(0, 1.3, PARSED)))
    path.write_text("\n".join(event.model_dump_json() for event in parsed))
    scan = Scan(path, store, settings)
    with store.write() as db:
        db.execute("PRAGMA cache_size = -1000000")
        db.execute(
            f"""WITH RECURSIVE copies(k) AS (
                SELECT {PARSED} UNION ALL SELECT k + 1 FROM copies WHERE k + 1 < ?)
            INSERT INTO events SELECT NULL, lower(hex(randomblob(16))), 'group-' || (k % 4),
                'bowl-' || (k / 7 % {DEVICES}), k, time + k, seconds, score + (k % 997) / 1e5, tail,
                flagged, faulty, iif(k % 50, faults, ',hum,'), causes, kind, k / 100000, k % 5,
                x + k % 11, y + k % 13, nearest, abs(random() >> 24), arrived
            FROM copies CROSS JOIN events ON n = 1 + k % {PARSED}""",
            (events,),
        )
        db.execute(
            f"""INSERT INTO bodies SELECT events.n, json FROM events
            CROSS JOIN bodies ON bodies.n = 1 + (events.n - 1) % {PARSED}
            WHERE events.n > {PARSED}"""
        )
    curate(store, settings)
    with store.write() as db:
        query = "SELECT id FROM queue CROSS JOIN events USING (n) ORDER BY draw LIMIT ?"
        for event_id in column(db, query, LABELS):
            label = rng.choice(["normal", "rare", "anomaly"])
            set_label(db, Verdict(id=event_id, label=label), tell_judge=False)
    store.scrub()
    return scan


def time_pages(url: str, event_id: str) -> None:
    pages = {
        "Queue": "/",
        "Queue, by device": "/?device=bowl-7",
        "Queue, by group, fault and time": "/?group=group-2&fault=hum&since=2026-01-05T00:00",
        "Queue, page 200": "/?page=200",
        "Clip": f"/clip?id={event_id}",
        "Quality": "/quality",
        "Quality, with a preview": "/quality?rate=0.25",
        "Map": "/map",
        "Devices": "/devices",
        "Saving a label": "/labels",
    }
    labelling = {"verdicts": [{"id": event_id, "label": "rare"}]}
    print("| Page | Median ms | Slowest ms |\n| --- | --- | --- |")
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for name, path in pages.items():
            times = []
            for _ in range(7):
                began = time.perf_counter()
                posted = path == "/labels"
                response = client.post(path, json=labelling) if posted else client.get(path)
                times.append(1000 * (time.perf_counter() - began))
                response.raise_for_status()
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        settings = ReviewSettings(data_dir=Path(folder))
        with closing(Store(settings.data_dir / "scans.sqlite")) as store:
            scan = fill(store, settings, events)
            site = Site(store, scan, settings, lambda q: load_separator(q, None, Path(folder)))
            print(f"{events:,} events of 30 s from {DEVICES:,} devices, {LABELS:,} labels\n")
            with serving(site.app()) as url:
                time_pages(url, made_up_event(7).id)


if __name__ == "__main__":
    main()
