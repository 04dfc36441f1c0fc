"""Who is offline, and whose silence is only the worker's own backlog or outage."""

import signal
import time

from benchmarks.client import as_chunks, as_file

RATE = 16_000


def go_live(client, meal, device, seconds, began, start=0, last=False):
    """Chunks of a second, stamped as a microphone would have sent them."""
    chunks = as_chunks(meal(seconds), RATE, RATE, start=start * RATE, last=last)
    for value, headers in chunks:
        client.send(device, value, at=began + headers["offset"] / RATE + 1, clip="live", **headers)
    client.flush()


def offline(alerts):
    return [(alert["device"], alert["state"]) for alert in alerts if alert["kind"] == "offline"]


def test_only_a_stream_that_really_stopped_is_offline(start_worker, client, meal):
    # A backlog: an hour old, with pauses longer than the idle timeout between its chunks.
    began = time.time() - 3600
    go_live(client, meal, "backlog", 35, began)
    go_live(client, meal, "backlog", 5, began + 600, start=35, last=True)
    go_live(client, meal, "stopped", 35, began)
    worker = start_worker("--idle-seconds", 5)
    assert offline(client.wait("alerts", offline)) == [("stopped", "firing")]
    worker.wait_until(lambda: worker.metric("oddear_offline_devices") == 1, "it was counted")

    # The worker is away for longer than the timeout, and the stream resumes just as it wakes.
    began = time.time() - 35
    go_live(client, meal, "steady", 35, began)
    client.wait("events", lambda events: any(event["device"] == "steady" for event in events))
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(7)
    worker.process.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    go_live(client, meal, "steady", 7, began, start=35, last=True)
    go_live(client, meal, "stopped", 3, began, start=35, last=True)

    alerts = client.wait("alerts", lambda alerts: len(offline(alerts)) > 1)
    assert offline(alerts) == [("stopped", "firing"), ("stopped", "resolved")]
    events = client.wait("events", lambda events: sum(e["ending"] == "last" for e in events) == 3)
    for device in ("backlog", "steady"):
        its = [(event["ending"], event["gaps"]) for event in events if event["device"] == device]
        assert its == [("part", []), ("last", [])]


def test_a_device_that_sends_now_and_then_is_missed_even_by_a_worker_that_never_heard_it(
    start_worker, client, meal
):
    worker = start_worker("--absent-seconds", 5)
    client.send("rare", as_file(meal(2), RATE))
    client.wait("events", 1)
    worker.stop()
    start_worker("--absent-seconds", 5)
    assert offline(client.wait("alerts", offline)) == [("rare", "firing")]
