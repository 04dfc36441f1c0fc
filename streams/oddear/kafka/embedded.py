"""A broker in this process, for the demo: librdkafka's in-memory cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from oddear.kafka.connection import client_config
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import worker_topics


@contextmanager
def embedded_broker(topic_prefix: str = "oddear") -> Iterator[str]:
    """Gives the address of a broker on loopback, with oddear's topics of four partitions each.

    It serves one worker, and silently drops a partition's oldest records past about 5 MB, so send
    no faster than the worker reads.
    """
    settings = KafkaSettings(topic_prefix=topic_prefix)
    config = client_config(settings) | {"test.mock.num.brokers": 1}
    del config["bootstrap.servers"]
    with Producer(config) as host:
        for topic in worker_topics(settings):
            cluster = host.list_topics(topic, settings.connect_seconds)  # Asking creates it.
        (broker,) = cluster.brokers.values()
        yield f"{broker.host}:{broker.port}"
