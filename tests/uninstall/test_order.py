"""Nothing goes while something that is being finalized may need it, and the operator goes last."""

import pytest

from tests.support import build
from tests.support.cluster import wait_for
from tests.support.operators.packages import FINALIZER, Package
from tests.uninstall.marking import DELETE, claim, owned_by

pytestmark = pytest.mark.controllers
HELD = {"finalizers": [FINALIZER]}


@pytest.fixture
def widget(operators):
    """Its operator is up and finalizes nothing, so that each test does that itself."""
    package = Package("widget")
    operators.install(package, controller=False)
    return package


@pytest.fixture
def stops_at(cluster, cli, widget):
    def stopped(name, **options):
        result = cli("uninstall", "widget", *DELETE, "--yes", "--timeout=5s", **options)
        assert result.returncode == 1
        assert name in result.stderr.splitlines()[-1]
        assert all(map(cluster.client.get, (widget.subscription, widget.csv)))

    return stopped


def finalize(cluster, obj):
    wait_for(lambda: cluster.client.get(obj)["metadata"].get("deletionTimestamp"))
    cluster.client.patch(obj, {"metadata": {"finalizers": None}})


def test_the_operator_stays_until_what_the_resources_own_is_gone(cluster, widget, stops_at):
    cluster.add(thing := widget.thing("one"))
    cluster.add(claim("data", "shop", **owned_by(thing), **HELD))

    # The second run finds no resource left, and must wait all the same.
    for _ in range(2):
        stops_at("PersistentVolumeClaim shop/data")


def test_what_cannot_be_listed_is_not_taken_for_gone(cluster, proxy, widget, stops_at):
    cluster.add(thing := widget.thing("one"))
    cluster.add(build.obj("v1", "Secret", "key", "shop", **owned_by(thing)))

    def refuse(**when):
        proxy.lift()
        proxy.on(lambda exchange: exchange.status(403), "list", "secrets", **when)

    def searched(call):
        return not call.namespace and "fieldSelector" not in call.query

    refuse(times=1, when=lambda call: searched(call) and bool(proxy.sent("delete", "things")))
    stops_at("no longer a right to list secrets", kubeconfig=proxy.kubeconfig)
    refuse(when=searched)
    stops_at("may not list secrets", kubeconfig=proxy.kubeconfig)


def test_the_operator_stays_for_what_is_in_an_owned_namespace(cluster, widget, stops_at):
    cluster.add(site := widget.site("eu"))
    cluster.add(build.obj("v1", "Namespace", "acme", **owned_by(site)), claim("data", "acme", **HELD))

    for _ in range(2):
        stops_at("PersistentVolumeClaim acme/data")


def test_the_operator_stays_for_what_a_finalizer_deleted_or_the_plan_never_saw(
    cluster, cli, widget, stops_at
):
    thing = widget.thing("one", **HELD)
    sdk = {
        "operator-sdk/primary-resource": "shop/one",
        "operator-sdk/primary-resource-type": f"Thing.{widget.group}",
    }
    cluster.add(thing, far := claim("far", "default", annotations=sdk, **HELD))
    process = cli.start("uninstall", "widget", *DELETE, "--yes", "--timeout=10s")
    wait_for(lambda: cluster.client.get(thing)["metadata"].get("deletionTimestamp"))
    cluster.add(late := build.obj("v1", "ConfigMap", "late", "shop", **owned_by(thing), **HELD))
    cluster.client.request("DELETE", cluster.client.path(far))
    finalize(cluster, thing)

    assert "shop/late is kept by the finalizer" in cli.finish(process).stderr.splitlines()[-1]
    finalize(cluster, late)
    stops_at("PersistentVolumeClaim default/far")


def test_what_a_finalizer_released_is_not_waited_for(cluster, cli, widget):
    cluster.add(thing := widget.thing("one", **HELD))
    cluster.add(data := claim("data", "shop", **owned_by(thing)))
    cluster.add(index := build.obj("v1", "ConfigMap", "index", "shop", **owned_by(data)))
    process = cli.start("uninstall", "widget", *DELETE, "--yes", "--timeout=30s")
    wait_for(lambda: cluster.client.get(thing)["metadata"].get("deletionTimestamp"))
    cluster.client.patch(data, {"metadata": {"ownerReferences": None}})
    finalize(cluster, thing)

    result = cli.finish(process)

    assert result.returncode == 0, result.text
    assert all(map(cluster.client.get, (data, index)))


@pytest.mark.parametrize("controller", [True, False])
def test_a_resource_stays_until_its_owner_is_finalized(cluster, cli, proxy, widget, stops_at, controller):
    cluster.add(site := widget.site("eu", **HELD), free := widget.thing("free"))
    cluster.add(
        child := widget.thing("child", ownerReferences=[build.reference(site, controller=controller)])
    )

    stops_at("Site eu", kubeconfig=proxy.kubeconfig)

    assert [request.name for request in proxy.sent("delete")] == ["free", "eu"]
    assert cluster.client.get(child)
    assert not cluster.client.get(free)
    finalize(cluster, site)
    result = cli("uninstall", "widget", *DELETE, "--yes")
    assert result.returncode == 0, result.text
    assert cli("restore", cli.backups, "--yes").returncode == 0
    assert all(map(cluster.client.get, (site, child, free)))


def test_a_services_endpoints_do_not_keep_the_operator_object(cluster, cli, operators, widget):
    endpoints = build.obj("v1", "Endpoints", "widget-controller-service", widget.namespace)
    copied = wait_for(lambda: cluster.client.get(endpoints))["metadata"]["labels"]
    assert "operators.coreos.com/widget.operators" in copied

    result = cli("uninstall", "widget", "--yes")

    assert result.returncode == 0, result.text
    assert "Operator/widget.operators" not in operators.left_of("widget")
