"""Undoing a sweep."""

import asyncio
import time
from pathlib import Path

import pytest

from olm_gc.backup import backup_format, restore
from olm_gc.backup.restore_plan import plan_restore
from olm_gc.kube.api import connect
from olm_gc.model import kinds
from olm_gc.model.openshift import pull_secret_prefixes, token_prefixes
from olm_gc.model.settings import Settings
from tests.support import build, cases
from tests.support.cluster import wait_for

ROLE, BINDING, ACCOUNT = LEFT = build.grant("gone")


@pytest.fixture
def swept(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    (backup,) = cli.sweep().json["backups"]
    assert not build.names(LEFT) & cluster.names()
    return backup


def test_it_asks_restores_marks_and_can_run_twice(cluster, cli, swept):
    assert "--yes" in cli("restore", swept).refusal(1)
    dry = cli("--dry-run", "restore", swept, "--yes")
    assert dry.returncode == 0
    assert "3 would be restored" in dry.text
    assert not build.names(LEFT) & cluster.names()
    terminal = cli.on_terminal("restore", swept)
    terminal.expect("ClusterRoleBinding gone")
    terminal.answer("Create 3 objects", "y")
    assert terminal.finish() == 0
    assert "old tokens stay invalid" in terminal.screen
    assert cluster.client.get(ROLE)["rules"] == ROLE["rules"]
    assert set(cases.findings(cli.report(), reason="protected")) == build.names(LEFT)
    assert "0 restored, 3 already there" in cli("restore", swept).text


def test_it_never_overwrites_and_goes_on_past_a_failure(cluster, cli, swept):
    cluster.add(build.role("gone", build.READ_SECRETS))
    cluster.remove(build.namespace("ops"))
    result = cli("restore", swept, "--yes", "--allow-wider", "-o", "json")
    assert result.returncode == 1
    actions = {entry["kind"]: entry["action"] for entry in result.json["objects"]}
    assert actions == {"ClusterRole": "exists", "ClusterRoleBinding": "restored", "ServiceAccount": "failed"}
    assert "namespace ops is gone" in result.text
    assert "whoever can create ops/gone can read every Secret" in result.text
    assert "a newer object has this name" in result.text
    assert cluster.client.get(ROLE)["rules"] == build.READ_SECRETS


def test_another_clusters_backup_is_refused_alone_and_skipped_in_a_folder(cluster, cli, swept):
    uid = cluster.client.get(build.namespace("kube-system"))["metadata"]["uid"]
    foreign = cli.backups / "foreign.yaml"
    foreign.write_text(Path(swept).read_text().replace(uid, "another").replace("gone", "foreign"))
    assert "another cluster" in cli("restore", foreign, "--yes").refusal(1)
    assert "Skipping 3 objects" in cli("restore", cli.backups, "--yes").text
    assert not build.names(build.grant("foreign")) & cluster.names()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no objects"),
        ("# olm-gc backup, format 2\n", "later olm-gc"),
        ("# olm-gc backup, format 1\nkind: ClusterRole\n", "is cut off"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: x, namespace: y}}", "never deletes"),
        ("{apiVersion: example.com/v1, kind: Widget, metadata: {name: x}}", "never deletes"),
        (f"{{apiVersion: {build.RBAC}/v1, kind: ClusterRoleBinding, metadata: {{name: x}}}}", "roleRef"),
    ],
)
def test_what_is_no_backup_is_refused_before_any_request(cli, text, cause):
    (cli.home / "backup.yaml").write_text(text)
    assert cause in cli("restore", "backup.yaml", "--yes").refusal(2)


def backup_of(cluster, cli, *objects):
    """Delete these as they are, and return a backup of them."""
    path = cli.home / "backup.yaml"
    path.write_text(backup_format.render(backup_format.creatable(cluster.client.get(obj)) for obj in objects))
    cluster.remove(*reversed(objects))
    return path


def test_only_narrows_it_and_risks_are_shown_before_the_question(cluster, cli):
    left = [*build.grant("gone", rules=build.READ_SECRETS), build.webhook("gone", labels=build.owned())]
    cluster.load([*build.base(), *left])
    cli.sweep()
    assert not build.names(left) & cluster.names()

    def warnings(*args):
        objects = cli("restore", cli.backups, "--dry-run", "-o", "json", *args).json["objects"]
        return {obj["kind"]: " ".join(obj["warnings"]) for obj in objects}

    assert "high risk once restored: it fails closed" in warnings()["ValidatingWebhookConfiguration"]
    backend = [build.service("hook"), build.deployment("hook", "default")]
    backend[0]["spec"]["selector"] = {"app": "main"}
    # Creation times are whole seconds.
    time.sleep(1)
    cluster.add(*backend)
    assert warnings()["ValidatingWebhookConfiguration"].startswith("Service ops/hook is newer than it")
    cluster.remove(*backend)
    assert "whoever can create ops/gone" in warnings("--only=crb/*")["ClusterRoleBinding"]
    assert "matches nothing" in cli("restore", cli.backups, "--only=sa/nobody").refusal(2)
    terminal = cli.on_terminal("restore", cli.backups, "--only=validatingwebhookconfiguration/*,ops/*")
    terminal.expect("fails closed")
    terminal.answer("that would block requests?", "y")
    terminal.answer("Create 2 objects (1 with a warning)", "y")
    assert terminal.finish() == 0
    assert build.names(left) & cluster.names() == build.names(left[2:])


def test_a_webhook_whose_own_service_still_answers_gets_no_warning(cluster, cli):
    service, webhook = build.service("hook"), build.webhook("hook")
    service["spec"]["selector"] = {"app": "main"}
    cluster.load([*build.base(), service, build.deployment("hook", "default")])
    cluster.add(webhook)
    (only,) = cli("restore", backup_of(cluster, cli, webhook), "--dry-run", "-o", "json").json["objects"]
    assert (only["action"], only["warnings"]) == ("create", [])


async def test_an_object_that_is_still_terminating_is_waited_for_and_never_counts_as_there(
    cluster, monkeypatch
):
    roles = [build.role(name, finalizers=["example.com/slow"]) for name in ("slow", "stuck")]
    cluster.add(*roles)
    items = backup_format.parse(backup_format.render(map(cluster.client.get, roles)), "backup")
    for role in roles:
        cluster.client.delete(role)
    monkeypatch.setattr(restore, "WAIT_SECONDS", 1)
    shown = []
    async with connect(Settings.model_validate({"kubeconfig": str(cluster.kubeconfig)})) as api:
        plan = await plan_restore(api, items, "olm-gc")
        assert [restoration.step for restoration in plan] == ["create", "create"]
        asyncio.get_running_loop().call_later(0.3, cluster.remove, roles[0])
        await restore.Restorer(api, plan, "olm-gc", show=shown.append).run(1)
    assert shown == ["Restoring: 0 of 2", "Restoring: 1 of 2"]
    assert [restoration.step for restoration in plan] == ["restored", "failed"]
    assert "still terminating, kept by example.com/slow" in plan[1].note


@pytest.mark.controllers
def test_owner_references_are_repaired_so_that_kubernetes_keeps_what_is_restored(cluster, cli):
    alive, gone, owner = build.role("alive"), build.role("gone"), build.binding("owner", "alive")
    children = {
        name: build.role(name, ownerReferences=[build.reference(parent)])
        for name, parent in {"of-alive": alive, "of-gone": gone, "of-owner": owner, "later": owner}.items()
    }
    cluster.load([*build.base(), alive, gone, owner, *children.values()])
    backup = backup_of(cluster, cli, owner, *children.values())
    cluster.remove(gone)
    cluster.start_controllers()

    first = cli("restore", backup, "--yes", "--only=of-*,owner")
    assert "4 restored" in first.text
    assert "its owner ClusterRole gone is gone, so that ownerReference is dropped" in first.text
    assert "1 restored, 4 already there" in cli("restore", backup, "--yes").text

    collector_has_run(cluster)
    assert {name: owner_uids(cluster, child) for name, child in children.items()} == {
        "of-alive": [uid_of(cluster, alive)],
        "of-gone": [],
        "of-owner": [uid_of(cluster, owner)],
        "later": [uid_of(cluster, owner)],
    }


@pytest.mark.controllers
def test_what_a_purge_deletes_comes_back_with_its_crd_first(cluster, cli):
    crd, operators = build.crd("Widget", "example.com"), build.crd("Operator", kinds.OLM_V0, scope="Cluster")
    role = build.role("widgets.example.com-v1-view", ownerReferences=[build.reference(crd)])
    service, headless = build.service("metrics"), build.service("peers")
    headless["spec"]["clusterIP"] = "None"
    operator = build.obj(f"{kinds.OLM_V0}/v1", "Operator", "widget.ops")
    cluster.load([build.namespace("ops"), crd, operators, role, service, operator])
    cluster.client.create(as_is(headless))
    cluster.start_controllers()
    squatter = build.service("squatter")
    squatter["spec"]["clusterIP"] = cluster.client.get(service)["spec"]["clusterIP"]
    backup = backup_of(cluster, cli, crd, role, service, headless, operator)
    cluster.client.create(as_is(squatter))

    objects = cli("restore", backup, "--yes", "-o", "json").json["objects"]
    assert [(entry["action"], entry["warnings"]) for entry in objects] == [("restored", [])] * 5
    assert objects[0]["kind"] == "CustomResourceDefinition"
    cluster.add(build.obj("example.com/v1", "Widget", "first", "ops"))
    collector_has_run(cluster)
    assert owner_uids(cluster, role) == [uid_of(cluster, crd)]
    assert cluster.client.get(headless)["spec"]["clusterIP"] == "None"


@pytest.mark.controllers
def test_a_restore_that_stopped_after_its_crds_gives_their_roles_back_their_owner(cluster, cli):
    crd = build.package_crd("Thing", "gone")
    reference = build.reference(crd, kind="customresourcedefinition")
    role = build.role("things.gone.example.com-v1-view", labels=build.MANAGED, ownerReferences=[reference])
    cluster.load([*build.base(), crd, role])
    assert cli("purge", "gone", "--yes").returncode == 0
    # No collector runs yet, so the role outlives its CRD.
    assert "Kubernetes will delete it too" in cli("restore", cli.backups, "--yes", "--only=crd/*,*-view").text
    cluster.start_controllers()
    wait_for(lambda: not cluster.client.get(role))

    second = cli("restore", cli.backups, "--yes")
    assert "1 restored, 1 already there" in second.text
    assert "is gone" not in second.text
    collector_has_run(cluster)
    assert owner_uids(cluster, role) == [uid_of(cluster, crd)]


def test_an_account_loses_only_its_generated_secrets(cluster, cli):
    long = "a" * 60
    generated = [f"{prefixes(long)[-1]}x7k2p" for prefixes in (token_prefixes, pull_secret_prefixes)]
    own = [{"name": "registry"}, {"name": "short-dockercfg-quay1"}]
    accounts = [
        build.account(
            long, secrets=[{"name": name} for name in generated], imagePullSecrets=[{"name": generated[1]}]
        ),
        build.account("short", imagePullSecrets=[{"name": "short-dockercfg-x7k2p"}, *own]),
    ]
    cluster.load([*build.base(), *accounts, build.obj("v1", "Secret", "short-dockercfg-quay1", "ops")])
    assert (
        "so that new ones can be generated" in cli("restore", backup_of(cluster, cli, *accounts), "-y").text
    )
    first, second = map(cluster.client.get, accounts)
    assert not {"secrets", "imagePullSecrets"} & first.keys()
    assert second["imagePullSecrets"] == own


def test_a_subject_with_no_namespace_means_its_bindings_own_or_nobody(cluster, cli):
    bindings = [build.binding("b", "gone", "/gone", "User:alice", namespace=place) for place in ("ops", None)]
    for binding in bindings:
        del binding["subjects"][0]["namespace"]
    cluster.load([*build.base(), ROLE, ACCOUNT])
    later = {"creationTimestamp": "2999-01-01T00:00:00Z"}
    documents = [
        backup_format.creatable(binding | {"metadata": binding["metadata"] | later}) for binding in bindings
    ]
    (cli.home / "old.yaml").write_text(backup_format.render(documents))
    objects = cli("restore", "old.yaml", "--yes", "-o", "json").json["objects"]
    warnings = {entry["kind"]: " ".join(entry["warnings"]) for entry in objects}
    assert warnings["RoleBinding"] == ""
    assert "has no namespace, so it granted nothing and is left out" in warnings["ClusterRoleBinding"]
    subjects = [
        [subject["name"] for subject in cluster.client.get(binding)["subjects"]] for binding in bindings
    ]
    assert subjects == [["gone", "alice"], ["alice"]]


def as_is(obj):
    """For creating it directly, since the loader drops a Service's address."""
    return backup_format.creatable(obj, "uid")


def uid_of(cluster, obj):
    return cluster.client.get(obj)["metadata"]["uid"]


def owner_uids(cluster, obj):
    return [reference["uid"] for reference in cluster.client.get(obj)["metadata"].get("ownerReferences", ())]


def collector_has_run(cluster):
    canary = build.role("second-canary", ownerReferences=[build.reference(build.role("nobody"))])
    cluster.add(canary)
    wait_for(lambda: not cluster.client.get(canary))
