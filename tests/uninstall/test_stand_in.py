"""The stand-in for OLM leaves what the real one was recorded leaving."""

import pytest

from tests.support import cases
from tests.support.cluster import wait_for
from tests.support.operators.packages import Package


@pytest.mark.controllers
def test_deleting_the_subscription_and_the_csv_leaves_what_was_recorded(cluster, operators):
    widget = Package("widget")
    operators.install(widget)
    thing, site = widget.thing("one"), widget.site("eu")
    operators.create(thing, site)
    recorded = {name for name in map(cases.name_of, cases.objects("uninstalled")) if "widget" in name}

    for resource in (thing, site):
        cluster.client.delete(resource)
        wait_for(lambda resource=resource: not cluster.client.get(resource))
    cluster.client.delete(widget.subscription)
    cluster.client.delete(widget.csv)

    expected = recorded | {cases.name_of(widget.sites)}
    wait_for(
        lambda: operators.left_of("widget") == expected, 20, lambda: operators.left_of("widget") ^ expected
    )
