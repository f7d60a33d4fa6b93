"""With their flags or an approval, `purge` and `apply` delete resources, finalizers and namespaces too."""

import base64
import json
import subprocess
import sys

import pytest

from olm_gc.backup import uninstall_notes
from olm_gc.backup.uninstall_notes import Note
from olm_gc.model.ledger import Entry
from olm_gc.model.settings import Settings
from tests.support import build, cases
from tests.support.cluster import wait_for
from tests.support.process import environment

FLAGS = ("--operands=delete", "--remove-finalizers", "--namespaces=delete")
LABEL = "operators.coreos.com/gone.home"
CRD = build.package_crd("Thing", "gone", "home")
OPERATOR = build.obj("operators.coreos.com/v1", "Operator", "gone.home")
HOME = build.namespace("home")
GROUP = build.obj("operators.coreos.com/v1", "OperatorGroup", "og", "home", spec={})
THING = build.obj("gone.example.com/v1", "Thing", "one", "ops", finalizers=["gone.example.com/clean"])
OWNED = {"ownerReferences": [build.reference(THING)]}
OPERAND = build.deployment("db", "db", **OWNED)
PASSWORD = base64.b64encode(b"correct horse").decode()
SECRET = build.obj("v1", "Secret", "db", "ops", **OWNED) | {"data": {"password": PASSWORD}}
LABELLED = build.obj("v1", "ConfigMap", "labelled", "ops", labels={LABEL: ""})
GOING = [CRD, OPERATOR, HOME, GROUP, THING, OPERAND, SECRET]
ROTATED = base64.b64encode(b"battery staple").decode()
HELD = {"finalizers": ["backup.example.org/hold"]}
RELEASED = {"metadata": {"finalizers": None}}


def existing(cluster, objects):
    return build.names(filter(cluster.client.get, objects))


def load(cluster, *objects):
    cluster.load([*build.base(), *objects])
    cluster.start_controllers("namespace")


def entries(report):
    return {cases.name_of(entry): entry for entry in cases.entries(report)}


def is_terminating(cluster, obj):
    return "deletionTimestamp" in cluster.client.get(obj)["metadata"]


def owned_by(cluster, owner):
    return {"ownerReferences": [build.reference(cluster.client.get(owner))]}


def outcomes(cli):
    records = cli("history", "-o", "json").json["deletions"]
    return {cases.name_of(record): record["outcome"] for record in records}


def test_steps_that_are_predicted_from_a_dump_say_what_it_cannot_show(cli):
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*build.base(), *GOING]}).encode()

    def warns(*flags):
        report = cli("purge", "gone", "--dry-run", "-o", "json", "-f", "-", *flags, stdin=dump).json
        return any("does not show every use" in warning for warning in report["warnings"])

    assert (warns(*FLAGS), warns()) == (True, False)


@pytest.mark.controllers
def test_one_plan_removes_it_all_and_a_restore_brings_it_back(cluster, cli):
    stuck = build.obj("v1", "ConfigMap", "stuck", "ops", finalizers=["gone.example.com/guard"])
    load(cluster, *GOING, LABELLED, stuck)
    cluster.client.delete(stuck)

    variables = {"OLM_GC_OPERANDS": "delete", "OLM_GC_NAMESPACES": "delete"}
    plain = cli("purge", "gone", "--dry-run", "-o", "json", env=variables)
    assert not cases.to_delete(plain.json)
    screen = " ".join(cli("plan", "plan.json", *FLAGS).stdout.split())
    assert "outside systems is not cleaned up" in screen
    result = cli("apply", "plan.json", "--yes", "-o", "json")

    assert (result.returncode, result.json["skipped"]) == (0, [])
    assert {entry["action"] for entry in cases.entries(result.json)} == {"deleted"}
    wait_for(lambda: not existing(cluster, [*GOING, stuck]))
    assert "labels" not in cluster.client.get(LABELLED)["metadata"]
    written = "".join(path.read_text() for path in cli.home.rglob("*") if path.is_file())
    assert PASSWORD not in written + result.text
    receipt = cli("history", "-o", "csv").stdout
    assert all(obj["metadata"]["name"] in receipt for obj in (*GOING, stuck, LABELLED))

    assert cli("restore", *result.json["backups"], "--yes").returncode == 0
    assert existing(cluster, [*GOING, stuck]) == build.names([*GOING, stuck])
    assert cluster.client.get(SECRET)["data"] == SECRET["data"]
    (owner,) = cluster.client.get(OPERAND)["metadata"]["ownerReferences"]
    assert owner["uid"] == cluster.client.get(THING)["metadata"]["uid"]


@pytest.mark.controllers
def test_a_volume_is_retained_and_other_peoples_objects_are_released(cluster, cli):
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claimed = size | {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    finalized = {"finalizers": ["gone.example.com/guard"]}
    claim = build.obj("v1", "PersistentVolumeClaim", "data", "ops", spec=claimed, **OWNED)
    child = build.obj("gone.example.com/v1", "Thing", "child", "ops", **OWNED, **finalized)
    stuck = [build.obj("v1", kind, "theirs", **finalized) for kind in ("Node", "Namespace")]
    cluster.load([*build.base(), CRD, THING, *stuck])
    cluster.add(claim, child)
    bound = {"namespace": "ops", "name": "data", "uid": cluster.client.get(claim)["metadata"]["uid"]}
    spec = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}, "claimRef": bound}
    volume = build.obj(
        "v1", "PersistentVolume", "disk", spec=size | spec | {"persistentVolumeReclaimPolicy": "Delete"}
    )
    cluster.add(volume)
    cluster.start_controllers("namespace", "pvc-protection")
    for obj in (THING, *stuck):
        cluster.client.delete(obj)

    result = cli("purge", "gone", *FLAGS, "--yes", "-o", "json")

    assert (result.returncode, result.json["skipped"]) == (0, [])
    wait_for(lambda: not existing(cluster, [CRD, claim, *stuck]))
    assert cluster.client.get(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


@pytest.mark.controllers
def test_an_approval_deletes_one_entry_and_its_finalizer_needs_one_too(cluster, cli):
    other = build.obj("gone.example.com/v1", "Thing", "other", "ops")
    load(cluster, *GOING, other)
    plan = cli("plan", "plan.json", "-o", "json").json

    def apply(obj, **fields):
        entries(plan)[cases.name_of(obj)].update(approved=True, **fields)
        return cli("apply", "-", "--yes", "-o", "json", stdin=json.dumps(plan).encode()).json

    assert "--remove-finalizers" in apply(THING)["skipped"][0]["note"]
    assert "deletionTimestamp" not in cluster.client.get(THING)["metadata"]
    entries(plan)[cases.name_of(HOME)]["approved"] = True
    assert apply(THING, approvedReasons=["stuck-on-finalizer"])["skipped"] == []
    wait_for(lambda: existing(cluster, [*GOING, other]) == build.names([CRD, OPERATOR, other]))


@pytest.mark.controllers
def test_what_comes_into_use_while_the_question_is_open_stays_and_stops_nothing_else(cluster, cli):
    load(cluster, *GOING)
    terminal = cli.on_terminal("purge", "gone", *FLAGS)
    terminal.expect("Removes the finalizer gone.example.com/clean")
    mounting = build.deployment_spec("x", volumes=[{"name": "v", "secret": {"secretName": "db"}}])
    cluster.add(
        build.obj("apps/v1", "Deployment", "app", "ops", spec=mounting),
        build.obj("v1", "ConfigMap", "new", "home"),
    )
    terminal.answer("[y/N]", "y")

    assert terminal.finish() == 0
    assert "Deployment ops/app" in " ".join(terminal.screen.split())
    assert existing(cluster, GOING) == build.names(GOING) - build.names([GROUP])
    assert not any("deletionTimestamp" in cluster.client.get(obj)["metadata"] for obj in (THING, HOME))


@pytest.mark.controllers
def test_a_veto_of_what_goes_along_keeps_its_owner(cluster, cli):
    load(cluster, *GOING)
    plan = cli("plan", "plan.json", *FLAGS, "--keep", "deployment/ops/db", "-o", "json").json
    assert cases.to_delete(plan) == build.names([HOME, GROUP])


@pytest.mark.controllers
def test_what_changed_after_the_plan_and_goes_with_its_owner_is_not_called_skipped(cluster, cli):
    load(cluster, CRD, THING, OPERAND, SECRET)
    cli("plan", "plan.json", *FLAGS)
    cluster.client.patch(SECRET, {"data": {"password": ROTATED}})
    cluster.client.patch(OPERAND, {"spec": {"replicas": 5}})

    result = cli("apply", "plan.json", "--yes", "-o", "json")

    assert (result.returncode, result.json["skipped"]) == (0, [])
    assert not existing(cluster, [THING, OPERAND, SECRET])


@pytest.mark.controllers
def test_what_changes_while_an_earlier_round_waits_comes_back_as_it_was_deleted(cluster, cli):
    hub = build.obj("gone.example.com/v1", "Hub", "hub", "ops", spec={"size": 1})
    its = {"ownerReferences": [build.reference(hub)]}
    rules = [{"apiGroups": ["gone.example.com"], "resources": ["things"], "verbs": ["*"]}]
    agent = [
        build.deployment("agent", "agent", **its),
        build.account("agent", **its),
        build.role("agent", rules, "ops", **its),
        build.binding("agent", "agent", "ops/agent", namespace="ops", role_kind="Role", **its),
    ]
    first = build.obj("gone.example.com/v1", "Thing", "first", "ops")
    secret = build.obj("v1", "Secret", "db", "ops", data={"password": PASSWORD}, **its)
    load(cluster, CRD, build.package_crd("Hub", "gone", "home"), first, hub, secret, *agent)
    slow = build.obj("v1", "ConfigMap", "slow", "ops", **HELD, **owned_by(cluster, first))
    state = build.obj("v1", "ConfigMap", "state", "ops", data={"k": "old"}, **owned_by(cluster, hub))
    cluster.add(slow, state)

    process = cli.start("purge", "gone", *FLAGS, "--yes", "-o", "json")
    wait_for(lambda: is_terminating(cluster, slow))
    cluster.client.patch(secret, {"data": {"password": ROTATED}})
    cluster.client.patch(state, {"data": {"k": "new"}})
    cluster.client.patch(hub, {"spec": {"size": 2}})
    cluster.client.patch(slow, RELEASED)
    result = cli.finish(process)

    assert not existing(cluster, [hub, secret, state])
    assert set(outcomes(cli).values()) == {"deleted"}
    assert cli("restore", *result.json["backups"], "--yes").returncode == 0
    assert cluster.client.get(secret)["data"] == {"password": ROTATED}
    assert cluster.client.get(state)["data"] == {"k": "new"}
    assert cluster.client.get(hub)["spec"] == {"size": 2}


@pytest.mark.controllers
def test_a_claim_that_appears_while_a_finalizer_runs_keeps_its_volume(cluster, cli):
    load(cluster, CRD, THING)
    slow = build.obj("v1", "ConfigMap", "slow", "ops", **HELD, **owned_by(cluster, THING))
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    disk = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    volume = build.obj(
        "v1", "PersistentVolume", "disk", spec=size | disk | {"persistentVolumeReclaimPolicy": "Delete"}
    )
    cluster.add(slow, volume)

    process = cli.start("purge", "gone", *FLAGS, "--yes", "-o", "json")
    wait_for(lambda: is_terminating(cluster, slow))
    claimed = size | {"volumeName": "disk", "resources": {"requests": {"storage": "1Gi"}}}
    claim = build.obj("v1", "PersistentVolumeClaim", "late", "ops", spec=claimed, **owned_by(cluster, slow))
    cluster.add(claim)
    wait_for(lambda: cluster.client.get(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain")
    cluster.client.patch(slow, RELEASED)

    assert cli.finish(process).returncode == 0
    # Nothing here removes Kubernetes' own finalizer from a claim.
    assert outcomes(cli)[cases.name_of(claim)] == "terminating"


@pytest.mark.controllers
def test_a_dependent_that_anothers_finalizer_holds_is_a_failure(cluster, cli):
    held = build.obj("v1", "Secret", "held", "ops", **HELD, **OWNED)
    load(cluster, CRD, THING, SECRET, held)
    impatient = (
        "import runpy; from olm_gc.commands.finishing import deleting; deleting._TIMEOUT = 3; "
        "runpy.run_module('olm_gc', run_name='__main__')"
    )

    result = subprocess.run(
        [sys.executable, "-c", impatient, "purge", "gone", *FLAGS, "--yes"],
        env=environment(cli.home, cli.kubeconfig),
        capture_output=True,
        text=True,
        check=False,
    )

    screen = " ".join(result.stdout.split())
    assert (result.returncode, "1 leftover" in screen) == (1, True), screen
    assert "is kept by the finalizer backup.example.org/hold" in screen
    recorded = outcomes(cli)
    assert [recorded[cases.name_of(obj)] for obj in (SECRET, held)] == ["deleted", "terminating"]


@pytest.mark.controllers
@pytest.mark.parametrize("waiting", [HOME, CRD], ids=["namespace", "crd"])
def test_what_waited_for_a_stuck_resource_is_restored_with_it(cluster, cli, waiting):
    stuck = build.obj("gone.example.com/v1", "Thing", "one", "home", finalizers=["gone.example.com/clean"])
    load(cluster, CRD, OPERATOR, HOME, stuck)
    cluster.client.delete(waiting)
    wait_for(lambda: is_terminating(cluster, stuck))

    result = cli("purge", "gone", "--remove-finalizers", "--yes", "-o", "json")
    wait_for(lambda: not cluster.client.get(waiting))

    assert cli("restore", *result.json["backups"], "--yes").returncode == 0
    assert not is_terminating(cluster, stuck)


@pytest.mark.controllers
def test_the_review_offers_a_resource_with_its_finalizer(cluster, cli):
    load(cluster, CRD, THING)
    terminal = cli.on_terminal("sweep", "--interactive")
    terminal.answer("e: decide each", "e")
    terminal.answer("Delete Thing ops/one (remains, resource-left, stuck-on-finalizer)?", "y")
    terminal.answer("Delete 1 object", "y")
    assert (terminal.finish(), existing(cluster, [CRD, THING])) == (0, build.names([CRD]))


@pytest.mark.parametrize("by_plan", [False, True])
def test_what_an_earlier_uninstall_noted_is_purged(cluster, cli, by_plan):
    made = build.role("unmarked")
    cluster.load([*build.base(), OPERATOR, made])
    uid, cluster_uid = (
        cluster.client.get(obj)["metadata"]["uid"] for obj in (made, build.namespace("kube-system"))
    )
    note = Note(entries={uid: Entry("ClusterRole", made_by=("gone", "the operator's program created it"))})
    uninstall_notes.write(Settings.model_validate({"backup_dir": cli.backups}), cluster_uid, "gone", note)

    if by_plan:
        cli("plan", "plan.json")
    cli(*(("apply", "plan.json") if by_plan else ("purge", "gone")), "--yes")

    assert not cluster.client.get(made)


def test_explain_takes_any_kind_that_a_report_can_list(cluster, cli):
    lease = build.obj("coordination.k8s.io/v1", "Lease", "lock", "ops", **OWNED)
    plain = [build.obj("v1", "ConfigMap", name, "ops") for name in ("a", "b")]
    cluster.load([*build.base(), CRD, THING, SECRET, lease, *plain])
    for target, verdict in (
        ("secret/ops/db", "remains"),
        ("leases/lock", "remains"),
        ("thing/ops/one", "remains"),
        ("cm/ops/b", None),
    ):
        result = cli("explain", target, "-o", "json")
        assert (result.json["verdict"], PASSWORD in result.text) == (verdict, False)
    assert "there is no Secret ops/none" in cli("explain", "secret/ops/none").refusal(1)
