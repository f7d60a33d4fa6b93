"""With Kubernetes' controllers running, a deletion takes nothing with it."""

from datetime import UTC, datetime

import pytest

from olm_gc.judge.needs import permissions
from tests.support import build, cases
from tests.support.cluster import wait_for

pytestmark = pytest.mark.controllers


def owned_by(owner, obj):
    obj["metadata"]["ownerReferences"] = [build.reference(owner)]
    return obj


def test_dependents_of_any_kind_survive_even_where_they_cannot_be_seen(cluster, cli):
    role, _, _ = grant = build.grant("gone")
    webhook = build.webhook("owning", labels=build.owned())
    service = {"namespace": "ops", "name": "gone"}
    spec = {
        "group": "y.io",
        "version": "v1",
        "service": service,
        "groupPriorityMinimum": 1,
        "versionPriority": 1,
    }
    api = build.obj("apiregistration.k8s.io/v1", "APIService", "v1.y.io", labels=build.owned(), spec=spec)
    dependents = [
        owned_by(role, build.obj("x.io/v1", "Thing", "live", "ops")),
        owned_by(role, build.webhook("live", "other")),
        owned_by(webhook, build.obj("x.io/v1", "Thing", "of-a-webhook", "ops")),
        owned_by(api, build.obj("v1", "ConfigMap", "of-an-api", "ops")),
    ]
    cluster.load([*build.base(), build.crd("Thing", "x.io"), *grant, webhook, api])
    cluster.add(*dependents)
    cluster.start_controllers()

    assert cli.sweep(kubeconfig=cluster.restricted()).returncode == 0

    wait_for(lambda: not build.names([grant[0], grant[1], webhook, api]) & cluster.names())
    assert [cluster.client.get(dependent)["metadata"].get("ownerReferences") for dependent in dependents] == [
        None
    ] * 4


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
        [*build.base(), *(obj for grant in grants.values() for obj in grant), *tokens.values(), mounting]
    )
    cluster.start_controllers()
    data = wait_for(lambda: cluster.client.get(tokens["used"]).get("data"))["token"]

    blind = cli.report(kubeconfig=cluster.restricted())
    assert blind["complete"]
    assert cases.orphans(blind) == build.names([*grants["used"][:2], *grants["idle"][:2]])
    accepted = []
    proxy.on(lambda exchange: accepted.append(exchange.headers["Accept"]), "list", "secrets")
    snapshot, result = cli("snapshot").stdout, cli.sweep(kubeconfig=proxy.kubeconfig)

    assert set(cases.findings(result.json, action="deleted")) == build.names(grants["idle"])
    assert cases.orphans(cli.report("-f", "-", stdin=snapshot.encode())) == build.names(grants["idle"])
    wait_for(lambda: not cluster.client.get(tokens["idle"]))
    assert cluster.client.get(tokens["used"])
    assert cluster.client.get(tokens["mounted"])
    assert accepted
    assert all(header.startswith("application/json;as=PartialObjectMetadata") for header in accepted)
    assert data not in result.text + snapshot


def with_pull_secret(name, **fields):
    """An operator's account, and the Secret that OpenShift 4.16 and later generate for it."""
    secret_name = f"{name}-dockercfg-x7k2p"
    annotations = {"openshift.io/internal-registry-pull-secret-ref": secret_name}
    account = build.account(name, labels=build.owned(), annotations=annotations)
    fields |= {"type": "kubernetes.io/dockercfg", "stringData": {".dockercfg": "{}"}}
    return account, owned_by(account, build.obj("v1", "Secret", secret_name, "ops", **fields))


def test_an_accounts_generated_pull_secret_goes_with_it_and_nothing_else_does(cluster, cli, proxy):
    plain, unanswered = with_pull_secret("plain"), with_pull_secret("unanswered")
    pinned = with_pull_secret("pinned", labels={"olm-gc/keep": "true"})
    pointing = with_pull_secret("pointing")
    del pointing[1]["metadata"]["ownerReferences"]
    dependent = owned_by(plain[0], build.obj("v1", "ConfigMap", "c", "ops"))
    cluster.load([*build.base(), *plain, *unanswered, *pinned, *pointing])
    plain_grant, ordinary = (
        build.grant("plain", "gone.v1.0.0")[:2],
        build.account("ordinary", labels=build.owned()),
    )
    cluster.add(dependent, *plain_grant, ordinary)
    cluster.start_controllers()

    worker = cli.worker("--unseen-token-grace=0s", kubeconfig=cluster.restricted()).leading()
    worker.until(lambda: not build.names([*plain_grant, ordinary]) & cluster.names())
    worker.stop()
    assert all(map(cluster.client.get, plain))

    refused = cli.sweep(kubeconfig=cluster.restricted(needs=(*permissions.TO_REAP, permissions.FOR_TOKENS)))
    assert (refused.returncode, "no permission to delete its pull Secret" in refused.stdout) == (0, True)
    assert all(map(cluster.client.get, (*plain, *unanswered)))

    def lose_the_answer(exchange):
        exchange.upstream().close()
        exchange.reset()

    proxy.on(lose_the_answer, "delete", times=1, when=lambda request: request.name == "unanswered")
    assert cli.sweep(kubeconfig=proxy.kubeconfig).returncode == 0

    wait_for(lambda: not any(map(cluster.client.get, (*plain, *unanswered, pointing[0]))))
    assert all(map(cluster.client.get, (dependent, *pinned, pointing[1])))
