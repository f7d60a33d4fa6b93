"""An uninstall comes back as it was: in order, with status and owners, and with its operator."""

import json
import threading
from contextlib import closing, contextmanager

import pytest

from olm_gc.backup import file_store, kept_data
from olm_gc.judge.marks import KEEP
from tests.backup.saving import saved
from tests.backup.test_kept_data import call, create, live, secret
from tests.backup.test_restore import owner_uids, uid_of
from tests.support import build
from tests.support.cluster import STATE, wait_for

GROUP = "widget.example.com"
CSV = "widget.v1.0.0"


def uninstall(cluster, cli, *objects, by_olm=(), by_operator=()):
    groups = (("", objects), ("OLM", by_olm), ("operator", by_operator))
    copies = [
        saved(cluster.client.get(o), uninstall="one", remade_by=who) for who, own in groups for o in own
    ]
    backup = file_store.write(cli.backups, copies, "")
    cluster.remove(*by_operator, *by_olm, *reversed(objects))
    return backup


def widget(name="db", **fields):
    return build.obj(f"{GROUP}/v1", "Widget", name, "ops", **fields)


def set_status(client, obj, status):
    """The stand-ins for OLM's CRDs have no status subresource."""
    subresource = "/status" if obj["kind"] == "Widget" else ""
    client.request("PATCH", client.path(obj) + subresource, {"status": status})


@contextmanager
def olm(cluster, install, act):
    """Calls `act` with a client of its own once the install exists."""
    stopping = threading.Event()

    def run():
        with closing(cluster.plane.client()) as client:
            if wait_for(lambda: stopping.is_set() or client.get(install)) is not True:
                act(client)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def install_csv(client, subscription):
    set_status(client, create(client, build.csv(CSV)), {"phase": "Succeeded"})
    set_status(client, subscription, {"installedCSV": CSV})


def actions(result):
    return {f"{entry['kind']}/{entry['name']}": entry["action"] for entry in result.json["objects"]}


def test_data_and_status_come_before_the_operator_and_references_to_what_is_remade_after(cluster, cli):
    crd = build.crd("Widget", GROUP)
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    subscription, csv = build.subscription("widget", installed=CSV), build.csv(CSV)
    deployment, role, operand = build.deployment("operator", "op"), build.role("op"), build.service("db")
    key = secret("key", ownerReferences=[build.reference(deployment)])
    resource, home = widget(spec={"replicas": 3}), build.namespace("home")
    notes = build.obj("v1", "ConfigMap", "notes", "home", data={"a": "b"})
    job = build.obj("batch/v1", "Job", "once", "ops", spec={"template": {"spec": build.pod_spec("op")}})
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    left = build.role("users")
    objects = [crd, home, subscription, csv, resource, key, notes, job, left]
    cluster.load([*build.base(), deployment, role, operand, *objects])
    set_status(cluster.client, resource, {"clusterId": "abc", "observedGeneration": 7})
    call(cluster, kept_data.save_secrets, STATE, live(cluster, key), "widget", "one")
    file_store.write(cli.backups, [saved(cluster.client.get(resource), uninstall="one")], "")
    cluster.client.patch(resource, {"spec": {"replicas": 0}})
    uninstall(cluster, cli, *objects, by_olm=[deployment, role], by_operator=[operand])
    seen = {}

    def act(client):
        seen.update(resource=client.get(resource), key=client.get(key), notes=client.get(notes))
        create(client, deployment)
        install_csv(client, subscription)

    with olm(cluster, subscription, act):
        result = cli("restore", cli.backups, "--yes", "-o", "json")
    assert result.returncode == 0, result.text
    assert f"{CSV} is installed" in result.text
    assert (seen["resource"]["spec"], seen["resource"]["status"]) == (
        {"replicas": 3},
        {"clusterId": "abc", "observedGeneration": 0},
    )
    assert (seen["key"]["data"], seen["notes"]["data"]) == (key["data"], notes["data"])
    assert owner_uids(cluster, key) == [uid_of(cluster, deployment)]
    assert [cluster.client.get(obj) for obj in (role, operand)] == [None, None]
    assert not any(KEEP in cluster.client.get(obj)["metadata"].get("labels", {}) for obj in objects)


def test_a_csv_with_no_subscription_gets_its_account_and_rbac_and_is_not_waited_for_without_olm(cluster, cli):
    csv, deployment = build.csv(CSV), build.deployment("operator", "op")
    account = build.account("op", ownerReferences=[build.reference(csv)])
    rbac = [account, build.role("op"), build.binding("op", "op", "ops/op")]
    cluster.load([*build.base(), csv, deployment, *rbac])
    result = cli("restore", uninstall(cluster, cli, csv, by_olm=[deployment, *rbac]), "--yes", "--timeout=1s")
    assert result.returncode == 0, result.text
    assert "4 restored" in result.text
    assert "OLM has not acted on it" in result.text
    assert owner_uids(cluster, account) == [uid_of(cluster, csv)]
    assert not any(KEEP in cluster.client.get(obj)["metadata"].get("labels", {}) for obj in rbac)


UNRESOLVED = {"type": "ResolutionFailed", "status": "True", "message": f"no operators found with name {CSV}"}


@pytest.mark.parametrize(
    ("status", "timeout", "said"),
    [
        ({"conditions": [UNRESOLVED]}, "1h", "spec.startingCSV"),
        ({"state": "UpgradePending"}, "2s", "after 2s"),
    ],
)
def test_an_operator_that_does_not_come_is_a_failure(cluster, cli, status, timeout, said):
    subscription = build.subscription("widget", installed=CSV)
    cluster.load([*build.base(), subscription])
    backup = uninstall(cluster, cli, subscription)
    with olm(cluster, subscription, lambda client: set_status(client, subscription, status)):
        result = cli("restore", backup, "--yes", "--timeout", timeout, "-o", "json")
    operator = result.json["objects"][0]["operator"]
    assert (result.returncode, operator["state"]) == (1, "failed")
    assert said in operator["message"]


def test_under_boxcutter_olm_creates_the_crd_and_the_resources_follow(cluster, cli):
    extension, crd, resource = build.extension("widget"), build.crd("Widget", GROUP), widget(spec="mine")
    crd["metadata"]["labels"] = {"olm.operatorframework.io/revision": "1"}
    cluster.load([*build.base(), *build.olm_v1(), extension, crd, resource])
    backup = uninstall(cluster, cli, extension, crd, resource)

    first = cli("restore", backup, "--yes", "--timeout=1s", "-o", "json")
    assert (first.returncode, list(actions(first).values())) == (1, ["skipped", "withheld", "restored"])
    create(cluster.client, crd)
    set_status(cluster.client, extension, {"conditions": [{"type": "Installed", "status": "True"}]})
    assert cli("restore", backup, "--yes").returncode == 0
    assert cluster.client.get(resource)["spec"] == "mine"


def test_no_crd_comes_back_with_a_conversion_webhook_that_would_block_olm(cluster, cli):
    crds = [build.package_crd(kind, "widget") for kind in ("One", "Two")]
    versions = crds[1]["spec"]["versions"]
    versions.append(versions[0] | {"name": "v2", "storage": False})
    target = {"service": {"namespace": "ops", "name": "hook"}}
    for crd in crds:
        hook = {"clientConfig": target, "conversionReviewVersions": ["v1"]}
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": hook}
    subscription = build.subscription("widget", installed=CSV)
    subscription["spec"]["installPlanApproval"] = "Manual"
    cluster.load([*build.base(), subscription])
    backup = file_store.write(cli.backups, [saved(obj) for obj in (*crds, subscription)], "")
    cluster.remove(subscription)
    assert cli("restore", backup, "--yes").returncode == 0
    assert cluster.client.get(crds[0])["spec"]["conversion"] == {"strategy": "None"}
    assert not cluster.client.get(crds[1])


def test_whatever_the_server_stored_can_be_put_back(cluster, cli):
    deep = [widget(f"d{n}", spec=json.loads('{"a":' * n + "1" + "}" * n)) for n in (205, 2000)]
    noisy = widget("noisy", annotations={"a": "x" * (256 * 1024 - 1)})
    cluster.load([*build.base(), build.crd("Widget", GROUP)])
    for obj in (*deep, noisy):
        create(cluster.client, obj)
    backup = uninstall(cluster, cli, *deep, noisy)
    assert "3 restored" in cli("restore", backup, "--yes").text
    assert all(cluster.client.get(obj)["spec"] == obj["spec"] for obj in deep)
    assert cluster.client.get(noisy)["metadata"]["annotations"] == noisy["metadata"]["annotations"]
    assert "newer object" not in cli("restore", backup, "--yes").text
