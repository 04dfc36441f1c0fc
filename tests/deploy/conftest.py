import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from benchmarks.processes import ROOT


@pytest.fixture(scope="session")
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"needs {name}")

    return find


@pytest.fixture(scope="session")
def services(program):
    """As Compose itself reads the file, with no variable set."""
    done = subprocess.run(
        [program("docker-compose"), "config", "--format", "json"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="session")
def manifests(program):
    built = subprocess.check_output([program("kustomize"), "build", ROOT / "deploy/kubernetes"])
    return list(yaml.safe_load_all(built))


@pytest.fixture(scope="session")
def pods(manifests):
    return [
        each["spec"]["template"]["spec"] for each in manifests if "template" in each.get("spec", {})
    ]


@pytest.fixture(scope="session")
def stages():
    """Each stage of the Dockerfile, as its lines."""
    text = (ROOT / "deploy/image/Dockerfile").read_text().replace("\\\n", "")
    found = re.findall(r"^(FROM \S+ AS (\w+)\n.*?)(?=^FROM |\Z)", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"^[A-Z].*", body, re.MULTILINE) for body, name in found}
