"""Apache Kafka and workers for tests."""

import os
import shutil
import uuid

import pytest

from benchmarks.processes import Broker, Worker


@pytest.fixture(scope="session")
def java():
    if not (shutil.which("java") and shutil.which("mvn")):
        pytest.skip("needs Java and Maven to run Apache Kafka")


@pytest.fixture(scope="session")
def brokers(request, tmp_path_factory):
    """The address of an Apache Kafka node: a new one, or the one that TEST_BROKERS names."""
    if address := os.environ.get("TEST_BROKERS"):
        yield address
        return
    request.getfixturevalue("java")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.address


@pytest.fixture
def prefix():
    """A topic prefix that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def start_worker(brokers, prefix, tmp_path):
    """Starts `oddear worker --embedder texture` on the test's topics, and waits until it is ready.

    Later flags override earlier ones. The `Worker` has `url`, `metric()`, `log()` and `stop()`.
    """
    workers = []

    def start(*flags, ready=True, **options):
        usual = ["--brokers", brokers, "--topic-prefix", prefix, "--partitions", 2]
        log = tmp_path / f"worker-{len(workers)}.log"
        workers.append(worker := Worker(log, *usual, *flags, **options))
        if ready:
            worker.wait_until_ready()
        return worker

    yield start
    for worker in workers:
        worker.kill()
