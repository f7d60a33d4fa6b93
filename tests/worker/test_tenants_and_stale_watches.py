"""What a tenant or a watch that lags must not do to the worker, and what `status` shows of failures."""

from collections import Counter

from tests.support import build


def test_an_account_whose_owner_cannot_be_checked_leaves_the_pass_complete(cluster, cli, install):
    labels = build.extension_owned("invented")
    cluster.add(build.namespace("tenant"), build.account("forged", "tenant", labels=labels))
    worker = cli.worker().leading()
    worker.until(lambda: worker.events("pass done"))
    assert worker.metric("leftovers", verdict="unknown") == worker.metric("complete") == 1
    assert worker.metric("last_success_timestamp_seconds")
    cluster.add(build.role("real", labels=labels), build.binding("real", "real", labels=labels))
    worker.until(lambda: not worker.metric("complete"))
    assert {event["resource"] for event in worker.events("pass incomplete")} == {"clusterextensions"}


def test_only_a_few_of_a_tenants_accounts_are_read_whole_at_once(cluster, cli, install):
    labels = build.owned("fake.v1", "tenant")
    forged = [build.account(f"a{number}", "tenant", labels=labels) for number in range(25)]
    cluster.add(build.namespace("tenant"), *forged)
    worker = cli.worker()
    worker.until(lambda: len(worker.events("deleted")) == 25)
    assert sorted(Counter(event["pass_id"] for event in worker.events("deleted")).values()) == [5, 10, 10]


def test_a_reinstall_that_the_watches_missed_ends_grace_without_a_resync(cluster, cli, proxy, install):
    left = build.grant("op")
    cluster.add(*left)
    worker = cli.worker("--grace=5s", kubeconfig=proxy.kubeconfig).leading()
    worker.until(lambda: worker.metric("leftovers", reason="grace") == 3)
    proxy.muted = True
    cluster.add(build.csv("op.v1.0.0"))
    worker.until(lambda: not worker.metric("leftovers"))
    assert build.names(left) <= cluster.names()


def test_status_says_which_orphans_could_not_be_deleted_and_why(cluster, cli, install):
    cluster.add(build.role("stuck", labels=build.owned()))
    worker = cli.worker(kubeconfig=cluster.restricted(("delete", "clusterroles"))).leading()
    shown = worker.until(lambda: (data := cli("status", "-o", "json").json)["notDeleted"] and data)
    assert shown["notDeletedTotal"] == 1
    assert shown["notDeleted"][0].startswith("ClusterRole stuck: ")
    assert "delete" in shown["notDeleted"][0]
    worker.until(lambda: "could not be deleted: 1 object ClusterRole stuck" in cli("status").text)
    cluster.restricted()
    worker.until(lambda: not cli("status", "-o", "json").json["notDeleted"])
