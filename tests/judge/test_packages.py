"""Which package an object belongs to, and what follows from that."""

import pytest

from olm_gc.model.errors import InputError
from tests.support import build, cases
from tests.support.build import MANAGED, account, binding, bundle, csv, owned, package_crd, role
from tests.support.judging import BASE, finding, report

LONG_AGO = {"creationTimestamp": "2020-01-01T00:00:00Z"}
TRACE = package_crd("Trace", "tempo-product", "tracing")
OTHER = package_crd("Other", "other", "others")
OTHER["metadata"] |= {"creationTimestamp": "2021-01-01T00:00:00Z"}


def whose(*objects):
    found = finding(*objects)
    return found["package"], found["attribution"]


def test_a_record_proves_a_package_that_the_csvs_name_does_not_tell():
    left = role("left", labels=owned("tempo-operator.v1", "tracing"))
    noted = package_crd("Trace", "tempo-product", "tracing")
    noted["metadata"]["annotations"] = {
        "operatorframework.io/installed-alongside-1": "tracing/tempo-operator.v1"
    }
    labelled = binding("b", "x", labels=left["metadata"]["labels"] | TRACE["metadata"]["labels"])
    subscription = build.subscription("tempo-product", "tracing", "tempo-operator.v1")
    assert whose(left) == ("tempo-operator", "likely")
    assert {whose(left, obj) for obj in (noted, labelled, subscription)} == {("tempo-product", "proven")}


@pytest.mark.parametrize(
    ("left", "hint"),
    [
        (role("tempo-product-reader", labels=MANAGED, **LONG_AGO), "its name"),
        (role("r", labels=MANAGED | {"app.kubernetes.io/part-of": "tempo-product"}, **LONG_AGO), "labels"),
        (role("r", [{"apiGroups": ["tempo-product.example.com"]}], labels=MANAGED, **LONG_AGO), "API groups"),
        (account("a", "tracing", labels=MANAGED, **LONG_AGO), "in namespace tracing"),
        (role("r", labels=MANAGED), "within seconds"),
    ],
)
def test_a_hint_names_a_likely_package_and_makes_no_orphan(left, hint):
    found = finding(left, TRACE, OTHER)
    assert (found["verdict"], found["package"], found["attribution"]) == (
        "suspect",
        "tempo-product",
        "likely",
    )
    assert hint in found["message"]
    assert "OLM installed" not in found["message"]


def test_with_no_hint_there_is_no_package():
    assert whose(role("r", labels=MANAGED, **LONG_AGO), TRACE) == (None, None)


def test_a_suspect_that_may_be_a_running_operators_says_so_and_sorts_last():
    suspects = [role("a-reader", labels=MANAGED), account("b", labels=MANAGED), role("z", labels=MANAGED)]
    found = report(*suspects, csv("a.v1.0.0", "far"), csv("mystery.v1"))["findings"]
    assert [(entry["name"], entry["reason"], len(entry["objections"])) for entry in found] == [
        ("z", "no-owner", 1),
        ("a-reader", "no-owner", 2),
        ("b", "no-owner", 2),
    ]
    assert "which is installed as ClusterServiceVersion far/a.v1.0.0" in found[1]["message"]


def test_operators_lists_each_package_once_and_operator_narrows_to_it():
    cluster = [
        *(*build.grant("tempo-product", namespace="tracing"), TRACE, build.namespace("tracing")),
        *(role("shipped", labels=MANAGED), bundle("tempo-product", [role("shipped")])),
        *(*build.grant("gone"), csv("alive.v1.0.0")),
    ]
    operators = {operator["package"]: operator for operator in report(*cluster)["operators"]}
    assert [(name, operator["state"]) for name, operator in operators.items()] == [
        ("gone", "uninstalled"),
        ("tempo-product", "uninstalled"),
        ("alive", "installed"),
    ]
    tempo = operators["tempo-product"]
    assert (tempo["namespaces"], tempo["csvs"]) == (["tracing"], ["tempo-product.v1.0.0"])
    assert (tempo["counts"]["orphan"], tempo["counts"]["remains"]) == (4, 1)
    assert [unused["command"] for unused in tempo["unused"]] == [
        "olm-gc purge tempo-product --namespaces=delete"
    ]
    assert cases.orphans(report(*cluster, operator="gone")) == build.names(build.grant("gone"))
    with pytest.raises(InputError, match="did you mean 'tempo-product'"):
        report(*cluster, operator="tempo")


def test_leftovers_are_said_to_block_an_extension_that_failed_to_install():
    failing = [{"type": "Installed", "status": "False"}, {"type": "Progressing", "reason": "Retrying"}]
    shipped, base = build.priority_class("p", labels=owned()), [*BASE, *build.olm_v1()]
    message = finding(shipped, build.extension("gone", status={"conditions": failing}), base=base)["message"]
    assert "block it" in message
    assert "still installed" not in message


def test_fail_on_orphans_warns_of_what_it_does_not_count():
    left = role("r", labels=owned(), creationTimestamp="2999-01-01T00:00:00Z")
    assert "ignores 1 leftover within grace" in report(left, grace="1h", fail_on_orphans=True)["warnings"][-1]
    assert "--fail-on-orphans passes" in report(left, owner="typo", fail_on_orphans=True)["warnings"][-1]


@pytest.mark.parametrize("by", ["binding", "crd"])
def test_a_running_csv_installs_the_package_that_its_binding_or_crd_is_labelled_with(by):
    owning = {"customresourcedefinitions": {"owned": [{"name": TRACE["metadata"]["name"]}]}}
    labelled = binding("b", "x", labels=owned("renamed.v1", "tracing") | TRACE["metadata"]["labels"])
    cluster = (
        [csv("renamed.v1", "tracing", spec=owning)]
        if by == "crd"
        else [csv("renamed.v1", "tracing"), labelled]
    )
    assert report(TRACE, *cluster, operator="tempo-product")["operators"][0]["state"] == "installed"


def test_one_strong_hint_at_a_running_package_warns_whatever_the_name_suggests():
    found = finding(
        role("other-reader", labels=MANAGED), TRACE, OTHER, build.subscription("tempo-product", "tracing")
    )
    assert (found["package"], found["objections"][1]["reason"]) == ("other", "package-installed")
