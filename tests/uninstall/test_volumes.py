"""The data in volumes, with Kubernetes' own volume controllers."""

import tempfile
from pathlib import Path

import pytest

from tests.support import build
from tests.support.cluster import wait_for
from tests.support.operators.habits import acting, finalizes
from tests.support.operators.packages import FINALIZER, Package
from tests.uninstall.marking import DELETE, claim, owned_by

pytestmark = pytest.mark.controllers


@pytest.fixture
def widget(operators):
    package = Package("widget")
    operators.install(package, controller=False, controllers=("persistentvolume-binder", "pv-protection"))
    return package


@pytest.fixture
def bound(cluster, widget):
    """Makes a claim, and a volume that holds one file. The controller erases only paths under /tmp."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def make(name, **fields):
            (file := Path(folder, name, "rows")).parent.mkdir()
            file.write_text("data")
            data, shared = claim(name, "shop", **fields), {"storageClassName": name}
            data["spec"] |= shared
            spec = {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": str(file.parent)},
            }
            cluster.add(
                volume := build.obj(
                    "v1",
                    "PersistentVolume",
                    name,
                    spec=shared | spec | {"persistentVolumeReclaimPolicy": "Delete"},
                )
            )
            wait_for(lambda: phase(cluster, volume) == "Available")
            cluster.add(data)
            wait_for(lambda: phase(cluster, data) == "Bound")
            return data, volume, file

        yield make


def phase(cluster, obj):
    return cluster.client.get(obj)["status"]["phase"]


def policy(cluster, volume):
    return cluster.client.get(volume)["spec"]["persistentVolumeReclaimPolicy"]


def test_the_data_of_owned_claims_and_of_a_template_comes_back(cluster, cli, widget, bound):
    cluster.add(thing := widget.thing("one", finalizers=[FINALIZER]))
    cluster.add(
        build.obj(
            "apps/v1", "StatefulSet", "db", "shop", spec=build.deployment_spec("default"), **owned_by(thing)
        )
    )
    owned, finalized, survivor = bound("ledger", **owned_by(thing)), bound("data-db-0"), bound("data-db-1")

    with acting(cluster, widget, finalizes(thing, deleting=[finalized[0]])):
        result = cli("uninstall", "widget", *DELETE, "--yes")
    assert (
        result.returncode,
        "PersistentVolumeClaim shop/data-db-1. A StatefulSet had this claim" in result.text,
    ) == (
        4,
        True,
    ), result.text
    wait_for(lambda: {phase(cluster, volume) for _, volume, _ in (owned, finalized)} == {"Released"})
    assert [policy(cluster, volume) for _, volume, _ in (owned, finalized, survivor)] == [
        "Retain",
        "Retain",
        "Delete",
    ]
    for name in ("ledger", "data-db-0"):
        (record,) = cli("history", f"pvc/shop/{name}", "-o", "json").json["deletions"]
        assert record["outcome"] in ("deleted", "terminating")

    assert cli("restore", cli.backups, "--yes").returncode == 0
    for data, volume, file in (owned, finalized):
        assert (cluster.client.get(data)["spec"]["volumeName"], file.read_text()) == (
            volume["metadata"]["name"],
            "data",
        )
        assert (phase(cluster, volume), policy(cluster, volume)) == ("Bound", "Delete")


def test_undoing_a_stopped_uninstall_puts_the_policy_back_once_no_finalizer_is_at_work(
    cluster, cli, widget, bound
):
    cluster.add(stuck := widget.thing("stuck", finalizers=[FINALIZER]), site := widget.site("eu"))
    _, volume, _ = bound("ledger", **owned_by(site))
    assert cli("uninstall", "widget", *DELETE, "--yes", "--timeout=1s").returncode == 1
    for only in (["--only=pvc/shop/ledger"], []):
        assert "keeps the reclaim policy Retain" in cli("restore", cli.backups, "--yes", *only).text
    assert policy(cluster, volume) == "Retain"

    cluster.client.patch(stuck, {"metadata": {"finalizers": None}})
    assert "gets its old reclaim policy back" in cli("restore", cli.backups, "--yes", "--timeout=1s").text
    assert policy(cluster, volume) == "Delete"


def test_a_secret_that_is_rotated_after_a_stopped_uninstall_is_saved_again(cluster, cli, widget):
    cluster.add(stuck := widget.thing("stuck", finalizers=[FINALIZER]), site := widget.site("eu"))
    cluster.add(key := build.obj("v1", "Secret", "db", "shop", data={"key": "b2xk"}, **owned_by(site)))
    assert cli("uninstall", "widget", *DELETE, "--yes", "--timeout=1s").returncode == 1
    cluster.client.patch(stuck, {"metadata": {"finalizers": None}})
    cluster.client.patch(key, {"data": {"key": "bmV3"}})
    assert cli("uninstall", "widget", *DELETE, "--yes").returncode == 0

    result = cli("restore", cli.backups, "--yes", "--timeout=1s")
    saved = cluster.client.request("GET", "/api/v1/namespaces/olm-gc/secrets")["items"]
    (later,) = (copy for copy in saved if "key" in copy["data"])
    assert (cluster.client.get(key)["data"]["key"], later["data"]["key"]) == ("b2xk", "bmV3")
    assert later["metadata"]["name"] in result.text


def test_data_delete_saves_neither_volumes_nor_secrets(cluster, cli, widget, bound):
    cluster.add(thing := widget.thing("one"))
    cluster.add(build.obj("v1", "Secret", "ca", "shop", data={"key": "c2VjcmV0"}, **owned_by(thing)))
    _, volume, file = bound("ledger", **owned_by(thing))
    result = cli("uninstall", "widget", *DELETE, "--data", "delete", "--yes")
    assert result.returncode == 0, result.text
    assert "Cannot be brought back: the data in 1 volume (1Gi); 1 Secret" in result.text
    wait_for(lambda: not (cluster.client.get(volume) or file.exists()))
    assert not cluster.client.request("GET", "/api/v1/namespaces/olm-gc/secrets")["items"]


def test_a_claim_that_appears_while_a_finalizer_runs_keeps_its_data(cluster, cli, widget, bound):
    cluster.add(thing := widget.thing("one", finalizers=[FINALIZER]))
    process = cli.start("uninstall", "widget", *DELETE, "--yes", "--timeout=60s")
    wait_for(lambda: cluster.client.get(thing)["metadata"].get("deletionTimestamp"))
    _, volume, file = bound("last-backup", **owned_by(thing))
    wait_for(lambda: policy(cluster, volume) == "Retain")
    cluster.client.patch(thing, {"metadata": {"finalizers": None}})

    result = cli.finish(process)
    assert result.returncode == 0, result.text
    wait_for(lambda: phase(cluster, volume) == "Released")
    assert file.read_text() == "data"
    assert "last-backup" in cli("history", "pvc/shop/last-backup").stdout
