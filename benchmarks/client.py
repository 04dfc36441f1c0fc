"""A client that is not oddear's: confluent-kafka, and the contract's headers."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import soundfile
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from benchmarks.processes import wait_for
from oddear.arrays import Floats

Json = dict[str, Any]


def as_pcm(samples: Floats) -> bytes:
    return np.round(np.clip(samples, -1, 32767 / 32768) * 32768).astype("<i2").tobytes()


def as_file(samples: Floats, rate: int, kind: str = "WAV") -> bytes:
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(as_pcm(samples), "<i2"), rate, "PCM_16", format=kind)
    return file.getvalue()


def as_chunks(
    samples: Floats, rate: int, frames: int, *, start: int = 0, last: bool = True
) -> Iterator[tuple[bytes, Json]]:
    """Each chunk's value, and its headers but for `clip` and `group`."""
    for at in range(0, len(samples), frames):
        headers = {"encoding": "s16le", "rate": rate, "offset": start + at}
        ends = last and at + frames >= len(samples)
        yield as_pcm(samples[at : at + frames]), headers | ({"last": 1} if ends else {})


class Client:
    def __init__(self, brokers: str, prefix: str, config: Json | None = None) -> None:
        self.prefix = prefix
        self.config: Json = {"bootstrap.servers": brokers, "log_level": 0} | (config or {})
        self.admin = AdminClient(self.config)
        self.producer = Producer(
            self.config
            | {"enable.idempotence": True, "message.timeout.ms": 0, "socket.nagle.disable": True}
        )
        self._refusals: list[KafkaError] = []
        self._consumers: dict[str, Consumer] = {}
        self._read: dict[str, list[Json]] = defaultdict(list)

    def send(
        self, device: str | bytes | None, value: bytes | None, /, *, at: float = 0, **headers: Any
    ) -> None:
        """`at` is the record's timestamp, by default the present."""
        texts = [(k, v if isinstance(v, bytes) else str(v).encode()) for k, v in headers.items()]
        while len(self.producer) > 10_000:
            self.producer.poll(0.1)
        self.producer.produce(
            f"{self.prefix}.audio",
            value,
            device,
            headers=[*texts],
            timestamp=int(at * 1000),
            on_delivery=lambda error, _: self._refusals.append(error) if error else None,
        )
        self.producer.poll(0)

    def send_chunks(
        self, device: str, samples: Floats, rate: int, frames: int, /, **headers: Any
    ) -> None:
        cut = {name: headers.pop(name) for name in ("start", "last") if name in headers}
        for value, its_headers in as_chunks(samples, rate, frames, **cut):
            self.send(device, value, **its_headers, **headers)

    def flush(self) -> None:
        self.producer.flush()
        if self._refusals:
            raise KafkaException(self._refusals[0])

    def read(self, topic: str) -> list[Json]:
        """What has arrived so far from a topic, such as `events`; repeats too."""
        if topic not in self._consumers:
            self._consumers[topic] = self._from_start(topic)
        while records := self._consumers[topic].consume(1000, 0.05):
            self._read[topic] += [json.loads(r.value() or b"") for r in records if not r.error()]
        return self._read[topic]

    def wait(self, topic: str, until: int | Callable[[list[Json]], object]) -> list[Json]:
        """Waits for so many records, or until they meet a condition."""
        self.flush()
        met = until if callable(until) else lambda records: len(records) >= until
        wait_for(lambda: met(self.read(topic)), f"records on {topic}")
        return list(self._read[topic])

    def dump(self, topic: str) -> Iterator[Message]:
        """Every record that a topic holds now."""
        consumer = self._from_start(topic)
        unfinished = {partition.partition for partition in consumer.assignment()}
        while unfinished:
            for record in consumer.consume(1000, 0.05):
                if not (error := record.error()):
                    yield record
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition() or 0)
        consumer.close()

    def published(self, topic: str) -> list[Json]:
        """Unlike `read`, it is sure to reach the topic's present end."""
        return [json.loads(record.value() or b"") for record in self.dump(topic)]

    def close(self) -> None:
        self.producer.purge()
        for consumer in self._consumers.values():
            consumer.close()

    def _from_start(self, topic: str) -> Consumer:
        name = f"{self.prefix}.{topic}"
        consumer = Consumer(
            self.config
            | {
                "group.id": f"{self.prefix}.reader",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 100,
            }
        )
        partitions = consumer.list_topics(name, 60).topics[name].partitions
        consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in partitions])
        return consumer
