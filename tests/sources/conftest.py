import os
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.processes import Process, wait_for
from oddear.audio.pcm import decode_pcm
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics


@dataclass
class Sent:
    device: str
    value: bytes
    headers: dict

    @property
    def offset(self):
        return int(self.headers["offset"])

    @property
    def samples(self):
        return decode_pcm(self.value, self.headers["encoding"], int(self.headers["channels"]))


class AudioTopic:
    """What has been sent, as a plain consumer sees it."""

    def __init__(self, kafka):
        ensure_topics(kafka, [kafka.audio_topic])
        self._start = TopicPartition(kafka.audio_topic, 0, OFFSET_BEGINNING)
        self._consumer = Consumer(
            {
                "bootstrap.servers": kafka.brokers,
                "group.id": kafka.topic_prefix,
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 20,
                "log_level": 0,
            }
        )
        self._consumer.assign([self._start])
        self._records = []

    def records(self):
        end = self._consumer.get_watermark_offsets(self._start, 60)[1]
        while len(self._records) < end:
            if (message := self._consumer.poll(1)) is not None and not message.error():
                headers = {name: value.decode() for name, value in message.headers()}
                self._records.append(Sent(message.key().decode(), message.value(), headers))
        return list(self._records)

    def runs(self, clip=None):
        """The offset and samples of each unbroken run of chunks."""
        runs, end = [], None
        for record in self.records():
            if record.value and clip in (None, record.headers["clip"]):
                if record.offset != end:
                    runs.append((record.offset, []))
                runs[-1][1].append(record.samples)
                end = record.offset + len(record.samples)
        return [(offset, np.concatenate(pieces)) for offset, pieces in runs]

    def wait_for_records(self, count):
        wait_for(lambda: len(self.records()) >= count, f"{count} records", 60)

    def close(self):
        self._consumer.close()


@pytest.fixture
def kafka(brokers, prefix, monkeypatch):
    """The test's own topics; commands find them in the environment."""
    settings = {"brokers": brokers, "topic_prefix": prefix, "partitions": 1}
    for name, value in settings.items():
        monkeypatch.setenv(f"ODDEAR_{name.upper()}", str(value))
    return KafkaSettings(**settings)


@pytest.fixture
def open_topic():
    topics = []

    def open_topic(kafka):
        topics.append(AudioTopic(kafka))
        return topics[-1]

    yield open_topic
    for topic in topics:
        topic.close()


@pytest.fixture
def topic(kafka, open_topic):
    return open_topic(kafka)


@pytest.fixture
def start(tmp_path):
    """Starts an oddear command in the background."""
    processes = []

    def start(*arguments, env=None):
        log = tmp_path / f"command-{len(processes)}.log"
        command = [sys.executable, "-m", "oddear", *arguments]
        processes.append(Process(log, command, os.environ | (env or {})))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        assert "Traceback" not in process.log()


@pytest.fixture(scope="session")
def noise():
    """Twenty seconds at 8 kHz, as 16-bit samples."""
    return np.random.default_rng(0).integers(-9_000, 9_000, (160_000, 1), dtype=np.int16)
