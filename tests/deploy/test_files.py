import re
import subprocess
import sys
import tomllib

import kubernetes_validate

from benchmarks.processes import ROOT
from oddear.cli.main import main
from oddear.cli.options import all_settings


def test_the_rules_pass_their_unit_tests_and_each_has_one(program):
    folder = ROOT / "deploy/prometheus"
    for arguments in ["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]:
        subprocess.run([program("promtool"), *arguments], cwd=folder, check=True)
    rules = set(re.findall(r"alert: (\w+)", (folder / "rules.yml").read_text()))
    assert rules == set(re.findall(r"alertname: (\w+)", (folder / "rules.test.yml").read_text()))
    assert rules == set(
        re.findall(r"\n\| `(Oddear\w+)", (ROOT / "docs/deploying.md").read_text("utf-8"))
    )


def test_compose_publishes_only_on_loopback_and_holds_no_password(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4
    names = [name for service in services.values() for name in service.get("environment", {})]
    assert [name for name in names if "PASSWORD" in name] == ["GF_SECURITY_ADMIN_PASSWORD__FILE"]


def test_passwords_are_drawn_once_and_differ(tmp_path):
    def draw():
        subprocess.run([sys.executable, ROOT / "deploy/image/passwords.py", tmp_path], check=True)
        review = tomllib.loads((tmp_path / "review.toml").read_text())["review_password"]
        return review, (tmp_path / "grafana").read_text().strip()

    review, grafana = draw()
    assert draw() == (review, grafana)
    assert review != grafana
    assert not (tmp_path / "grafana").stat().st_mode & 0o007


def test_the_image_copies_what_the_build_is_given_and_leaves_torch_and_root_behind(stages):
    given = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    copies = [
        line.split() for lines in stages.values() for line in lines if line.startswith("COPY")
    ]
    copied = [path for words in copies if "--from" not in words[1] for path in words[1:-1]]
    assert sorted(copied) == sorted(given)
    assert all((ROOT / path).exists() for path in copied)

    assert [name for name, lines in stages.items() if "[panns]" in "".join(lines)] == ["convert"]
    shipped = stages["texture"] + stages["panns"]
    assert [line for line in shipped if "convert" in line] == [
        "COPY --from=convert /models /models"
    ]
    assert [line for line in shipped if line.startswith("USER")] == ["USER 10001:0"]


def test_the_manifests_fit_the_kubernetes_api(manifests):
    built_in = [each for each in manifests if each["kind"] != "ScaledObject"]
    assert len(built_in) == 5
    for manifest in built_in:
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_the_manifests_use_flags_and_settings_that_exist(manifests, pods):
    for pod in pods:
        name, *flags = pod["containers"][0]["args"]
        main.get_command(None, name).make_context(name, flags)
        assert pod["enableServiceLinks"] is False
    names = set(re.findall(r"ODDEAR_(\w+)", repr(manifests)))
    assert {"BROKERS"} < names <= {name.upper() for name in all_settings()}


def test_the_notices_name_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    words = set(re.findall(r"[\w-]+", (ROOT / "NOTICE.md").read_text("utf-8")))
    assert {re.match(r"[\w-]+", each)[0] for each in project["dependencies"]} - words == set()
