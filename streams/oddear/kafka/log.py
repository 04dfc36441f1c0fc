"""The log that judges fold over: `oddear.windows`, where each group keeps to one partition."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from itertools import zip_longest

from oddear.errors import OddearError
from oddear.kafka.index import Index, Layout
from oddear.kafka.outbox import Outbox, Outgoing
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics, topic_id
from oddear.pipeline.messages import Message, encode


class Log:
    def __init__(self, settings: KafkaSettings, index: Index, outbox: Outbox) -> None:
        self._topic, self._outbox = settings.windows_topic, outbox
        partitions = ensure_topics(settings, [self._topic, settings.index_topic])[self._topic]
        origin = topic_id(settings, self._topic)
        index.refresh(layout_only=True)
        if index.layout is None:
            outbox.deliver([index.record(Layout(partitions=partitions, origin=origin))])
            index.refresh(layout_only=True)
        assert index.layout is not None
        if index.layout.origin != origin:
            raise OddearError(
                f"{self._topic} is not the topic that the stored baselines were made from. "
                f"To start afresh, delete {settings.index_topic} and {settings.state_topic} too, "
                "or choose another --topic-prefix"
            )
        self._partitions = index.layout.partitions

    def partition(self, group: str) -> int:
        return int.from_bytes(hashlib.sha256(group.encode()).digest()[:8]) % self._partitions

    def send(self, messages: Mapping[str, Sequence[Message]]) -> list[Future[int]]:
        """Await these before sending more. It returns with each group's last record under way.

        A judge takes whatever lies below its newest piece for a repeat, so a group's next record
        goes only once Kafka has the one before: a refusal then leaves no hole.
        """
        records = [
            [Outgoing(self._topic, group, value, self.partition(group)) for value in encode([*its])]
            for group, its in messages.items()
        ]
        under_way: list[Future[int]] = []
        for turn in zip_longest(*records):
            for future in under_way:
                future.result()
            under_way = self._outbox.send(filter(None, turn))
        return under_way

    def write(self, group: str, messages: Sequence[Message]) -> int:
        """Returns the offset of the last record, once Kafka has it."""
        return self.send({group: messages})[0].result()
