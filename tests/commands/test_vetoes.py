"""A veto lasts beyond its plan, and shows wherever the plan or the object is shown."""

import csv
import io
import json
import re

import pytest
import yaml

from olm_gc.judge.marks import KEEP
from tests.support import build, cases

ROLE, BINDING, ACCOUNT = VETOED = build.grant("a")
OTHERS = build.grant("b")
COMMENT = "=Jenkins <b>signs in</b> as it"


@pytest.fixture
def loaded(cluster):
    cluster.load([*build.base(), *VETOED, *OTHERS])
    return cluster


def metadata(cluster, obj):
    return cluster.client.get(obj)["metadata"]


def labelled(cluster):
    live = filter(None, map(cluster.client.get, [*VETOED, *OTHERS]))
    return {obj["kind"] for obj in live if KEEP in obj["metadata"]["labels"]}


def test_a_veto_outlasts_its_plan_and_its_reason_is_shown(loaded, cli):
    plan = cli("plan", "p.json", "--keep=sa/ops/a", "--comment", COMMENT, "-o", "json").json
    assert cases.to_delete(plan) == build.names(OTHERS)
    assert not labelled(loaded)

    terminal = cli.on_terminal("apply", "p.json")
    terminal.expect("Adds the label olm-gc/keep to 1 vetoed object")
    terminal.answer("Delete 3 objects", "y")
    assert terminal.finish() == 0

    assert metadata(loaded, ACCOUNT)["annotations"]["olm-gc/keep-reason"] == COMMENT
    assert cli("plan", "next.json", "-o", "json").json["toDelete"] == []
    loaded.add(*build.grant("c"))
    assert cli.sweep().json["totals"]["deleted"] == 3
    assert loaded.names() >= build.names(VETOED)
    assert COMMENT in cli("explain", "sa/ops/a").text
    receipt = cli("history", "-o", "html").stdout
    assert "Jenkins &lt;b&gt;signs in" in receipt
    assert f"sha256:{plan['digest']}" in receipt
    rows = {row["uid"]: row for row in csv.DictReader(io.StringIO(cli("history", "-o", "csv").stdout))}
    assert rows[metadata(loaded, ACCOUNT)["uid"]]["comment"] == f"'{COMMENT}"
    assert {row["planDigest"] for row in rows.values() if row["name"] == "b"} == {plan["digest"]}

    loaded.client.patch(ACCOUNT, {"metadata": {"labels": {KEEP: None}}})
    assert cases.orphans(cli.report()) == build.names(VETOED)


def test_a_plan_of_vetoes_alone_asks_before_it_labels_and_only_once(loaded, cli):
    cli("plan", "p.json", "--keep=sa/ops/*")

    assert "no terminal" in cli("apply", "p.json").refusal(1)
    assert cli("apply", "p.json", "--dry-run").returncode == 0
    assert not labelled(loaded)
    assert len(cli("apply", "p.json", "--yes", "-o", "json").json["labelled"]) == 2
    assert labelled(loaded) == {"ServiceAccount"}
    assert cli("apply", "p.json").returncode == 0
    assert [record["vetoed"] for record in cli("history", "-o", "json").json["stayed"]] == [True, True]


def test_a_veto_in_any_context_of_a_fleets_plan_is_labelled(loaded, cli):
    config = yaml.safe_load(loaded.kubeconfig.read_text())
    config["contexts"].append(config["contexts"][0] | {"name": "twin"})
    cli.kubeconfig = cli.home / "fleet"
    cli.kubeconfig.write_text(json.dumps(config))
    plan = cli("plan", "p.json", "--all-contexts", "--keep=crb/b", "-o", "json").json
    cases.findings(plan["clusters"][1])["ServiceAccount/ops/a"]["approved"] = False
    (cli.home / "p.json").write_text(json.dumps(plan))

    assert "Vetoes and approvals" in cli("report", "p.json", "-o", "html").stdout
    assert cli("apply", "p.json", "--yes").returncode == 0
    assert labelled(loaded) == {"ServiceAccount", "ClusterRoleBinding"}


def test_a_veto_survives_a_dry_run_of_apply(loaded, cli):
    plan = cli.report()
    cases.findings(plan)["ClusterRole/a"].update(approved=False, comment="x" * 600)
    again = cli("apply", "-", "--dry-run", "-o", "json", stdin=json.dumps(plan).encode()).stdout

    assert cli("apply", "-", "--yes", stdin=again.encode()).returncode == 0
    assert metadata(loaded, ROLE)["annotations"]["olm-gc/keep-reason"] == "x" * 500


def test_a_veto_that_cannot_be_made_to_last_fails_the_command(loaded, cli, proxy):
    cli("plan", "p.json", "--keep=clusterrole/a", "--keep=clusterrole/b")
    loaded.remove(OTHERS[0])
    loaded.add(OTHERS[0])
    proxy.on(lambda exchange: exchange.status(403), "patch", "clusterroles")

    result = cli("apply", "p.json", "--yes", kubeconfig=proxy.kubeconfig)

    assert result.returncode == 1
    assert "ClusterRole a could not be labelled olm-gc/keep" in result.text
    assert "ClusterRole b was recreated" in result.text
    assert loaded.names() & build.names([*VETOED, *OTHERS]) == {"ClusterRole/a", "ClusterRole/b"}


def test_keep_must_name_a_leftover_and_a_new_plan_must_repeat_it(loaded, cli):
    assert "did you mean ServiceAccount/ops/a" in cli("plan", "p.json", "--keep=sa/ops/aa").refusal(2)
    assert "KIND/NAME" in cli("plan", "p.json", "--keep=a").refusal(2)
    assert "add --keep" in cli("plan", "p.json", "--comment=x").refusal(2)
    assert not (cli.home / "p.json").exists()

    cli("plan", "p.json", "--keep=sa/ops/a")
    assert "--keep ServiceAccount/ops/a" in cli("plan", "p.json", "--keep=sa/ops/b").refusal(2)
    assert cli("plan", "p.json", "--keep=sa/ops/a", "--keep=sa/ops/b").returncode == 0


def test_the_report_of_an_edited_plan_shows_what_apply_will_go_by(loaded, cli):
    loaded.add(*(build.role(name, labels=build.MANAGED) for name in ("unowned", "stray")))
    plan = cli("plan", "p.json", "-o", "json").json
    cases.findings(plan)["ClusterRole/a"].update(approved=False, comment="the audit needs it")
    for name in ("unowned", "stray"):
        cases.findings(plan)[f"ClusterRole/{name}"]["approved"] = True
    (cli.home / "edited.json").write_text(json.dumps(plan))

    table, page, text = (cli("report", "edited.json", "-o", o).text for o in ("table", "html", "markdown"))

    assert table.endswith("olm-gc apply edited.json --grace=0s")
    for shown in (table, page, text):
        assert "7 to delete. 1 vetoed, 2 approved." in shown
        assert "the audit needs it" in shown
    assert "| a | uninstalled | low | 2 | 1 |" in text
    assert "<td>2</td><td>1</td>" in page
    digest = re.search(r"sha256:\w+", page)[0]
    assert plan["digest"] not in digest
    cli("apply", "edited.json", "--yes")
    assert digest in cli("history", "-o", "markdown").stdout

    (cli.home / "edited.json").write_text(json.dumps(plan | {"keep": True}))
    assert "apply will refuse this plan" in cli("report", "edited.json").text


def test_a_refused_apply_says_that_the_veto_is_not_in_force(loaded, cli):
    cli("plan", "p.json", "--keep=crb/a")

    result = cli("apply", "p.json", "--yes", "--max-deletes=1")

    assert result.returncode == 1
    assert "Adds the label" not in result.text
    assert "ClusterRoleBinding a was not labelled olm-gc/keep either" in result.text
    assert not labelled(loaded)


def test_a_narrowed_apply_names_its_flag_and_a_vetoed_resource_is_shown_as_protected(cluster, cli):
    crds = [build.package_crd(kind, "gone") for kind in ("Thing", "Empty")]
    thing = build.obj("gone.example.com/v1", "Thing", "one", "ops")
    stuck = build.obj("v1", "ConfigMap", "stuck", "ops", finalizers=["gone.example.com/guard"])
    cluster.load([*build.base(), *OTHERS, *crds, thing, stuck])
    cluster.client.delete(stuck)
    planned = cli("plan", "p.json", "--keep=thing/ops/one", "--keep=configmap/ops/stuck")
    assert planned.returncode == 0, planned.text

    for flag in ("--operator=b", "--owner=b.*"):
        skipped = cli("apply", "p.json", flag, "--dry-run", "-o", "json").json["skipped"]
        (note,) = (skip["note"] for skip in skipped if skip["kind"] == "CustomResourceDefinition")
        assert note == f"it does not match {flag.partition('=')[0]}"
    assert "matches nothing" not in cli("apply", "p.json", "--yes").text

    for kind, target in (("thing.gone.example.com", "thing/ops/one"), ("configmaps", "configmap/ops/stuck")):
        explained = cli("explain", target, "-o", "json").json
        assert [objection["reason"] for objection in explained["finding"]["objections"]] == ["protected"]
        assert "purge" not in " ".join(explained["changes"])
        name = explained["name"]
        assert explained["changes"][-1].endswith(f"kubectl label {kind}/{name} --namespace=ops olm-gc/keep-")
