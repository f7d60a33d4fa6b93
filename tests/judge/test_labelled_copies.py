"""A managed-by label says nothing about what another client, or another copy of the operator, wrote."""

import pytest

from tests.judge.test_operator_made import CRD, PROGRAM, purged, running, whose
from tests.support import build
from tests.support.build import role, written_by


def labelled(writer):
    return role("r", labels={"app.kubernetes.io/managed-by": "widget"}, managedFields=written_by(writer))


@pytest.mark.parametrize("client", ["OpenAPI-Generator", "node-fetch", "rancher", "agent", "kubectl-create"])
def test_an_admins_labelled_copy_is_not_the_packages(client):
    assert whose(labelled(client)) is None
    assert not purged(labelled(client))


@pytest.mark.parametrize(
    ("writer", "container"),
    [("widgetd", PROGRAM), ("manager", {"image": "example.com/widget-operator:v1", "command": ["/manager"]})],
)
def test_what_a_copy_that_is_scaled_to_zero_may_have_written_is_not_the_packages(writer, container):
    package, copy = [CRD, build.bundle("widget", container=container)], running(container)
    copy["spec"]["replicas"] = 0
    assert purged(labelled(writer), package=package)
    assert not purged(labelled(writer), copy, package=package)
