"""Any plan that olm-gc writes applies whole, on one cluster or on a fleet."""

import json
from pathlib import Path

import pytest
import yaml

from olm_gc.demo.control_plane import free_port
from tests.support import build, cases
from tests.support.cluster import wait_for

RELEASED = Path(__file__).parents[1] / "released/b9a1d4b"
CRD, OCCUPIED = build.package_crd("Thing", "gone"), build.package_crd("Datum", "busy")
CRD_ROLE = build.role(
    "things.gone.example.com-v1-view",
    labels=build.MANAGED,
    ownerReferences=[build.reference(CRD, kind="customresourcedefinition")],
)
OPERATOR = build.obj("operators.coreos.com/v1", "Operator", "gone.ops")
SUSPECT = build.role("gone-reader", labels=build.MANAGED)
GRANT = build.grant("gone")
PURGED = [CRD, OPERATOR, SUSPECT, *GRANT]
STAYING = [OCCUPIED, build.obj("busy.example.com/v1", "Datum", "d", "ops")]


def existing(cluster, objects):
    return build.names(filter(cluster.client.get, objects))


def deleted(report):
    entries = [*report["findings"], *report["remains"], *report["broken"]]
    return {cases.name_of(entry) for entry in entries if entry["action"] == "deleted"}


@pytest.mark.controllers
def test_look_apply_and_receipt_agree(cluster, cli):
    of_a_group = build.role("of-a-group", labels=build.owned("og", kind="OperatorGroup"))
    vetoed, changed, borrowed = (
        build.role(n, labels=build.owned(f"{n}.v1")) for n in ("veto", "altered", "lent")
    )
    cluster.load([*build.base(), *PURGED, CRD_ROLE, *STAYING, of_a_group, vetoed, changed, borrowed])
    cluster.start_controllers()

    look = cli("plan", "plan.yaml", "--include-likely")
    assert (look.returncode, look.stdout.splitlines()[-1].split()[:3]) == (
        0,
        ["olm-gc", "apply", "plan.yaml"],
    )
    plan = yaml.safe_load((cli.home / "plan.yaml").read_text())
    cases.findings(plan)[cases.name_of(vetoed)]["approved"] = False
    (cli.home / "plan.yaml").write_text(yaml.safe_dump(plan))
    assert "reviewer's decisions" in cli("plan", "plan.yaml").refusal(2)
    cluster.client.patch(changed, {"metadata": {"labels": {"x": "y"}}})
    cluster.client.patch(OPERATOR, {"status": {"components": {}}})
    cluster.add(build.binding("lent", "lent", "User:auditor"))

    # What a dry run of apply writes is a plan too.
    again = cli("apply", "plan.yaml", "--dry-run", "-o", "json").json
    (cli.home / "again.json").write_text(json.dumps(again))
    report = cli("apply", "again.json", "--yes", "-o", "json").json

    skipped = {entry["name"]: entry["note"] for entry in again["skipped"]}
    assert skipped.keys() == {"veto", "altered", "lent"}
    assert "reviewer" in skipped["veto"]
    assert "changed" in skipped["altered"]
    assert "ClusterRoleBinding lent" in skipped["lent"]
    assert deleted(report) == build.names([*PURGED, of_a_group])
    assert len(deleted(report)) + len(skipped) == len(plan["toDelete"])
    wait_for(lambda: not existing(cluster, [*PURGED, CRD_ROLE, of_a_group]))
    kept = [*STAYING, vetoed, changed, borrowed]
    assert existing(cluster, kept) == build.names(kept)
    assert (report["totals"]["deleted"], report["totals"]["wentAlong"]) == (7, 1)


@pytest.mark.parametrize(("file", "expected"), [("sweep-plan.json", GRANT), ("purge-plan.json", PURGED)])
def test_a_plan_of_the_last_release_applies_whole(cluster, cli, file, expected):
    objects = [*PURGED, CRD_ROLE, *STAYING]
    cluster.load([*build.base(), *objects])
    live = {cases.name_of(obj): cluster.client.get(obj)["metadata"] for obj in objects}
    text = (RELEASED / file).read_text()
    plan = json.loads(text)
    for entry in (*plan["findings"], *plan["remains"]):
        text = text.replace(entry["uid"], live[cases.name_of(entry)]["uid"])
    plan = json.loads(text)
    plan["cluster"]["uid"] = cluster.client.get(build.namespace("kube-system"))["metadata"]["uid"]
    for entry in (*plan["findings"], *plan["remains"]):
        entry["resourceVersion"] = live[cases.name_of(entry)]["resourceVersion"]

    result = cli("apply", "-", "--yes", "-o", "json", stdin=json.dumps(plan).encode())

    assert (result.returncode, deleted(result.json), result.json["skipped"]) == (0, build.names(expected), [])


def write_kubeconfig(path, **planes):
    """A context for each control plane. None stands for one that is down."""
    config = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, plane in planes.items():
        server = {"server": f"https://127.0.0.1:{plane.port if plane else free_port()}"}
        server |= {"certificate-authority": str(plane.authority)} if plane else {}
        config["clusters"].append({"name": name, "cluster": server})
        config["users"].append({"name": name, "user": {"token": plane.token if plane else "none"}})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    path.write_text(json.dumps(config))
    return path


@pytest.mark.controllers
def test_each_part_of_a_fleets_plan_is_bound_to_its_cluster(cluster, shared_cluster, cli):
    shared_cluster.client.close()
    shared_cluster.wipe()
    east, west, left = cluster, shared_cluster, [CRD, *GRANT]
    east.load([*build.base(), *left])
    west.load([*build.base(), *left, build.csv("other.v1", "default")])
    right = write_kubeconfig(cli.home / "right", east=east.plane, west=west.plane, down=None)
    swapped = write_kubeconfig(cli.home / "swapped", east=west.plane, west=east.plane, down=None)
    assert "one cluster at a time" in cli("purge", "gone", "--all-contexts", kubeconfig=right).refusal(2)

    purge = cli("purge", "gone", "--dry-run", "--all-contexts", "-o", "json", kubeconfig=right)
    look = cli("plan", "plan.json", "--all-contexts", kubeconfig=right)

    assert [len(part["toDelete"]) for part in purge.json["clusters"]] == [4, 4, 0]
    assert (purge.returncode, look.returncode) == (3, 3)
    assert look.stdout.splitlines()[-1].split()[:3] == ["olm-gc", "apply", "plan.json"]
    refused = cli("apply", "plan.json", "--yes", "-o", "json", kubeconfig=swapped)
    assert refused.returncode == 1
    assert ["from another cluster" in part["error"] for part in refused.json["clusters"][:2]] == [True] * 2
    assert [bool(part["cluster"]["server"]) for part in refused.json["clusters"]] == [True, True, False]
    assert existing(east, left) == existing(west, left) == build.names(left)

    terminal = cli.on_terminal("apply", "plan.json", kubeconfig=right)
    terminal.answer("Delete 8 objects from 2 clusters", "y")
    assert terminal.finish() == 3
    assert "down" in terminal.screen.rpartition("Delete 8 objects")[2]
    assert existing(east, left) == existing(west, left) == set()
