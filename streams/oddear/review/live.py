"""A live deployment as the site's source: follows events, copies audio, and delivers labels."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, Message, TopicPartition

from oddear.detect.summary import ClusterSummary
from oddear.errors import OddearError
from oddear.kafka.fetch import Fetcher
from oddear.kafka.follow import Follower
from oddear.kafka.reader import parse_published
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import Steering
from oddear.kafka.topics import topic_id
from oddear.pipeline.events import Event
from oddear.review import copies
from oddear.review.clips import Clip, clip_at
from oddear.review.curate import curate
from oddear.review.intake import add_events, drop_oldest
from oddear.review.outbox import deliver
from oddear.review.settings import ReviewSettings
from oddear.review.sound import EXPIRED
from oddear.review.source import GoneError
from oddear.review.store import Store, one, progress, set_progress

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_SUMMARY_SECONDS = 5
_TIDY_SECONDS = 60
_COPY_BATCH = 50
_CURATING_SHARE = 0.1
"""Of a core. Choosing the queue takes longer the more events there are."""


class Live:
    live = True

    def __init__(self, kafka: KafkaSettings, store: Store, settings: ReviewSettings) -> None:
        self.name = f"{kafka.events_topic} at {kafka.brokers}"
        self._kafka, self._store, self._settings = kafka, store, settings
        self._follower = Follower(kafka, [kafka.events_topic], group="review")
        self._resumed = False
        self._fetcher, self._steering = Fetcher(kafka), Steering(kafka)
        self._clusters: dict[str, list[ClusterSummary]] = {}
        self._failures: dict[str, str] = {}
        self._records: list[Message] = []
        self._tidied = 0.0
        self._stopping, self._uncurated, self._uncopied = (threading.Event() for _ in range(3))
        self._uncurated.set()
        jobs = {
            f"read {kafka.events_topic}": self._follow,
            "update the queue": self._curate,
            "copy audio": self._copy,
            "deliver labels, which are saved and will be sent again": self._deliver,
            "read the baselines' clusters": self._summarise,
        }
        self._threads = [
            threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs.items()
        ]
        for thread in self._threads:
            thread.start()

    def flac(self, clip: Clip) -> bytes:
        with self._store.read() as db:
            flac: bytes | None = one(db, "SELECT flac FROM sounds WHERE n = ?", clip.n)
        if flac:
            return flac
        if self._follower.unreachable:
            raise OddearError("This clip's audio is in Kafka, which is not answering.")
        if flac := copies.fetch_flac(self._fetcher, clip.event):
            return flac
        with self._store.write() as db:
            copies.note_expired(db, clip.n)
        raise GoneError(EXPIRED)

    def clusters(self, group: str) -> list[ClusterSummary]:
        return self._clusters.get(group, [])

    def troubles(self) -> list[str]:
        if self._follower.unreachable:
            return ["Kafka is not answering. Labels are saved, and will be sent when it does."]
        return list(self._failures.values())

    def close(self) -> None:
        """A thread that is waiting on Kafka is left behind; it has stored nothing by halves."""
        self._stopping.set()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if not any(thread.is_alive() for thread in self._threads):
            for client in self._follower, self._fetcher, self._steering:
                client.close()

    def _resume(self) -> None:
        """Offsets, ours and those in events, mean nothing in a topic that was made anew."""
        identity = topic_id(self._kafka, self._kafka.events_topic)
        with self._store.write() as db:
            if progress(db, "topic") not in (None, identity):
                db.execute("DELETE FROM progress")
                db.execute(
                    "INSERT OR IGNORE INTO sounds SELECT n, arrived, 1, 0, NULL, NULL FROM events"
                )
            set_progress(db, "topic", identity)
            places = [
                TopicPartition(topic, number, progress(db, str(number)) or OFFSET_BEGINNING)
                for topic, number in self._follower.ends
            ]
        self._follower.consumer.assign(places)
        self._resumed = True

    def _repeat(self, name: str, job: Callable[[], float]) -> None:
        """A job returns how many seconds to wait before it is run again."""
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                pause = job()
                self._failures.pop(name, None)
            except Exception as error:  # Whatever it was, the site must say so and carry on.
                failure, pause = f"Cannot {name}: {error}", _RETRY_SECONDS
                if self._failures.get(name) != failure and not self._stopping.is_set():
                    expected = isinstance(error, OddearError | sqlite3.OperationalError)
                    _log.warning("%s", failure, exc_info=not expected)
                self._failures[name] = failure

    def _follow(self) -> float:
        if not self._resumed:
            if not self._follower.ends:
                self._follower.poll(0.5)  # It looks for the topic.
            if not self._follower.ends:
                raise OddearError("there is no such topic; start a worker, or check --topic-prefix")
            self._resume()
        # Records stay in hand until they are stored, as a full disk would otherwise lose them.
        self._records = self._records or self._follower.poll(0.3)
        if self._records:
            with self._store.write() as db:
                add_events(db, filter(None, (parse_published(Event, r) for r in self._records)))
                for number, offset in {r.partition(): r.offset() for r in self._records}.items():
                    set_progress(db, str(number), (offset or 0) + 1)
                drop_oldest(db, self._settings.keep_events)
            self._records = []
            self._uncurated.set()
        return 0

    def _curate(self) -> float:
        began = time.monotonic()
        if self._uncurated.is_set() or began > self._tidied + _TIDY_SECONDS:
            self._uncurated.clear()
            curate(self._store, self._settings)
            copies.tidy(self._store, self._settings)
            self._tidied = began
            self._uncopied.set()
        return min(0.3 + (time.monotonic() - began) / _CURATING_SHARE, 10)

    def _copy(self) -> float:
        if not self._uncopied.is_set():
            return 0.2
        self._uncopied.clear()
        with self._store.read() as db:
            clips = [clip_at(db, n) for n in copies.uncopied(db, _COPY_BATCH)]
        if clips:
            self._uncopied.set()
        for clip in clips:
            if not self._stopping.is_set():
                copies.copy(self._store, self._fetcher, clip, self._settings)
        return 0

    def _deliver(self) -> float:
        return 0 if deliver(self._store, self._steering, self._fetcher) else 0.3

    def _summarise(self) -> float:
        self._clusters = {
            summary.group: baseline.clusters
            for summary in self._steering.summaries()
            for track, baseline in summary.baselines.items()
            if track != "residual"
        }
        return _SUMMARY_SECONDS
