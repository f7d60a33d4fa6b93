"""A sweep while one kind of request keeps failing."""

import pytest

from tests.faults import targets
from tests.faults.faults import matrix
from tests.support import cases

READS = {
    "discovery": targets.DISCOVERY,
    "owners": targets.OWNERS,
    "later-page": targets.LATER_PAGE,
    "workloads": targets.WORKLOADS,
    "bindings": targets.BINDINGS,
    "collected": targets.COLLECTED,
    "ledger": targets.LEDGER_READ,
}
DELETING = {
    "last-check": targets.LAST_CHECK,
    "delete": targets.DELETE,
    "delete-answer": targets.DELETE_ANSWER,
}


def sweep(stage, fault=None):
    patience = ["--request-timeout=2s"] if fault == "silence" else []
    return stage.cli.sweep(*patience, kubeconfig=stage.proxy.kubeconfig)


def sweep_under(stage, target, fault, **options):
    """Sweep fresh orphans, and check the promises that hold whatever failed."""
    if stage.deleted:
        check_recovery(stage)
    if not stage.leftovers or stage.clean:
        stage.add_orphans()
    stage.proxy.requests.clear()
    with stage.failing(target, fault, **options) as struck:
        result = sweep(stage, fault)
    assert struck
    stage.check_safety()
    assert not (target.essential and stage.deleted)
    if result.stdout:
        said = set(cases.findings(result.json, action="deleted"))
        assert said <= stage.deleted <= said | set(cases.findings(result.json, action="failed"))
    return result


def check_recovery(stage):
    """A sweep keeps no state, so this is needed once for each state in which faults leave the cluster."""
    if not stage.clean:
        result = sweep(stage)
        assert result.returncode == 0, result.text
        assert stage.clean


def check_names_the_gap(result, target):
    assert result.returncode == 3, result.text
    assert not result.json["complete"]
    assert target.resource in {problem["resource"] for problem in result.json["problems"]}


@pytest.mark.parametrize(("target", "faults"), matrix(READS, seed=1, quick=2))
def test_a_failed_read_keeps_what_it_hides_and_is_reported(stage, subtests, target, faults):
    for fault in faults:
        with subtests.test(fault):
            result = sweep_under(stage, target, fault)
            if target is targets.DISCOVERY and fault in ("401", "silence"):
                assert stage.proxy.url in result.refusal(1)
            else:
                check_names_the_gap(result, target)
    check_recovery(stage)


# The ledger has no say on fully labelled orphans.
@pytest.mark.parametrize(
    ("target", "faults"), matrix({k: v for k, v in READS.items() if k != "ledger"}, seed=2, quick=2)
)
def test_a_read_that_fails_only_when_checking_again_is_reported(stage, subtests, target, faults):
    def scanned(_):
        return bool(stage.proxy.sent("get", "namespaces"))

    for fault in faults:
        with subtests.test(fault):
            check_names_the_gap(sweep_under(stage, target, fault, when=scanned), target)
    check_recovery(stage)


@pytest.mark.parametrize(("target", "faults"), matrix(DELETING, seed=3, quick=3))
def test_a_failure_while_deleting_is_reported_as_it_happened(stage, subtests, target, faults):
    for fault in faults:
        with subtests.test(fault):
            result = sweep_under(stage, target, fault)
            failed = cases.findings(result.json, action="failed")
            if target is targets.LAST_CHECK:
                check_names_the_gap(result, target)
            elif target is targets.DELETE:
                assert result.returncode == 1
                assert failed
            else:
                assert result.returncode == (0 if stage.clean and not failed else 1), result.text
            assert all(entry["note"] for entry in failed.values())
    check_recovery(stage)


@pytest.mark.parametrize(("target", "faults"), matrix({"identity": targets.IDENTITY}, seed=4, quick=0))
def test_a_cluster_that_cannot_be_identified_is_swept_with_a_warning(stage, subtests, target, faults):
    for fault in faults:
        with subtests.test(fault):
            result = sweep_under(stage, target, fault)
            assert (result.returncode, stage.clean) == (0, True)
            assert "cannot serve as a plan" in " ".join(result.json["warnings"])


@pytest.mark.parametrize(
    ("target", "fault"),
    [(targets.LATER_PAGE, "410"), (targets.OWNERS, "429"), (targets.DELETE, "429")],
    ids=["expired-page", "busy-list", "busy-delete"],
)
def test_a_passing_fault_is_waited_out(stage, target, fault):
    stage.add_orphans()
    with stage.failing(target, fault, times=1) as struck:
        result = sweep(stage)

    assert (result.returncode, stage.clean) == (0, True), result.text
    (first,) = struck
    again = next(request for request in stage.proxy.sent(first.verb, first.resource) if request.at > first.at)
    assert "continue" not in again.query
    assert fault != "429" or again.at - first.at >= 1, "Retry-After was not honoured"
