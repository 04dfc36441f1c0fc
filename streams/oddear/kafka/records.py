"""Turns confluent-kafka's messages into the pipeline's records."""

import operator
from typing import cast

from confluent_kafka import Message

from oddear.pipeline.messages import Position
from oddear.pipeline.records import Record, UnreadableRecord


def record_of(message: Message) -> Record:
    try:
        # On a name that is not UTF-8 this returns with an error pending. Called directly, that
        # goes unchecked once the interpreter has optimised the call, and strikes a later line.
        kind, given = Record, operator.call(message.headers)
    except UnicodeDecodeError, SystemError:
        kind, given = UnreadableRecord, None
    headers = cast(list[tuple[str, bytes | None]], given or [])
    position = Position(message.partition() or 0, message.offset() or 0)
    return kind(message.key(), message.value(), headers, message.timestamp()[1] / 1000, position)
