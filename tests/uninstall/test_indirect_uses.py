"""Uses and marks that are one step away from the object that would go."""

import pytest

from olm_gc.model.named_fields import services_nearby
from tests.support import build
from tests.uninstall.world import FINALIZER, World, claim, core, created, marked, owned, running


@pytest.fixture
def world():
    return World()


def resource(group, kind, **spec):
    return [build.crd(kind, group), build.obj(f"{group}/v1", kind, "user", "shop", spec=spec)]


def stateful_set(name, replicas=1, **spec):
    obj = running(name, "default", kind="StatefulSet", replicas=replicas)
    obj["spec"] |= spec
    return obj


CSI = "csi.storage.k8s.io/provisioner-secret"
USERS = {
    "keda": ("Secret", resource("keda.sh", "TriggerAuthentication", secretTargetRef=[{"name": "x"}])),
    "istio": (
        "Secret",
        resource("networking.istio.io", "Gateway", servers=[{"tls": {"credentialName": "x"}}]),
    ),
    "lower-case-kind": ("Secret", resource("a.example.com", "A", secretRef={"name": "x", "kind": "secret"})),
    "account": ("Secret", [build.account("pipeline", "shop", imagePullSecrets=[{"name": "x"}])]),
    "catalog": ("Secret", [build.obj(build.V0, "CatalogSource", "private", "shop", spec={"secrets": ["x"]})]),
    "storage-class": (
        "Secret",
        [
            build.obj(
                "storage.k8s.io/v1",
                "StorageClass",
                "fast",
                provisioner="disk.example.com",
                parameters={f"{CSI}-name": "x", f"{CSI}-namespace": "shop"},
            )
        ],
    ),
    "policy": (
        "ConfigMap",
        [
            build.obj(
                "admissionregistration.k8s.io/v1",
                "ValidatingAdmissionPolicyBinding",
                "limits",
                spec={"policyName": "limits", "paramRef": {"name": "x", "namespace": "shop"}},
            )
        ],
    ),
    "annotation": (
        "Secret",
        [
            build.obj(
                "networking.k8s.io/v1",
                "Ingress",
                "web",
                "shop",
                annotations={"nginx.ingress.kubernetes.io/auth-secret": "x"},
            )
        ],
    ),
    "ca-injection": (
        "Secret",
        [build.webhook("mine", annotations={"cert-manager.io/inject-ca-from-secret": "shop/x"})],
    ),
    "alias": (
        "Service",
        [
            core(
                "Service",
                "alias",
                "team",
                spec={"type": "ExternalName", "externalName": "x.shop.svc.cluster.local"},
            )
        ],
    ),
    "variable": (
        "Service",
        [
            running(
                "app",
                "default",
                "team",
                initContainers=[{"env": [{"name": "DB", "value": "pg://x.shop.svc:5432"}]}],
            )
        ],
    ),
    "short-name": (
        "Service",
        [running("app", "default", "shop", initContainers=[{"env": [{"name": "DB_HOST", "value": "x"}]}])],
    ),
    "short-name-from-afar": (
        "Service",
        [running("app", "default", "team", initContainers=[{"args": ["--db", "x.shop:5432"]}])],
    ),
    "bare-pod": (
        "Service",
        [core("Pod", "debug", spec={"containers": [{"command": ["curl", "http://x/health"]}]})],
    ),
    "stateful-set": ("Service", [stateful_set("db", serviceName="x")]),
}


@pytest.mark.parametrize("user", USERS)
def test_what_is_named_in_a_less_usual_way_stays(world, user):
    kind, users = USERS[user]
    used = owned(core(kind, "x"), world.thing())
    assert "in-use" not in world.plan(used).causes(used)
    assert "in-use" in world.plan(used, *users).causes(used)


def test_a_stateful_set_that_is_scaled_to_zero_uses_its_claims(world):
    data, volume = claim("data-db-0")
    owned(data, world.thing())
    assert world.plan(data, volume, stateful_set("db", replicas=0)).causes(data) == {"in-use"}


def test_the_workload_behind_a_service_that_is_in_use_stays(world):
    backend = created(running("db", "default"))
    service = created(core("Service", "db", spec={"selector": {"app": "main"}}))
    route = resource("route.openshift.io", "Route", to={"kind": "Service", "name": "db"})
    assert world.plan(backend, service).fate(backend) == "made"
    plan = world.plan(backend, service, *route)
    assert (plan.refusal, plan.fate(service), plan.fate(backend)) == ("", "stays", "stays")


def test_another_operators_resource_that_it_made_needs_the_flag(world):
    definition, database = resource("pg.example.com", "Cluster", instances=1)
    data, volume = claim("pg-1")
    objects = definition, created(database), owned(created(data, "pg-operator"), database), volume
    assert world.plan(*objects, operands=None).fate(data) == "stays"
    plan = world.plan(*objects)
    assert (plan.fate(data), plan.going[database["metadata"]["uid"]]["theirs"]) == ("made", True)


def test_a_mark_on_a_volume_or_a_namespace_protects_the_data(world):
    data, volume = claim("data")
    plan = world.plan(owned(data, world.thing()), marked(volume), data="delete")
    assert plan.causes(data) == {"protected"}

    other, key = claim("other", "vault")[0], created(core("Secret", "key", "vault", data={"a": "Yg=="}))
    plan = world.plan(marked(build.namespace("vault")), owned(other, world.site()), key)
    assert plan.causes(other) == {"protected"}
    assert plan.fate(key) in ("stays", "may go")


def test_keep_cannot_save_a_claim_from_a_finalizer(world):
    operand = owned(stateful_set("db"), world.thing(finalizers=[FINALIZER]))
    data, volume = claim("data-db-0")
    plan = world.plan(operand, data, volume, keep=["pvc/shop/data-db-0"])
    assert plan.causes(data) == {"kept-from-finalizer"}


@pytest.mark.parametrize(
    ("name", "fields", "theirs"),
    [
        ("default", {}, False),
        ("default", {"imagePullSecrets": [{"name": "registry"}]}, True),
        ("default", {"annotations": {"eks.amazonaws.com/role-arn": "arn"}}, True),
        ("deployer", {}, True),
        ("deployer", {"imagePullSecrets": [{"name": "deployer-dockercfg-x7k2p"}]}, False),
    ],
)
def test_an_account_with_a_stock_name_is_a_users_once_they_have_made_or_changed_it(
    world, name, fields, theirs
):
    account = build.account(name, "tenant", **fields)
    going = world.plan(owned(build.namespace("tenant"), world.site()), account).going
    assert going.get(account["metadata"]["uid"], {}).get("theirs", False) == theirs


REACHING = """
    postgres://me:secret@x/orders  other:9092,x:9092  x-0.x:5432  x-0.x.shop  host=x.shop  -h x  x/health
    x.$(POD_NAMESPACE).svc.cluster.local  x.${NAMESPACE}:80  x:$(PORT)  $(X_SERVICE_HOST)  PGHOST="x"
    {"host":"x"}  mongodb://other,x/orders  [x:9200]  dns:///x:50051  Server=tcp:x,1433
"""
NOT_REACHING = """
    registry.example.com/x:15  /x  /var/lib/x  x://other  http://x.team  https://www.x.example.com  x-replica
    --x  app.x  x_y
"""


@pytest.mark.parametrize(("texts", "reached"), [(REACHING, True), (NOT_REACHING, False)], ids=["yes", "no"])
def test_a_short_name_counts_wherever_it_could_be_an_address(texts, reached):
    for text in texts.strip().split("  "):
        if text := text.strip():
            assert (("Service", "shop", "x") in services_nearby(text, "shop")) == reached, text


def test_a_pod_of_the_earlier_template_still_uses_a_service(world):
    service, rolling = owned(core("Service", "x"), world.thing()), running("app", "default", "shop")
    old = owned(core("Pod", "app-1", spec={"containers": [{"args": ["x:5432"]}]}), rolling)
    assert "in-use" in world.plan(service, rolling, old).causes(service)
