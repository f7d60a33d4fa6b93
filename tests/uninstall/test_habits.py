"""One run removes an operator whatever its habits, and the last line is true."""

import pytest

from tests.support import build
from tests.support.cluster import wait_for
from tests.support.operators.habits import (
    acting,
    create_as,
    finalizes,
    keeps_making,
    may_delete,
    refuse_deleting,
)
from tests.support.operators.packages import FINALIZER, PASSWORD, Package
from tests.uninstall.marking import DELETE, KEEP, claim, owned_by

pytestmark = pytest.mark.controllers
HELD = {"finalizers": [FINALIZER]}
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@pytest.fixture
def widget(cluster, operators):
    """Its program is called widget, and may do anything."""
    package = Package("widget")
    package.objects = [
        obj for obj in package.objects if obj["kind"] != "ConfigMap" or obj["metadata"]["namespace"] != "olm"
    ]
    operators.install(package, controller=False)
    account = package.deployment["spec"]["template"]["spec"]["serviceAccountName"]
    labels = build.owned("widget.v1.0.0", package.namespace)
    cluster.add(
        build.role("widget-all", EVERYTHING, labels=labels),
        build.binding("widget-all", "widget-all", f"operators/{account}", labels=labels),
    )
    return package


@pytest.fixture
def uninstall(cli, operators):
    def run(*args, status=0, **options):
        result = cli("uninstall", "widget", *(args or DELETE), "--yes", "--timeout=20s", **options)
        assert result.returncode == status, result.text
        if status == 0 and KEEP[1] not in args:
            assert result.stdout.splitlines()[-1].endswith("nothing left.")
            assert not operators.left_of("widget")
        return result

    return run


def test_a_default_resource_that_comes_back_goes_after_the_operator(cluster, cli, widget, uninstall):
    default, users = widget.site("widget-default", spec={"size": 1}, **HELD), widget.thing("users", **HELD)
    made = [
        build.role("widget-made"),
        build.namespace("widget-made"),
        build.deployment("widget-made", "default", "widget-made"),
    ]
    cluster.add(users)
    with acting(
        cluster, widget, finalizes(users), finalizes(default), keeps_making("widget", default, *made)
    ):
        wait_for(lambda: cluster.client.get(made[-1]))
        cluster.client.patch(default, {"spec": {"note": "first"}})
        uninstall()
    assert not any(map(cluster.client.get, (default, *made)))
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert cluster.client.get(default)["spec"] == {"size": 1, "note": "first"}


def test_a_default_resource_that_admission_never_lets_go_stops_nothing(cluster, proxy, widget, uninstall):
    create_as(cluster.client, "widget", default := widget.site("widget-default", spec={"size": 1}))
    binding = refuse_deleting(cluster, default, "sites")
    # As a webhook goes with the operator, and the API server notices that a moment later.
    proxy.on(
        lambda _: cluster.remove(binding), "try", "sites", when=lambda _: not cluster.client.get(widget.csv)
    )
    uninstall(kubeconfig=proxy.kubeconfig)


def test_a_resource_that_admission_lets_go_last_takes_one_run(cluster, widget, uninstall):
    cluster.add(top := widget.thing("top"), site := widget.site("eu", **HELD))
    binding = refuse_deleting(cluster, top, "things", PASSWORD)

    def relent(client):
        if (live := client.get(site)) and live["metadata"].get("deletionTimestamp"):
            client.request("DELETE", client.path(binding))

    with acting(cluster, widget, relent, finalizes(site, only_if=lambda client: may_delete(client, top))):
        assert PASSWORD not in uninstall().text


def test_nothing_is_deleted_if_admission_refuses_every_resource(cluster, cli, widget, uninstall):
    cluster.add(thing := widget.thing("one"))
    refuse_deleting(cluster, thing, "things", PASSWORD)
    result = uninstall(status=1)
    assert "the ValidatingAdmissionPolicy never refuses to let Thing shop/one be deleted" in result.text
    assert (PASSWORD in result.text, cli.backups.exists()) == (False, False)


def test_a_resource_outlives_those_that_its_operand_finalizes(cluster, widget, uninstall):
    cluster.add(server := widget.thing("server"), site := widget.site("eu", **HELD))
    rules = [{"apiGroups": [widget.group], "resources": ["sites"], "verbs": ["update"]}]
    cluster.add(
        operand := build.deployment("server", "server", "shop", **owned_by(server)),
        build.account("server", "shop", **owned_by(server)),
    )
    for grant in (
        build.role("widget-server", rules),
        build.binding("widget-server", "widget-server", "shop/server"),
    ):
        create_as(cluster.client, "widget", grant)
    with acting(cluster, widget, finalizes(site, only_if=lambda client: client.get(operand))):
        uninstall()


def test_a_configmap_with_its_finalizer_goes_while_the_operator_runs(cluster, widget, uninstall):
    cluster.add(
        state := build.obj("v1", "ConfigMap", "state", widget.namespace, **owned_by(widget.csv), **HELD)
    )
    with acting(cluster, widget, finalizes(state)):
        uninstall()
    assert not cluster.client.get(state)


def test_what_is_left_or_went_unplanned_is_named(cluster, cli, widget, uninstall):
    bystander = build.obj("v1", "ConfigMap", "bystander", "shop")
    cluster.add(thing := widget.thing("one", **HELD), bystander)
    create_as(cluster.client, "widget", build.role("pinned", labels={"olm-gc/keep": "true"}))
    with acting(cluster, widget, finalizes(thing, deleting=[bystander])):
        result = uninstall(status=4)
    assert result.stdout.splitlines()[-1].endswith("1 more deleted outside the plan, 1 left.")
    assert "ClusterRole pinned. It is marked olm-gc/keep" in result.text
    assert "bystander" in cli("history", "configmap/shop/bystander").stdout


@pytest.mark.parametrize("change", ["labelled", "created"])
def test_each_batch_is_judged_again(cluster, proxy, widget, uninstall, change):
    things = [widget.thing(f"t{number:02}") for number in range(40)]
    cluster.add(*things)
    data = claim("data", "shop", **owned_by(things[-1]))
    if change == "labelled":
        cluster.add(data)

    def meddle(_):
        if change == "labelled":
            cluster.client.patch(data, {"metadata": {"labels": {"olm-gc/keep": "true"}}})
        else:
            cluster.add(data)

    proxy.on(meddle, "delete", "things", times=1)
    assert "PersistentVolumeClaim shop/data" in uninstall(status=1, kubeconfig=proxy.kubeconfig).stderr
    assert not any(cluster.client.get(obj)["metadata"].get("deletionTimestamp") for obj in (data, things[-1]))


def test_kept_operands_keep_their_rights_and_a_master_key_comes_back(cluster, cli, widget, uninstall):
    cluster.add(thing := widget.thing("one", widget.namespace))
    labels = build.owned("widget.v1.0.0", widget.namespace)
    rights = [
        build.account("agent", widget.namespace, **owned_by(widget.csv)),
        build.role("agent", labels=labels),
        build.binding("agent", "agent", "operators/agent", labels=labels),
    ]
    key = build.obj(
        "v1", "Secret", "master", widget.namespace, data={"key": "c2VjcmV0"}, **owned_by(widget.deployment)
    )
    cluster.add(*rights, key, build.deployment("agent", "agent", widget.namespace, **owned_by(thing)))
    uninstall(*KEEP)
    assert all(map(cluster.client.get, (*rights, widget.things, widget.sites)))
    assert not cluster.client.get(key)
    assert not any("c2VjcmV0" in path.read_text() for path in cli.backups.rglob("*.*"))
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert cluster.client.get(key)["data"] == {"key": "c2VjcmV0"}


def test_a_second_run_restores_what_was_there_before_the_first(cluster, cli, widget, uninstall):
    thing = widget.thing("db", **HELD) | {"spec": {"replicas": 3}, "status": {"leader": "db-0"}}
    cluster.add(thing)
    assert cli("uninstall", "widget", *DELETE, "--yes", "--timeout=1s").returncode == 1
    cluster.client.patch(thing, {"spec": {"replicas": 0}})
    with acting(cluster, widget, finalizes(thing)):
        uninstall()
    assert cli("restore", cli.backups, "--yes").returncode == 0
    restored = cluster.client.get(thing)
    assert (restored["spec"], restored["status"]) == ({"replicas": 3}, {"leader": "db-0"})


def test_resources_of_a_crd_that_a_finalizer_deletes_come_back(cluster, cli, widget, uninstall):
    create_as(cluster.client, "widget", queues := build.crd("Queue", "made.example.com"))
    orders = build.obj("made.example.com/v1", "Queue", "orders", "shop", spec={"size": 7})
    cluster.add(thing := widget.thing("one", **HELD), orders)
    with acting(cluster, widget, finalizes(thing, deleting=[queues])):
        uninstall()
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert cluster.client.get(orders)["spec"] == {"size": 7}


def test_an_abandoned_csv_goes_and_comes_back_with_its_rights(cluster, cli, widget, uninstall):
    cluster.remove(widget.subscription)
    wait_for(lambda: not cluster.client.get(widget.find("InstallPlan")))
    cli("uninstall", "widget", "--yes", "--include-likely")
    needed = (widget.csv, build.role("widget-all"), build.binding("widget-all", "widget-all"))
    assert not any(map(cluster.client.get, needed))
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert all(map(cluster.client.get, needed))


def test_a_kept_resource_keeps_what_was_made_but_no_dead_webhook(cluster, cli, widget):
    cluster.add(widget.thing("backup"), widget.site("eu"))
    agent, hook = build.deployment("agent", "default", "shop"), build.webhook("widget-made")
    hook["webhooks"][0]["clientConfig"]["service"] = {
        "namespace": "operators",
        "name": "widget-controller-service",
    }
    for obj in (agent, hook):
        create_as(cluster.client, "widget", obj)

    result = cli("uninstall", "widget", *DELETE, "--keep", "Thing", "--yes")
    assert result.returncode == 0, result.text
    assert (bool(cluster.client.get(agent)), bool(cluster.client.get(hook))) == (True, False)


def test_what_is_left_counts_in_every_run_until_it_is_put_right(cluster, widget, uninstall):
    cluster.add(
        users := build.obj("v1", "ConfigMap", "users", "shop", finalizers=["widget.example.com/protect"])
    )
    for _ in range(2):
        assert "ConfigMap shop/users" in uninstall(status=4).stdout
    cluster.client.patch(users, {"metadata": {"finalizers": None}})
    uninstall()


def test_suspects_count_as_left_after_the_purge_has_taken_their_evidence(cluster, widget, uninstall):
    cluster.remove(widget.subscription)
    wait_for(lambda: not cluster.client.get(widget.find("InstallPlan")))
    assert uninstall(status=4).stdout.splitlines()[-1].endswith("4 left.")


def test_what_the_kinds_option_spares_counts_as_left(widget, uninstall):
    assert "widget-metrics-reader" in uninstall(*DELETE, "--kinds=priorityclass", status=4).stdout


def test_what_users_wrote_in_place_of_kubernetes_comes_back_with_its_namespace(
    cluster, cli, proxy, widget, uninstall
):
    cluster.add(site := widget.site("eu"))
    tenant = build.namespace("tenant")
    tenant["metadata"] |= owned_by(site)
    cluster.add(tenant)
    addresses = {"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.7"]}]}
    endpoints = build.obj("discovery.k8s.io/v1", "EndpointSlice", "oracle", "tenant", **addresses)
    create_as(cluster.client, "kubectl-create", endpoints)
    cluster.add(account := build.account("default", "tenant", imagePullSecrets=[{"name": "registry"}]))

    uninstall()
    # As Kubernetes does as soon as the namespace is back.
    generated = build.account("default", "tenant")
    proxy.on(
        lambda _: cluster.add(generated), "create", "serviceaccounts", when=lambda r: r.namespace == "tenant"
    )
    cli("restore", cli.backups, "--yes", "--timeout=1s", kubeconfig=proxy.kubeconfig)
    assert cluster.client.get(account)["imagePullSecrets"] == [{"name": "registry"}]
    assert cluster.client.get(endpoints)["endpoints"][0]["addresses"] == ["192.0.2.7"]


def test_a_resource_that_went_with_its_owner_is_not_recorded_as_staying(cluster, cli, widget, uninstall):
    cluster.add(site := widget.site("eu"))
    cluster.add(widget.thing("owned", **owned_by(site)))
    uninstall()
    history = cli("history", "-o", "json").json
    assert [record["name"] for record in history["stayed"] if record["kind"] == "Thing"] == []
    assert [record["name"] for record in history["deletions"] if record["kind"] == "Thing"] == ["owned"]
