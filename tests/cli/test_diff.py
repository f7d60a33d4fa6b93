"""Comparing two reports."""

import json

import pytest

from olm_gc.model.errors import InputError
from olm_gc.reports.diff import compare
from olm_gc.reports.schema import clusters_of, decode
from tests.cli.reporting import entry, fleet, report, unreached
from tests.support import build

ROLE = entry("a", owners=[{"kind": "ClusterServiceVersion", "namespace": "ops", "name": "widget.v1"}])
BINDING = entry("a", "broken", kind="ClusterRoleBinding")


def diff(old, new):
    lists = compare(clusters_of(decode(old)), clusters_of(decode(new))).lists
    return {
        name: [f"{change.context}/{change.entry.name}" for change in changes]
        for name, changes in lists.items()
        if changes
    }


def test_it_lists_what_is_new_changed_and_resolved(cli):
    old = report(entry("same"), entry("freed", "held"), entry("gone", "remains"), entry("swept"))
    new = report(entry("same"), entry("freed"), entry("swept", action="deleted"), BINDING)
    for name, data in (("old", old), ("new", new)):
        (cli.home / name).write_text(json.dumps(data))
    result = cli("diff", "old", "new", "-o", "json").json
    names = [
        [change["name"] for change in result[key]] for key in ("new", "changed", "resolved", "unverified")
    ]
    assert names == [["a"], ["freed"], ["swept", "gone"], []]
    assert (result["changed"][0]["before"], result["unchanged"]) == ({"verdict": "held"}, 1)
    assert (
        "| orphan | low | ClusterRole | freed | Its verdict was held."
        in cli("diff", "old", "new", "-o", "markdown").stdout
    )
    partial = cli("diff", "old", "-", stdin=json.dumps(report(problems=["clusterroles"])).encode())
    assert partial.returncode == 3
    assert "0 resolved, 4 unverified" in partial.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ROLE, report(problems=["clusterroles"])),
        (ROLE, report(read=["Service"])),
        (ROLE, report(settings={"kinds": ["sa"]})),
        (ROLE, report(settings={"owner": ["gauge.*"]})),
        (ROLE, report(settings={"operator": ["gauge"]})),
        (ROLE, report(command="apply", toDelete=[])),
        (ROLE, unreached("prod")),
        (BINDING, report(problems=["serviceaccounts"])),
        (BINDING, report(notSeen=[{"resource": "namespaces", "right": "list namespaces"}])),
        (BINDING, report(read=[])),
    ],
)
def test_what_the_later_report_could_not_list_is_not_resolved(old, new):
    assert diff(report(old), new) == {"unverified": ["prod/a"]}


@pytest.mark.parametrize(
    "new",
    [
        report(problems=["priorityclasses"]),
        report(settings={"kinds": ["ClusterRoles"], "owner": ["ops/widget.*"], "operator": ["widget"]}),
    ],
)
def test_a_gap_elsewhere_does_not_hide_what_was_resolved(new):
    assert diff(report(ROLE), new) == {"resolved": ["prod/a"]}


def test_a_custom_resource_is_resolved_with_its_crd():
    crd = entry("things.example.com", "remains", kind="CustomResourceDefinition")
    old = report(crd, entry("stuck", "broken", kind="Thing", apiVersion="example.com/v1"))
    assert diff(old, report(crd)) == {"unverified": ["prod/stuck"]}
    assert diff(old, report()) == {"resolved": ["prod/things.example.com", "prod/stuck"]}


def test_a_count_that_was_not_taken_is_no_change():
    def counting(instances):
        return report(entry("a", "remains", kind="CustomResourceDefinition", instances=instances))

    assert diff(counting(0), counting(None)) == {}
    assert diff(counting(0), counting(2)) == {"changed": ["prod/a"]}


def test_a_dump_may_be_of_another_cluster():
    live, dump = (clusters_of(decode(data)) for data in (report(), report(source="dump", cluster=None)))
    assert "same cluster" in compare(live, dump).warnings[0]
    assert not compare(dump, dump).warnings


def test_a_fleet_is_compared_cluster_by_cluster():
    old = fleet(*(report(ROLE, context=name) for name in ("clean", "down", "dropped", "renamed", "rebuilt")))
    new = fleet(
        report(context="clean"),
        unreached("down"),
        report(ROLE, context="other-name", uid="uid-renamed"),
        report(context="rebuilt", uid="another"),
        report(ROLE, context="added"),
    )
    assert diff(old, new) == {
        "new": ["added/a"],
        "resolved": ["clean/a"],
        "unverified": ["down/a", "dropped/a", "rebuilt/a"],
    }


def test_two_different_clusters_are_refused():
    with pytest.raises(InputError, match="different clusters"):
        diff(report(ROLE), report(context="test"))


@pytest.mark.parametrize(
    "case",
    ["v1-helm-orphan-deleted-then-deployment", "resource-stuck-on-finalizer", "operator-made-and-broken"],
)
def test_everything_that_is_gone_from_a_real_cluster_is_resolved(cluster, cli, case):
    cluster.load_case(case)
    old = cli.report()
    cluster.wipe()
    cluster.load(build.base())
    assert set(diff(old, cli.report())) == {"resolved"}
