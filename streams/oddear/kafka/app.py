"""The Faust app: an agent for each stage, on a consumer that commits only what they allow.

Faust's own acks can commit past a record that is still held, and its buffers count records, not
bytes. So no event is acked, and these subclasses leave fetching and committing to `Membership`.
"""

import asyncio
import logging
import ssl
from collections.abc import Coroutine
from typing import Any, cast

import faust
import mode
from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.tuples import ConsumerMessage

from oddear.kafka.lanes import Lane
from oddear.kafka.membership import Membership
from oddear.kafka.settings import KafkaSettings, WorkerSettings
from oddear.pipeline.records import Record

# A subclass would otherwise log as part of oddear.
_FAUST_LOG = logging.getLogger("faust")


class ConsumerOnly(BootStrategy):
    enable_kafka_producer = enable_web = False


class NoTables(TableManager):
    logger = _FAUST_LOG

    async def on_start(self) -> None:
        """Without the second that Faust waits for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class App(faust.App):
    BootStrategy = ConsumerOnly
    logger = _FAUST_LOG

    def __init__(
        self, kafka: KafkaSettings, worker: WorkerSettings, membership: Membership
    ) -> None:
        super().__init__(
            kafka.topic_prefix,
            broker="kafka://",
            key_serializer="raw",
            value_serializer="raw",
            TableManager=NoTables,
            agent_supervisor=mode.CrashingSupervisor,
            broker_commit_interval=1,
            broker_session_timeout=worker.session_seconds,
            broker_request_timeout=worker.session_seconds + 30,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.kafka, self.worker, self.membership = kafka, worker, membership

        @self.agent(self.topic(kafka.audio_topic), name="analyse")
        async def analyse(audio: Any) -> None:
            await _feed(audio)

        @self.agent(self.topic(kafka.windows_topic), name="judge")
        async def judge(windows: Any) -> None:
            await _feed(windows)

    def fatal_error(self) -> BaseException | None:
        """Faust never looks at an error that stops aiokafka from joining the group."""
        client = self._client()
        task = client and client._coordinator and client._coordinator._coordination_task
        if task and task.done() and not task.cancelled():
            return cast(BaseException | None, task.exception())
        return client._coordinator._pending_exception if task else None

    async def leave(self) -> None:
        """Commits, and tells the group, so that the others take over at once."""
        if client := self._client():
            consumer = cast(Consumer, self.consumer)
            await consumer.on_thread(self.membership.release(client))
            await consumer.on_thread(client.stop())

    def _client(self) -> Any:
        return cast(Consumer, self.consumer)._thread._consumer

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker needs no disk."""


async def _feed(stream: faust.Stream[bytes]) -> None:
    """Stages compute on threads of their own, so that neither ever holds up the event loop."""
    async for event in stream.noack().events():
        message = cast(Fetched, event.message)
        message.lane.put(message.record, message.previous)


class Fetched(ConsumerMessage):
    def __init__(self, tp: TP, lane: Lane, record: Record, generation: int) -> None:
        place = *tp, record.position.offset, record.timestamp, 0
        super().__init__(*place, None, record.key, record.value, None, generation_id=generation)
        self.lane, self.record, self.previous = lane, record, lane.expect(record)


class ConsumerThread(driver.AIOKafkaConsumerThread):
    app: App
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        kafka, session_ms = self.app.kafka, int(self.app.worker.session_seconds * 1000)
        password = kafka.sasl_password
        return AIOKafkaConsumer(
            bootstrap_servers=[address.strip() for address in kafka.brokers.split(",")],
            client_id="oddear",
            group_id=kafka.topic_prefix,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",  # A silent reset would hide what retention took.
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms,
            request_timeout_ms=session_ms + 15_000,
            heartbeat_interval_ms=1000,
            metadata_max_age_ms=15_000,
            # While one fetch waits on idle partitions, a busy one cannot be fetched again.
            fetch_max_wait_ms=250,
            max_partition_fetch_bytes=2 * 2**20,
            fetch_max_bytes=16 * 2**20,
            security_protocol=kafka.security_protocol,
            ssl_context=_ssl_context(kafka) if kafka.encrypted else None,
            sasl_mechanism=kafka.sasl_mechanism,
            sasl_plain_username=kafka.sasl_username,
            sasl_plain_password=None if password is None else password.get_secret_value(),
        )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.app.membership.release(self._ensure_consumer())
        await super().on_partitions_revoked(revoked)


class Consumer(driver.Consumer):
    app: App
    logger = _FAUST_LOG
    _resumed = -1
    """The generation for which Faust has cleared its queues and is passing records on."""

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def on_thread[T](self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop)
        return await asyncio.wrap_future(future)

    async def _drain_messages(self, fetcher: mode.ServiceT) -> None:
        client, membership = self._thread._ensure_consumer(), self.app.membership
        while not (self.should_stop or fetcher.should_stop):
            generation = self._resumed
            fetch = await self.on_thread(membership.fetch(client, generation))
            for partition, (lane, records) in fetch.items():
                for record in records:
                    await self.callback(Fetched(TP(*partition), lane, record, generation))

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        client, membership = self._thread._ensure_consumer(), self.app.membership
        await self.on_thread(membership.commit(client))
        await self.on_thread(membership.look_around(client))
        return True

    def resume_flow(self) -> None:
        super().resume_flow()
        self._resumed = self.app.consumer_generation_id

    async def perform_seek(self) -> None:
        """`Membership` seeks, to where a recovery must begin."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take the lack of acks for a stall."""


class Transport(driver.Transport):
    Consumer = Consumer


def _ssl_context(kafka: KafkaSettings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=kafka.tls_ca)
    if kafka.tls_certificate:
        context.load_cert_chain(kafka.tls_certificate, kafka.tls_key)
    return context
