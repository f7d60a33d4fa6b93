"""What an earlier release stored opens whole. Each folder in tests/released was written by that commit."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.support import build, cases

FOLDER = Path(__file__).parent / "released/3ae602a"


def with_new_uids(text, cluster):
    """The server gives each object a UID of its own choosing."""
    for old, new in cluster.uids.items():
        text = text.replace(old, new)
    return text


@pytest.fixture
def stored(cluster):
    """The release's cluster: it tracked an install, reaped another, and was paused before the uninstall."""
    items = json.loads((FOLDER / "cluster.json").read_text())["items"]
    cluster.load([*build.base(), *(obj for obj in items if obj["kind"] != "ConfigMap")])
    for listed in (obj for obj in items if obj["kind"] == "ConfigMap"):
        if entries := listed["data"].get("entries"):
            assert hashlib.sha256(entries.encode()).hexdigest() == listed["data"]["sha256"]
            entries = with_new_uids(entries, cluster)
            listed["data"] |= {"entries": entries, "sha256": hashlib.sha256(entries.encode()).hexdigest()}
        cluster.add(listed)
    plan = json.loads((FOLDER / "plan.json").read_text())
    cluster.uids[plan["cluster"]["uid"]] = cluster.client.get(build.namespace("kube-system"))["metadata"][
        "uid"
    ]


def test_its_snapshot_and_configuration_give_its_verdicts_less_the_step_that_never_ran(cli):
    report = cli.report("-f", FOLDER / "snapshot.json", "--config", FOLDER / "config.yaml")
    assert {name: entry["verdict"] for name, entry in cases.findings(report).items()} == {
        "ClusterRole/tracked": "orphan",
        "ClusterRoleBinding/people": "held",
        "ClusterRole/never-ran": "suspect",
    }
    assert (report["complete"], report["settings"]["exclude"]) == (True, ["clusterrole/spared-*"])


def test_its_breaker_ledger_and_backups_serve_a_worker_and_restore(cluster, cli, stored):
    assert "paused by hand" in cli("resume").text
    worker = cli.worker().leading()
    worker.until(lambda: "ClusterRole/tracked" not in cluster.names())
    assert not worker.events("ledger incomplete")
    worker.stop()
    assert "ClusterRole/never-ran" in cluster.names()

    (cli.home / "backup.yaml").write_text(with_new_uids((FOLDER / "backup.yaml").read_text(), cluster))
    (old,) = (
        backup["name"]
        for backup in cli("backups", "-o", "json").json["backups"]
        if "reaped" in backup["owner"]
    )
    assert [cli("restore", backup, "--yes").returncode for backup in ("backup.yaml", old)] == [0, 0]
    assert build.names([*build.grant("swept"), *build.grant("reaped")]) <= cluster.names()


def test_its_plan_applies(cluster, cli, stored):
    cli("resume")
    plan, before = json.loads(with_new_uids((FOLDER / "plan.json").read_text(), cluster)), cluster.names()
    for finding in plan["findings"]:
        finding["resourceVersion"] = cluster.client.get(finding | {"metadata": {"name": finding["name"]}})[
            "metadata"
        ]["resourceVersion"]
    cases.findings(plan)["ClusterRoleBinding/people"]["approved"] = True
    assert cli("apply", "-", "--yes", stdin=json.dumps(plan).encode()).returncode == 0
    assert before - cluster.names() == {"ClusterRole/tracked", "ClusterRoleBinding/people"}
