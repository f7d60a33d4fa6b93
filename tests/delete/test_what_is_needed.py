"""Each way in which something that looks left over is still needed, with Kubernetes' own controllers."""

import json
import time

import pytest

from olm_gc.model import openshift
from tests.deploy.tools import manifests, start_worker
from tests.support import build, cases
from tests.support.build import MANAGED, account, binding, grant, owned, role
from tests.support.cluster import wait_for

pytestmark = pytest.mark.controllers

SETTINGS = ("--exclude=sa/ops/excluded", "--protect=[{name: ours, key: example.com/ours}]")
LONG_NAME = "a" * 55


def with_account(name, annotations=None, **fields):
    """A grant whose account has something that its role and binding lack."""
    *rbac, _ = grant(name)
    return [*rbac, account(name, labels=owned(f"{name}.v1.0.0"), annotations=annotations or {}, **fields)]


def kept_accounts():
    many = {f"example.com/note-{number}": "" for number in range(40)}
    return [
        *grant("excluded"),
        *with_account("marked", {"olm-gc/keep": "yes"}),
        *with_account("adopted", {"argocd.argoproj.io/tracking-id": "app:/ServiceAccount:ops/adopted"}),
        *with_account("wordy", many | {"example.com/ours": ""}),
    ]


def served_from_outside():
    service = build.service("hook", labels=owned())
    service["spec"]["selector"] = {"app": "none"}
    endpoints = build.obj(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "hook",
        "ops",
        labels={"kubernetes.io/service-name": "hook"},
        addressType="IPv4",
        endpoints=[{"addresses": ["192.0.2.1"]}],
    )
    return [service, endpoints, build.webhook("outside", labels=owned())]


def used_through_secrets():
    pulling = [{"name": "puller-dockercfg-x7k2p"}]
    mounted = [{"name": "t", "secret": {"secretName": "mounted-token-x7k2p"}}]
    spec = build.deployment_spec("app", imagePullSecrets=pulling, volumes=mounted)
    return [
        *with_account("puller", imagePullSecrets=pulling),
        *grant("mounted"),
        build.token("mounted-token-x7k2p", "mounted"),
        account("app"),
        build.obj("apps/v1", "Deployment", "app", "ops", spec=spec),
    ]


def load_what_admins_made(cluster):
    """Accounts and a role that an InstallPlan lists, but did not make."""
    before, later = account("before", labels=MANAGED), role("later", labels=MANAGED)
    cloud = account("cloud", labels=MANAGED, annotations={"eks.amazonaws.com/role-arn": "arn"})
    found = build.install_plan("found.v1.0.0", [before], step="Present")
    made = build.install_plan("made.v1.0.0", [cloud, later])
    cluster.add(before, cloud, found, made)
    created = cluster.client.get(made)["metadata"]["creationTimestamp"]
    installed = {"type": "Installed", "status": "True", "lastTransitionTime": created}
    cluster.client.patch(made, {"status": {"conditions": [installed]}})
    # Creation times are whole seconds, and two of them count as clock skew.
    time.sleep(3.1)
    cluster.add(later)
    return [before, cloud, later]


@pytest.mark.parametrize("by", ["worker", "sweep"])
def test_only_the_real_orphans_go(cluster, cli, tools, by):
    token = f"{openshift.token_prefixes(LONG_NAME)[1]}x7k2p"
    long = account(LONG_NAME, labels=owned(), secrets=[{"name": token}])
    orphans = [*grant("gone"), long]
    needed = [*kept_accounts(), *served_from_outside(), *used_through_secrets()]
    cluster.load([*build.base(), *orphans, build.token(token, LONG_NAME), *needed])
    needed += load_what_admins_made(cluster)
    tools.apply("reap")
    cluster.start_controllers()

    if by == "worker":
        worker = start_worker(cluster, cli, manifests("reap")["Deployment"], *SETTINGS, "--resync=1s")
        worker.leading().passes(3)
        assert worker.metric("reaped_total") == len(orphans)
    else:
        # The sweep knows the exclude and the protection only from the worker's status.
        worker = cli.worker("--dry-run", *SETTINGS).leading()
        wait_for(lambda: "example.com/ours" in cli("status").text)
        assert set(cases.findings(cli.sweep().json, action="deleted")) == build.names(orphans)

    wait_for(lambda: not any(map(cluster.client.get, orphans)))
    assert build.names(filter(cluster.client.get, needed)) == build.names(needed)


def test_a_sweep_that_may_not_list_secrets_keeps_the_account_and_its_token(cluster, cli):
    *rbac, holder = grant("gone")
    token = build.token("for-ci", "gone")
    cluster.load([*build.base(), *rbac, holder, token])
    cluster.start_controllers()

    report = cli.sweep(kubeconfig=cluster.restricted()).json

    held = cases.findings(report)[cases.name_of(holder)]
    assert (held["verdict"], held["reason"], report["complete"]) == ("held", "not-seen", True)
    assert "no permission to list secrets" in held["message"]
    assert set(cases.findings(report, action="deleted")) == build.names(rbac)
    assert wait_for(lambda: cluster.client.get(token).get("data"))["token"]


def test_a_purge_keeps_the_crds_of_a_policy_and_of_a_workload(cluster, cli, tools):
    free, parameter, watched = (build.package_crd(kind, "gone") for kind in ("Free", "Limit", "Feed"))
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {
        "paramKind": {"apiVersion": "gone.example.com/v1", "kind": "Limit"},
        "matchConstraints": {"resourceRules": [pods]},
        "validations": [{"expression": "true"}],
    }
    policy = build.obj("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "limits", spec=spec)
    rules = [{"apiGroups": ["gone.example.com"], "resources": ["feeds"], "verbs": ["watch"]}]
    selector = {"clusterRoleSelectors": [{"matchLabels": {"for": "app"}}]}
    rights = [
        role("feeds", rules, labels={"for": "app"}),
        role("app", [], aggregationRule=selector),
        binding("app", "app", "ops/app"),
    ]
    cluster.load([*build.base(), free, parameter, watched, policy, *rights, build.deployment("app", "app")])
    cluster.start_controllers()

    report = cli("purge", "gone", "--yes", "-o", "json").json

    assert set(cases.findings(report, "remains", action="deleted")) == build.names([free])
    steps = {name: entry.get("nextStep") for name, entry in cases.findings(report, "remains").items()}
    assert "paramKind" in steps[cases.name_of(parameter)]
    assert "Deployment ops/app" in steps[cases.name_of(watched)]
    assert all(map(cluster.client.get, (parameter, watched)))


def test_a_step_names_the_data_that_goes_and_spares_what_the_platform_owns(cluster, cli):
    crd, platforms = build.package_crd("Db", "gone"), build.package_crd("Route", "old")
    platforms["metadata"]["annotations"] = {"include.release.openshift.io/self-managed": "true"}
    stuck = build.obj("gone.example.com/v1", "Db", "main", "ops", finalizers=["gone.example.com/clean-up"])
    owner = {"ownerReferences": [build.reference(stuck)]}
    volume = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.load([*build.base(), crd, platforms, stuck, build.obj("old.example.com/v1", "Route", "r", "ops")])
    cluster.add(
        build.obj("apps/v1", "StatefulSet", "db", "ops", spec=build.deployment_spec("db", 0), **owner),
        build.obj("v1", "PersistentVolumeClaim", "data", "ops", spec=volume, **owner),
    )
    cluster.start_controllers()
    cluster.client.delete(stuck)

    plan = cli("plan", "plan.json", "--operands=delete", "--remove-finalizers", "-o", "json").json

    step = cases.findings(plan, "broken")[cases.name_of(stuck)]
    assert step["uid"] in plan["toDelete"]
    assert {(one["kind"], one["name"]) for one in step["takes"]} == {
        ("PersistentVolumeClaim", "data"),
        ("StatefulSet", "db"),
    }
    assert not [entry for entry in plan["remains"] if entry["kind"] == "Route"]


def test_a_resource_stays_for_what_only_a_search_of_every_kind_shows(cluster, cli):
    crds = [build.package_crd(kind, kind.lower()) for kind in ("Tenant", "Vault", "Stack")]
    for crd in crds:
        crd["spec"]["scope"] = "Cluster"
    tenant, vault, stack = resources = [
        build.obj(f"{crd['spec']['group']}/v1", crd["spec"]["names"]["kind"], "main") for crd in crds
    ]
    database = build.obj("db.example.com/v1", "Db", "db", "ops", ownerReferences=[build.reference(stack)])
    cluster.load([*build.base(), *crds, build.crd("Db", "db.example.com"), *resources, database])
    cluster.add(
        build.obj("v1", "Namespace", "tenant", ownerReferences=[build.reference(tenant)]),
        build.obj(
            "v1", "Secret", "s", "ops", labels={"olm-gc/keep": ""}, ownerReferences=[build.reference(vault)]
        ),
        build.obj("v1", "ConfigMap", "users", "tenant"),
        build.deployment("db", "db", labels={"olm-gc/keep": ""}, ownerReferences=[build.reference(database)]),
    )
    cluster.start_controllers()

    plan = cli("plan", "plan.json", "--operands=delete", "-o", "json").json

    causes = ("ConfigMap tenant/users", "Secret ops/s", "Deployment ops/db")
    for resource, cause in zip(resources, causes, strict=True):
        entry = cases.findings(plan, "remains")[cases.name_of(resource)]
        assert (entry["uid"] in plan["toDelete"], cause in json.dumps(entry)) == (False, True), entry


def test_no_namespace_goes_for_being_seen_only_in_part_or_despite_a_veto(cluster, cli):
    names = ("bare", "secret", "vetoed")
    crds = [build.package_crd(name.title(), name, name) for name in names]
    # The stock one is listed first.
    secrets = [build.obj("v1", "Secret", name, "secret") for name in ("builder-token-abcde", "signing-key")]
    role = build.role("r", namespace="vetoed", labels=build.owned("vetoed.v1", "vetoed"))
    cluster.load([*build.base(), *map(build.namespace, names), *crds, *secrets, role])

    cluster.start_controllers("namespace")

    plan = cli("plan", "plan.json", "--namespaces=delete", "-o", "json").json
    chosen = [entry for entry in plan["remains"] if entry["uid"] in plan["toDelete"]]
    assert {entry["name"] for entry in chosen if entry["kind"] == "Namespace"} == {"bare", "vetoed"}
    cases.findings(plan)[cases.name_of(role)]["approved"] = False
    (cli.home / "plan.json").write_text(json.dumps(plan))
    cli("apply", "plan.json", "--yes")
    assert [name for name in names if not cluster.client.get(build.namespace(name))] == ["bare"]
    (stayed,) = cli("history", "role/vetoed/r", "-o", "json").json["stayed"]
    assert stayed["vetoed"] is True


def test_a_veto_on_a_held_account_keeps_its_rights(cluster, cli):
    cluster.load([*build.base(), *build.grant("gone")])
    blind = cluster.restricted()
    plan = cli.report(kubeconfig=blind)
    account = cases.findings(plan)["ServiceAccount/ops/gone"]
    assert account["verdict"] == "held"
    account["approved"] = False
    (cli.home / "plan.json").write_text(json.dumps(plan))

    assert cli("apply", "plan.json", "--yes", "-o", "json", kubeconfig=blind).json["totals"]["deleted"] == 0
