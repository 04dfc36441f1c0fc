from contextlib import closing

import numpy as np
import pytest

from benchmarks.client import Client
from oddear.demo import sounds
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics, worker_topics


@pytest.fixture
def kafka(brokers, prefix):
    """Settings for the test's own topics, which exist."""
    settings = KafkaSettings(brokers=brokers, topic_prefix=prefix, partitions=2, connect_seconds=60)
    ensure_topics(settings, worker_topics(settings))
    return settings


@pytest.fixture
def client(kafka):
    with closing(Client(kafka.brokers, kafka.topic_prefix)) as client:
        yield client


@pytest.fixture
def meal():
    """Gives so many seconds of eating at 16 kHz, different each time."""
    rng = np.random.default_rng(0)
    bowl = sounds.Bowl.draw(rng)
    return lambda seconds: sounds.eating(bowl, rng, seconds)


@pytest.fixture
def baseline(oddear, kafka):
    """Runs `oddear baseline` on the test's topics."""
    flags = ["--brokers", kafka.brokers, "--topic-prefix", kafka.topic_prefix]
    return lambda *words, **options: oddear("baseline", *words, *flags, **options)
