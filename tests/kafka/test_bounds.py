"""Small versions of benchmarks/bounds.py."""

from benchmarks import bounds
from benchmarks.chaos.audit import fold
from benchmarks.client import as_file
from oddear.detect.settings import DetectSettings
from oddear.kafka.metrics import MAX_GROUP_LABELS
from oddear.kafka.settings import KafkaSettings
from oddear.kafka.steer import read_summaries


def test_idle_groups_are_put_away_and_come_back_as_they_were(brokers, tmp_path):
    with bounds.trial(brokers, tmp_path, "--max-loaded-megabytes", 4, "--partitions", 2) as run:
        bounds.fleet(run, devices=240, groups=120)
        assert run.worker.metric("oddear_loads_total") >= 100
        run.worker.wait_until(lambda: run.worker.metric("oddear_loaded_groups") < 20, "put away")
        assert (
            run.worker.get("/metrics").text.count("\noddear_clips_total{") == MAX_GROUP_LABELS + 1
        )
        assert run.worker.stop() == 0

        kafka = KafkaSettings(brokers=brokers, topic_prefix=run.client.prefix)
        judges, _ = fold(run.client, kafka, DetectSettings())
        assert read_summaries(kafka) == [judges[name].summary() for name in sorted(judges)]
        assert {summary.baselines["mix"].clips for summary in read_summaries(kafka)} == {4}


def test_a_backlog_waits_in_kafka_and_holds_up_neither_verdicts_nor_a_stop(
    start_worker, client, meal
):
    file = as_file(meal(30), 16_000)
    worker = start_worker()
    before = worker.metric("process_resident_memory_bytes")
    for number in range(600):
        client.send(f"device-{number % 16}", file, group=f"group-{number}")
    client.wait("events", 20)
    worker.wait_until(lambda: worker.metric("oddear_lag_records") > 300, "lag grew")
    assert worker.metric("process_resident_memory_bytes") - before < 300 * len(file)
    assert worker.stop() == 0
    assert len(client.read("events")) < 600
