"""What other tools have adopted stays, and what OLM itself put on an object protects nothing."""

import pytest

from tests.support import build
from tests.support.build import MANAGED, bundle, owned, role
from tests.support.judging import BASE, ORPHAN, verdict

RELEASE = {"include.release.openshift.io/self-managed": "true"}
HELM = {"meta.helm.sh/release-name": "beacon"}


def managed_by(obj, manager):
    obj["metadata"]["managedFields"] = [{"manager": manager, "operation": "Apply"}]
    return obj


@pytest.mark.parametrize("manager", ["argocd-controller", "helm", "config-policy-controller"])
def test_a_tools_field_manager_protects(manager):
    assert verdict(managed_by(role("x", labels=owned()), manager)) == "held protected"
    assert verdict(managed_by(role("x", labels=owned()), "catalog")) == ORPHAN


def test_the_configuration_extends_the_table():
    protect = [
        {"name": "Pulumi", "key": "app.kubernetes.io/managed-by", "value": "pulumi"},
        {"name": "ours", "key": "corp.example.com/*"},
        {"name": "Terraform", "field-manager": "Terraform"},
    ]
    for labels, expected in [
        ({"app.kubernetes.io/managed-by": "pulumi"}, "held protected"),
        ({"app.kubernetes.io/managed-by": "Helm"}, ORPHAN),
        ({"corp.example.com/team": "a"}, "held protected"),
    ]:
        assert verdict(role("x", labels=owned() | labels), protect=protect) == expected
    assert verdict(managed_by(role("x", labels=owned()), "Terraform"), protect=protect) == "held protected"


def test_only_an_extensions_own_helm_release_protects_nothing():
    base = [*BASE, *build.olm_v1()]
    own, adopted = (
        role("x", labels=build.extension_owned(name), annotations=HELM) for name in ("beacon", "old")
    )
    assert verdict(own, base=base) == ORPHAN
    assert verdict(adopted, base=base) == verdict(managed_by(own, "helm"), base=base) == "held protected"


@pytest.mark.parametrize(("step", "expected"), [("Created", ORPHAN), ("Present", "held protected")])
def test_the_release_annotation_protects_unless_olm_created_the_object(step, expected):
    left = role("x", labels=MANAGED, annotations=RELEASE)
    assert verdict(left, build.install_plan("gone.v1", [left], step=step)) == expected


def test_a_mark_protects_unless_the_bundle_shipped_that_very_mark():
    shipped = role("x", labels=MANAGED, annotations=HELM)
    adopted = role("x", labels=MANAGED, annotations={"meta.helm.sh/release-name": "mine"})
    kept = role("x", labels=MANAGED | {"olm-gc/keep": "true"})
    assert verdict(shipped, bundle("gone", [shipped])) == ORPHAN
    assert (
        verdict(adopted, bundle("gone", [shipped]))
        == verdict(kept, bundle("gone", [kept]))
        == "held protected"
    )
