"""TLS, SASL and ACLs, against a broker that demands them."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from benchmarks.client import Client, as_file
from benchmarks.processes import Broker, Process, Worker, free_port, wait_for
from oddear.errors import OddearError
from oddear.kafka.connection import check_connection
from oddear.kafka.settings import KafkaSettings

PASSWORD = "c0rrect-horse"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@pytest.fixture(scope="module")
def secure(java, tmp_path_factory):
    """The user `ann` may use all that begins with `ann`, and the topics that begin with `bob`."""
    folder, port = tmp_path_factory.mktemp("secure"), free_port(4)
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate, keys = folder / "key.pem", folder / "ca.pem", folder / "keys.pem"
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=us -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    keys.write_text(key.read_text() + certificate.read_text())
    login, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    settings = [
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1},"
        f"SASL_SSL://127.0.0.1:{port + 2},SSL://127.0.0.1:{port + 3}",
        f"ssl.keystore.location={keys}",
        "ssl.keystore.type=PEM",
        f"ssl.truststore.location={certificate}",
        "ssl.truststore.type=PEM",
        "listener.name.ssl.ssl.client.auth=required",
        f"sasl.enabled.mechanisms={','.join(MECHANISMS)}",
        f"{listener}.plain.sasl.jaas.config="
        f'{login}.plain.PlainLoginModule required user_ann="{PASSWORD}";',
        f"{listener}.scram-sha-256.sasl.jaas.config={login}.scram.ScramLoginModule required;",
        f"{listener}.scram-sha-512.sasl.jaas.config={login}.scram.ScramLoginModule required;",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:CN=us",
    ]
    with Broker(folder, *settings, port=port) as broker:
        admin = Client(broker.address, "").admin
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            how = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion("ann", how, PASSWORD.encode())
            admin.alter_user_scram_credentials([user])["ann"].result()
        allowed = [
            (ResourceType.TOPIC, "ann"),
            (ResourceType.GROUP, "ann"),
            (ResourceType.TOPIC, "bob"),
        ]
        anything = "User:ann", "*", AclOperation.ALL, AclPermissionType.ALLOW
        rules = [AclBinding(*what, ResourcePatternType.PREFIXED, *anything) for what in allowed]
        for created in admin.create_acls(rules).values():
            created.result()
        env = {
            "ODDEAR_BROKERS": f"127.0.0.1:{port + 2}",
            "ODDEAR_TLS_CA": str(certificate),
            "ODDEAR_SASL_USERNAME": "ann",
            "ODDEAR_SASL_PASSWORD": PASSWORD,
            "ODDEAR_TOPIC_PREFIX": "ann",
            "ODDEAR_PARTITIONS": "2",
        }
        yield SimpleNamespace(broker=broker, env=env, key=key, certificate=certificate)


def settings_from(env, **changes):
    values = {name.removeprefix("ODDEAR_").lower(): value for name, value in env.items()}
    return KafkaSettings(**values | changes)


def last_words(worker):
    with worker:
        assert worker.process.wait(200) == 1
    assert PASSWORD not in worker.log()
    return json.loads(worker.log().splitlines()[-1])["message"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_clip_is_sent_and_judged_over_tls_with_each_mechanism(
    secure, mechanism, oddear, meal, tmp_path
):
    prefix = f"ann-{mechanism}"
    env = secure.env | {"ODDEAR_SASL_MECHANISM": mechanism, "ODDEAR_TOPIC_PREFIX": prefix}
    (file := tmp_path / "meal.wav").write_bytes(as_file((100 * meal(3)).clip(-1, 1), 16_000))
    with Worker(tmp_path / "log", "--log-level", "debug", env=env) as worker:
        oddear("send", file, "--device", "bowl", env=env)
        worker.wait_until_ready()
        with closing(Client(secure.broker.address, prefix)) as client:
            client.wait("events", 1)
        assert "frozen" in oddear("baseline", "freeze", "--wait", 200, env=env).stdout
        if mechanism == "SCRAM-SHA-512":
            use_the_other_commands(oddear, env, tmp_path)
        assert worker.stop() == 0
    assert PASSWORD not in worker.log()


def test_a_worker_can_show_a_certificate_instead(secure, tmp_path):
    flags = ["--brokers", f"127.0.0.1:{secure.broker.port + 3}", "--tls-ca", secure.certificate]
    own = ["--tls-certificate", secure.certificate, "--tls-key", secure.key]
    assert "--tls" in last_words(Worker(tmp_path / "without", *flags, "--connect-seconds", 2))
    with Worker(tmp_path / "with", *flags, *own, "--partitions", 1) as worker:
        worker.wait_until_ready()
        assert worker.stop() == 0


def use_the_other_commands(oddear, env, folder):
    command, port = [sys.executable, "-m", "oddear"], free_port()
    with (
        Process(folder / "tail", [*command, "tail", "--from-start"], env) as tail,
        Process(
            folder / "review", [*command, "review", "--port", port, "--data-dir", folder], env
        ) as review,
    ):
        tail.wait_until(lambda: "bowl" in tail.log(), "it showed the event")
        oddear("alerts", "mute", "--device", "bowl", "--for", "1h", env=env)

        def lists_the_event():
            try:
                return "bowl" in httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).text
            except httpx.TransportError:
                return False

        review.wait_until(lists_the_event, "it listed the clipped clip")
    assert PASSWORD not in tail.log() + review.log()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sasl_password": f"{PASSWORD}!"}, "refused to sign in ann with PLAIN"),
        (
            {"sasl_password": f"{PASSWORD}!", "sasl_mechanism": "SCRAM-SHA-512"},
            "refused to sign in",
        ),
        ({"tls_ca": None}, "TLS with Kafka at .* failed; check --tls"),
        ({"tls": False, "connect_seconds": 1}, "--tls"),
        ({"topic_prefix": "eve"}, "denies ann the topic eve.audio"),
    ],
)
def test_each_way_of_being_turned_away_is_named(secure, changes, message):
    settings = settings_from(secure.env, **changes)
    with pytest.raises(OddearError, match=message) as raised:
        check_connection(settings, [settings.audio_topic])
    assert PASSWORD not in f"{raised.value} {settings!r}"


def test_a_password_implies_tls_unless_the_user_says_otherwise():
    signed_in = {"sasl_username": "ann", "sasl_password": PASSWORD}
    assert KafkaSettings(**signed_in).security_protocol == "SASL_SSL"
    assert KafkaSettings(**signed_in, tls=False).security_protocol == "SASL_PLAINTEXT"
    assert KafkaSettings().security_protocol == "PLAINTEXT"


def test_a_worker_that_is_turned_away_says_why_and_exits(secure, tmp_path):
    def worker(name, **changes):
        return Worker(tmp_path / name, env=secure.env | changes)

    nobody = {"ODDEAR_BROKERS": f"127.0.0.1:{free_port()}", "ODDEAR_CONNECT_SECONDS": "1"}
    assert "cannot reach Kafka" in last_words(worker("unreachable", **nobody))
    assert "refused to sign in" in last_words(worker("wrong", ODDEAR_SASL_PASSWORD=f"{PASSWORD}!"))
    assert "denies ann the consumer group bob" in last_words(
        worker("group", ODDEAR_TOPIC_PREFIX="bob")
    )


def test_a_worker_is_alive_but_not_ready_through_an_outage_and_still_stops(secure, tmp_path):
    """It comes last, since it takes the broker away."""
    with Worker(tmp_path / "log", env=secure.env) as worker:
        worker.wait_until_ready()
        secure.broker.kill()
        wait_for(lambda: not worker.is_ready(), "the worker to notice")
        assert "is not answering" in worker.get("/readyz").text
        assert worker.get("/healthz").is_success
        assert worker.stop() == 0
    assert len(worker.log().splitlines()) < 10
