"""Creates oddear's topics, where it may."""

import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata
from confluent_kafka.cimpl import NewTopic

from oddear.errors import OddearError
from oddear.kafka.connection import check_connection, client_config, explain
from oddear.kafka.settings import KafkaSettings

# Compaction leaves the newest segment alone, so short segments are what removes old snapshots.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "600000",
    "segment.bytes": str(128 << 20),
    "delete.retention.ms": "3600000",
}


def worker_topics(settings: KafkaSettings) -> list[str]:
    return [
        settings.audio_topic,
        settings.windows_topic,
        settings.events_topic,
        settings.alerts_topic,
        settings.rejected_topic,
        settings.state_topic,
        settings.index_topic,
    ]


def ensure_topics(settings: KafkaSettings, topics: Iterable[str]) -> dict[str, int]:
    """Checks the connection, creates the missing topics, and gives each one's partition count."""
    topics = list(topics)
    cluster = check_connection(settings, topics)
    if missing := [topic for topic in topics if topic not in cluster.topics]:
        _create(settings, missing, cluster)
    deadline = time.monotonic() + settings.connect_seconds
    while unled := [topic for topic in topics if not _is_led(cluster, topic)]:
        if time.monotonic() > deadline:
            raise OddearError(f"the topic {unled[0]} has a partition with no leader")
        time.sleep(0.1)
        cluster = check_connection(settings)
    return {topic: len(cluster.topics[topic].partitions) for topic in topics}


def _create(settings: KafkaSettings, topics: list[str], cluster: ClusterMetadata) -> None:
    admin = AdminClient(client_config(settings))
    replicas = settings.replicas or min(3, len(cluster.brokers))
    requests = [
        NewTopic(topic, settings.partitions, replicas, config=_config(settings, topic))
        for topic in topics
    ]
    for topic, created in admin.create_topics(requests, request_timeout=60).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                why = explain(settings, error.args[0], topic)
                raise OddearError(f"{topic} does not exist and cannot be created: {why}") from None


def _config(settings: KafkaSettings, topic: str) -> dict[str, str]:
    return _COMPACTED if topic in (settings.state_topic, settings.index_topic) else {}


def _is_led(cluster: ClusterMetadata, topic: str) -> bool:
    partitions = cluster.topics[topic].partitions.values() if topic in cluster.topics else ()
    return bool(partitions) and all(partition.leader >= 0 for partition in partitions)
