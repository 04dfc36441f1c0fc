"""This worker's place in the consumer group: which partitions it reads, from where, and commits.

Everything here runs on the thread of Faust's aiokafka consumer.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata
from confluent_kafka import Message
from pydantic import ValidationError

from oddear.errors import OddearError
from oddear.kafka.lanes import Commit, Lane, Mark, Note, weight
from oddear.kafka.ranges import RangeReader
from oddear.kafka.records import record_of
from oddear.kafka.shared import Shared
from oddear.kafka.stages import Stages
from oddear.kafka.topics import topic_id
from oddear.pipeline.messages import Position
from oddear.pipeline.records import Record

_log = logging.getLogger(__name__)

_INBOX_BYTES = 64 * 2**20
_FETCH_RECORDS = 256
_POLL_SECONDS = 0.5
# A fetch costs as much as judging a window. Chunks this close together share one, and a batch.
_PACE_SECONDS = 0.03

type Lanes = dict[TopicPartition, Lane]
type Fetch = dict[TopicPartition, tuple[Lane, list[Record]]]


class Membership:
    def __init__(self, shared: Shared, stages: Stages) -> None:
        self._shared, self._stages = shared, stages
        self.lanes: Lanes | None = None
        """None from the start of a rebalance until the partitions are claimed."""
        self.answered = 0.0
        """When the group's coordinator last did."""
        self._fetched_at = 0.0
        self._reader = RangeReader(shared.kafka, patient=True)
        self._committed: dict[TopicPartition, Commit] = {}

    async def fetch(self, consumer: AIOKafkaConsumer, generation: int) -> Fetch:
        """Faust is ready for the records of this generation of the group, and of no other."""
        if (lanes := self.lanes) is None:
            await self._claim(consumer, generation)
            return {}
        # A lane that is full waits in Kafka, and holds up no other.
        room = [tp for tp, lane in lanes.items() if lane.held_bytes < _INBOX_BYTES / len(lanes)]
        if not room:
            await asyncio.sleep(0.02 if lanes else _POLL_SECONDS)
            return {}
        if not any(lanes[tp].unfetched for tp in room):
            await asyncio.sleep(self._fetched_at + _PACE_SECONDS - time.monotonic())
        seconds = _POLL_SECONDS if len(room) == len(lanes) else 0.02
        try:
            with consumer._subscription.fetch_context():
                async with asyncio.timeout(_POLL_SECONDS + 1):  # It waits out any rebalance.
                    raw = await consumer._fetcher.fetched_records(room, seconds, _FETCH_RECORDS)
            records = {tp: list(map(_as_record, its)) for tp, its in raw.items()}
        except UnicodeDecodeError:
            records = await self._fetch_with_care(consumer, lanes)
        except TimeoutError:
            return {}
        except errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError:
            await self.release(consumer)
            return {}
        if lanes is not self.lanes:
            return {}
        self._fetched_at = time.monotonic()
        for tp, lane in lanes.items():
            state = consumer._subscription.subscription.assignment.state_value(tp)
            if state.highwater is not None and state.has_valid_position:
                lane.unfetched = max(0, state.highwater - state.position)
                if not lane.unfetched:
                    lane.offer(Mark(state.timestamp / 1000, _end(lane, records.get(tp))))
        return {tp: (lanes[tp], its_records) for tp, its_records in records.items()}

    async def _fetch_with_care(
        self, consumer: AIOKafkaConsumer, lanes: Lanes
    ) -> dict[TopicPartition, list[Record]]:
        """aiokafka cannot get past a header whose name is not UTF-8, and drops the whole fetch."""
        records: dict[TopicPartition, list[Record]] = {}
        for tp in [tp for tp in consumer._fetcher._records if tp in lanes]:
            start = lanes[tp].fetched
            records[tp] = await asyncio.to_thread(_read_with_care, self._reader, tp, start)
        if lanes is self.lanes:
            for tp, lane in lanes.items():
                consumer.seek(tp, _end(lane, records.get(tp)))
        return records

    async def commit(self, consumer: AIOKafkaConsumer) -> None:
        """Any offset that a stage ever allowed stays safe, so a failed commit costs a replay."""
        commits = {tp: lane.commit for tp, lane in (self.lanes or {}).items()}
        if changed := {tp: c for tp, c in commits.items() if c != self._committed.get(tp)}:
            offsets = {
                tp: OffsetAndMetadata(commit.offset, commit.note.model_dump_json())
                for tp, commit in changed.items()
            }
            with suppress(errors.CommitFailedError, errors.IllegalStateError):
                await consumer.commit(offsets)
                self._committed |= changed

    async def look_around(self, consumer: AIOKafkaConsumer) -> None:
        """Learns how far all workers together have analysed, and that the group still answers."""
        topic = self._shared.kafka.audio_topic
        audio = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic) or [0]]
        committed = await consumer._coordinator.fetch_committed_offsets(audio)
        notes = [_note(committed.get(tp)) for tp in audio]
        self._stages.advance(min(note.until if note else 0 for note in notes))
        self.answered = time.monotonic()

    async def release(self, consumer: AIOKafkaConsumer) -> None:
        lanes = self.lanes or {}
        for lane in lanes.values():
            lane.revoked = True
        with suppress(TimeoutError):
            await asyncio.wait_for(self.commit(consumer), 3)
        self.lanes = None

    async def _claim(self, consumer: AIOKafkaConsumer, generation: int) -> None:
        def is_current() -> bool:
            settled = not consumer._subscription.reassignment_in_progress
            return settled and consumer._coordinator.generation == generation

        if not is_current():
            await asyncio.sleep(0.05)
            return
        partitions, kafka = sorted(consumer.assignment()), self._shared.kafka
        try:
            origins = {
                topic: await asyncio.to_thread(topic_id, kafka, topic)
                for topic in {tp.topic for tp in partitions}
            }
            committed = await consumer._coordinator.fetch_committed_offsets(partitions)
            firsts = await consumer.beginning_offsets(partitions)
            ends = await consumer.end_offsets(partitions)
        except (errors.KafkaTimeoutError, OddearError) as error:
            _log.warning("cannot take up the partitions yet: %s", error)
            await asyncio.sleep(1)
            return
        if not is_current():
            return
        self.lanes, self._committed, self.answered = {}, {}, time.monotonic()
        for tp in partitions:
            commit = self._inherit(tp, committed.get(tp), origins[tp.topic], firsts[tp], ends[tp])
            start = commit.offset if commit.note.replay_from is None else commit.note.replay_from
            consumer.seek(tp, start)
            self.lanes[tp] = self._stages.open(tp, start, commit)
            self.lanes[tp].unfetched = max(0, ends[tp] - start)
        self._stages.assign(self.lanes)

    def _inherit(
        self, tp: TopicPartition, committed: Any, origin: str, first: int, end: int
    ) -> Commit:
        """What the last owner committed, as far as it still applies."""
        is_log, note = tp.topic == self._shared.kafka.windows_topic, _note(committed)
        if committed is None or (note and note.origin != origin):
            return Commit(first, Note(origin=origin))
        # Someone who sets the offset by hand leaves no note, and then all the log is read.
        note = note or Note(origin=origin, replay_from=first if is_log else None)
        start = committed.offset if note.replay_from is None else note.replay_from
        if start < first:
            loss = "baselines go on from their snapshots without" if is_log else "nothing reports"
            _log.warning(
                "retention deleted records that were still needed, and %s them",
                loss,
                extra={"topic": tp.topic, "partition": tp.partition, "records": first - start},
            )
            self._shared.metrics.expired.labels("judge" if is_log else "analyse").inc(first - start)
        if is_log:
            note.replay_from = min(max(start, first), end)
        return Commit(min(max(committed.offset, first), end), note)


def _end(lane: Lane, arriving: list[Record] | None) -> int:
    return arriving[-1].position.offset + 1 if arriving else lane.fetched


def _as_record(raw: Any) -> Record:
    position = Position(raw.partition, raw.offset)
    return Record(raw.key, raw.value, raw.headers, (raw.timestamp or 0) / 1000, position)


def _read_with_care(reader: RangeReader, tp: TopicPartition, offset: int) -> list[Record]:
    records: list[Record] = []

    def take(raw: Message) -> bool:
        records.append(record_of(raw))
        return len(records) < _FETCH_RECORDS and sum(map(weight, records)) < 2**21

    reader.read(tp.topic, tp.partition, offset, take)
    return records


def _note(committed: Any) -> Note | None:
    with suppress(ValidationError):
        return Note.model_validate_json(committed.metadata if committed else "")
    return None
