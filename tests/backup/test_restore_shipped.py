"""The data in a bundle's ConfigMaps and Secrets comes back after OLM has written them."""

import time

import pytest

from olm_gc.backup import kept_data
from tests.backup.test_kept_data import KEY, call, copies, create, live, secret
from tests.backup.test_restore_whole import CSV, actions, install_csv, olm, set_status, uninstall
from tests.support import build
from tests.support.cluster import STATE, wait_for
from tests.support.operators.habits import create_as

BOXCUTTER = "olm.operatorframework.io/widget"
SHIPPED = {"level": "info", "dropped": "by the admin"}
EDITED = {"level": "debug", "mine": "edit"}


def write(client, manager, obj, data):
    client.request("PATCH", f"{client.path(obj)}?fieldManager={manager}", {"data": data})


class Bundle:
    """An operator that was uninstalled after an admin had edited its ConfigMap and filled in its Secret."""

    def __init__(self, cluster, cli, install, manager, **marks):
        self.cluster, self.cli, self.install = cluster, cli, install
        self.settings = build.obj("v1", "ConfigMap", "settings", "ops", data=SHIPPED, **marks)
        self.key = secret("key", data={}, **marks)
        self.objects = (self.settings, self.key)
        for obj in self.objects:
            create_as(cluster.client, manager, obj)
        write(cluster.client, "kubectl-edit", self.settings, EDITED | {"dropped": None})
        write(cluster.client, "kubectl-edit", self.key, {"key": KEY})
        call(cluster, kept_data.save_secrets, STATE, live(cluster, self.key), "widget", "one")
        self.backup = uninstall(cluster, cli, *install, *self.objects)

    def restore(self, *options):
        result = self.cli("restore", self.backup, "--yes", "-o", "json", *options)
        assert KEY not in result.text + "".join(path.read_text() for path in self.cli.backups.iterdir())
        return result

    def data(self, client=None):
        return [(client or self.cluster.client).get(obj).get("data") for obj in self.objects]

    def overwrite(self, client, csv=CSV):
        """As an InstallPlan does."""
        for obj in self.objects:
            owners = [obj["metadata"]["ownerReferences"][0] | {"name": csv, "uid": "new"}]
            metadata = {"name": obj["metadata"]["name"], "ownerReferences": owners}
            client.request("PUT", f"{client.path(obj)}?fieldManager=catalog", obj | {"metadata": metadata})


def under_v0(cluster, cli, approval):
    subscription, csv = build.subscription("widget", installed=CSV), build.csv(CSV)
    subscription["spec"]["installPlanApproval"] = approval
    cluster.load([*build.base(), subscription, csv])
    return Bundle(cluster, cli, [subscription, csv], "catalog", ownerReferences=[build.reference(csv)])


@pytest.fixture
def approved(cluster, cli):
    """The first restore has ended before the InstallPlan was approved."""
    bundle = under_v0(cluster, cli, "Manual")
    first = bundle.restore()
    assert (first.returncode, "A second restore is needed" in first.text) == (1, True)
    assert len(copies(cluster)) == 1
    install_csv(cluster.client, bundle.install[0])
    bundle.overwrite(cluster.client)
    return bundle


def test_data_is_put_back_at_once_each_time_that_olm_overwrites_it(cluster, cli):
    bundle = under_v0(cluster, cli, "Automatic")
    subscription = bundle.install[0]

    def overwrite(client):
        bundle.overwrite(client)
        wait_for(lambda: bundle.data(client) == [EDITED, {"key": KEY}])

    def act(client):
        plan = create(client, build.obj(build.V0, "InstallPlan", "install-x", "ops"))
        set_status(client, plan, {"phase": "Installing"})
        set_status(client, subscription, {"installPlanRef": {"namespace": "ops", "name": "install-x"}})
        install_csv(client, subscription)
        overwrite(client)
        set_status(client, plan, {"phase": "Complete"})
        time.sleep(1)
        overwrite(client)

    with olm(cluster, bundle.install[0], act):
        result = bundle.restore("--timeout=30s")
    assert result.returncode == 0, result.text
    assert (bundle.data(), len(copies(cluster))) == ([EDITED, {"key": KEY}], 1)


def test_a_second_restore_puts_it_back_and_a_third_changes_nothing(cluster, approved):
    assert "so its data is put back" in approved.restore("--dry-run").text
    assert approved.data() == [SHIPPED, None]
    result = approved.restore()
    assert (result.returncode, actions(result)["Secret/key"]) == (0, "restored")
    assert (approved.data(), len(copies(cluster))) == ([EDITED, {"key": KEY}], 1)

    write(cluster.client, "kubectl-edit", approved.settings, {"mine": None})
    assert approved.restore().returncode == 0
    assert approved.data() == [{"level": "debug"}, {"key": KEY}]


def test_what_someone_has_written_since_stays_and_the_copy_is_named(cluster, approved):
    write(cluster.client, "kubectl-edit", approved.settings, {"level": "warn"})
    write(cluster.client, "widget", approved.key, {"key": "bmV3"})
    result = approved.restore()
    assert approved.data() == [SHIPPED | {"level": "warn"}, {"key": "bmV3"}]
    warnings = {entry["name"]: "".join(entry["warnings"]) for entry in result.json["objects"]}
    assert str(approved.backup) in warnings["settings"]
    assert copies(cluster)[0]["metadata"]["name"] in warnings["key"]


def test_a_later_version_keeps_its_own_data(cluster, approved):
    approved.overwrite(cluster.client, "widget.v2.0.0")
    assert "differs from the saved copy" in approved.restore().text
    assert (approved.data(), len(copies(cluster))) == ([SHIPPED, None], 1)


def test_a_refusal_is_a_failure_and_keeps_the_copy(cluster, approved):
    cluster.client.patch(approved.key, {"immutable": True})
    result = approved.restore()
    assert (result.returncode, actions(result)["Secret/key"], len(copies(cluster))) == (1, "failed", 1)


def test_under_boxcutter_olm_creates_them_and_the_data_follows(cluster, cli):
    extension = build.extension("widget")
    cluster.load([*build.base(), *build.olm_v1(), extension])
    bundle = Bundle(cluster, cli, [extension], BOXCUTTER, labels={"olm.operatorframework.io/revision": "1"})
    first = bundle.restore("--timeout=1s")
    assert (first.returncode, "A second restore is needed" in first.text) == (1, True)
    assert not any(map(cluster.client.get, bundle.objects))

    for obj in bundle.objects:
        create_as(cluster.client, BOXCUTTER, obj)
    set_status(cluster.client, extension, {"conditions": [{"type": "Installed", "status": "True"}]})
    assert bundle.restore().returncode == 0
    assert (bundle.data(), len(copies(cluster))) == ([EDITED, {"key": KEY}], 1)
