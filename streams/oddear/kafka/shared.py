"""What the stages of one worker share."""

import threading
from dataclasses import dataclass, field

from oddear.kafka.index import Index
from oddear.kafka.log import Log
from oddear.kafka.metrics import Metrics
from oddear.kafka.outbox import Outbox
from oddear.kafka.settings import KafkaSettings, WorkerSettings
from oddear.kafka.store import Store


@dataclass(frozen=True)
class Shared:
    kafka: KafkaSettings
    worker: WorkerSettings
    metrics: Metrics
    outbox: Outbox
    index: Index
    log: Log
    store: Store
    stopping: threading.Event = field(default_factory=threading.Event)
