import io
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import soundfile
from confluent_kafka import OFFSET_END, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from benchmarks.processes import wait_for
from benchmarks.review import made_up_event
from oddear.demo import sounds
from oddear.demo.fleet import meals
from oddear.errors import OddearError
from oddear.kafka.connection import client_config
from oddear.kafka.ranges import RangeReader
from oddear.kafka.reader import read_events
from oddear.kafka.sender import Sender
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import Steering
from oddear.kafka.topics import ensure_topics
from oddear.pipeline.events import Location
from oddear.pipeline.messages import Forget, Label, decode
from oddear.review import copies
from oddear.review.live import Live
from oddear.review.settings import ReviewSettings
from oddear.review.sound import EXPIRED
from oddear.review.store import column, one


@pytest.fixture
def kafka(brokers, prefix):
    return KafkaSettings(brokers=brokers, topic_prefix=prefix, partitions=1, connect_seconds=60)


@pytest.fixture
def follow(open_site, kafka):
    return lambda **options: open_site(lambda *given: Live(kafka, *given), **options)


def produce(kafka, topic, values):
    ensure_topics(kafka, [topic])
    producer = Producer(client_config(kafka))
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(60) == 0


def samples_of(number):
    return np.random.default_rng(number).integers(-9000, 9000, 40_000).astype(np.int16)


def publish(kafka, scores, first=0):
    """Clips as interleaved chunks of two devices that use the same clip ids, and their events."""
    events = []
    with Sender(kafka) as sender:
        for n, score in enumerate(scores, first):
            streams = [
                sender.stream(d, 8000, 1, "s16le", clip=f"meal-{n}") for d in ("x", "bowl-1")
            ]
            for chunk in np.split(samples_of(n), 2):
                streams[0].write(chunk // 2)
                streams[1].write(chunk)
            for stream in streams:
                stream.close()
            sender.flush()
            start = events[-1].audio.last_offset + 1 if events else 0
            end = len(records(kafka, kafka.audio_topic)) - 1
            audio = Location(
                topic=kafka.audio_topic, partition=0, first_offset=start, last_offset=end
            )
            events.append(made_up_event(n, score, audio=audio, cluster=None))
    produce(kafka, kafka.events_topic, [event.model_dump_json() for event in events])
    return events


def records(kafka, topic):
    found = []
    with closing(RangeReader(kafka, patient=False)) as reader:
        reader.read(topic, 0, 0, lambda record: not found.append(record.value()))
    return found


def told(kafka):
    messages = [m for record in records(kafka, kafka.windows_topic) for m in decode(record)]
    return [message for message in messages if isinstance(message, Label | Forget)]


def expire(kafka, topic):
    admin = AdminClient(client_config(kafka))
    for done in admin.delete_records([TopicPartition(topic, 0, OFFSET_END)]).values():
        done.result()


def ask(site, query):
    with site.store.read() as db:
        return column(db, query)


def kept(site):
    return set(ask(site, "SELECT id FROM sounds JOIN events USING (n) WHERE flac NOTNULL"))


def played(site, event):
    response = site.http.get("/audio", params={"id": event.id})
    assert response.status_code == 200, response.text
    return soundfile.read(io.BytesIO(response.content), dtype="int16")[0]


def wait_until_delivered(site):
    wait_for(lambda: not ask(site, "SELECT step FROM outbox"), "the outbox to empty")


def test_only_the_queues_audio_is_kept_and_the_rest_is_said_to_expire(kafka, follow):
    unheard, heard, comparison, odd = publish(kafka, [0, 0, 0, 9])
    site = follow(random_clips=0)
    wait_for(lambda: kept(site) == {comparison.id, odd.id}, "the queue's audio")
    np.testing.assert_array_equal(played(site, heard), samples_of(1))
    assert kept(site) == {comparison.id, odd.id}

    expire(kafka, kafka.audio_topic)
    np.testing.assert_array_equal(played(site, odd), samples_of(3))
    response = site.http.get("/audio", params={"id": unheard.id})
    assert (response.status_code, response.text) == (410, EXPIRED)
    assert "audio has expired" in site.text("/clip", id=unheard.id)


def test_copies_are_limited_by_size_and_age_and_labels_outlive_them(kafka, follow, tmp_path):
    events = publish(kafka, [9, 8, 7])
    site = follow()
    wait_for(lambda: len(kept(site)) == 3, "the queue's audio")
    site.label(events[2:], "anomaly", "a bang")
    with site.store.read() as db:
        size, flac = one(db, "SELECT max(bytes) FROM sounds"), one(db, "SELECT flac FROM sounds")

    copies.tidy(site.store, ReviewSettings(keep_audio_megabytes=1.5 * size / 1e6))
    assert kept(site) == {events[1].id}
    with site.store.write() as db:
        db.execute("UPDATE sounds SET arrived = ?", (time.time() - 15 * 86_400,))
    copies.tidy(site.store, ReviewSettings())
    assert not kept(site)
    assert not any(flac[9000:9050] in path.read_bytes() for path in (tmp_path / "data").iterdir())
    assert site.rows("odd") == [events[0].id, events[1].id]
    assert "audio has expired" in site.text()
    assert "a bang" in site.text("/labels.csv")


def test_it_waits_for_the_topic_and_resumes_without_loss_or_repeats(kafka, follow):
    lines = [made_up_event(n, 9).model_dump_json() for n in range(3)]
    site = follow()
    wait_for(lambda: "start a worker" in site.text(), "the page to name the trouble")
    produce(kafka, kafka.events_topic, [lines[0], "not an event", lines[0], lines[1]])
    wait_for(lambda: len(site.rows("odd")) == 2, "two events")
    assert "start a worker" not in site.text()
    site.close()

    produce(kafka, kafka.events_topic, lines[1:])
    site = follow()
    wait_for(lambda: len(site.rows("odd")) == 3, "the third")
    assert "3 clips" in site.text("/quality")


def test_a_label_that_cannot_be_delivered_is_sent_later_and_in_order(kafka, follow, monkeypatch):
    def refuse(*_):
        raise OddearError("no answer")

    [event] = publish(kafka, [9])
    with monkeypatch.context() as outage:
        outage.setattr(Steering, "send", refuse)
        site = follow()
        wait_for(lambda: site.rows("odd"), "the event")
        for label, note in ("rare", ""), ("rare", "a note"), (None, ""), ("anomaly", ""):
            site.label([event], label, note)
        wait_for(lambda: "Cannot deliver labels" in site.text(), "the page to name the trouble")
        site.close()
    site = follow()
    wait_until_delivered(site)
    assert [(m.event, m.label) for m in told(kafka)] == [
        (event.id, label) for label in ("rare", None, "anomaly")
    ]

    site.http.post("/devices/delete", json={"device": "bowl-1"})
    wait_until_delivered(site)
    assert told(kafka)[-1] == Forget("bowl-1")
    assert not kept(site)


def test_labels_on_the_site_teach_a_running_worker(kafka, follow, start_worker):
    start_worker("--partitions", 1)
    rng = np.random.default_rng(0)
    ordinary = [meal.samples for meal in islice(meals(), 114)]
    beep = 0.03 * np.sin(np.arange(sounds.RATE * 5) * 1.2) * (np.arange(sounds.RATE * 5) > 48_000)
    with Sender(kafka) as sender, read_events(kafka) as reader:
        events = iter(reader)

        def judge(*clips):
            for samples in clips:
                sender.send_samples(samples.astype(np.float32), sounds.RATE, "bowl-1")
            sender.flush()
            return list(islice(events, len(clips)))

        judge(*ordinary[:-30])
        site = follow()
        beeps = judge(*(samples + beep for samples in ordinary[-30:-12:6]))
        assert all(event.anomalous for event in beeps)
        wait_for(lambda: {event.id for event in beeps} <= kept(site), "the queue's audio")
        wait_for(lambda: "counts as normal" in site.text("/map"), "the baseline's clusters")
        expire(kafka, kafka.windows_topic)

        site.label(beeps, "rare")
        wait_until_delivered(site)
        assert [len(m.tracks["mix"]["texture"]) for m in told(kafka)] == [4, 4, 4]
        again, bang = judge(ordinary[-12] + beep, sounds.with_bang(ordinary[-6], rng))
        assert again.score < min(event.score for event in beeps) / 2
        assert bang.anomalous

        site.label(beeps[:1], "anomaly")
        site.label(beeps[:1], None)
        wait_until_delivered(site)
        assert [bool(message.tracks) for message in told(kafka)[3:]] == [False, True]
