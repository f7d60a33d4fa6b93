"""Unpacked bundles on a live cluster."""

import pytest

from tests.support import build, cases

LEFT = build.role("reader", labels=build.MANAGED)


@pytest.fixture
def bundle(cluster):
    made = build.bundle("gone", [LEFT])
    cluster.load([*build.base("olm"), made, LEFT])
    return made


def test_no_right_is_a_warning_and_an_error_makes_verdicts_unknown(cluster, cli, proxy, bundle):
    blind = cli.report(kubeconfig=cluster.restricted())
    assert (blind["complete"], blind["findings"][0]["verdict"]) == (True, "suspect")
    assert "no permission to list ConfigMaps in olm" in blind["warnings"][0]
    proxy.on(lambda exchange: exchange.status(500), "list", "configmaps", when=lambda r: r.namespace == "olm")
    failing = cli.report(kubeconfig=proxy.kubeconfig)
    assert (failing["complete"], failing["findings"][0]["verdict"]) == (False, "unknown")


def test_a_sweep_fetches_each_bundle_once_and_none_when_no_object_needs_one(cli, proxy, bundle):
    whole = []
    proxy.on(
        lambda exchange: whole.append("Metadata" not in exchange.headers["Accept"]),
        *("list", "configmaps"),
        when=lambda request: request.namespace == "olm",
    )
    assert "binaryData" not in cli("snapshot").stdout
    assert set(cases.findings(cli.sweep(kubeconfig=proxy.kubeconfig).json, action="deleted")) == build.names(
        [LEFT]
    )
    assert sum(whole) == 1
    whole.clear()
    assert not cli.report(kubeconfig=proxy.kubeconfig)["findings"]
    assert not whole


def test_the_ledger_keeps_the_proof_once_the_catalog_is_replaced(cluster, cli, bundle):
    running = build.csv("gone.v1.0.0")
    cluster.add(running)
    worker = cli.worker("--dry-run").leading()
    ledger = build.obj("v1", "ConfigMap", "olm-gc-ledger-0", "olm-gc")
    worker.until(lambda: "shipments" in cluster.client.get(ledger)["data"]["entries"])
    worker.stop()
    cluster.remove(bundle, running)
    (found,) = cli.report()["findings"]
    assert (found["verdict"], found["rule"], found["package"]) == ("orphan", "unpacked-bundle", "gone")
    cli.worker().until(lambda: not cluster.client.get(LEFT))


def test_a_running_operators_catalog_that_may_not_be_read_voids_the_proof(cluster, cli, proxy, bundle):
    subscription = build.subscription("other", installed="other.v1")
    subscription["spec"]["sourceNamespace"] = "own"
    cluster.add(build.csv("other.v1"), subscription)
    assert cases.orphans(cli.report()) == build.names([LEFT])
    proxy.on(lambda exchange: exchange.status(403), "list", "configmaps", when=lambda r: r.namespace == "own")
    assert not cases.orphans(cli.report(kubeconfig=proxy.kubeconfig))
