"""Volumes and Secrets outlive an uninstall, and come back."""

import tempfile
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import msgspec
import pytest

from olm_gc.backup import backup_format, file_store, kept_data
from olm_gc.commands.kept_data import due
from olm_gc.demo.client import RequestError
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.findings import Reason
from olm_gc.model.objects import LAST_APPLIED, Obj
from olm_gc.model.settings import Settings
from olm_gc.reports.report import Report
from tests.backup.saving import saved
from tests.backup.test_restore import owner_uids, uid_of
from tests.support import build
from tests.support.cluster import STATE, wait_for

KEY = b64encode(b"the master key").decode()
VOLUME_CONTROLLERS = ("persistentvolume-binder", "pvc-protection", "pv-protection")


def call(cluster, function, *args, kubeconfig=None, **more):
    async def run():
        settings = Settings.model_validate({"kubeconfig": str(kubeconfig or cluster.kubeconfig)})
        async with connect(settings) as api:
            return await function(api, *args, **more)

    return anyio.run(run)


def create(client, obj):
    return client.create(backup_format.creatable(obj, "uid"))


def live(cluster, *objects):
    return [msgspec.convert(cluster.client.get(obj), Obj) for obj in objects]


def back_up(cluster, cli, *objects):
    return file_store.write(cli.backups, [saved(cluster.client.get(o), uninstall="one") for o in objects], "")


def secret(name, **fields):
    return build.obj("v1", "Secret", name, "ops", **{"data": {"key": KEY}} | fields)


def copies(cluster, namespace=STATE):
    return cluster.list(kinds.SECRET, namespace)


def policy(cluster, volume):
    return cluster.client.get(volume)["spec"]["persistentVolumeReclaimPolicy"]


def phase(cluster, obj):
    return cluster.client.get(obj)["status"]["phase"]


@pytest.fixture
def bound(cluster):
    """Makes a claim, and a volume that holds one file. The controller erases only paths under /tmp."""
    cluster.load(build.base())
    cluster.start_controllers(*VOLUME_CONTROLLERS)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def make(name, **fields):
            file = Path(folder, name, "rows")
            file.parent.mkdir()
            file.write_text("data")
            shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
            spec = {"capacity": {"storage": "5Gi"}, "hostPath": {"path": str(file.parent)}}
            volume = build.obj("v1", "PersistentVolume", name, spec=shared | spec)
            volume["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
            claim = build.obj("v1", "PersistentVolumeClaim", name, "ops", **fields)
            claim["spec"] = shared | {"resources": {"requests": {"storage": "5Gi"}}}
            cluster.add(volume)
            wait_for(lambda: phase(cluster, volume) == "Available")
            cluster.add(claim)
            wait_for(lambda: phase(cluster, claim) == "Bound")
            return claim, volume, file

        yield make


def delete(cluster, *claims):
    for claim in claims:
        cluster.client.delete(claim)
    wait_for(lambda: not any(map(cluster.client.get, claims)))


@pytest.mark.controllers
def test_a_claim_gets_its_retained_volume_back_and_the_volume_its_policy(cluster, cli, bound):
    (claim, volume, file), (lost, erased, erased_file), (survivor, spared, _) = map(bound, ("a", "b", "c"))
    backup = back_up(cluster, cli, claim, lost, survivor)
    for _ in range(2):
        call(cluster, kept_data.retain_volumes, live(cluster, volume, spared), "widget", "one")
    delete(cluster, claim, lost)
    wait_for(lambda: phase(cluster, volume) == "Released" and not cluster.client.get(erased))
    call(cluster, kept_data.release_surviving_volumes, "widget")
    assert (policy(cluster, volume), policy(cluster, spared)) == ("Retain", "Delete")
    assert (file.exists(), erased_file.exists()) == (True, False)

    result = cli("restore", backup, "--yes", "-o", "json")
    outcomes = [(entry["action"], entry["dataLost"]) for entry in result.json["objects"]]
    assert outcomes == [("restored", False), ("restored", True), ("exists", False)]
    restored = cluster.client.get(volume)
    assert restored["spec"]["claimRef"]["uid"] == uid_of(cluster, claim)
    assert (phase(cluster, volume), policy(cluster, volume), file.read_text()) == ("Bound", "Delete", "data")
    assert not any(key.startswith("olm-gc") for key in restored["metadata"].get("annotations", ()))
    assert "volumeName" not in cluster.client.get(lost)["spec"]


@pytest.mark.controllers
def test_a_volume_stays_retained_while_its_claims_owner_is_going_and_is_never_taken_from_another(
    cluster, cli, bound
):
    owner = build.obj("v1", "ConfigMap", "owner", "ops", finalizers=["example.com/slow"])
    cluster.add(owner)
    claim, volume, _ = bound("a", ownerReferences=[build.reference(owner)])
    cluster.add(subscription := build.subscription("widget"))
    backup = back_up(cluster, cli, claim, subscription)
    call(cluster, kept_data.retain_volumes, live(cluster, volume), "widget", "one")
    cluster.client.delete(owner)
    call(cluster, kept_data.release_surviving_volumes, "widget")
    assert policy(cluster, volume) == "Retain"

    delete(cluster, claim, subscription)
    cluster.client.patch(volume, {"spec": {"claimRef": {"name": "other", "uid": None}}})
    result = cli("restore", backup, "--yes", "-o", "json")
    assert [entry["action"] for entry in result.json["objects"]] == ["failed", "withheld"]
    assert "now belongs to the claim ops/other" in result.json["objects"][0]["note"]


@pytest.mark.controllers
def test_a_retained_volume_whose_object_was_deleted_comes_back_with_its_claim(cluster, cli, bound):
    claim, volume, file = bound("a")
    backup = back_up(cluster, cli, claim, volume)
    call(cluster, kept_data.retain_volumes, live(cluster, volume), "widget", "one")
    delete(cluster, claim, volume)
    assert cli("restore", backup, "--yes").returncode == 0
    wait_for(lambda: phase(cluster, claim) == "Bound")
    assert (policy(cluster, volume), file.read_text()) == ("Delete", "data")


def test_secrets_of_any_size_and_type_come_back_as_first_saved_and_reach_no_file(cluster, cli):
    owner = build.obj("v1", "ConfigMap", "owner", "ops")
    secrets = [
        secret(
            "master", annotations={LAST_APPLIED: KEY, "copy": KEY}, ownerReferences=[build.reference(owner)]
        ),
        secret("full", data={"key": b64encode(bytes(2**20)).decode()}, immutable=True),
        secret("tls", type="kubernetes.io/tls", data={"tls.crt": KEY, "tls.key": KEY}),
        secret("like-a-token", annotations={"kubernetes.io/service-account.name": "app"}),
    ]
    tokens = [build.token("by-hand", "app", data={"token": KEY}), build.token("app-token-x7k2p", "app")]
    everything = [owner, *secrets, *tokens]
    cluster.load([*build.base(), build.account("app"), owner, *tokens])
    secrets[0]["metadata"]["ownerReferences"][0]["uid"] = uid_of(cluster, owner)
    before = [create(cluster.client, obj) for obj in secrets]
    backup = back_up(cluster, cli, *everything)
    for _ in range(2):
        call(cluster, kept_data.save_secrets, "vault", live(cluster, *secrets, *tokens), "widget", "one")
        cluster.client.patch(secrets[0], {"metadata": {"labels": {"changed": "true"}}})
    assert len(copies(cluster, "vault")) == len(secrets) + 1
    assert KEY not in str([copy["metadata"] for copy in copies(cluster, "vault")])
    cluster.remove(*everything)
    with pytest.raises(RequestError):
        cluster.client.create(next(i.document for i in file_store.read(backup) if i.obj.name == "master"))

    assert "pass it as --state-namespace" in cli("restore", backup, "--dry-run").text
    result = cli("restore", backup, "--yes", "--state-namespace=vault")
    assert result.returncode == 0, result.text
    for old in before:
        new = cluster.client.get(old)
        assert [new.get(key) for key in ("data", "type", "immutable")] == [
            old.get(key) for key in ("data", "type", "immutable")
        ]
        assert new["metadata"]["annotations"].items() >= old["metadata"].get("annotations", {}).items()
    assert owner_uids(cluster, secrets[0]) == [uid_of(cluster, owner)]
    assert "data" not in cluster.client.get(tokens[0])
    assert not cluster.client.get(tokens[1])
    assert not copies(cluster, "vault")
    assert KEY not in result.text + "".join(path.read_text() for path in cli.backups.iterdir())


def test_a_secret_that_was_not_saved_is_named_and_a_newer_one_keeps_its_saved_copy(cluster, cli):
    unsaved, replaced = secret("unsaved"), secret("replaced")
    cluster.load([*build.base(), unsaved, replaced])
    backup = back_up(cluster, cli, unsaved, replaced)
    call(cluster, kept_data.save_secrets, STATE, live(cluster, replaced), "widget", "one")
    cluster.remove(unsaved, replaced)
    cluster.add(secret("replaced", data={"key": ""}))
    result = cli("restore", backup, "--yes")
    assert "its data cannot be brought back" in result.text
    assert "its data differs from the saved copy" in result.text
    assert (cluster.client.get(unsaved), len(copies(cluster))) == (None, 1)


@pytest.mark.parametrize("size", [1, 2**20])
def test_each_value_of_a_secret_is_kept_once_and_a_restore_takes_only_the_earliest(cluster, cli, size):
    values = [b64encode(letter * size).decode() for letter in (b"a", b"b", b"c")]
    cluster.load([*build.base(), key := secret("key")])
    backup = back_up(cluster, cli, key)
    for value in (*values, *values):
        cluster.client.patch(key, {"data": {"key": value}})
        call(cluster, kept_data.save_secrets, STATE, live(cluster, key), "widget", "one")

    def kept():
        return {c["data"]["key"]: c["metadata"]["name"] for c in copies(cluster) if "key" in c["data"]}

    names, parts = kept(), 1 if size == 1 else 2
    assert (list(names), len(copies(cluster))) == (values, 3 * parts)
    for number, value in enumerate(values[:2], 1):
        cluster.remove(key)
        (entry,) = cli("restore", backup, "--yes", "-o", "json").json["objects"]
        assert cluster.client.get(key)["data"] == {"key": value}
        assert all(f"{STATE}/{names[later]}" in entry["warnings"][0] for later in values[number:])
        assert cli("restore", backup, "--yes").returncode == 0
        assert list(kept()) == values[number:]

    assert len(cli("purge", "widget", "--dry-run", "-o", "json").json["remains"]) == parts
    assert cli("purge", "widget", "--yes", "--data=delete").returncode == 0
    assert not copies(cluster)


def test_every_missing_right_is_named(cluster):
    cluster.load([*build.base(), secret("master")])
    arguments = {"volumes": True, "secrets": live(cluster, secret("master"))}
    assert call(cluster, kept_data.missing_rights, "vault", **arguments) == []
    limited = cluster.restricted()
    cluster.add(
        build.role("look", [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}]),
        build.binding("look", "look", f"{STATE}/limited"),
    )
    wait_for(
        lambda: len(call(cluster, kept_data.missing_rights, "vault", kubeconfig=limited, **arguments)) == 7
    )
    call(cluster, kept_data.release_surviving_volumes, "widget", kubeconfig=limited)


@pytest.mark.controllers
def test_kept_data_is_listed_and_only_data_delete_lets_it_go(cluster, cli, bound):
    (claim, volume, file), (second, taken, _), (third, marked, _) = map(bound, ("a", "b", "c"))
    cluster.add(secret("master"))
    call(cluster, kept_data.retain_volumes, live(cluster, volume, taken, marked), "widget", "one")
    call(cluster, kept_data.save_secrets, STATE, live(cluster, secret("master")), "widget", "one")
    delete(cluster, claim, second, third)
    wait_for(lambda: {phase(cluster, obj) for obj in (volume, taken, marked)} == {"Released"})
    cluster.client.patch(taken, {"spec": {"claimRef": {"name": "other"}}})
    cluster.client.patch(marked, {"metadata": {"labels": {"olm-gc/keep": "true"}}})

    assert not cli.report()["remains"]
    listed = cli("purge", "widget", "--yes", "-o", "json")
    assert [entry["reason"] for entry in listed.json["remains"]] == ["kept-for-undo"] * 4
    assert "the claim ops/a (5Gi), kept for undo since 2" in listed.text
    assert "the Secret ops/master (14 bytes)" in listed.text
    assert "kept-for-undo" in cli("operators", "widget", "-o", "json").text
    dry_run = cli("purge", "widget", "--data=delete", "--dry-run").text
    assert "2 volumes and 1 saved Secret" in dry_run
    assert "To delete: 3 objects" in dry_run
    assert "To keep: 1 object" in dry_run
    assert "olm-gc purge widget --data=delete" in dry_run
    (cli.home / "plan.json").write_text(cli("purge", "widget", "--dry-run", "-o", "json").stdout)
    assert cli("apply", "plan.json", "--yes").returncode == 0
    assert "--yes" in cli("purge", "widget", "--data=delete").text
    assert (policy(cluster, volume), len(copies(cluster))) == ("Retain", 1)

    terminal = cli.on_terminal("purge", "widget", "--data=delete")
    terminal.answer("This cannot be undone", "y")
    assert terminal.finish() == 0
    assert "To keep: 2 objects" in terminal.screen
    wait_for(lambda: not cluster.client.get(volume))
    assert (file.exists(), copies(cluster)) == (False, [])
    assert [policy(cluster, obj) for obj in (taken, marked)] == ["Retain", "Retain"]
    assert len(cli("history", "-o", "json").json["deletions"]) == 2


def test_what_was_kept_of_an_operator_that_is_installed_again_can_be_let_go(cluster, cli):
    install = [build.csv("widget.v1.0.0"), build.subscription("widget", installed="widget.v1.0.0")]
    cluster.load([*build.base(), *install, secret("master")])
    call(cluster, kept_data.save_secrets, STATE, live(cluster, secret("master")), "widget", "one")
    assert "is installed" in cli("purge", "widget", "--yes").refusal(1)
    assert cli("purge", "widget", "--yes", "--data=delete").returncode == 0
    assert not copies(cluster)


def test_secrets_expire_after_thirty_days_and_volumes_never():
    def kept(kind, days):
        obj = build.obj("v1", kind, f"{kind}-{days}")
        obj["metadata"]["creationTimestamp"] = (datetime.now(UTC) - timedelta(days)).isoformat()
        return replace(saved(obj).finding, reason=Reason.KEPT_FOR_UNDO)

    entries = [kept("Secret", 29), kept("Secret", 31), kept("PersistentVolume", 400)]
    report = Report(Settings.model_validate({}), None, entries)
    assert (due(report, all_data=False), due(report, all_data=True)) == ([entries[1]], entries)
