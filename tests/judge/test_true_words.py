"""Advice and risks say no more than is so, and a namesake is not mistaken for Kubernetes' own."""

import pytest

from olm_gc.model.objects import Meta, Obj
from olm_gc.model.stock import is_stock
from tests.judge.test_operator_made import OURS, PACKAGE, purged
from tests.support import build, cases
from tests.support.build import account, binding, deployment, role
from tests.support.judging import finding, purge, report


def rule(groups, resources):
    return [{"apiGroups": groups, "resources": resources, "verbs": ["get"]}]


@pytest.mark.parametrize(
    ("groups", "said"),
    [
        (["a.example.com"], "on the resources of the API group a.example.com"),
        (["a.example.com", "b.example.com"], "of the API groups a.example.com and b.example.com"),
        (["*"], "on every resource"),
    ],
)
def test_a_wildcard_is_named_with_its_api_group(groups, said):
    granted, bound, _ = build.grant("gone", rules=rule(groups, ["*"]))
    assert said in finding(bound, granted)["riskMessage"]


@pytest.mark.parametrize("others", [[], [deployment("app", "missing")]])
def test_a_purge_is_promised_only_for_a_binding_that_it_deletes(others):
    broken = binding("b", "r", "ops/missing", **OURS)
    (entry,) = report(broken, role("r"), *others, *PACKAGE)["broken"]
    deleted = cases.name_of(broken) in purged(broken, role("r"), *others)
    assert ("deletes it" in entry["nextStep"]) == deleted == (not others)


@pytest.mark.parametrize(("kind", "held"), [("Lease", False), ("Widget", True)])
def test_a_wildcard_group_names_a_crd_unless_its_plural_is_built_in(kind, held):
    crd = build.package_crd(kind, "widget")
    user = [role("r", rule(["*"], [f"{kind.lower()}s"])), binding("b", "r", "ops/a"), account("a")]
    assert (cases.name_of(crd) not in cases.to_delete(purge(crd, *user, deployment("d", "a")))) is held


def test_a_custom_kind_is_not_taken_for_the_built_in_one_of_its_name():
    assert is_stock(Obj(Meta("default", "ops"), "v1", "ServiceAccount"))
    assert not is_stock(Obj(Meta("default", "ops"), "iam.example.com/v1", "ServiceAccount"))
