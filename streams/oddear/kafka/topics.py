"""Creates oddear's topics, where it may."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from oddear.errors import OddearError
from oddear.kafka.connection import check_connection, client_config, explain
from oddear.kafka.settings import KafkaSettings

_log = logging.getLogger(__name__)

# A piece of 30 wide vectors on two tracks can exceed Kafka's default of 1 MB.
MAX_WINDOWS_RECORD_BYTES = 8_000_000

# Compaction leaves the newest segment alone, so short segments are what removes old snapshots.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "120000",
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


def ensure_topics(
    settings: KafkaSettings, topics: Iterable[str], *, notice: bool = True
) -> dict[str, int]:
    """Checks the connection, creates the missing topics, and gives each one's partition count."""
    topics = list(topics)
    cluster = check_connection(settings, topics)
    if missing := [topic for topic in topics if topic not in cluster.topics]:
        _create(settings, missing, cluster)
        if notice:
            _log.info("created %s, which no worker had made yet", ", ".join(missing))
    deadline = time.monotonic() + settings.connect_seconds
    while unled := [topic for topic in topics if not _is_led(cluster, topic)]:
        if time.monotonic() > deadline:
            raise OddearError(f"the topic {unled[0]} has a partition with no leader")
        time.sleep(0.1)
        cluster = check_connection(settings)
    return {topic: len(cluster.topics[topic].partitions) for topic in topics}


def topic_id(settings: KafkaSettings, topic: str) -> str:
    """Differs for a topic that was deleted and created again, whose offsets start over."""
    if _is_embedded(settings):
        return ""
    admin = AdminClient(client_config(settings))
    asked = admin.describe_topics(
        TopicCollection([topic]), request_timeout=settings.connect_seconds
    )
    try:
        return str(asked[topic].result().topic_id)
    except KafkaException as error:
        raise explain(settings, error.args[0], topic) from None


def require_compaction(settings: KafkaSettings) -> None:
    """On a topic that someone else created, retention might delete an idle group's baseline."""
    if _is_embedded(settings):
        return
    admin = AdminClient(client_config(settings))
    topics = [ConfigResource("topic", t) for t in (settings.state_topic, settings.index_topic)]
    asked = admin.describe_configs(topics, request_timeout=settings.connect_seconds)
    for topic, answer in asked.items():
        with suppress(KafkaException):  # Not every client is allowed to ask.
            if (policy := answer.result()["cleanup.policy"].value) != "compact":
                raise OddearError(
                    f"{topic.name} has cleanup.policy={policy}, so retention would delete "
                    "baselines; set cleanup.policy=compact"
                )


def _is_embedded(settings: KafkaSettings) -> bool:
    """librdkafka's in-memory cluster leaves an admin's questions unanswered."""
    return str(check_connection(settings).cluster_id).startswith("mockCluster")


def _create(settings: KafkaSettings, topics: list[str], cluster: ClusterMetadata) -> None:
    admin = AdminClient(client_config(settings))
    replicas = settings.replicas or min(3, len(cluster.brokers))
    requests = [_request(settings, topic, replicas) for topic in topics]
    for topic, created in admin.create_topics(requests, request_timeout=60).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                why = explain(settings, error.args[0], topic)
                raise OddearError(f"{topic} does not exist and cannot be created: {why}") from None


def _request(settings: KafkaSettings, topic: str, replicas: int) -> NewTopic:
    config = {
        settings.state_topic: _COMPACTED,
        settings.index_topic: _COMPACTED,
        settings.windows_topic: {"max.message.bytes": str(MAX_WINDOWS_RECORD_BYTES)},
    }
    partitions = 1 if topic == settings.index_topic else settings.partitions
    return NewTopic(topic, partitions, replicas, config=config.get(topic, {}))


def _is_led(cluster: ClusterMetadata, topic: str) -> bool:
    partitions = cluster.topics[topic].partitions.values() if topic in cluster.topics else ()
    return bool(partitions) and all(partition.leader >= 0 for partition in partitions)
