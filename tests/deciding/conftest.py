import pytest

from benchmarks.deciding_rig import Studio


@pytest.fixture(scope="session")
def studio(shared):
    return Studio(shared / "audio")
