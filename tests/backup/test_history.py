"""`olm-gc history`, after sweeps and after the worker."""

import json
import re
import signal

import pytest

from olm_gc.model.objects import Ref
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from tests.support import build, cases

ROLE, BINDING, ACCOUNT = LEFT = build.grant("gone")


def deletions(cli, *args, **options):
    result = cli("history", "-o", "json", *args, **options)
    assert result.returncode == 0, result.text
    return {deletion["kind"]: deletion for deletion in result.json["deletions"]}


def test_it_shows_what_a_sweep_deleted_and_not_what_it_failed_to(cluster, cli, proxy):
    stays = [
        build.priority_class("refused", labels=build.owned()),
        build.account("lost", labels=build.owned()),
    ]
    cluster.load([*build.base(), ROLE, BINDING, *stays])
    proxy.on(lambda exchange: exchange.status(403), "delete", "priorityclasses")
    proxy.on(lambda exchange: exchange.status(500), "delete", "serviceaccounts")
    report = cli.sweep(kubeconfig=proxy.kubeconfig).json

    found = deletions(cli)
    assert set(found) == {"ClusterRole", "ClusterRoleBinding"}
    expected = {
        "outcome": "deleted",
        "command": "sweep",
        "approval": "yes",
        "user": report["user"],
        "reason": "owner-gone",
        "backup": report["backups"][0],
        "uid": cases.findings(report)["ClusterRole/gone"]["uid"],
    }
    assert found["ClusterRole"].items() >= expected.items()
    assert set(deletions(cli, "crb/go*", "--since=1h")) == {"ClusterRoleBinding"}
    assert not deletions(cli, "--since=1ms")
    assert "not a kind" in cli("history", "clusterrol/gone").refusal(2)

    assert not build.names([ROLE, BINDING]) & cluster.names()
    command = cli("history").stdout.partition("To restore the last one:")[2].replace("\\\n", "").split()
    assert "1 restored" in cli(*command[1:], "--yes").text
    assert build.names([ROLE, BINDING]) & cluster.names() == build.names([ROLE])


@pytest.mark.parametrize("name", ["star*", "st?rlight", "[s]tarlight", "a,b", "two\nlines", "padded "])
def test_the_pattern_that_it_prints_names_that_object_alone(name):
    ref = Ref("ClusterRole", "", name)
    (text,) = Settings.model_validate({"only": lines.pattern_for(ref)}).only
    assert text.isprintable()
    assert parse_pattern(text).matches(ref)
    assert not parse_pattern(text).matches(ref._replace(name="starlight"))


def test_a_killed_sweep_leaves_what_it_may_have_deleted_as_unconfirmed(cluster, cli, proxy):
    def kill(_):
        sweep.send_signal(signal.SIGKILL)
        sweep.wait()

    cluster.load([*build.base(), *LEFT])
    proxy.on(kill, "delete", "clusterroles")
    sweep = cli.start("sweep", "--yes", kubeconfig=proxy.kubeconfig)
    sweep.wait(60)
    cluster.remove(ROLE)
    outcomes = {kind: deletion["outcome"] for kind, deletion in deletions(cli).items()}
    assert outcomes == {"ClusterRoleBinding": "deleted", "ClusterRole": "unconfirmed"}


def test_damage_other_clusters_and_a_backup_with_no_history_are_told_apart(cluster, cli):
    cluster.load([*build.base(), *LEFT])
    uid = cli.sweep().json["cluster"]["uid"]
    (history,) = cli.backups.glob("*.jsonl")
    text = history.read_text()

    history.write_bytes(text.replace("\n", "\r\n").encode("utf-16") + '{"at":'.encode("utf-16-le"))
    damaged = cli("history", "-o", "json")
    assert (damaged.returncode, len(damaged.json["deletions"])) == (3, 3)
    assert "1 damaged line" in damaged.json["problems"][0]["message"]

    history.write_text(text.replace(uid, "another"))
    assert re.search("3 records of other clusters.* 0 deleted", cli("history").text)
    offline = cli("history", "-o", "json", kubeconfig=cli.home / "none")
    assert (offline.returncode, len(offline.json["deletions"])) == (3, 3)

    history.unlink()
    assert re.search("there is no history of .* 0 deleted", cli("history").text)
    assert "does not exist" in cli("history", "--backup-dir=typo").text


def test_a_plans_approval_is_on_record(cluster, cli):
    cluster.load([*build.base(), build.role("unowned", labels=build.MANAGED)])
    plan = cli.report()
    plan["findings"][0]["approved"] = True
    (cli.home / "plan.json").write_text(json.dumps(plan))
    assert cli("apply", "plan.json", "--yes").returncode == 0
    (record,) = deletions(cli).values()
    assert (record["command"], record["approval"], record["plan"]) == ("apply", "plan", "plan.json")
    assert record["user"]
    assert record["overruled"][0].startswith("no-owner: ")
