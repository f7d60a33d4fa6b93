"""Nothing that must stay goes along with a resource or with the operator."""

import pytest

from olm_gc.demo import loader
from tests.support import build
from tests.support.operators.packages import FINALIZER, Package, platform
from tests.uninstall.marking import ARGO, DELETE, KEEP, claim, marked, owned_by

PINNED = {"labels": {"olm-gc/keep": "true"}}


def test_what_is_in_an_owned_namespace_is_at_stake_too(cluster, cli, widget, refusal):
    site = widget.site("eu")
    cluster.add(site)
    cluster.add(build.obj("v1", "Namespace", "tenant", ownerReferences=[build.reference(site)]))
    inside = build.deployment("app", "app", "tenant")
    cluster.add(inside)

    (operand,) = cli("uninstall", "widget", *DELETE, "--dry-run", "-o", "json").json["operands"]

    assert {owned["kind"] for owned in operand["owns"]} == {"Namespace", "Deployment"}
    with marked(cluster, inside, **PINNED):
        assert "Deployment tenant/app would go" in refusal("widget", *DELETE, "--yes")
    cluster.add(build.subscription("other", "tenant"))
    assert "uninstall other first" in refusal("widget", *DELETE, "--yes")


def test_what_would_go_with_the_csv_is_guarded_too(cluster, cli, widget, refusal):
    data = claim("data", widget.namespace, ownerReferences=[build.reference(widget.csv)])
    cluster.add(data)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    spec = build.deployment_spec("app", volumes=volumes)

    assert "deletes PersistentVolumeClaim operators/data" in cli("uninstall", "widget", "--dry-run").text
    with marked(cluster, data, **PINNED):
        assert "is marked olm-gc/keep" in refusal("widget", "--yes")
    cluster.add(build.obj("apps/v1", "Deployment", "app", widget.namespace, spec=spec))
    assert "Deployment operators/app uses it" in refusal("widget", "--yes")


def test_resources_that_another_copy_serves_or_a_kept_crd_holds_stay(cluster, widget, refusal):
    rules = [{"apiGroups": [widget.group], "resources": ["things"], "verbs": ["watch"]}]
    copy = [build.role("copy", rules), build.binding("copy", "copy", "shop/copy")]
    cluster.add(widget.thing("one"), *copy, build.deployment("copy", "copy", "shop"))

    with marked(cluster, widget.csv, annotations={"olm.targetNamespaces": widget.namespace}):
        assert "Deployment shop/copy has rights" in refusal("widget", *DELETE, "--yes")
    with marked(cluster, widget.things, **PINNED):
        assert "the resources of CRD things" in refusal("widget", *DELETE, "--yes")


@pytest.mark.parametrize(
    ("kind", "use"),
    [
        ("ServiceAccount", {"serviceAccountName": "shared"}),
        ("Secret", {"imagePullSecrets": [{"name": "shared"}]}),
        ("ConfigMap", {"volumes": [{"name": "v", "configMap": {"name": "shared"}}]}),
    ],
)
def test_what_a_surviving_workload_uses_stays(cluster, cli, widget, refusal, kind, use):
    thing = widget.thing("one")
    cluster.add(thing)
    owned = [build.reference(thing)]
    cluster.add(build.obj("v1", kind, "shared", "shop", ownerReferences=owned))
    pod = build.obj("v1", "Pod", "app", "shop", spec=build.pod_spec("app", **use))
    cluster.add(build.account("app", "shop"))
    cluster.add(pod)

    line = refusal("widget", *DELETE, "--yes")

    assert f"{kind} shop/shared would go too, but Pod shop/app uses it" in line
    cluster.remove(pod)
    cluster.add(build.obj("v1", "Pod", "own", "shop", spec=pod["spec"], ownerReferences=owned))
    assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0


def test_a_kept_operand_keeps_the_account_that_the_csv_owns(cluster, cli, widget, refusal):
    thing = widget.thing("one", widget.namespace)
    cluster.add(thing)
    cluster.add(
        build.account("operand", widget.namespace, ownerReferences=[build.reference(widget.csv)]),
        build.deployment("operand", "operand", widget.namespace, ownerReferences=[build.reference(thing)]),
    )

    assert "Deployment operators/operand uses it and stays" in refusal("widget", *KEEP, "--yes")
    assert cli("uninstall", "widget", *DELETE, "--dry-run").returncode == 0


def test_a_kept_namespace_keeps_its_resources(cluster, widget, refusal):
    cluster.add(widget.thing("one"))
    with marked(cluster, build.namespace("shop"), **PINNED):
        assert "the resources in Namespace shop stay" in refusal("widget", *DELETE, "--yes")


def test_a_resource_stays_while_a_kept_one_manages_it(cluster, widget, refusal):
    owns = {"customresourcedefinitions": {"owned": [{"name": "sites.widget.example.com"}]}}
    site = widget.site("eu")
    cluster.add(site, build.csv("gauge.v1.0.0", "shop", spec=owns))
    cluster.add(widget.thing("one", ownerReferences=[build.reference(site, controller=True)]))

    assert "Site eu manages Thing shop/one" in refusal("widget", *DELETE, "--yes")


def plan(cli, *args):
    return cli("uninstall", "widget", *args, "--dry-run", "-o", "json").json


def create_by_hand(cluster, obj, tool="kubectl-create"):
    fresh = loader.creatable(obj, cluster.uids)
    cluster.client.request("POST", f"{cluster.client.path(obj, named=False)}?fieldManager={tool}", fresh)


def test_all_that_an_owned_namespace_holds_is_named_and_guarded(cluster, cli, widget, refusal):
    site = widget.site("eu")
    cluster.add(site)
    cluster.add(build.obj("v1", "Namespace", "acme", **owned_by(site)))
    secrets = [build.obj("v1", "Secret", name, "acme") for name in ("a", "b", "c")]
    cluster.add(*secrets, build.account("app", "acme"), build.pod("bare", "app", "acme"))

    (operand,) = plan(cli, *DELETE)["operands"]

    assert {owned["name"] for owned in operand["owns"]} == {"acme", "a", "b", "c", "bare"}
    with marked(cluster, secrets[-1], annotations=ARGO):
        assert "Secret acme/c would go" in refusal("widget", *DELETE, "--yes")


def test_a_kind_that_cannot_be_listed_may_hide_data(cluster, proxy, widget, refusal):
    cluster.add(widget.thing("one"))
    proxy.on(
        lambda exchange: exchange.status(403), "list", "configmaps", when=lambda call: not call.namespace
    )

    assert "may not list configmaps" in refusal("widget", *DELETE, "--yes", kubeconfig=proxy.kubeconfig)


@pytest.mark.parametrize("kind", ["StorageClass", "CSIDriver", "PersistentVolume"])
def test_storage_that_a_surviving_claim_uses_stays(cluster, cli, widget, refusal, kind):
    site, data = widget.site("eu"), claim("payments", "shop")
    data["spec"] |= {"storageClassName": "fast", "volumeName": "disk"}
    csi = {"driver": "disk.example.com", "volumeHandle": "1"}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": csi}
    storage = [
        build.obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner=csi["driver"]),
        build.obj("storage.k8s.io/v1", "CSIDriver", csi["driver"], spec={}),
        build.obj("v1", "PersistentVolume", "disk", spec=spec),
    ]
    next(obj for obj in storage if obj["kind"] == kind)["metadata"] |= owned_by(site)
    cluster.add(site)
    cluster.add(*storage, data)

    line = refusal("widget", *DELETE, "--yes")

    assert kind in line
    assert "but PersistentVolumeClaim shop/payments uses it" in line
    cluster.remove(data)
    assert plan(cli, *DELETE)["operands"]


def test_a_role_or_service_stays_for_an_admins_use_but_not_for_the_operators(cluster, cli, widget, refusal):
    site = widget.site("eu")
    cluster.add(site)
    cluster.add(build.role("tenant", **owned_by(site)), build.service("hook", "shop", **owned_by(site)))

    for user in (build.binding("oncall", "tenant", "Group:oncall"), build.webhook("policy", policy="Ignore")):
        for hook in user.get("webhooks", ()):
            hook["clientConfig"]["service"]["namespace"] = "shop"
        cluster.add(user)
        assert plan(cli, *DELETE)["operands"]
        cluster.remove(user)
        create_by_hand(cluster, user)
        assert f"{user['kind']} {user['metadata']['name']} uses it" in refusal("widget", *DELETE, "--yes")
        cluster.remove(user)


@pytest.mark.parametrize(
    "annotation", [("helm.sh/resource-policy", "keep"), ("argocd.argoproj.io/sync-options", "Delete=false")]
)
def test_a_tools_wish_to_keep_an_owned_claim_counts(cluster, widget, refusal, annotation):
    thing = widget.thing("one")
    cluster.add(thing)
    cluster.add(claim("data", "shop", annotations=dict([annotation]), **owned_by(thing)))

    assert "=".join(annotation) in refusal("widget", *DELETE, "--yes")


def test_what_a_finalizer_may_delete_is_at_stake_too(cluster, cli, operators, widget, refusal):
    owner = {
        "operator-sdk/primary-resource": "shop/one",
        "operator-sdk/primary-resource-type": f"Thing.{widget.group}",
    }
    data = claim("data", "default", annotations=owner)
    database = build.deployment("db", "default", "default", annotations=owner)
    operators.set_ready(widget, 1)
    cluster.add(widget.thing("one", finalizers=[FINALIZER]), data, database)

    shown = plan(cli, *DELETE)

    assert {owned["name"] for owned in shown["operands"][0]["owns"]} == {"data", "db"}
    assert cluster.client.get(widget.things)["metadata"]["uid"] in shown["toDelete"]
    with marked(cluster, data, **PINNED):
        assert "the finalizer of Thing shop/one may delete it" in refusal("widget", *DELETE, "--yes")


def test_a_crd_that_another_operator_owns_or_requires_stays_even_if_empty(cluster, refusal):
    widget = Package("widget", recording="helm")
    cluster.load([*platform("v0", "helm"), widget.extension])
    cluster.add(*widget.objects)
    owns = {"customresourcedefinitions": {"owned": [{"name": "things.widget.example.com"}]}}
    cluster.add(gauge := build.csv("gauge.v1.0.0", "shop", spec=owns))
    assert "but gauge in shop also owns it" in refusal("widget", "--yes")

    cluster.remove(gauge)
    cluster.add(site := widget.site("eu"))
    made = build.crd("Route", "made.example.com")
    made["metadata"] |= owned_by(site)
    needs = {"customresourcedefinitions": {"required": [{"name": "routes.made.example.com"}]}}
    cluster.add(made, build.csv("edge.v1.0.0", "shop", spec=needs))
    assert "but edge in shop requires it" in refusal("widget", *DELETE, "--yes")


def test_a_resource_stays_while_another_packages_manages_it(cluster, widget, refusal):
    gadget = build.obj(f"{widget.group}/v1", "Gadget", "prod", "shop")
    cluster.add(build.crd("Gadget", widget.group))
    cluster.add(gadget, widget.thing("one", **owned_by(gadget)))

    assert "Gadget prod manages Thing shop/one" in refusal("widget", *DELETE, "--yes")


def test_resources_stay_beside_a_copy_of_the_operator_that_an_admin_deployed(cluster, widget, refusal):
    rules = [{"apiGroups": [widget.group], "resources": ["things"], "verbs": ["watch"]}]
    cluster.add(widget.thing("one"), build.role("copy", rules), build.binding("copy", "copy", "shop/copy"))
    containers = widget.deployment["spec"]["template"]["spec"]["containers"]
    spec = build.deployment_spec("copy", containers=[{"name": "main", "image": containers[0]["image"]}])
    create_by_hand(cluster, build.obj("apps/v1", "Deployment", "copy", "shop", spec=spec))

    assert "Deployment shop/copy is another copy of the operator" in refusal("widget", *DELETE, "--yes")


def test_the_plan_names_a_kept_operand_that_olm_takes_rights_from(cluster, cli, widget):
    thing = widget.thing("one")
    cluster.add(thing)
    cluster.add(
        build.deployment("agent", "agent", "shop", **owned_by(thing)),
        build.binding("agent", "view", "shop/agent", labels=build.owned("widget.v1.0.0", widget.namespace)),
    )

    assert "shop/agent stays with its resource, but ClusterRoleBinding agent" in str(
        plan(cli, *KEEP)["warnings"]
    )


def test_a_dependency_stays_while_a_crd_that_it_made_holds_resources(cluster, cli):
    library = Package("lib").as_dependency()
    queues = build.crd("Queue", "queues.example.com")
    queues["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "lib"}
    cluster.load([*platform(), *Package("widget").requires(library).objects, *library.objects, queues])
    cluster.add(build.obj("queues.example.com/v1", "Queue", "orders", "shop"))

    assert "it stays because its CRDs hold 1 resource" in str(plan(cli, "--with-dependencies")["warnings"])


def test_what_helms_finalizer_deletes_is_guarded_whatever_its_kind(cluster, cli, operators, widget, refusal):
    release = {
        "operator-sdk/primary-resource": "shop/one",
        "operator-sdk/primary-resource-type": f"Thing.{widget.group}",
    }
    databases = build.crd("Database", "data.example.com")
    databases["metadata"]["annotations"] = release
    payments = build.obj("data.example.com/v1", "Database", "payments", "shop")
    operators.set_ready(widget, 1)
    cluster.add(
        widget.thing("one", finalizers=["helm.sdk.operatorframework.io/uninstall-release"]), databases
    )
    cluster.add(payments, build.account("runner", "default", annotations=release))

    assert {operand["name"] for operand in plan(cli, *DELETE)["operands"]} == {"one", "payments"}
    with marked(cluster, payments, **PINNED):
        assert "Database shop/payments stays" in refusal("widget", *DELETE, "--yes")
    cluster.add(build.deployment("ci", "runner", "default"))
    assert "ServiceAccount default/runner would go too" in refusal("widget", *DELETE, "--yes")


def test_an_accounts_tokens_go_with_it(cluster, cli, widget, refusal):
    cluster.add(thing := widget.thing("one"))
    cluster.add(build.account("prom", "shop", **owned_by(thing)))
    cluster.add(token := build.token("for-grafana", "prom", "shop"))

    assert [owned["name"] for owned in plan(cli, *DELETE)["operands"][0]["owns"]] == ["for-grafana"]
    with marked(cluster, token, **PINNED):
        assert "Secret shop/for-grafana would go" in refusal("widget", *DELETE, "--yes")


def test_a_workloads_pod_counts_until_it_has_finished(cluster, cli, widget, refusal):
    thing, app = widget.thing("one"), build.deployment("app", "app", "shop")
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = build.obj(
        "v1", "Pod", "app-0", "shop", spec=build.pod_spec("app", volumes=volumes), **owned_by(app)
    )
    cluster.add(thing, app, build.account("app", "shop"))
    cluster.add(claim("data", "shop", **owned_by(thing)), pod)

    assert "but Pod shop/app-0 uses it" in refusal("widget", *DELETE, "--yes")
    cluster.client.request("PATCH", f"{cluster.client.path(pod)}/status", {"status": {"phase": "Succeeded"}})
    assert plan(cli, *DELETE)["operands"]


def test_a_job_counts_until_it_has_failed_for_good(cluster, cli, widget, refusal):
    cluster.add(thing := widget.thing("one"))
    pod = build.pod_spec("app", restartPolicy="Never", imagePullSecrets=[{"name": "login"}])
    job = build.obj("batch/v1", "Job", "migrate", "shop", spec={"template": {"spec": pod}})
    cluster.add(job, build.obj("v1", "Secret", "login", "shop", **owned_by(thing)))
    status = f"{cluster.client.path(job)}/status"
    cluster.client.request("PATCH", status, {"status": {"failed": 1, "startTime": "2026-01-01T00:00:00Z"}})
    assert "but Job shop/migrate uses it" in refusal("widget", *DELETE, "--yes")

    ended = [{"type": name, "status": "True"} for name in ("FailureTarget", "Failed")]
    cluster.client.request("PATCH", status, {"status": {"conditions": ended}})

    assert plan(cli, *DELETE)["operands"]


def ingress(**spec):
    backend = {"service": {"name": "other", "port": {"number": 80}}}
    return build.obj(
        "networking.k8s.io/v1", "Ingress", "front", "shop", spec={"defaultBackend": backend} | spec
    )


def test_what_a_resource_owns_stays_for_each_kind_of_user(cluster, widget, refusal):
    cluster.add(site := widget.site("eu"))
    cluster.add(
        build.obj("v1", "Secret", "key", "shop", **owned_by(site)),
        build.role("r", **owned_by(site)),
        build.service("gateway", "shop", **owned_by(site)),
        build.obj("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", **owned_by(site)),
        build.obj(
            "networking.k8s.io/v1", "IngressClass", "edge", spec={"controller": "a.io/b"}, **owned_by(site)
        ),
    )
    path = {
        "path": "/",
        "pathType": "Prefix",
        "backend": {"service": {"name": "gateway", "port": {"number": 80}}},
    }
    key = {"namespace": "shop", "name": "key"}
    csi = {"driver": "disk", "volumeHandle": "1", "nodeStageSecretRef": key}
    iscsi = {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:d", "lun": 0, "secretRef": key}
    puller = build.account("puller", "shop", imagePullSecrets=[{"name": "key"}])
    sandboxed = build.obj("v1", "Pod", "app", "default", spec=build.pod_spec("app", runtimeClassName="vm"))
    cluster.add(build.account("app", "default"))

    def stored_on(name, source):
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], name: source}
        data = claim(name, "default")
        data["spec"]["volumeName"] = name
        return data, build.obj("v1", "PersistentVolume", name, spec=spec)

    for used, user, *more in (
        ["Secret shop/key", ingress(tls=[{"secretName": "key"}])],
        ["Service shop/gateway", ingress(rules=[{"http": {"paths": [path]}}])],
        ["IngressClass edge", ingress(ingressClassName="edge")],
        ["Secret shop/key", *stored_on("csi", csi)],
        ["Secret shop/key", *stored_on("iscsi", iscsi)],
        ["Secret shop/key", build.deployment("app", "puller", "shop"), puller],
        ["RuntimeClass vm", sandboxed],
        [
            "ClusterRole r",
            build.deployment("app", "app", "default"),
            build.binding("app", "r", "default/app"),
        ],
    ):
        cluster.add(user, *more)
        line = refusal("widget", *DELETE, "--yes")
        cluster.remove(user, *more)
        assert f"{used} would go too, but {user['kind']} " in line


def test_an_ingress_keeps_a_secret_of_the_csv_but_not_the_operators_service(cluster, cli, widget, refusal):
    owned = {"ownerReferences": [build.reference(widget.csv)]}
    front = ingress(tls=[{"secretName": "wildcard"}])
    front["metadata"]["namespace"] = widget.namespace
    cluster.add(front, build.service("other", widget.namespace, **owned))
    assert plan(cli)["removed"]

    cluster.add(build.obj("v1", "Secret", "wildcard", widget.namespace, **owned))

    assert "Secret operators/wildcard would go too, but Ingress" in refusal("widget", "--yes")


def test_a_workload_that_the_operator_only_patched_is_not_its_own(cluster, widget, refusal):
    cluster.add(thing := widget.thing("one"))
    cluster.add(build.obj("v1", "Secret", "login", "shop", **owned_by(thing)))
    create_by_hand(cluster, app := build.deployment("app", "app", "shop"), "OpenAPI-Generator")
    mounted = {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "login"}}]}}}
    cluster.client.request("PATCH", f"{cluster.client.path(app)}?fieldManager=widget", {"spec": mounted})

    assert "but Deployment shop/app uses it" in refusal("widget", *DELETE, "--yes")


def test_only_the_helm_release_of_its_owner_does_not_keep_a_resource(cluster, cli, widget, refusal):
    cluster.add(stack := widget.thing("stack"))
    helm = {"labels": {"app.kubernetes.io/managed-by": "Helm"}} | owned_by(stack)
    cluster.add(widget.thing("cache", annotations={"meta.helm.sh/release-name": "stack"}, **helm))
    assert len(plan(cli, *DELETE)["operands"]) == 2

    cluster.add(widget.thing("mine", annotations={"meta.helm.sh/release-name": "shop"}, **helm))

    assert "Thing shop/mine stays, because Helm" in refusal("widget", *DELETE, "--yes")


def test_the_operators_own_unowned_workload_is_named_and_stops_nothing(cluster, cli, widget):
    account = widget.deployment["spec"]["template"]["spec"]["serviceAccountName"]
    labels = {"app.kubernetes.io/managed-by": "widget"}
    cluster.add(build.deployment("plugin", account, widget.namespace, labels=labels))

    assert "the operator made Deployment operators/plugin" in str(plan(cli)["warnings"])


def test_the_plan_advises_no_namespace_away_that_holds_a_secret_beside_the_operators(cluster, cli):
    widget = Package("widget", "own")
    cluster.load([*platform(), *widget.objects])
    cluster.add(build.obj("v1", "Secret", "a-cert", "own", **owned_by(widget.csv)))
    cluster.add(build.obj("v1", "Secret", "root-ca-key", "own"))

    (operator,) = plan(cli)["operators"]

    assert [left["command"] for left in operator["unused"]] == ["olm-gc explain namespace/own"]


def test_the_plan_names_a_crd_that_the_operator_made_even_if_it_cannot_be_listed(cluster, cli, proxy, widget):
    queues = build.crd("Queue", "queues.example.com")
    queues["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "widget"}
    cluster.add(queues)
    assert "whose resources will stay" not in str(plan(cli)["warnings"])

    proxy.on(lambda exchange: exchange.status(403), "list", "queues")

    shown = cli("uninstall", "widget", "--dry-run", kubeconfig=proxy.kubeconfig).text
    assert "queues.queues.example.com, whose resources will stay" in shown
