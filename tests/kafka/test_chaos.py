import pytest

from benchmarks.chaos.run import run


@pytest.mark.timeout(900)
def test_every_fault_once_loses_nothing_and_changes_no_verdict(java, tmp_path):
    outcome = run(tmp_path, seed=0, clips=0, clips_per_second=25)
    assert outcome.audit.kept_the_promise, outcome.audit
    assert outcome.audit.refits
    assert outcome.faults.keys() == outcome.cluster.faults.keys()


def test_the_suite_fails_without_the_commit_discipline(java, tmp_path):
    faults = ["SIGTERM", "SIGTERM"]
    outcome = run(tmp_path, seed=0, clips=0, clips_per_second=25, faults=faults, disciplined=False)
    assert outcome.audit.lost
