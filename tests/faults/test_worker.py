"""The worker while one kind of request keeps failing, and once it works again."""

import uuid
from contextlib import suppress

import pytest

from tests.faults import targets
from tests.faults.faults import matrix
from tests.faults.stage import LIVE
from tests.support import build

OPTIONS = ("--request-timeout=2s", "--resync=2s", "--breaker-vanish-fraction=1")
AT_WORK = {
    "discovery": targets.DISCOVERY,
    "owners": targets.OWNERS,
    "later-page": targets.LATER_PAGE,
    "workloads": targets.WORKLOADS,
    "bindings": targets.BINDINGS,
    "collected": targets.COLLECTED,
    "last-check": targets.LAST_CHECK,
    "delete": targets.DELETE,
    "delete-answer": targets.DELETE_ANSWER,
    "watch": targets.WATCH,
    "lease": targets.LEASE_WRITE,
    "ledger": targets.LEDGER_WRITE,
    "breaker": targets.BREAKER_WRITE,
    "backup": targets.BACKUP_WRITE,
    "event": targets.EVENT_WRITE,
}
AT_START = {
    "discovery": targets.DISCOVERY,
    "owners": targets.OWNERS,
    "ledger": targets.LEDGER_READ,
    "lease": targets.LEASE,
}
WRITES = ("lease", "ledger", "breaker", "backup")


def start(stage):
    return stage.cli.worker(*OPTIONS, kubeconfig=stage.proxy.kubeconfig)


def unready_over(worker, word):
    status, text = worker.get("/readyz")
    return status == 503 and word in text


def sign_of(worker, target):
    """A function that tells whether the worker has shown this failure since now."""

    def failures(**labels):
        return worker.metric("reap_failures_total", **labels)

    if target is targets.LEASE_WRITE:
        return lambda: not worker.metric("leader")
    if target in (targets.LEDGER_WRITE, targets.WATCH):
        return lambda: unready_over(worker, target.resource)
    counters = {
        targets.BACKUP_WRITE: lambda: failures(reason="backup"),
        targets.DELETE: failures,
        targets.DELETE_ANSWER: lambda: failures() + worker.metric("reaped_total"),
        targets.EVENT_WRITE: lambda: len(worker.events("cannot record an Event")),
    }
    count = counters.get(target, lambda: failures(reason="unverified"))
    before = count()
    judging = target.verb in ("get", "list") and target is not targets.LAST_CHECK
    return lambda: count() > before or (judging and not worker.metric("complete"))


def provoke(stage, target):
    """Bring about the request, where an uninstall alone would not."""
    if target.verb in ("list", "watch") and target is not targets.LAST_CHECK:
        for watch in stage.proxy.watches:
            if watch.call.resource == target.resource:
                with suppress(OSError, ValueError):
                    watch.reset()
    elif target.when is targets.LEDGER_WRITE.when:
        shipped = build.role(f"shipped-{uuid.uuid4()}", labels=build.MANAGED)
        plan = build.install_plan(LIVE, [shipped])
        stage.cluster.remove(plan)
        stage.cluster.add(shipped, plan)


def check_recovery(stage, worker):
    worker.until(lambda: stage.clean)
    worker.leading().until(lambda: worker.metric("complete"))
    worker.until(lambda: not worker.metric("permission_missing"))
    stage.check_safety()


def uninstall_under(stage, worker, target, fault):
    csv, shown = stage.install(), sign_of(worker, target)
    with stage.failing(target, fault) as struck:
        provoke(stage, target)
        if target is targets.LEASE_WRITE:
            # Until its deadline, a leader may rightly go on.
            worker.until(shown)
            struck.clear()
        stage.cluster.remove(csv)
        if (target, fault) == (targets.WATCH, "410"):
            # That is routine, and is met by listing again.
            worker.until(lambda: struck and stage.clean)
        else:
            worker.until(lambda: struck and shown())
        assert fault != "403" or worker.until(lambda: worker.metric("api_requests_total", code="403"))
        assert not (target.essential and stage.deleted)
        assert worker.get("/healthz")[0] == 200


@pytest.mark.parametrize(("target", "faults"), matrix(AT_WORK, seed=5, quick=3))
def test_the_worker_shows_a_failure_and_reaps_once_it_ends(stage, subtests, target, faults):
    worker = start(stage)
    check_recovery(stage, worker)
    for fault in faults:
        with subtests.test(fault):
            uninstall_under(stage, worker, target, fault)
            check_recovery(stage, worker)
    assert worker.stop() == 0


@pytest.mark.parametrize(("target", "faults"), matrix(AT_START, seed=6, quick=1))
def test_a_worker_that_starts_under_a_fault_is_not_ready_until_it_ends(stage, subtests, target, faults):
    def start_under(fault):
        stage.add_orphans()
        with stage.failing(target, fault) as struck:
            worker = start(stage)
            word = "ease" if target is targets.LEASE else target.resource
            worker.until(lambda: struck and unready_over(worker, word))
            # A leader has had its chance to do harm once it has judged.
            worker.until(lambda: target is targets.LEASE or worker.events("pass incomplete"))
            assert not worker.metric("complete")
            assert not (target.essential and stage.deleted)
        check_recovery(stage, worker)
        assert worker.stop() == 0

    for fault in faults:
        with subtests.test(fault):
            try:
                start_under(fault)
            finally:
                stage.cli.close()


@pytest.mark.soak
@pytest.mark.parametrize("write", WRITES)
def test_a_write_whose_answer_is_lost_does_not_wedge_the_worker(stage, write):
    worker = start(stage).leading()
    target = AT_WORK[write]._replace(carried_out=True)
    # Twice, since the HTTP library repeats some requests by itself.
    with stage.failing(target, "reset", times=2) as struck:
        provoke(stage, target)
        stage.add_orphans()
        worker.until(lambda: struck)
        check_recovery(stage, worker)

    assert worker.metric("reaped_total") == len(stage.leftovers)
    assert worker.stop() == 0
