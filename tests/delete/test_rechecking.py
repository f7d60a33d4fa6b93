"""Whatever a guard reads is read again before each batch, also on a slow link."""

import time

import pytest

from tests.support import build, cases

V1 = "olm.operatorframework.io"
FIRST = build.binding("first", "view", labels=build.owned("first.v1"))
ROLE, _, ACCOUNT = build.grant("gone")
OF_EXTENSION = build.role("of-extension", labels=build.extension_owned("beacon"))
LATE = {
    "a class's Deployment": (
        build.priority_class("high", labels=build.owned()),
        build.obj(
            "apps/v1", "Deployment", "d", "far", spec=build.deployment_spec("x", priorityClassName="high")
        ),
    ),
    "an extension's revision": (
        OF_EXTENSION,
        build.obj(f"{V1}/v1", "ClusterObjectSet", "beacon-1", labels=build.extension_owned("beacon")),
    ),
    "a role's binding": (ROLE, build.binding("late", "gone", "User:u", namespace="far")),
    "a Subscription": (ROLE, build.subscription("gone")),
    "an account's token": (ACCOUNT, build.token("by-hand", "gone")),
}


@pytest.mark.parametrize("late", LATE)
def test_what_appears_during_an_earlier_wave_keeps_a_later_one(cluster, cli, proxy, late):
    left, user = LATE[late]
    revisions = build.crd("ClusterObjectSet", V1, scope="Cluster")
    cluster.load([*build.base("far"), *build.olm_v1(), revisions, FIRST, left])
    proxy.on(lambda _: cluster.add(user), "delete", times=1)
    result = cli.sweep(kubeconfig=proxy.kubeconfig)
    assert (result.returncode, [request.name for request in proxy.sent("delete")]) == (0, ["first"])
    assert cases.findings(result.json)[cases.name_of(left)]["note"]


def test_an_owner_is_looked_up_before_each_batch_however_many_there_are(cluster, cli, proxy):
    others = [build.csv(f"other-{number}.v1") for number in range(150)]
    left = [build.role(f"role-{number}", labels=build.owned("gone.v1.0.0")) for number in range(20)]
    cluster.load([*build.base(), *others, *left])
    proxy.on(lambda _: cluster.add(build.csv("gone.v1.0.0")), "delete", times=1)
    cli.sweep("--qps=0", kubeconfig=proxy.kubeconfig)
    assert len(proxy.sent("delete")) == 16, "only the first batch"


def test_a_slow_link_still_deletes_the_orphans_of_many_namespaces(cluster, cli, proxy):
    namespaces = [f"n{number}" for number in range(20)]
    left = [obj for name in namespaces for obj in build.grant(name, namespace=name)]
    cluster.load([*build.base(*namespaces), *left])
    proxy.on(lambda _: time.sleep(0.6))
    assert set(cases.findings(cli.sweep(kubeconfig=proxy.kubeconfig).json, action="deleted")) == build.names(
        left
    )


def test_a_right_that_is_lost_halfway_is_a_failed_read(cluster, cli, proxy):
    cluster.load([*build.base(), FIRST, ACCOUNT])
    proxy.on(lambda exchange: exchange.status(403), "list", "secrets", when=lambda _: proxy.sent("delete"))
    assert cli.sweep(kubeconfig=proxy.kubeconfig).returncode == 3
    assert cluster.client.get(ACCOUNT)


def test_a_kind_that_cannot_be_searched_for_dependents_keeps_a_crd(cluster, cli, proxy):
    crd = build.package_crd("Owner", "gone")
    cluster.load([*build.base(), build.crd("Thing", "x.io"), crd])
    cluster.add(build.obj("x.io/v1", "Thing", "live", "ops", ownerReferences=[build.reference(crd)]))
    assert "Kubernetes would delete Thing ops/live" in cli("purge", "gone", "--dry-run", "-o", "json").stdout
    proxy.on(lambda exchange: exchange.status(500), "list", "things")
    purged = cli("purge", "gone", "--yes", kubeconfig=proxy.kubeconfig)
    assert (purged.returncode, proxy.sent("delete")) == (3, [])
