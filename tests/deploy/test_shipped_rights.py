"""With the rights that are shipped, and Kubernetes' own controllers, the worker loses nothing in use."""

import time

import pytest

from tests.deploy.tools import manifests, start_worker
from tests.support import build, cases

pytestmark = pytest.mark.controllers

DEPLOYMENT = manifests("reap")["Deployment"]


def test_an_account_and_its_hand_made_token_outlive_its_bindings_by_the_long_grace(cluster, cli, tools):
    role, binding, account = build.grant("gone")
    token = build.token("for-ci", "gone")
    cluster.load([*build.base(), role, binding, account, token])
    tools.apply("reap")
    cluster.start_controllers()
    cli("pause")
    worker = start_worker(cluster, cli, DEPLOYMENT, "--grace=1s", "--unseen-token-grace=30d").leading()
    cli("resume")
    worker.until(lambda: worker.metric("reaped_total") == 2)
    assert not build.names([role, binding]) & cluster.names()
    assert cluster.client.get(token)["data"]["token"]
    assert "ServiceAccount ops/gone" in worker.until(
        lambda: "(in 29d" in (text := cli("status").text) and text
    )
    assert worker.stop() == 0

    # A pause must not use up the time in which somebody could notice that the token has lost its rights.
    cli("pause")
    cluster.add(binding)
    worker = start_worker(cluster, cli, DEPLOYMENT, "--unseen-token-grace=4s", "--resync=1s").leading()
    worker.passes(6)
    resumed = time.monotonic()
    cli("resume")
    worker.until(lambda: not cluster.client.get(token))
    assert time.monotonic() - resumed > 4
    assert [event["kind"] for event in worker.events("deleted")] == ["ClusterRoleBinding", "ServiceAccount"]


@pytest.mark.parametrize("may_read_bundles", [True, False])
def test_a_role_that_a_running_operator_also_ships_stays(cluster, cli, tools, may_read_bundles):
    case = "bundles-share-a-name"
    cluster.load_case(case)
    tools.apply("reap")
    if not may_read_bundles:
        tools.kubectl("delete", "rolebinding", "olm-gc-bundles", "--namespace=olm")
    cluster.start_controllers()
    before = cluster.names()
    worker = start_worker(cluster, cli, DEPLOYMENT, "--resync=1s").leading()
    worker.passes(3)
    deleted = set(cases.expected(case)["orphans"]) if may_read_bundles else set()
    worker.until(lambda: before - cluster.names() >= deleted)
    assert (before - cluster.names(), worker.metric("reaped_total")) == (deleted, len(deleted))


def test_an_account_stays_while_its_unseen_tokens_have_a_groups_rights(cluster, cli, tools):
    _, _, account = left = build.grant("gone")
    to_all = build.binding("ci", "view", "Group:system:serviceaccounts:ops")
    cluster.load([*build.base(), *left, to_all, build.token("for-ci", "gone")])
    tools.apply("reap")
    cluster.start_controllers()
    worker = start_worker(cluster, cli, DEPLOYMENT, "--grace=0s", "--unseen-token-grace=0s", "--resync=1s")
    worker.leading().until(lambda: worker.metric("reaped_total") == 2)
    worker.passes(3)
    assert cluster.client.get(account)

    cluster.remove(to_all)
    worker.until(lambda: not cluster.client.get(account))
