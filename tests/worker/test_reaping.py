"""The worker remembers, waits out grace, backs up and reaps."""

import secrets
import time

import pytest

from olm_gc.demo import loader
from olm_gc.model import kinds
from tests.support import build, cases
from tests.support.cluster import STATE

LEDGER = build.obj("v1", "ConfigMap", "olm-gc-ledger-0", STATE)


def test_a_deletion_leaves_an_audit_line_an_event_and_a_backup_that_restores(cluster, cli, install):
    worker = cli.worker(kubeconfig=cluster.restricted()).leading()
    assert {"olm_gc_reaped_total", "olm_gc_reap_failures_total", "olm_gc_leftovers"} <= {
        s.name for s in worker.samples()
    }
    operator = install()
    worker.until(lambda: worker.metric("tracked_objects") == 3)
    operator.uninstall()
    [event] = worker.until(lambda: cluster.list(kinds.EVENT, STATE))
    [backup] = cli("backups", "-o", "json").json["backups"]
    assert (operator.left, backup["objects"]) == (0, 3)
    assert event["message"].startswith("Reaped 3 objects of ClusterServiceVersion ops/op.v1.0.0")
    assert [(event["rule"], event["backup"]) for event in worker.events("deleted")] == [
        ("install-plan", backup["name"])
    ] * 3
    assert (
        worker.metric("reaped_total", rule="install-plan") == worker.metric("reap_delay_seconds_count") == 3
    )
    worker.until(lambda: worker.metric("tracked_objects") == worker.metric("leftovers") == 0)

    assert cli("restore", backup["name"], "--yes").returncode == 0
    worker.until(lambda: worker.metric("leftovers", reason="protected") == 3)
    assert operator.left == 3


def test_a_dry_worker_deletes_nothing_but_keeps_the_ledger_for_sweeps_and_successors(cluster, cli, install):
    operator, requests = install(), cluster.audit()
    dry = cli.worker("--dry-run").leading()
    operator.uninstall()
    dry.until(lambda: dry.metric("leftovers", verdict="orphan") == 3)
    assert dry.stop() == 0
    assert "delete" not in {request["verb"] for request in requests()}
    assert cases.orphans(cli.report()) == build.names(operator.objects)
    assert cases.orphans(cli.report("-f", "-", stdin=cli("snapshot").stdout.encode())) == build.names(
        operator.objects
    )
    cli.worker().until(lambda: not operator.left)


def test_an_idle_worker_sends_only_watches_and_its_lease_and_never_watches_workloads(cli, proxy, install):
    install()
    worker = cli.worker(kubeconfig=proxy.kubeconfig).leading()
    # Readiness comes before the first pass has ended, and before its result is stored.
    worker.until(lambda: cli("status", "-o", "json").json["lastPass"])
    renewed = len(proxy.sent("update", "leases"))
    worker.until(lambda: len(proxy.sent("update", "leases")) > renewed)
    watched, proxy.requests = proxy.sent("watch"), []
    worker.until(lambda: len(proxy.sent("update", "leases")) > 3)
    assert {request.resource for request in proxy.requests if request.verb != "watch"} == {"leases"}
    assert not {request.resource for request in watched} & {kind.plural for kind in kinds.WORKLOADS}
    assert {
        request.query["labelSelector"] for request in watched if request.resource == kinds.CSV.plural
    } == {"!olm.copiedFrom"}


def test_what_a_workload_holds_goes_soon_after_the_workload(cluster, cli, install):
    operator, user = install(), build.deployment("user", "op")
    cluster.add(user)
    worker = cli.worker().leading()
    operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", reason="in-use") == 3)
    cluster.remove(user)
    worker.until(lambda: not operator.left)


def test_grace_starts_over_when_the_owner_comes_back_however_briefly(cluster, cli, proxy, install):
    operator = install()
    worker = cli.worker("--grace=4s", kubeconfig=proxy.kubeconfig).leading()
    operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", reason="grace") == 3)
    time.sleep(1)
    cluster.add(operator.csv)
    last_seen = time.monotonic()
    cluster.remove(operator.csv)
    worker.until(lambda: not operator.left)
    assert proxy.sent("delete")[0].at >= last_seen + 4


def test_a_restart_neither_shortens_nor_forgets_grace(cluster, cli, install):
    def entries():
        return cluster.client.get(LEDGER)["data"]["entries"]

    operator = install()
    first = cli.worker("--grace=1h").leading()
    operator.uninstall()
    first.until(lambda: entries().count("since") == 3)
    stored = entries()
    first.kill()
    second = cli.worker("--grace=1h").leading()
    second.until(lambda: second.metric("leftovers", reason="grace") == 3)
    assert (entries(), operator.left) == (stored, 3)


@pytest.mark.parametrize("harm", ["lost", "garbled", "edited"])
def test_a_lost_or_damaged_ledger_means_a_warning_and_fewer_deletions(cluster, cli, install, harm):
    operator = install()
    cli.worker().leading().stop()
    if harm == "lost":
        cluster.remove(LEDGER)
    else:
        edited = cluster.client.get(LEDGER)["data"]["entries"].replace("op.v1", "xx.v1")
        cluster.client.patch(LEDGER, {"data": {"entries": edited if harm == "edited" else "{"}})
    operator.uninstall()
    assert "ledger" in cli.report()["warnings"][0]
    worker = cli.worker().leading()
    worker.until(lambda: worker.metric("leftovers", verdict="suspect") == 3)
    assert worker.events("ledger incomplete")
    assert operator.left == 3


def test_a_damaged_ledger_does_not_free_what_it_knew_to_be_shared(cluster, cli, install):
    operator, other = install(), build.csv("other.v1")
    sharing = build.install_plan("other.v1", operator.objects)
    cluster.add(other, sharing)
    cli.worker().leading().stop()
    cluster.remove(sharing)
    cluster.client.patch(LEDGER, {"data": {"entries": "{"}})
    cli.worker().leading().stop()
    operator.uninstall()
    worker = cli.worker().leading()
    worker.until(lambda: worker.metric("leftovers", reason="ledger-lost") == 3)
    assert (
        len(cases.findings(cli.report("-f", "-", stdin=cli("snapshot").stdout.encode()), verdict="suspect"))
        == 3
    )
    cluster.remove(other)
    worker.until(lambda: not operator.left)


def test_installs_are_learned_without_the_right_to_watch_plans(cluster, cli, install):
    worker = cli.worker("--resync=2s", kubeconfig=cluster.restricted(("watch", "installplans")))
    worker.until(lambda: worker.metric("last_success_timestamp_seconds"))
    install()
    worker.until(lambda: worker.metric("tracked_objects") == 3)


def test_an_unmarked_account_is_remembered_past_its_binding_and_a_restart(cluster, cli, install):
    account = build.account("old")
    cluster.add(account, build.binding("old", "view", "ops/old", labels=build.owned()))
    worker = cli.worker(kubeconfig=cluster.restricted(("delete", "serviceaccounts")))
    worker.until(lambda: worker.metric("reap_failures_total", reason="forbidden"))
    worker.stop()
    cli.worker().until(lambda: not cluster.client.get(account))


def test_an_object_too_large_to_back_up_stays_and_blocks_no_other_owner(cluster, cli, install):
    names = [secrets.token_urlsafe(1000) for _ in range(1100)]
    huge = build.role("huge", [build.READ_PODS[0] | {"resourceNames": names}], labels=build.owned("huge.v1"))
    cluster.add(huge, *build.grant("gone"))
    worker = cli.worker()
    worker.until(lambda: worker.metric("reaped_total") == 3)
    assert worker.metric("reap_failures_total", reason="backup")
    assert cluster.client.get(huge)


def test_a_workload_that_starts_during_the_backup_is_seen(cluster, cli, proxy, install):
    operator = install()
    worker = cli.worker(kubeconfig=proxy.kubeconfig).leading()
    proxy.on(lambda _: cluster.add(build.pod("late", "op")), "create", "configmaps", times=1)
    operator.uninstall()
    worker.until(lambda: worker.metric("leftovers", reason="in-use") == 3)
    assert {request.resource for request in proxy.sent("delete")} <= {"configmaps"}


def test_a_ledger_that_goes_while_the_worker_runs_is_written_again(cluster, cli, install):
    install()
    worker = cli.worker("--resync=1s").leading()
    stored = cluster.client.get(LEDGER)["data"]
    cluster.remove(LEDGER)
    assert worker.until(lambda: cluster.client.get(LEDGER))["data"] == stored


def test_the_worker_names_an_exclude_that_matches_nothing(cli, install):
    install()
    worker = cli.worker("--exclude=clusterrole/op", "--exclude=clusterrole/po")
    (warning,) = worker.until(lambda: worker.events("exclude matches nothing"))
    assert warning["exclude"] == "clusterrole/po"


def test_nothing_is_deleted_until_a_backup_can_be_written(cluster, cli, install):
    operator = install()
    worker = cli.worker(kubeconfig=cluster.restricted()).leading()
    cluster.restricted(("create", "configmaps"))
    operator.uninstall()
    worker.until(lambda: worker.metric("reap_failures_total", reason="backup"))
    assert operator.left == 3
    cluster.restricted()
    worker.until(lambda: not operator.left)


def test_old_backups_are_pruned(cli, install):
    operator = install()
    worker = cli.worker("--backup-retention=2s", "--resync=1s").leading()
    operator.uninstall()
    worker.until(lambda: not operator.left)
    worker.until(lambda: not cli("backups", "-o", "json").json["backups"])
    assert "olm-gc backups" in cli("restore", worker.events("deleted")[0]["backup"]).refusal(2)


def test_a_bundles_proof_outlives_its_catalog_and_broken_objects_are_counted(cluster, cli, install):
    shipped, csv = build.role("widget-reader", labels=build.MANAGED), build.csv("widget.v1.0.0")
    bundle = build.bundle("widget", [shipped])
    cluster.add(build.namespace("olm"), bundle, csv, shipped, build.webhook("dead"))
    worker = cli.worker().leading()
    worker.until(lambda: "shipments" in cluster.client.get(LEDGER)["data"]["entries"])
    labels = {"kind": "ValidatingWebhookConfiguration", "reason": "backend-gone"}
    assert (worker.metric("broken", **labels), worker.metric("leftovers")) == (1, 0)
    cluster.remove(bundle, csv)
    worker.until(lambda: worker.metric("reaped_total", rule="unpacked-bundle") == 1)


def test_the_ledger_remembers_a_packages_program_after_its_last_trace(cluster, cli, install):
    csv, subscription = (
        build.csv("gizmo.v1", account="gizmo"),
        build.subscription("gizmo", installed="gizmo.v1"),
    )
    (deployment,) = csv["spec"]["install"]["spec"]["deployments"]
    deployment["spec"]["template"]["spec"]["containers"][0]["command"] = ["/bin/gizmo-controller"]
    crd = build.package_crd("Gizmo", "gizmo")
    cluster.add(csv, subscription, crd)
    first = cli.worker(kubeconfig=cluster.restricted()).leading()
    first.until(lambda: "gizmo-controller" in cluster.client.get(LEDGER)["data"].get("programs", ""))
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles?fieldManager=gizmo-controller"
    cluster.client.request("POST", path, loader.creatable(build.role("operand"), {}))
    first.stop()
    cluster.remove(subscription, csv)
    cli.worker("--resync=1s").leading().passes()

    for report in (cli.report(), cli.report("-f", "-", stdin=cli("snapshot").stdout.encode())):
        (made,) = (entry for entry in report["remains"] if entry["name"] == "operand")
        assert (made["reason"], made["package"]) == ("operator-made", "gizmo")


def test_a_sweep_and_a_worker_that_race_count_each_deletion_once(cluster, cli, install):
    roles = [build.role(f"r{number}", labels=build.owned()) for number in range(40)]
    cluster.add(*roles)
    worker = cli.worker("--qps=4").leading()
    worker.until(lambda: worker.metric("reaped_total"))
    swept = cli.sweep("--qps=4").json["totals"]["deleted"]
    worker.until(lambda: not worker.metric("leftovers"))
    assert 0 < swept == len(roles) - worker.metric("reaped_total")
