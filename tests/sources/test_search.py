"""What only a search of all kinds shows, on a real server."""

import pytest

from olm_gc.demo import loader
from tests.support import build, cases, unpack
from tests.support.cluster import wait_for

CRD = build.package_crd("Widget", "widget")
WIDGET = build.obj("widget.example.com/v1", "Widget", "main", "ops")


def test_operators_lists_what_a_routine_sweep_does_not_read(cluster, cli):
    waiting = {"finalizers": ["widget.example.com/guard"], "deletionTimestamp": build.CREATED}
    sdk = {
        "operator-sdk/primary-resource": "ops/main",
        "operator-sdk/primary-resource-type": "Widget.widget.example.com",
    }
    taints = [{"key": "widget.example.com/busy", "effect": "NoSchedule"}]
    left = [
        build.obj("v1", "Secret", "login", "ops", stringData={"password": "hunter2"}, **waiting),
        build.obj("v1", "ConfigMap", "a-first", "ops"),
        build.obj("v1", "ConfigMap", "settings", "ops", annotations=sdk),
        build.obj("v1", "Node", "n", spec={"taints": taints}),
    ]
    cluster.load([*build.base(), CRD, WIDGET, *left])
    result = cli("operators", "widget", "-o", "json")
    assert {cases.name_of(entry): entry["reason"] for entry in cases.entries(result.json)} == {
        cases.name_of(CRD): "crd-left",
        "Widget/ops/main": "resource-left",
        "Secret/ops/login": "stuck-on-finalizer",
        "ConfigMap/ops/settings": "operand-left",
        "Node/n": "node-marked",
    }
    assert "hunter2" not in result.stdout

    requests = cluster.audit()
    assert [entry["reason"] for entry in cases.entries(cli.report(kubeconfig=cluster.restricted()))] == [
        "crd-left"
    ]
    assert "nodes" not in {request.get("objectRef", {}).get("resource") for request in requests()}


@pytest.mark.controllers
def test_what_serves_only_the_operators_account_goes_with_include_likely(cluster, cli):
    agent = build.account("agent", ownerReferences=[build.reference(WIDGET)])
    grant = [build.role("agent"), build.binding("agent", "agent", "ops/agent")]
    cluster.load([*build.base(), CRD, WIDGET])
    for obj in (agent, *grant):
        path = cluster.client.path(obj, named=False)
        body = loader.creatable(obj, cluster.uids) | {"automountServiceAccountToken": False}
        cluster.client.request("POST", f"{path}?fieldManager=manager", body)
    cluster.start_controllers()

    purge = ("purge", "widget", "--grace=0s", "-o", "json")
    assert cases.to_delete(cli(*purge, "--dry-run").json).isdisjoint(build.names(grant))
    result = cli(*purge, "--yes", "--include-likely")
    assert set(cases.findings(result.json, "remains", action="deleted")) == build.names([agent, *grant])


@pytest.mark.controllers
def test_a_purge_deletes_a_failed_unpack_with_its_rbac(cluster, cli):
    empty = unpack.empty_config_map()
    job, rbac = unpack.job(empty), unpack.rbac(empty)
    cluster.load([*build.base("olm"), empty, job, *rbac])
    unpack.fail(cluster, job)
    cluster.start_controllers()

    result = cli("purge", "widget", "--yes", "--grace=0s", "-o", "json")

    assert result.returncode == 0, result.stderr
    assert set(cases.findings(result.json, "broken", action="deleted")) == build.names([job, empty])
    wait_for(lambda: not any(map(cluster.client.get, (job, empty, *rbac))))
    saved = "".join(path.read_text() for path in cli.backups.rglob("*.yaml"))
    assert all(f"kind: {obj['kind']}\n" in saved for obj in (job, empty, *rbac))
