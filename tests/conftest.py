import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

# As in a worker: BLAS rounds otherwise on several threads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

pytest_plugins = ["brokers"]

SHARED = Path(__file__).resolve().parents[2] / "shared"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    """No test sees the user's settings or models, or downloads from beyond loopback."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ODDEAR_")]:
            patch.delenv(name)
        patch.setenv("ODDEAR_MODEL_MIRROR", "http://127.0.0.1:9")
        patch.setenv("ODDEAR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party recordings and models beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the recordings in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def oddear():
    """Runs the command as a user would; fails the test on a traceback or an unexpected status."""

    def run(*arguments, status=0, env=None, **options):
        done = subprocess.run(
            [sys.executable, "-m", "oddear", *map(str, arguments)],
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and SHARED.is_dir():
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report
