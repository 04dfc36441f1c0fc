"""What a group has learned survives a worker, and is never reset unnoticed."""

import json
from contextlib import closing

from confluent_kafka import OFFSET_END, Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from benchmarks.chaos.audit import fold, snapshot
from benchmarks.client import as_file
from benchmarks.processes import wait_for
from oddear.detect.settings import DetectSettings
from oddear.kafka.steer import read_summaries
from oddear.packing import pack

RATE = 16_000


def send_meals(client, meal, count, groups=("default",)):
    before = len(client.read("events"))
    for group in groups:
        for _ in range(count):
            client.send(f"bowl-{group}", as_file(meal(4), RATE), group=group)
    client.wait("events", before + count * len(groups))


def clips_learned(kafka):
    return {s.group: s.baselines["mix"].clips for s in read_summaries(kafka) if s.baselines}


def last_words(worker):
    assert worker.process.wait(120) == 1
    assert "Traceback" not in worker.log()
    return json.loads(worker.log().splitlines()[-1])["message"]


def partitions(client, topic):
    return [TopicPartition(f"{client.prefix}.{topic}", number, OFFSET_END) for number in range(2)]


def delete_records(client, topic):
    for deleted in client.admin.delete_records(partitions(client, topic)).values():
        deleted.result()


def has_no_lag(client):
    """As Kafka's own tools see it."""
    with closing(Consumer(client.config | {"group.id": client.prefix})) as consumer:
        commits = consumer.committed(partitions(client, "audio") + partitions(client, "windows"))
        return all(its.offset == consumer.get_watermark_offsets(its)[1] for its in commits)


def test_a_baseline_and_an_open_clip_outlive_a_stop_a_kill_and_more_partitions(
    start_worker, client, kafka, meal
):
    groups, stream = "abcdef", meal(9)
    worker = start_worker("--session-seconds", 6)
    client.send_chunks("live", stream[:70_000], RATE, 7000, clip="open", last=False)
    send_meals(client, meal, 2, groups)
    assert worker.stop() == 0

    more = [NewPartitions(topic, 5) for topic in (kafka.windows_topic, kafka.state_topic)]
    for added in client.admin.create_partitions(more).values():
        added.result()
    worker = start_worker("--session-seconds", 6)
    send_meals(client, meal, 1, groups)
    assert worker.metric("oddear_loads_total") >= len(groups)
    worker.kill()

    worker = start_worker()
    client.send_chunks("live", stream[70_000:], RATE, 7000, clip="open", start=70_000)
    for group in groups:
        client.send(f"bowl-{group}", as_file(meal(4), RATE), group=group)
    events = client.wait("events", lambda events: len({event["id"] for event in events}) == 25)
    assert worker.stop() == 0

    (live,) = (event for event in events if event["device"] == "live")
    assert (len(live["seconds"]), len(live["windows"]), live["gaps"]) == (9, 8, [])
    assert clips_learned(kafka) == dict.fromkeys(groups, 4) | {"default": 1}
    for group, judge in fold(client, kafka, DetectSettings())[0].items():
        assert snapshot(kafka, group) == pack(judge.state())


def test_other_window_settings_are_refused_until_told_to_start_afresh(
    start_worker, client, kafka, meal
):
    worker = start_worker()
    send_meals(client, meal, 3)
    worker.stop()

    message = last_words(start_worker("--window-seconds", 3, ready=False))
    assert "window_seconds was 2 and is now 3" in message
    assert "--start-afresh" in message
    assert clips_learned(kafka) == {"default": 3}

    worker = start_worker("--window-seconds", 3, "--start-afresh")
    send_meals(client, meal, 1)
    worker.stop()
    assert "starts afresh" in worker.log()
    assert clips_learned(kafka) == {"default": 1}


def test_retention_is_harmless_up_to_a_snapshot_and_reported_past_it(
    start_worker, client, kafka, meal
):
    worker = start_worker("--snapshot-seconds", 1)
    send_meals(client, meal, 3)
    wait_for(lambda: worker.metric("oddear_snapshots_total"), "an idle group's snapshot")
    worker.stop()
    delete_records(client, "windows")
    for _ in range(2):
        client.send("bowl", as_file(meal(2), RATE))
    client.flush()
    delete_records(client, "audio")

    worker = start_worker()
    send_meals(client, meal, 1)
    expired = [worker.metric("oddear_expired_records_total", stage=s) for s in ("analyse", "judge")]
    assert expired == [2, 0]
    assert "retention deleted records" in worker.log()
    worker.stop()
    assert clips_learned(kafka) == {"default": 4}

    worker = start_worker("--session-seconds", 6)
    send_meals(client, meal, 1)
    wait_for(lambda: has_no_lag(client), "a commit")
    worker.kill()
    delete_records(client, "windows")
    worker = start_worker()
    send_meals(client, meal, 1)
    assert worker.metric("oddear_expired_records_total", stage="judge") == 1
    assert "baselines go on from their snapshots" in worker.log()
    worker.stop()
    assert clips_learned(kafka) == {"default": 5}


def recreate(client, topic, **config):
    name = f"{client.prefix}.{topic}"
    client.admin.delete_topics([name])[name].result()

    def created():
        return not client.admin.create_topics([NewTopic(name, 2, config=config)])[name].exception()

    wait_for(created, "the topic to be created again")


def test_a_topic_that_was_deleted_never_resets_a_baseline_unnoticed(start_worker, client, meal):
    worker = start_worker()
    send_meals(client, meal, 1)
    worker.stop()
    client.send("bowl", as_file(meal(2), RATE))
    client.flush()

    recreate(client, "state")
    assert "set cleanup.policy=compact" in last_words(start_worker(ready=False))
    recreate(client, "state", **{"cleanup.policy": "compact"})
    assert "is missing a part; run a worker with" in last_words(start_worker(ready=False))
    worker = start_worker("--start-afresh")
    client.wait("events", 2)
    worker.stop()
    assert "starts afresh" in worker.log()

    recreate(client, "index", **{"cleanup.policy": "compact"})
    assert "lost the baselines of 1 group" in last_words(start_worker(ready=False))
    recreate(client, "windows")
    assert "is not the topic that the stored baselines" in last_words(start_worker(ready=False))


def test_audio_on_a_topic_that_was_created_again_is_not_taken_for_a_repeat(
    start_worker, client, kafka, meal
):
    worker = start_worker()
    send_meals(client, meal, 3)
    worker.stop()
    recreate(client, "audio")
    start_worker()
    send_meals(client, meal, 1)
    assert len({event["id"] for event in client.read("events")}) == 4
