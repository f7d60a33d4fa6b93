"""Undoing a sweep."""

from pathlib import Path

import pytest

from tests.support import build, cases

ROLE, BINDING, ACCOUNT = LEFT = build.grant("gone")


@pytest.fixture
def swept(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    return cli.sweep().json["backups"][0]


def test_it_asks_restores_marks_and_can_run_twice(cluster, cli, swept):
    assert "--yes" in cli("restore", swept).refusal(1)
    assert cli("--dry-run", "restore", swept, "--yes").returncode == 0
    assert not build.names(LEFT) & cluster.names()
    terminal = cli.on_terminal("restore", swept)
    terminal.expect("ClusterRoleBinding gone")
    terminal.answer("Create 3 objects", "y")
    assert terminal.finish() == 0
    assert "old tokens stay dead" in terminal.screen
    assert cluster.client.get(ROLE)["rules"] == ROLE["rules"]
    assert set(cases.findings(cli.report(), reason="protected")) == build.names(LEFT)
    assert "0 restored, 3 already there" in cli("restore", swept).text


def test_it_never_overwrites_and_goes_on_past_a_failure(cluster, cli, swept):
    cluster.add(build.role("gone", build.READ_SECRETS))
    cluster.remove(build.namespace("ops"))
    result = cli("restore", swept, "--yes", "-o", "json")
    assert result.returncode == 1
    actions = {each["kind"]: each["action"] for each in result.json["objects"]}
    assert actions == {"ClusterRole": "exists", "ClusterRoleBinding": "restored", "ServiceAccount": "failed"}
    assert "namespace ops is gone" in result.text
    assert cluster.client.get(ROLE)["rules"] == build.READ_SECRETS


def test_another_clusters_backup_is_refused_alone_and_passed_over_in_a_folder(cluster, cli, swept):
    uid = cluster.client.get(build.namespace("kube-system"))["metadata"]["uid"]
    foreign = cli.backups / "foreign.yaml"
    foreign.write_text(Path(swept).read_text().replace(uid, "another").replace("gone", "foreign"))
    assert "another cluster" in cli("restore", foreign, "--yes").refusal(1)
    assert "Passing over 3 objects" in cli("restore", cli.backups, "--yes").text
    assert not build.names(build.grant("foreign")) & cluster.names()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no objects"),
        ("# olm-gc backup, format 2\n", "later olm-gc"),
        ("# olm-gc backup, format 1\nkind: ClusterRole\n", "is cut off"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: x, namespace: y}}", "never deletes"),
        (f"{{apiVersion: {build.RBAC}/v1, kind: ClusterRoleBinding, metadata: {{name: x}}}}", "roleRef"),
    ],
)
def test_what_is_no_backup_is_refused_before_any_request(cli, text, cause):
    (cli.home / "backup.yaml").write_text(text)
    assert cause in cli("restore", "backup.yaml", "--yes").refusal(2)
