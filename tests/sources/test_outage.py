import subprocess
import sys
import threading
from datetime import UTC, datetime

import numpy as np
import pytest
from confluent_kafka import Producer

from benchmarks.processes import Broker, wait_for
from oddear.kafka.delivery import NotDeliveredError
from oddear.kafka.reader import read_alerts
from oddear.kafka.sender import Sender
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.topics import ensure_topics
from oddear.pipeline.events import Alert

SMALL = {"buffer_megabytes": 0.1, "max_record_bytes": 4_000}


def test_each_kind_of_sender_and_a_reader_through_one_broker_outage(
    java, open_topic, tmp_path, noise
):
    with Broker(tmp_path) as broker:
        kafka = KafkaSettings(brokers=broker.address, partitions=1)
        topic = open_topic(kafka)
        patient, live = Sender(kafka, outage_seconds=200, **SMALL), Sender(kafka, **SMALL)
        flags = f"--device d --rate 8000 --brokers {broker.address} --outage-seconds 1"
        hasty = subprocess.Popen(
            [sys.executable, "-m", "oddear", "send", "-", *flags.split()],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        hasty.stdin.write(noise[:2_000].tobytes())
        hasty.stdin.flush()
        topic.wait_for_records(1)
        piped = Sender(kafka, **SMALL)
        ensure_topics(kafka, [kafka.alerts_topic])
        reader = read_alerts(kafka)
        broker.kill()

        # A command that has to give up says so.
        message = hasty.communicate(noise.tobytes(), 60)[1].decode()
        assert hasty.returncode == 1
        assert "were not delivered in 1 s" in message

        # A recording waits for room.
        def send_recording():
            with patient:
                patient.send_samples(noise, 8_000, "d", clip="recording")

        waiting = threading.Thread(target=send_recording)
        waiting.start()

        # Live audio never waits: it fills the buffer, and the rest leaves a gap.
        stream = live.stream("d", 8_000, 1, "s16le", clip="live", live=True)
        stream.write(noise[:120_000])
        assert waiting.is_alive()

        # So is a pipe that has come no faster than it was recorded.
        piped.stream("d", 48_000, 1, "s16le", live=None).write(noise[:80_000])
        assert piped.dropped_seconds > 0
        piped.delivery.abandon()
        assert reader.poll(1) == []

        broker.start()
        waiting.join()
        now = datetime.now(UTC)
        names = dict.fromkeys(("id", "device", "group", "kind", "reason"), "x")
        alert = Alert(state="firing", started=now, time=now, **names)
        producer = Producer({"bootstrap.servers": broker.address})
        producer.produce(kafka.alerts_topic, alert.model_dump_json())
        with reader:
            assert wait_for(lambda: reader.poll(1), "the reader to go on") == [alert]
        with pytest.raises(NotDeliveredError, match=r"8\.5 s of live audio"), live:
            live.flush()
            stream.write(noise[120_000:])

        [(_, recording)] = topic.runs("recording")
        (_, buffered), (resumed, after) = topic.runs("live")
    np.testing.assert_array_equal(recording, noise / 2**15)
    np.testing.assert_array_equal(buffered, noise[:52_000] / 2**15)
    np.testing.assert_array_equal(after, noise[resumed:] / 2**15)
    assert resumed == 120_000
