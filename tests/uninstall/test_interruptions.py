"""Killed or failed at any point and run again, an uninstall ends in the same state."""

import pytest

from tests.faults.faults import FAULTS, matrix, once_carried_out
from tests.support import build
from tests.support.cluster import wait_for
from tests.support.operators.packages import HOLD, PASSWORD, Package

pytestmark = pytest.mark.controllers

FLAGS = ("--operands", "delete", "--with-dependencies", "--include-likely", "--yes")
IMPATIENT = ("--request-timeout", "1s", "--timeout", "3s")
# The requests that each step rests on.
TARGETS = {
    f"{verb}-{resource}": (verb, resource)
    for verb, resource in (
        ("list", "things"),
        ("list", "subscriptions"),
        ("create", "selfsubjectaccessreviews"),
        ("delete", "things"),
        ("watch", "things"),
        ("delete", "subscriptions"),
        ("delete", "clusterserviceversions"),
        ("delete", "clusterroles"),
        ("delete", "customresourcedefinitions"),
    )
}


def finish(cluster, cli, operators, package, made, *along):
    result = cli("uninstall", package.name, *FLAGS)
    assert result.returncode == 0, result.text
    installer = build.names(obj for obj in package.objects if obj["metadata"]["name"].endswith("-installer"))

    def left():
        return {name for gone in (package, *along) for name in operators.left_of(gone.name)} - installer

    wait_for(lambda: not (left() or any(map(cluster.client.get, made))), 10, left)


def kill_after_deleting(cli, proxy, package, resource):
    proxy.lift()
    process = cli.start("uninstall", package.name, *FLAGS, kubeconfig=proxy.kubeconfig)
    # Deletions run in parallel, so the hook may fire again after the next run has begun.
    proxy.on(once_carried_out(lambda exchange: (process.kill(), exchange.reset())), "delete", resource)
    assert cli.finish(process).returncode == -9


@pytest.mark.parametrize(
    ("recording", "steps"),
    [
        ("v0", ["things", "clusterserviceversions"]),
        pytest.param("v0", ["subscriptions", "clusterroles"], marks=pytest.mark.soak),
        pytest.param("v0", ["sites", "customresourcedefinitions", "operators"], marks=pytest.mark.soak),
        pytest.param("helm", ["things", "clusterextensions"], marks=pytest.mark.soak),
        pytest.param("boxcutter", ["sites", "clusterextensions"], marks=pytest.mark.soak),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_kill_after_each_step(cluster, cli, proxy, operators, recording, steps):
    packages = [
        Package(f"app{letter}", recording=recording) for letter, _ in zip("wxyz", steps, strict=False)
    ]
    needs = {
        package: [Package(package.name.replace("app", "lib")).as_dependency()] if recording == "v0" else []
        for package in packages
    }
    for package in packages if recording == "v0" else ():
        package.requires(*needs[package])
    operators.install(*packages, *(lib for libs in needs.values() for lib in libs), recordings=[recording])

    for package, resource in zip(packages, steps, strict=True):
        made = operators.create(package.thing("one"), package.thing("two"), package.site("eu"))
        kill_after_deleting(cli, proxy, package, resource)
        finish(cluster, cli, operators, package, made, *needs[package])


@pytest.mark.parametrize(("target", "faults"), matrix(TARGETS, seed=20, quick=2))
def test_a_fault_that_lasts(cluster, cli, proxy, operators, target, faults):
    widget = Package("widget")
    operators.install(widget)
    thing = widget.thing("one", annotations={HOLD: ""} if target[0] == "watch" else {})
    made = operators.create(thing)

    for fault in faults:
        proxy.lift()
        hit = proxy.on(FAULTS[fault], *target)
        result = cli("uninstall", "widget", *FLAGS, *IMPATIENT, kubeconfig=proxy.kubeconfig)
        assert (fault, result.returncode, bool(hit)) == (fault, 1, True), result.text
        assert PASSWORD not in result.text
        if target[1] != "customresourcedefinitions" and cluster.client.get(thing):
            assert cluster.client.get(widget.subscription)
            assert cluster.client.get(widget.csv)

    if target[0] == "watch":
        cluster.client.patch(thing, {"metadata": {"annotations": {HOLD: None}}})
    finish(cluster, cli, operators, widget, made)


@pytest.mark.parametrize(
    "fault", [f if f == "reset" else pytest.param(f, marks=pytest.mark.soak) for f in FAULTS]
)
def test_deletions_whose_answers_are_lost(cluster, cli, proxy, operators, fault):
    widget = Package("widget")
    operators.install(widget)
    made = operators.create(widget.thing("one"), widget.site("eu"))
    for resource in (
        "things",
        "sites",
        "subscriptions",
        "clusterserviceversions",
        "customresourcedefinitions",
    ):
        proxy.on(once_carried_out(FAULTS[fault]), "delete", resource, times=1)

    cli("uninstall", "widget", *FLAGS, *IMPATIENT, kubeconfig=proxy.kubeconfig)

    assert proxy.sent("delete", "things")
    finish(cluster, cli, operators, widget, made)
    # With nothing left to do, it still ends well.
    finish(cluster, cli, operators, widget, made)


def test_data_that_appears_during_a_wait_stops_it(cluster, cli, operators):
    widget = Package("widget")
    operators.install(widget)
    thing, site = widget.thing("one", annotations={HOLD: ""}), widget.site("eu")
    operators.create(thing, site)
    process = cli.start("uninstall", "widget", *FLAGS)
    wait_for(lambda: cluster.client.get(thing)["metadata"].get("deletionTimestamp"))
    secret = build.obj("v1", "Secret", "late", "shop", ownerReferences=[build.reference(site)])
    cluster.add(secret)
    cluster.client.patch(thing, {"metadata": {"annotations": {HOLD: None}}})

    result = cli.finish(process)

    assert (result.returncode, "Secret shop/late has appeared" in result.text) == (1, True)
    assert all(map(cluster.client.get, (secret, site, widget.csv)))
