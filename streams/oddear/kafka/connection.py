"""Connects the plain clients, and says in words why a connection fails."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from oddear.errors import OddearError
from oddear.kafka.settings import KafkaSettings

# librdkafka would print every retry on standard error; callers report what matters instead.
_LIBRDKAFKA = logging.getLogger("oddear.librdkafka")
_LIBRDKAFKA.addHandler(logging.NullHandler())
_LIBRDKAFKA.propagate = False


def client_config(settings: KafkaSettings) -> dict[str, Any]:
    """For confluent-kafka's producer, consumer and admin client alike."""
    password = settings.sasl_password
    config = {
        "bootstrap.servers": settings.brokers,
        "client.id": "oddear",
        "logger": _LIBRDKAFKA,
        "reconnect.backoff.max.ms": 2000,
        "security.protocol": settings.security_protocol,
        "ssl.ca.location": settings.tls_ca and str(settings.tls_ca),
        "ssl.certificate.location": settings.tls_certificate and str(settings.tls_certificate),
        "ssl.key.location": settings.tls_key and str(settings.tls_key),
        "sasl.mechanism": None if password is None else settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": None if password is None else password.get_secret_value(),
    }
    return {name: value for name, value in config.items() if value is not None}


def producer_config(settings: KafkaSettings) -> dict[str, Any]:
    """Keeps each key's records in order through retries, on the partition that Java picks."""
    return client_config(settings) | {"enable.idempotence": True, "partitioner": "murmur2_random"}


def check_connection(settings: KafkaSettings, topics: Iterable[str] = ()) -> ClusterMetadata:
    """Raises `OddearError` for an unreachable broker, a wrong password or a denied topic."""
    errors: list[KafkaError] = []
    config: dict[str, Any] = client_config(settings) | {"error_cb": errors.append}
    try:
        admin = AdminClient(config | {"allow.auto.create.topics": False})
    except KafkaException as error:
        raise explain(settings, error.args[0]) from None
    deadline = time.monotonic() + settings.connect_seconds
    cluster = None
    while cluster is None:
        try:
            cluster = admin.list_topics(timeout=1)
        except KafkaException as error:
            admin.poll(0)
            causes = [e for e in errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
            cause = causes[-1] if causes else error.args[0]
            final = cause.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
            if final or time.monotonic() > deadline:
                raise explain(settings, cause) from None
    for topic in set(topics) - set(cluster.topics):
        try:
            problem = admin.list_topics(topic, settings.connect_seconds).topics[topic].error
        except KafkaException as error:
            problem = error.args[0]
        if problem is not None and problem.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise explain(settings, problem, topic)
    return cluster


def explain(settings: KafkaSettings, error: KafkaError, topic: str | None = None) -> OddearError:
    """Names the cause of one of the client's errors, and the fix."""
    kafka, user = f"Kafka at {settings.brokers}", settings.sasl_username or "this client"
    match error.code():
        case KafkaError._AUTHENTICATION | KafkaError.SASL_AUTHENTICATION_FAILED:
            cause = (
                f"{kafka} refused to sign in {user} with {settings.sasl_mechanism}; "
                "check --sasl-username, --sasl-password and --sasl-mechanism"
            )
        case KafkaError._SSL:
            cause = f"TLS with {kafka} failed; check --tls, --tls-ca and --tls-certificate"
        case KafkaError.TOPIC_AUTHORIZATION_FAILED:
            cause = f"{kafka} denies {user} the topic {topic or settings.topic_prefix + '.*'}"
        case KafkaError.GROUP_AUTHORIZATION_FAILED:
            cause = f"{kafka} denies {user} the consumer group"
        case KafkaError._TRANSPORT | KafkaError._RESOLVE | KafkaError._TIMED_OUT:
            cause = f"cannot reach {kafka}; check --brokers, and whether it needs --tls or SASL"
        case _:
            cause = f"{kafka} failed" + (f" on the topic {topic}" if topic else "")
    return OddearError(f"{cause} ({error.str()})")
