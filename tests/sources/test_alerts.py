import json
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import httpx
import numpy as np
import pytest
from confluent_kafka import Producer

from benchmarks.processes import Process, free_port, wait_for
from oddear.cli.duration import duration
from oddear.kafka.reader import Reader, read_alerts
from oddear.kafka.sender import Sender
from oddear.kafka.topics import ensure_topics
from oddear.pipeline.events import Alert, Event

NOW = datetime.now(UTC)


def alert(name, state="firing", **fields):
    usual = {"device": f"bowl-{name}", "group": "cats", "kind": "hum", "reason": "it hums"}
    return Alert(id=name, state=state, started=NOW, time=NOW, **usual | fields)


@pytest.fixture
def publish(kafka):
    producer = Producer({"bootstrap.servers": kafka.brokers})

    def publish(*items, when=None):
        ensure_topics(kafka, [kafka.alerts_topic])
        for item in items:
            value = item if isinstance(item, str) else item.model_dump_json()
            stamp = round(when.timestamp() * 1000) if when else 0
            producer.produce(kafka.alerts_topic, value, "key", timestamp=stamp)
        assert producer.flush(60) == 0

    return publish


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            refuse = body["id"] in server.refuses
            (server.refused if refuse else server.taken).append((body["id"], body["state"]))
            server.authorization = self.headers["Authorization"]
            self.send_response(503 if refuse else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.refuses, server.refused, server.taken = set(), [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(tmp_path):
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        pytest.skip("needs Alertmanager")
    (config := tmp_path / "alertmanager.yml").write_text(
        "route: {receiver: nobody}\nreceivers: [{name: nobody}]"
    )
    address = f"127.0.0.1:{free_port()}"
    flags = f"--config.file={config}", f"--storage.path={tmp_path}", "--cluster.listen-address="
    command = [program, f"--web.listen-address={address}", *flags]

    def firing():
        with suppress(httpx.TransportError):
            alerts = httpx.get(f"{process.url}/api/v2/alerts").json()
            return {each["labels"]["device"]: each for each in alerts}

    with Process(tmp_path / "alertmanager.log", command, {}) as process:
        process.url, process.firing = f"http://{address}", firing
        process.wait_until(lambda: firing() == {}, "Alertmanager answered")
        yield process


def test_a_webhook_gets_every_alert_in_order_through_refusals_and_a_kill(publish, start, webhook):
    publish(alert("1"), "not an alert", alert("2"), alert("1", "resolved"))
    webhook.refuses = {"2"}
    secrets = {"ODDEAR_WEBHOOK": webhook.url, "ODDEAR_FORWARD_TOKEN": "t0ken"}
    first = start("alerts", "forward", env=secrets)
    first.wait_until(lambda: len(webhook.refused) >= 3, "it tried again")
    first.kill()
    assert webhook.taken == [("1", "firing")]

    webhook.refuses = set()
    second = start("alerts", "forward", env=secrets)
    second.wait_until(lambda: ("1", "resolved") in webhook.taken, "it caught up")
    assert second.stop() == 0
    assert list(dict.fromkeys(webhook.taken)) == [
        ("1", "firing"),
        ("2", "firing"),
        ("1", "resolved"),
    ]

    webhook.taken.clear()
    publish(alert("3"))
    start("alerts", "forward", env=secrets).wait_until(lambda: webhook.taken, "it went on")
    assert webhook.taken[0] == ("3", "firing")
    assert webhook.authorization == "Bearer t0ken"
    assert "503" in first.log()
    assert "s3cret" not in first.log()
    assert "t0ken" not in first.log()


def test_from_now_passes_over_the_past_only_on_a_first_run(publish, start, webhook):
    command = "alerts", "forward", "--webhook", webhook.url, "--from-now"
    publish(alert("past"))
    first = start(*command)
    first.wait_until(lambda: "forwarding" in first.log(), "it began")
    first.kill()
    publish(alert("while away"))
    start(*command).wait_until(lambda: webhook.taken, "it forwarded")
    assert webhook.taken == [("while away", "firing")]


def test_alertmanager_follows_incidents_through_its_restart_and_the_forwarders(
    publish, start, alertmanager
):
    def wait_until_firing(*devices):
        wait_for(lambda: set(alertmanager.firing() or ["?"]) == set(devices), f"{devices}", 60)

    odd_name = 'Küche "7" {x}'
    command = "alerts", "forward", "--alertmanager", alertmanager.url, "--resend-seconds", 0.5
    publish(alert("1"), alert("2", device=odd_name))
    forwarder = start(*command)
    wait_until_firing("bowl-1", odd_name)
    shown = alertmanager.firing()["bowl-1"]
    assert (shown["labels"]["kind"], shown["annotations"]["summary"]) == ("hum", "it hums")

    publish(alert("1", "resolved"))
    wait_until_firing(odd_name)

    assert forwarder.stop() == 0
    alertmanager.kill()
    publish(alert("3"))
    forwarder = start(*command)
    forwarder.wait_until(lambda: "cannot reach" in forwarder.log(), "it missed Alertmanager")
    alertmanager.start()
    wait_until_firing(odd_name, "bowl-3")


def test_a_test_alert_arrives_or_the_command_fails(oddear, alertmanager, webhook):
    oddear("alerts", "test", "--alertmanager", alertmanager.url)
    assert alertmanager.firing()["oddear-test"]["labels"]["kind"] == "test"
    oddear("alerts", "test", "--webhook", webhook.url)
    assert len(webhook.taken) == 1
    done = oddear("alerts", "test", "--webhook", f"{alertmanager.url}/s3cret", status=1)
    assert "404" in done.stderr
    assert "s3cret" not in done.stderr


def test_a_muted_device_raises_no_alert_until_it_is_unmuted(oddear, kafka, start_worker):
    start_worker()
    seen = []

    def go_silent(device, sender):
        sender.send_samples(np.zeros(80_000, np.int16), 8_000, device)
        sender.flush()

    def wait_for_alert(device):
        wait_for(lambda: seen.extend(reader.poll(1)) or device in alerted(), f"{device}'s alert")

    def alerted():
        return {item.device for item in seen if isinstance(item, Alert)}

    assert "muted bowl-1" in oddear("alerts", "mute", "--device", "bowl-1", "--for", "1h").stderr
    with Sender(kafka) as sender, Reader(kafka, Event, Alert) as reader:
        go_silent("bowl-1", sender)
        wait_for(lambda: seen.extend(reader.poll(1)) or seen, "its event")
        go_silent("bowl-2", sender)
        wait_for_alert("bowl-2")
        assert seen[0].anomalous
        assert {each.device for each in read_alerts(kafka, follow=False)} == {"bowl-2"}

        assert "check its name" in oddear("alerts", "unmute", "--device", "bowl1").stderr
        assert "check its name" not in oddear("alerts", "unmute", "--device", "bowl-1").stderr
        go_silent("bowl-1", sender)
        wait_for_alert("bowl-1")

    def tail(*flags):
        lines = oddear("tail", "--no-follow", "--format", "jsonl", *flags).stdout.splitlines()
        return [json.loads(line) for line in lines]

    assert {"state" in item for item in tail("--anomalous")} == {True, False}
    assert [item["faults"] for item in tail("--device", "bowl-2", "--show", "events")] == [
        ["silence"]
    ]


def test_durations_are_read_as_people_write_them():
    assert list(map(duration, ["90s", "1h30m", "1.5H", "2 d", "0s"])) == [90, 5400, 5400, 172800, 0]
    for text in ("30", "-1h", "1h30", "1 month", "5ms", "", "99999w"):
        with pytest.raises(click.BadParameter):
            duration(text)


def test_a_reader_begins_where_asked_and_passes_over_repeats_and_junk(kafka, publish):
    publish(alert("old"), when=NOW - timedelta(hours=1))
    publish(alert("1"), alert("1"), "{}", alert("1", "resolved"))
    everything = [alert("old"), alert("1"), alert("1", "resolved")]
    assert list(read_alerts(kafka, follow=False)) == everything
    assert (
        list(read_alerts(kafka, since=NOW - timedelta(minutes=1), follow=False)) == everything[1:]
    )
    assert list(read_alerts(kafka, since=NOW + timedelta(days=1), follow=False)) == []


def test_tail_waits_for_topics_that_do_not_exist_yet(oddear, publish, start):
    assert "there is no topic" in oddear("tail", "--no-follow", status=1).stderr
    tail = start("tail", "--group", "cats")
    tail.wait_until(lambda: "waiting for it" in tail.log(), "it began")
    publish(alert("1", group="dogs"), alert("2"))
    tail.wait_until(lambda: "bowl-2" in tail.log(), "it printed the alert")
    assert tail.stop() == 0
    assert "bowl-1" not in tail.log()


def test_tail_ends_with_the_reader_of_its_pipe_though_nothing_more_is_published(publish):
    publish(alert("1"))
    command = [sys.executable, "-m", "oddear", "tail", "--from-start", "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert b"bowl-1" in tail.stdout.readline()
            tail.stdout.close()
            tail.wait(20)
        finally:
            tail.kill()
        assert tail.stderr.read() == b""
