"""Runs docker-compose.yml's commands and settings as processes, on loopback."""

import json
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest
import yaml
from confluent_kafka import Producer

from benchmarks.processes import ROOT, Broker, Process, free_port, wait_for


def get(url, **options):
    with suppress(httpx.TransportError):
        return httpx.get(url, timeout=30, **options)
    return httpx.Response(599)


@pytest.fixture(scope="module")
def stack(java, program, services, stages, tmp_path_factory):
    prometheus, folder = program("prometheus"), tmp_path_factory.mktemp("stack")
    first = free_port(6)
    ports = dict(zip((9092, 9093, 19092, 9464, 8765, 9090), range(first, first + 6), strict=True))
    (folder / "secrets").mkdir()

    def outside(text):
        text = re.sub(r"\b\d{4,5}\b", lambda port: str(ports.get(int(port[0]), port[0])), text)
        text = re.sub(r"0\.0\.0\.0|\bkafka(?=:)|(?<=//)(?=:)", "127.0.0.1", text)
        text = re.sub(r"^/(?=data|secrets|models|tmp|var)", f"{folder}/", text)
        return text.replace("/opt/oddear", str(ROOT / "deploy/image"))

    def launch(name):
        [line] = [line for line in stages["texture"] if line.startswith("ENV")]
        image = dict(word.split("=") for word in line.split()[1:] if not word.startswith("PATH="))
        env = {
            key: outside(value) for key, value in (image | services[name]["environment"]).items()
        }
        _, *command = services[name]["entrypoint"] or [
            "python",
            "-m",
            "oddear",
            *services[name]["command"],
        ]
        process = Process(folder / f"{name}.log", [sys.executable, *map(outside, command)], env)
        return running.enter_context(process)

    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    [discovery] = config["scrape_configs"][0].pop("dns_sd_configs")
    assert discovery["names"] == ["worker"]
    targets = [outside(f"0.0.0.0:{discovery['port']}")]
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    config["global"] = dict.fromkeys(config["global"], "1s")
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"
    settings = [
        f"{key.removeprefix('KAFKA_').lower().replace('_', '.')}={outside(value)}"
        for key, value in services["kafka"]["environment"].items()
    ]

    def url(port):
        return f"http://127.0.0.1:{ports[port]}"

    def query(expression):
        response = get(f"{url(9090)}/api/v1/query", params={"query": expression})
        assert response.status_code != 400, response.text
        return response.json()["data"]["result"] if response.is_success else []

    def is_healthy(name):
        _, *command = map(outside, services[name]["healthcheck"]["test"])
        command[0] = sys.executable if command[0] == "python" else command[0]
        return subprocess.run(command, capture_output=True).returncode == 0

    with ExitStack() as running:
        broker = running.enter_context(Broker(folder / "kafka", *settings, port=first))
        assert launch("passwords").process.wait() == 0
        listen = f"--web.listen-address=127.0.0.1:{ports[9090]}"
        running.enter_context(Process(folder / "prometheus.log", [prometheus, listen, *flags], {}))
        worker, review = launch("worker"), launch("review")
        worker.wait_until(lambda: get(f"{url(9464)}/readyz").is_success, "the worker was ready")
        review.wait_until(lambda: get(f"{url(8765)}/healthz").is_success, "review was ready")
        feeder = launch("feeder")

        # From the host: a record to reject, and a silent clip to raise a fault and an alert.
        producer = Producer({"bootstrap.servers": broker.address})
        headers = {"encoding": "s16le", "rate": "8000", "clip": "c", "last": "1"}
        producer.produce("oddear.audio", b"not audio", "host")
        producer.produce("oddear.audio", bytes(160_000), "host", headers=headers)
        assert producer.flush(60) == 0
        feeder.wait_until(lambda: query("sum(oddear_clips_total) > 100"), "clips were counted")
        feeder.kill()
        yield SimpleNamespace(
            folder=folder, url=url, query=query, is_healthy=is_healthy, worker=worker
        )


def test_the_health_checks_and_probes_pass(stack, pods):
    assert stack.is_healthy("kafka")
    assert stack.is_healthy("worker")
    for [container] in (pod["containers"] for pod in pods):
        [port] = container["ports"]
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            assert probe["port"] == port["name"]
            assert get(stack.url(port["containerPort"]) + probe["path"]).is_success


def test_the_review_site_asks_for_the_drawn_password(stack):
    password = tomllib.loads((stack.folder / "secrets/review.toml").read_text())["review_password"]
    assert get(stack.url(8765)).status_code == 401
    assert get(stack.url(8765), auth=("me", password)).status_code == 200


def test_the_metrics_pass_promtool_and_the_log_is_quiet_json(stack, program):
    metrics = get(f"{stack.url(9464)}/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)
    lines = [json.loads(line) for line in stack.worker.log().splitlines()]
    assert 0 < len(lines) < 10


def test_every_query_of_the_dashboard_and_the_scaler_finds_data(stack, manifests):
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/oddear.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    [scaler] = [each for each in manifests if each["kind"] == "ScaledObject"]
    queries.append(scaler["spec"]["triggers"][0]["metadata"]["query"])
    groups = dashboard["templating"]["list"][1]
    queries.append("count by ({1}) ({0})".format(*re.findall(r"\w+", groups["query"])[1:]))
    for query in queries:
        query = query.replace("$__rate_interval", "5m").replace("$group", groups["allValue"])
        wait_for(lambda query=query: stack.query(query), query, 30)


def test_the_rules_read_metrics_that_a_worker_has_and_none_fires(stack):
    [group] = get(f"{stack.url(9090)}/api/v1/rules").json()["data"]["groups"]
    for rule in group["rules"]:
        assert (rule["health"], rule["state"] == "firing") == ("ok", False), rule["name"]
        for series in re.findall(r"\b(?:oddear_\w+|up)(?:{.*?})?", rule["query"]):
            wait_for(lambda series=series: stack.query(series), series, 30)
