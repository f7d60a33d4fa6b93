"""Which dependencies nothing requires any more, as `operators` shows them."""

import json

import pytest

from tests.support import build, judging

THINGS = {"name": "things.lib.example.com", "kind": "Thing"}
METRICS = {"name": "meters", "group": "metrics.example.com", "kind": "Meter"}
GVK = {"group": "lib.example.com", "version": "v1", "kind": "Thing"}


def library(namespace="ops", generated=True):
    subscription = build.subscription("lib", namespace, "lib.v1.0.0")
    subscription["metadata"]["annotations"] = {"olm.generated-by": "install-abcde"} if generated else {}
    owned = {"customresourcedefinitions": {"owned": [THINGS]}, "apiservicedefinitions": {"owned": [METRICS]}}
    return [subscription, build.csv("lib.v1.0.0", namespace, spec=owned)]


def app(spec=None, **properties):
    listed = [{"type": kind.replace("_", "."), "value": value} for kind, value in properties.items()]
    # Long enough for the annotation itself to be dropped when it is read.
    listed += [{"type": "olm.gvk", "value": {"group": "app.example.com", "kind": "App"}}] * 20
    annotations = {"operatorframework.io/properties": json.dumps({"properties": listed})}
    return build.csv("app.v1.0.0", spec=spec, annotations=annotations)


def is_unrequired(*objects):
    return next(row["unrequired"] for row in judging.report(*objects)["operators"] if row["package"] == "lib")


@pytest.mark.parametrize(
    "requirer",
    [
        app({"customresourcedefinitions": {"required": [THINGS]}}),
        app({"apiservicedefinitions": {"required": [METRICS]}}),
        app({"nativeAPIs": [GVK]}),
        app(olm_package_required={"packageName": "lib", "versionRange": ">1.0.0"}),
        app(olm_gvk_required=GVK),
        app(
            olm_constraint={
                "any": {"constraints": [{"package": {"packageName": "lib"}}, {"gvk": {"kind": "X"}}]}
            }
        ),
    ],
)
def test_each_way_to_require_it(requirer):
    assert not is_unrequired(*library(), requirer)


@pytest.mark.parametrize(
    "other",
    [
        app(),
        app(olm_package={"packageName": "lib"}),
        app(olm_constraint={"not": {"constraints": [{"gvk": GVK}]}}),
        build.csv("app.v1.0.0", annotations={"operatorframework.io/properties": "{not json"}),
    ],
)
def test_what_does_not_require_it(other):
    assert is_unrequired(*library(), other)


def test_an_admins_own_subscription_is_no_dependency():
    assert not is_unrequired(*library(generated=False))


def test_a_pending_install_may_yet_require_it():
    assert not is_unrequired(*library(), build.subscription("app"))


def test_a_provider_in_the_same_namespace_is_the_one_that_counts():
    requirer = app(olm_gvk_required=GVK)
    assert not is_unrequired(*library("elsewhere"), requirer)
    assert is_unrequired(*library("elsewhere"), *library(generated=False), requirer)
