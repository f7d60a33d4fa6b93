"""With Kubernetes' controllers running, a deletion takes nothing with it."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import build, cases
from tests.support.cluster import wait_for

pytestmark = pytest.mark.controllers


def owned_by(owner, obj):
    obj["metadata"]["ownerReferences"] = [build.reference(owner)]
    return obj


def test_dependents_of_any_kind_survive(cluster, cli, proxy):
    role, _, _ = left = build.grant("gone")
    free, owning = (build.webhook(name, labels=build.owned()) for name in ("free", "owning"))
    dependents = [
        owned_by(role, build.obj("x.io/v1", "Thing", "live", "ops")),
        owned_by(role, build.webhook("live", "other")),
        owned_by(owning, build.obj("x.io/v1", "Thing", "of-a-webhook", "ops")),
    ]
    cluster.load([*build.base(), build.crd("Thing", "x.io"), *left, free, owning])
    cluster.add(*dependents)
    cluster.start_controllers()

    report = cli.sweep(kubeconfig=proxy.kubeconfig).json

    wait_for(lambda: not build.names([*left, free]) & cluster.names())
    assert all(cluster.client.get(each) for each in (*dependents, owning))
    assert "delete Thing ops/of-a-webhook" in cases.findings(report)[cases.name_of(owning)]["message"]
    sent = {each.resource: json.loads(each.body)["propagationPolicy"] for each in proxy.sent("delete")}
    assert sent.pop("validatingwebhookconfigurations") == "Background", "it may be what stalls the collector"
    assert set(sent.values()) == {"Orphan"}


def test_tokens_in_use_survive_with_or_without_the_right_to_list_them(cluster, cli, proxy):
    grants = {name: build.grant(name) for name in ("used", "mounted", "idle")}
    tokens = {name: build.token(f"{name}-token-x7k2p", name) for name in grants}
    tokens["used"]["metadata"]["labels"] = {"kubernetes.io/legacy-token-last-used": f"{datetime.now(UTC):%F}"}
    for name, (*_, account) in grants.items():
        account["secrets"] = [{"name": f"{name}-token-x7k2p"}]
    volumes = [{"name": "t", "secret": {"secretName": "mounted-token-x7k2p"}}]
    mounting = build.obj(
        "apps/v1", "Deployment", "d", "ops", spec=build.deployment_spec("other", volumes=volumes)
    )
    cluster.load(
        [*build.base(), *(each for grant in grants.values() for each in grant), *tokens.values(), mounting]
    )
    cluster.start_controllers()
    data = wait_for(lambda: cluster.client.get(tokens["used"]).get("data"))["token"]

    blind = cli.report(kubeconfig=cluster.restricted())
    assert blind["complete"]
    assert cases.orphans(blind) == build.names([*grants["used"], *grants["idle"]])
    accepted = []
    proxy.on(lambda exchange: accepted.append(exchange.headers["Accept"]), "list", "secrets")
    snapshot, result = cli("snapshot").stdout, cli.sweep(kubeconfig=proxy.kubeconfig)

    assert set(cases.findings(result.json, action="deleted")) == build.names(grants["idle"])
    assert cases.orphans(cli.report("-f", "-", stdin=snapshot.encode())) == build.names(grants["idle"])
    wait_for(lambda: not cluster.client.get(tokens["idle"]))
    assert cluster.client.get(tokens["used"])
    assert cluster.client.get(tokens["mounted"])
    assert accepted
    assert all(each.startswith("application/json;as=PartialObjectMetadata") for each in accepted)
    assert data not in result.text + snapshot
