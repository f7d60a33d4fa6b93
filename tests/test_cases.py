"""Every recorded cluster gives its right answers: as a dump, live, as a snapshot, and under the worker."""

import pytest

from tests.support import build, cases
from tests.support.cluster import STATE

LEASE = build.obj("coordination.k8s.io/v1", "Lease", "olm-gc", STATE)
# Their orphans include a webhook or an APIService with nothing behind it, which comes back only on request.
BACKEND_GONE = (
    "apiservice-left-olm-down",
    "finalizer-removed",
    "namespace-deleted-olm-down",
    "v1-helm-orphan-deleted-then-deployment",
)


def verdicts(report):
    return {
        name: (entry["verdict"], entry["reason"], entry["risk"])
        for name, entry in cases.findings(report).items()
    }


@pytest.mark.parametrize("case", cases.ALL)
def test_a_dump_gives_the_right_answers(cli, case):
    cases.check_report(case, cli.report("--from-file", cases.dump(case)))


@pytest.mark.parametrize("case", cases.PURGED)
def test_a_purge_of_a_dump_selects_the_right_objects(cli, case):
    words = ("purge", "widget", "--dry-run", "--include-likely", "--grace=0s", "--output=json")
    cases.check_purge(case, cli(*words, "--from-file", cases.dump(case)).json)


@pytest.mark.parametrize("case", cases.LIVE)
def test_a_sweep_deletes_exactly_the_orphans_and_restore_brings_them_back(cluster, cli, case):
    cluster.load_case(case)
    before = cluster.names()
    report = cli.report()
    cases.check_report(case, report)
    from_snapshot = cli.report("--from-file", "-", stdin=cli("snapshot").stdout.encode())
    assert verdicts(from_snapshot) == verdicts(report)
    assert from_snapshot["complete"] == report["complete"]

    swept = cli.sweep()

    assert swept.returncode == (0 if report["complete"] else 3)
    assert (
        before - cluster.names() == set(cases.findings(swept.json, action="deleted")) == cases.orphans(report)
    )
    if cases.orphans(report):
        assert not cases.orphans(cli.report())
        restored = cli("restore", cli.backups, "--yes", *["--allow-wider"] * (case in BACKEND_GONE))
        assert restored.returncode == 0, restored.text
        assert cluster.names() == before


def tracked():
    """Killing the worker matters most where the answer needs its ledger, so the rest is for the soak."""
    for case in cases.TRACKED:
        answers = cases.expected(case)
        needs_ledger = set(answers["orphansWhenTracked"]) != set(answers["orphans"])
        yield pytest.param(case, False, id=f"{case}-throughout")
        yield pytest.param(case, True, id=f"{case}-killed", marks=() if needs_ledger else pytest.mark.soak)


@pytest.mark.parametrize(("case", "killed"), list(tracked()))
def test_the_worker_reaps_exactly_what_it_tracked(cluster, cli, case, killed):
    answers = cases.expected(case)
    wanted, either = set(answers["orphansWhenTracked"]), set(answers.get("either", ()))
    cluster.load_case(case, "before")
    # Grace bridges the states that the change passes through.
    options = ("--grace=0s", "--resync=1s") if killed else ("--grace=3s", "--resync=2s")
    worker = cli.worker(*options).leading()
    if killed:
        worker.kill()
        # Its successor waits out the Lease, which is not the point here.
        cluster.client.patch(LEASE, {"spec": {"leaseDurationSeconds": 1}})
    cluster.change(case)
    if killed:
        worker = cli.worker(*options).leading()
    recorded = set(map(cases.name_of, cases.objects(case)))
    collected = {name for name in recorded if name.partition("/")[0] in cases.COLLECTED}

    worker.until(lambda: not wanted & cluster.names())
    worker.passes()
    # What is in grace now would be deleted later.
    worker.until(lambda: not worker.metric("leftovers", reason="grace"))
    worker.passes(1)

    reaped = collected - cluster.names()
    assert reaped - either == wanted
    assert worker.metric("reaped_total") == len(reaped) == len(worker.events("deleted"))
    assert worker.stop() == 0
