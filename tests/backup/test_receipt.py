"""The receipt, the totals, the export, and all of them on a fleet."""

import html
import json
import re
import shlex

import yaml

from tests.support import build

CRD = build.package_crd("Thing", "gone")
CRD_ROLES = [
    build.role(
        f"things.gone.example.com-v1-{level}",
        labels=build.MANAGED,
        ownerReferences=[build.reference(CRD, kind="customresourcedefinition")],
    )
    for level in ("view", "edit")
]
MARKUP = "<img src=x onerror=alert(1)> [a](b) | `c`"
LEFT = [*build.grant("gone", rules=build.READ_SECRETS), build.role(MARKUP, labels=build.owned())]
KEPT = build.role("gone-kept", labels=build.owned() | {"olm-gc/keep": "true"})


def test_a_receipt_warns_of_a_high_risk_that_stayed(cluster, cli):
    to_all = build.binding("to-all", "secrets", "Group:system:authenticated", labels=build.owned())
    cluster.load([*build.base(), *build.grant("gone"), build.role("secrets", build.READ_SECRETS), to_all])
    assert cli.sweep().returncode == 0

    for output in ("html", "markdown"):
        assert re.search("High risk, and it stayed.*to-all", cli("history", "-o", output).stdout)


def test_a_receipt_agrees_with_the_run_and_its_command_undoes_that_package_alone(cluster, cli):
    other = build.grant("other")
    cluster.load([*build.base(), CRD, *CRD_ROLES, *LEFT, KEPT, *other, build.package_crd("Other", "other")])
    run = cli("purge", "gone", "other", "--yes", "-o", "json").json
    cluster.remove(*CRD_ROLES)

    totals = cli("history", "-o", "json").json["totals"]
    assert (
        (totals["deleted"], totals["wentAlong"])
        == (run["totals"]["deleted"], run["totals"]["wentAlong"])
        == (9, 2)
    )
    data = cli("history", "--operator=gone", "-o", "json").json
    assert {record["package"] for record in data["deletions"]} == {"gone"}
    risks = {entry["uid"]: entry["risk"] for entry in (*run["findings"], *run["remains"])}
    assert all(
        record["risk"] == risks[record["uid"]] for record in data["deletions"] if not record["deletedWith"]
    )
    assert "gone-kept" in {record["name"] for record in data["stayed"]}
    assert "did you mean 'gone'" in cli("history", "--operator=gonne").text

    page, text = (cli("history", "--operator=gone", "-o", output).stdout for output in ("html", "markdown"))
    facts = (run["user"], run["cluster"]["uid"], "5 deleted, 2 went along", "gone-kept", "OLM labelled it")
    assert [fact for fact in (*facts, "can read every Secret") if fact not in page or fact not in text] == []
    assert "<img" not in page + text
    assert "[a](b)" not in text
    assert not re.search(r"<script|<link|(src|href)=\"[^#]", page)
    assert "other" not in {record["package"] for record in data["stayed"]}

    command = shlex.split(
        html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]).replace("\\\n", "")
    )
    assert command == ["olm-gc", *data["undo"]]
    assert not build.names(LEFT) & cluster.names()
    assert "7 restored" in cli(*command[1:], "--yes").text
    assert not build.names(other) & cluster.names()
    cluster.remove(KEPT)
    after = cli("history", "--operator=gone", "-o", "json").json
    assert {(record["command"], record["package"], record["user"]) for record in after["restores"]} == {
        ("restore", "gone", run["user"])
    }
    assert (after["totals"]["deleted"], after["totals"]["restored"], after["undo"]) == (5, 7, None)
    assert "gone-kept" not in {record["name"] for record in after["stayed"]}


def test_a_fleets_backups_are_listed_and_exported_and_outlast_the_workers_namespace(cluster, cli):
    left = build.grant("gone")
    cluster.load([*build.base(), *left])
    worker = cli.worker()
    worker.until(lambda: worker.metric("reaped_total") == 3)
    worker.stop()
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    good = config["contexts"][0]
    config["contexts"].append({"name": "broken", "context": good["context"] | {"cluster": "none"}})
    (cli.home / "fleet").write_text(json.dumps(config))

    def on_fleet(*args):
        result = cli(*args, "--all-contexts", kubeconfig=cli.home / "fleet")
        assert result.returncode == 3
        assert "Failed on 1 of 2 clusters: broken" in result.text
        return result

    (record, *_) = on_fleet("history", "-o", "json").json["clusters"][0]["deletions"]
    assert (record["command"], record["package"], record["risk"]) == ("worker", "gone", "low")
    assert re.search("3 deleted.*broken could not be read", on_fleet("history", "-o", "html").text)
    listed = on_fleet("backups", "--export=saved", "-o", "json").json["clusters"][0]["backups"]
    files = sorted((cli.home / "saved").iterdir())
    assert "Exported" in cli("backups", "--export=saved").text
    assert sorted((cli.home / "saved").iterdir()) == files
    assert cli("history", "--backup-dir=saved", "-o", "json").json["totals"]["deleted"] == 3

    cluster.remove(*(build.obj("v1", "ConfigMap", backup["name"], "olm-gc") for backup in listed))
    undo = cli("history", "--backup-dir=saved", "-o", "json").json["undo"]
    assert undo[1] == str(cli.home / listed[0]["file"])
    assert not build.names(left) & cluster.names()
    assert "3 restored" in cli("restore", "saved", "--yes").text
    assert build.names(left) <= cluster.names()


def test_two_contexts_of_one_cluster_count_once(cluster, cli):
    cluster.load([*build.base(), *build.grant("gone")])
    cli.sweep()
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["contexts"].append(config["contexts"][0] | {"name": "twin"})
    (cli.home / "fleet").write_text(json.dumps(config))

    def history(output):
        return cli("history", "--all-contexts", "-o", output, kubeconfig=cli.home / "fleet")

    assert "<h1>3 deleted</h1>" in history("html").stdout
    assert history("markdown").stdout.count("ClusterRole gone |") == 1
    assert history("table").text.endswith("In all clusters: 3 deleted.")
    assert history("json").json["totals"]["deleted"] == 3
