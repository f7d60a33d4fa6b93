"""`operators`, `preview` and `explain` on what an operator made itself, and on dependencies."""

import json

import pytest

from tests.support import build, cases

EVIDENCE = "widget-operator, is its only field manager"


def made(obj):
    obj["metadata"]["managedFields"] = [{"manager": "widget-operator", "operation": "Update"}]
    return obj


@pytest.fixture
def installed(cli):
    """A dump in which widget runs. Only its CSV names its program."""
    csv = build.csv("widget.v1.0.0", account="controller")
    deployment = csv["spec"]["install"]["spec"]["deployments"][0]
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/widget-operator:1"
    dependency = build.subscription("gauge", installed="gauge.v1.0.0")
    dependency["metadata"]["annotations"] = {"olm.generated-by": "install-abcde"}
    objects = [
        *build.base(),
        build.account("default"),
        *(csv, build.subscription("widget", installed="widget.v1.0.0"), made(build.role("server"))),
        *(build.csv("gauge.v1.0.0"), dependency),
    ]
    (cli.home / "dump.json").write_text(json.dumps(objects))
    return "--from-file=dump.json"


def test_what_an_installed_operator_made_is_shown_only_when_asked_about_it(cli, installed):
    assert cli.report(installed)["remains"] == cli("operators", installed, "-o", "json").json["remains"] == []
    for command, leftovers in (("operators", 0), ("preview", 1)):
        found = cli(command, "widget", installed, "-o", "json").json
        role = cases.findings(found, "remains")["ClusterRole/server"]
        assert (role["reason"], role["attribution"]) == ("operator-made", "likely")
        assert found["totals"]["leftovers"] == leftovers
        assert EVIDENCE in cli(command, "widget", installed).text


def test_a_dependency_that_nothing_requires_is_named(cli, installed):
    listed = cli("operators", installed, "-o", "json").json["operators"]
    assert {operator["package"]: operator["unrequired"] for operator in listed} == {
        "gauge": True,
        "widget": False,
    }
    assert "a dependency that nothing requires" in cli("operators", installed).text


def test_explain_and_the_wide_report_give_the_evidence(cli):
    dump = f"--from-file={cases.path('operand-rbac-left')}"
    for words in (("explain", "clusterrole/server"), ("--dry-run", "-o", "wide")):
        assert EVIDENCE in " ".join(cli(*words, dump).text.replace("│", " ").split())


def test_a_refused_list_is_not_seen_and_the_operator_is_not_called_clean(cluster, cli):
    cluster.load_case("storage-left")
    limited = cluster.restricted()
    unseen = cli("operators", "-o", "json", kubeconfig=limited).json["notSeen"]
    assert {
        "resource": "storageclasses.storage.k8s.io",
        "right": "list storageclasses.storage.k8s.io",
    } in unseen
    text = cli("operators", "widget", kubeconfig=limited).text
    assert "Not seen" in text
    assert "no permission to list storageclasses.storage.k8s.io" in text
