"""Nothing that is in use or protected goes along with a resource or with the operator."""

from datetime import UTC, datetime

import pytest

from tests.support import build, cases, judging
from tests.uninstall.marking import ARGO
from tests.uninstall.world import (
    EVERYTHING,
    FINALIZER,
    GROUP,
    World,
    claim,
    core,
    created,
    marked,
    mounting,
    owned,
    running,
)

TODAY = f"{datetime.now(UTC):%Y-%m-%d}"
WATCHING = [{"apiGroups": [GROUP], "resources": ["things"], "verbs": ["watch"]}]


@pytest.fixture
def world():
    return World()


def app(**pod):
    return [running("app", "app", **pod), build.account("app", "shop")]


def uses():
    """Each is an object of a kind that a purge deletes, and what uses it."""
    impersonate = [
        {
            "apiGroups": [""],
            "resources": ["serviceaccounts"],
            "verbs": ["impersonate"],
            "resourceNames": ["x"],
        }
    ]
    selecting = {"clusterRoleSelectors": [{"matchLabels": {"into": "app"}}]}
    hook = build.service("hook")
    hook["spec"]["selector"] = {"app": "main"}
    pull = {"imagePullSecrets": [{"name": "x-dockercfg-abcde"}]}
    return {
        "account of a Deployment": [build.account("x", "shop"), running("app", "x")],
        "token used today": [build.account("x", "shop"), build.token("x-token-abcde", "x", "shop", TODAY)],
        "token made by hand": [build.account("x", "shop"), build.token("for-ci", "x", "shop")],
        "pull Secret": [build.account("x", "shop"), *app(**pull)],
        "impersonation": [
            build.account("x", "shop"),
            build.role("as-x", impersonate),
            build.binding("as-x", "as-x", "shop/app"),
            *app(),
        ],
        "binding of a Deployment": [build.binding("x", "view", "shop/app"), *app()],
        "binding of a kept account": [
            build.binding("x", "view", "shop/ci"),
            marked(build.account("ci", "shop")),
        ],
        "binding of another's account": [build.binding("x", "view", "team/ci"), build.account("ci", "team")],
        "bound role": [build.role("x"), build.binding("app", "x", "shop/app"), *app()],
        "aggregated role": [
            build.role("x", labels={"into": "app"}),
            build.role("all", [], aggregationRule=selecting),
            build.binding("app", "all", "shop/app"),
            *app(),
        ],
        "PriorityClass": [build.priority_class("x"), *app(priorityClassName="x")],
        "webhook with a backend": [build.webhook("x"), hook, build.deployment("hook", "default")],
    }


@pytest.mark.parametrize("use", uses())
def test_what_a_purge_holds_as_in_use_no_uninstall_takes(use, world):
    obj, *users = uses()[use]
    left = {
        **obj,
        "metadata": obj["metadata"]
        | {"labels": obj["metadata"].get("labels", {}) | build.owned("widget.v1.0.0")},
    }
    bystanders = [build.namespace("shop"), build.namespace("team"), build.account("default", "shop")]
    held = cases.findings(judging.purge(left, build.package_crd("Thing", "widget"), *users, *bystanders))
    assert held[cases.name_of(obj)]["verdict"] == "held"

    owned(obj, world.site())
    assert world.plan(obj, *users).causes(obj) == {"in-use"}
    assert not world.plan(obj, *users, accept=[cases.name_of(obj)]).refusal


def test_the_exceptions_are_named_and_stop_nothing(world):
    site = world.site()
    role, account = owned(build.role("tenant"), site), owned(build.account("db", "shop"), site)
    planned = world.plan(
        role,
        account,
        owned(build.binding("readers", "view", "Group:oncall"), site),
        owned(build.priority_class("usual", globalDefault=True), site),
        created(build.binding("oncall", "tenant", "Group:oncall"), "kubectl-create"),
        created(build.binding("scc", "view", "shop/db"), "oc"),
    )
    assert not planned.refusal
    for words in (
        "it grants to Group oncall",
        "the default for every Pod",
        "ClusterRoleBinding oncall names it",
        "ClusterRoleBinding scc stays",
    ):
        assert words in planned.warnings


def test_an_ordinary_operand_needs_no_flag(world):
    thing, service = world.thing(finalizers=[FINALIZER]), build.service("db", "shop")
    service["spec"]["selector"] = {"app": "main"}
    data, volume = claim("data")
    operand = [
        running("db", "db", kind="StatefulSet", **mounting("data")),
        *(data, service, build.account("db", "shop"), build.token("db-login", "db", "shop")),
        build.role("db", namespace="shop"),
        build.binding("db", "db", "shop/db", "Group:dba", namespace="shop", role_kind="Role"),
    ]
    planned = world.plan(volume, *(owned(obj, thing) for obj in operand))
    assert not planned.refusal
    assert {planned.fate(obj) for obj in operand} == {"resources"}


def gateway(kind, **spec):
    return build.obj("gateway.networking.k8s.io/v1", kind, "edge", "shop", spec=spec)


@pytest.mark.parametrize(
    ("kind", "user"),
    [
        (
            "Service",
            build.obj(
                "route.openshift.io/v1",
                "Route",
                "edge",
                "shop",
                spec={"to": {"kind": "Service", "name": "x"}},
            ),
        ),
        ("Service", gateway("HTTPRoute", rules=[{"backendRefs": [{"name": "x", "port": 80}]}])),
        ("Secret", gateway("Gateway", listeners=[{"tls": {"certificateRefs": [{"name": "x"}]}}])),
        (
            "Secret",
            build.obj("networking.k8s.io/v1", "Ingress", "edge", "shop", spec={"tls": [{"secretName": "x"}]}),
        ),
        (
            "Service",
            build.obj(
                "networking.k8s.io/v1",
                "Ingress",
                "edge",
                "shop",
                spec={"defaultBackend": {"service": {"name": "x"}}},
            ),
        ),
        (
            "Secret",
            build.obj(
                "other.example.com/v1",
                "Sink",
                "s",
                "shop",
                spec={"auth": {"passwordSecretRef": {"name": "x"}}},
            ),
        ),
        (
            "Secret",
            build.obj(
                "other.example.com/v1",
                "Sink",
                "s",
                "team",
                spec={"secretRef": {"name": "x", "namespace": "shop"}},
            ),
        ),
        (
            "ConfigMap",
            build.obj(
                "other.example.com/v1", "Sink", "s", "shop", spec={"from": {"kind": "ConfigMap", "name": "x"}}
            ),
        ),
        ("ConfigMap", running("app", "default", volumes=[{"name": "v", "configMap": {"name": "x"}}])),
        (
            "Secret",
            build.obj(
                "v1", "Pod", "app", "shop", spec=build.pod_spec("default", imagePullSecrets=[{"name": "x"}])
            ),
        ),
        ("PersistentVolumeClaim", running("app", "default", **mounting("x"))),
    ],
)
def test_what_another_object_names_stays(world, kind, user):
    thing = world.thing()
    used = world.add(owned(build.service("x", "shop") if kind == "Service" else core(kind, "x"), thing))
    refusal = world.plan(user).refusal
    assert f"deleting Thing shop/one would also delete {kind} shop/x, but {user['kind']} " in refusal
    assert f"--accept {kind}/shop/x" in refusal
    assert not world.plan(user, accept=[f"{kind.lower()}/x"]).causes(used)
    inside = user["metadata"] | {"namespace": "shop"}
    assert not world.plan(owned(user | {"metadata": inside}, thing)).refusal


def test_a_status_or_a_finished_pod_uses_nothing(world):
    world.add(owned(core("Secret", "x"), world.thing()))
    seen = build.obj(
        "other.example.com/v1", "App", "a", "shop", status={"resources": [{"kind": "Secret", "name": "x"}]}
    )
    pod = core("Pod", "done", spec=build.pod_spec("default", imagePullSecrets=[{"name": "x"}]))
    assert not world.plan(seen, pod | {"status": {"phase": "Succeeded"}}).refusal
    assert "Pod shop/done uses it" in world.plan(pod | {"status": {"phase": "Running"}}).refusal


def test_each_kind_of_indirect_user_counts(world):
    site = world.site()
    data, volume = claim("data")
    volume["spec"]["csi"]["nodeStageSecretRef"] = {"namespace": "shop", "name": "key"}
    data["spec"]["storageClassName"] = "fast"
    for used, *users in (
        [core("Secret", "key"), data, volume],
        [
            core("Secret", "key"),
            running("app", "app"),
            build.account("app", "shop", imagePullSecrets=[{"name": "key"}]),
        ],
        [build.obj("storage.k8s.io/v1", "StorageClass", "fast", provisioner="x"), data, volume],
        [build.obj("storage.k8s.io/v1", "CSIDriver", "disk.example.com"), data, volume],
        [build.obj("node.k8s.io/v1", "RuntimeClass", "vm"), *app(runtimeClassName="vm")],
        [
            build.obj("networking.k8s.io/v1", "IngressClass", "edge"),
            build.obj("networking.k8s.io/v1", "Ingress", "i", "shop", spec={"ingressClassName": "edge"}),
        ],
        [build.service("hook"), created(build.webhook("policy"), "kubectl-create")],
        [build.binding("x", "view", "User:system:serviceaccount:shop:app"), *app()],
        [volume, data],
    ):
        assert world.plan(owned(used, site), *users).causes(used) == {"in-use"}, used["kind"]


def test_a_csi_drivers_pods_stay_while_a_volume_needs_them(world):
    site, (data, volume) = world.site(), claim("data")
    folder = {"volumes": [{"name": "p", "hostPath": {"path": "/var/lib/kubelet/plugins/disk.example.com/"}}]}
    plugin, plain = (
        owned(running("node", "default", "ops", kind="DaemonSet", **pod), site) for pod in (folder, {})
    )
    driver = created(
        build.obj("storage.k8s.io/v1", "CSIDriver", "disk.example.com", spec={"attachRequired": True})
    )
    assert "PersistentVolumeClaim shop/data needs the CSI driver" in world.plan(plugin, data, volume).refusal
    assert world.plan(plain, driver, data, volume).causes(plain) == {"in-use"}
    assert not world.plan(plain, data, volume).refusal
    assert not world.plan(plugin, driver).refusal


@pytest.mark.parametrize("role", ["cluster-admin", "admin", "wildcard", "watching"])
@pytest.mark.parametrize("sign", ["outside", "field manager"])
def test_resources_that_another_copy_may_serve_stay(world, role, sign):
    world.thing()
    world.add(build.role("wildcard", EVERYTHING), build.role("watching", WATCHING), running("copy", "copy"))
    binding = build.binding("copy", role, "shop/copy")
    assert not world.plan(binding).refusal
    if sign == "outside":
        marked(world.csv, "annotations", {"olm.targetNamespaces": "ops"})
    else:
        world.things["metadata"]["managedFields"] = build.written_by("helm", "catalog")
    assert "another controller may reconcile" in world.plan(binding).refusal
    assert not world.plan().refusal


def test_resources_stay_beside_a_copy_of_the_operator(world):
    world.thing()
    copy = [
        running("copy", "copy", program="widget-operator"),
        build.binding("copy", "cluster-admin", "shop/copy"),
    ]
    assert "Deployment shop/copy is another copy of the operator" in world.plan(*copy).refusal


def test_a_finalizer_that_the_operator_will_not_see_stops_it_beforehand(world):
    thing = world.thing(finalizers=[FINALIZER])
    marked(world.csv, "annotations", {"olm.targetNamespaces": "ops"})
    assert world.plan().causes(thing) == {"not-served"}
    assert not world.plan(keep=["thing/shop/one"]).refusal


def test_the_authors_of_a_csv_can_forbid_deleting_users_resources(world):
    message = "Follow the guide. " * 40
    annotations = {
        "console.openshift.io/disable-operand-delete": "true",
        "operator.openshift.io/uninstall-message": message,
    }
    marked(world.csv, "annotations", annotations)
    created(world.site(spec={"size": 1}))
    assert (world.plan().refusal, message.strip() in world.plan().warnings) == ("", True)
    world.thing()
    assert world.plan().causes(world.csv) == {"delete-disabled"}
    assert not world.plan(operands="keep").refusal


def test_what_is_someone_elses_in_an_extensions_namespace_needs_the_flag(world):
    extension = build.extension("widget")
    world.objects = [*build.base(), *build.olm_v1(), build.account("installer"), extension]
    world.add(owned(build.namespace("managed"), extension), build.account("default", "managed"))
    assert not world.plan(operands=None).refusal
    theirs = [core("Secret", "notes", "managed"), build.obj("other.example.com/v1", "Sink", "s", "managed")]
    assert [world.plan(*theirs, operands=None).causes(obj) for obj in theirs] == [{"someone-elses"}] * 2
    planned = world.plan(*theirs)
    assert (planned.refusal, "that the operator did not create would be deleted too" in planned.warnings) == (
        "",
        True,
    )
    argo = marked(running("db", "default", "managed", kind="StatefulSet"), "annotations", ARGO)
    assert world.plan(argo, accept=["statefulset/db"]).causes(argo) == {"managed"}
    other = build.subscription("other", "managed")
    assert world.plan(other).causes(other) == {"other-install"}


def test_a_custom_kind_called_namespace_holds_nothing(world):
    lookalike = owned(build.obj("azure.example.com/v1", "Namespace", "team"), world.site())
    assert world.plan(lookalike, secret := core("Secret", "key", "team")).fate(secret) == "stays"


@pytest.mark.parametrize(
    "marks",
    [
        {"olm-gc/keep": "true"},
        {"helm.sh/resource-policy": "keep"},
        {"argocd.argoproj.io/sync-options": "Delete=false"},
    ],
)
def test_no_accept_overrules_a_wish_to_keep(world, marks):
    data, volume = claim("data")
    world.add(marked(owned(data, world.thing()), "annotations", marks), volume)
    assert world.plan(accept=["pvc/shop/data"]).causes(data) == {"protected"}


def test_a_kept_namespace_or_crd_keeps_its_resources(world):
    thing = world.thing()
    for holder in (world.things, next(obj for obj in world.objects if obj["metadata"]["name"] == "shop")):
        marked(holder)
        assert world.plan().causes(thing) == {"protected"}
        del holder["metadata"]["labels"]["olm-gc/keep"]


def test_every_objection_is_shown_at_once(world):
    thing = marked(world.thing())
    world.add(owned(core("Secret", "x"), thing), running("app", "default", imagePullSecrets=[{"name": "x"}]))
    marked(world.subscription, "annotations", ARGO)
    assert {one["reason"] for one in world.plan().json["uninstall"]["objections"]} == {
        "protected",
        "in-use",
        "managed",
    }
    assert world.plan().refusal.startswith("3 things stand in the way. (1) ")


def test_a_resource_stays_while_something_that_stays_manages_it(world):
    gadget = world.add(build.obj("other.example.com/v1", "Gadget", "prod", "shop"))
    thing = owned(world.thing(), gadget)
    assert world.plan().causes(thing) == {"remade-by-owner"}


def test_only_the_helm_release_of_its_owner_does_not_keep_a_resource(world):
    stack = world.thing("stack")
    cache = owned(world.thing("cache", annotations={"meta.helm.sh/release-name": "stack"}), stack)
    mine = world.thing("mine", annotations={"meta.helm.sh/release-name": "shop"})
    assert [world.plan().causes(obj) for obj in (cache, mine)] == [set(), {"managed"}]


def test_a_sample_that_kubectl_applied_is_not_argo_cds(world):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    thing = world.thing(labels={"app.kubernetes.io/instance": "sample"}, annotations=applied)
    assert world.plan().causes(thing) == {"managed"}
    created(thing, "kubectl-client-side-apply")
    assert not world.plan().refusal


def test_what_a_finalizer_may_delete_is_guarded_too(world):
    sdk = {
        "operator-sdk/primary-resource": "shop/one",
        "operator-sdk/primary-resource-type": f"Thing.{GROUP}",
    }
    world.thing(finalizers=["helm.sdk.operatorframework.io/uninstall-release"])
    databases = marked(build.crd("Database", "data.example.com"), "annotations", sdk)
    payments = build.obj("data.example.com/v1", "Database", "payments", "shop")
    runner = world.add(build.account("runner", "team", annotations=sdk), databases, payments)
    assert [one["name"] for one in world.plan().json["operands"]] == ["payments", "one"]
    assert world.plan(running("ci", "runner", "team")).causes(runner) == {"in-use"}
    marked(payments)
    assert world.plan().causes(payments) == {"protected"}


def test_a_crd_that_another_operator_requires_stays(world):
    routes = world.add(owned(build.crd("Route", "made.example.com"), world.site()))
    needs = {"customresourcedefinitions": {"required": [{"name": "routes.made.example.com"}]}}
    assert world.plan(build.csv("edge.v1.0.0", "team", spec=needs)).causes(routes) == {"other-install"}


def test_a_binding_for_an_api_that_goes_is_no_use(world):
    site = world.site()
    rules = [{"apiGroups": ["external.metrics.k8s.io"], "resources": ["*"], "verbs": ["*"]}]
    binding = world.add(
        owned(build.binding("hpa", "metrics", "shop/app"), site),
        owned(build.role("metrics", rules), site),
        *app(),
    )
    assert world.plan().causes(binding) == {"in-use"}
    api = build.obj(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1beta1.external.metrics.k8s.io",
        spec={"service": {"namespace": "ops", "name": "m"}},
    )
    assert not world.plan(owned(api, site)).refusal
