"""`doctor`'s checks on plain objects. The messages are worded as OLM's controllers word them."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from olm_gc.doctor import checks
from olm_gc.doctor.diagnose import EXAMINED, examinations
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model.cluster import Cluster, Listing
from olm_gc.model.request import Request
from tests.support import build

NOW = datetime(2026, 3, 1, tzinfo=UTC)
INSTALLER = build.account("installer")
USER = "system:serviceaccount:ops:installer"
NO_WEBHOOKS = (
    "waiting for sync: failed to list *unstructured.Unstructured: validatingwebhookconfigurations."
    f'admissionregistration.k8s.io is forbidden: User "{USER}" cannot list resource '
    '"validatingwebhookconfigurations" in API group "admissionregistration.k8s.io" at the cluster scope'
)
NO_DELETE = (
    f'error archiving: User "{USER}" cannot delete resource "secrets" in API group "" in the namespace "ops"'
)
NO_ACCOUNT = 'service account "installer" not found in namespace "ops": unable to authenticate'
PREFLIGHT = 'pre-authorization failed:\n  Namespace:"" APIGroups:[] Resources:[services] Verbs:[list,watch]'
COLLISION = "ClusterRole 'x' already exists in namespace '' and cannot be managed by operator-controller"
UNREFERENCED = (
    "constraints not satisfiable: clusterserviceversion w.v1 exists and is not referenced by a subscription"
)


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).isoformat()


def cluster_of(objects):
    def listing(kind):
        items = json.dumps([obj for obj in objects if obj["kind"] == kind.name])
        return Listing(msgspec.json.decode(items, type=list[kind.shape]))

    return Cluster({kind: listing(kind) for kind in EXAMINED})


def status(**conditions):
    fields = ("status", "reason", "message", "lastTransitionTime")
    return {"conditions": [{"type": k, **dict(zip(fields, v, strict=False))} for k, v in conditions.items()]}


def extension(failure="", installed=True):
    progressing = ("True", "Retrying", failure) if failure else ("True", "Succeeded")
    outcome = ("True", "Succeeded") if installed else ("False", "Failed", "No bundle installed")
    return build.extension("e", status=status(Installed=outcome, Progressing=progressing))


def revision(failure="", state="Active", **fields):
    progressing = ("True", "Retrying", failure) if failure else ("False", "Archived")
    fields = {"labels": build.extension_owned("e"), "status": status(Progressing=progressing)} | fields
    return build.obj(
        "olm.operatorframework.io/v1", "ClusterObjectSet", "e-1", spec={"lifecycleState": state}, **fields
    )


def watcher(*resources, namespace=None):
    rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["list", "watch"]}]
    return [INSTALLER, build.role("r", rules), build.binding("r", "r", "ops/installer", namespace=namespace)]


def subscription(package="w", failure="", **fields):
    failed = status(ResolutionFailed=("True", "ConstraintsNotSatisfiable", failure)) if failure else {}
    made = build.subscription(package, **fields)
    return made | {"status": made["status"] | failed}


def api_service(minutes=6, available="False", **fields):
    state = status(Available=(available, "MissingEndpoints", "no addresses", ago(minutes)))
    spec = {"service": {"namespace": "ops", "name": "api"}}
    return build.obj("apiregistration.k8s.io/v1", "APIService", "v1.w.io", spec=spec, status=state, **fields)


CSV = build.csv("w.v1")
OWNED = {"labels": build.owned("w.v1")}
PENDING = build.csv("w.v1", account="w", status={"phase": "Pending"})
HOOK = build.webhook("hook", labels=build.extension_owned("e"))
SILENT = build.extension("e")
RULE = {
    "apiGroups": ["admissionregistration.k8s.io"],
    "resources": ["validatingwebhookconfigurations"],
    "verbs": ["list", "watch"],
}

HEALTHY = {
    "an extension whose installer has few rights": [extension(), INSTALLER],
    "an extension that names no account": [extension() | {"spec": {"namespace": "ops"}}],
    "no status, and rights for what it ships": [SILENT, *watcher("deployments")],
    "no status under Boxcutter": [SILENT, INSTALLER, revision()],
    "an archived revision": [extension(), INSTALLER, revision(state="Archived")],
    "a revision that never had an extension": [revision(labels={})],
    "a subscribed CSV": [CSV, subscription(installed="w.v1")],
    "a CSV that is being replaced": [CSV, subscription(installed="w.v2")],
    "a CSV beside another package's Subscription": [CSV, subscription("other")],
    "a CSV in another namespace": [CSV, subscription(failure=UNREFERENCED, namespace="other")],
    "a Pending CSV with its account": [PENDING, build.account("w")],
    "an available APIService": [CSV, api_service(available="True", **OWNED)],
    "an APIService whose owner is gone": [build.csv("w.v1", "other"), api_service(**OWNED)],
}
INVALID = [
    {"type": "Installed", "status": "True", "reason": "Succeeded"},
    {"type": "Progressing", "status": "False", "reason": "InvalidConfiguration"}
    | {"message": "watchNamespace is required"},
]
STUCK = {
    "no list on webhooks": (
        [extension(NO_WEBHOOKS), INSTALLER],
        "error installer-permissions",
        json.dumps(RULE),
    ),
    "a failed preflight": (
        [extension(PREFLIGHT), INSTALLER],
        "error installer-permissions",
        "[services] Verbs",
    ),
    "no account": (
        [extension(NO_ACCOUNT, installed=False)],
        "error installer-permissions",
        "ops/installer does not",
    ),
    "no account and no status": ([SILENT], "error installer-permissions", "does not exist"),
    "no account, unnoticed": ([extension()], "warning installer-permissions", "remove spec.serviceAccount"),
    "no status, and no right on what it ships": (
        [SILENT, HOOK, *watcher("deployments")],
        "error installer-permissions",
        "lacks cluster-wide list/watch validatingwebhookconfigurations.admissionregistration.k8s.io.",
    ),
    "no status, and rights in one namespace": (
        [SILENT, *watcher("*", namespace="ops")],
        "error installer-permissions",
        "list/watch deployments.apps",
    ),
    "leftovers in the way": (
        [extension(COLLISION, False), INSTALLER],
        "error stuck-extension",
        "another install",
    ),
    "an invalid configuration": (
        [extension() | {"status": {"conditions": INVALID}}, INSTALLER],
        "error stuck-extension",
        "watchNamespace is required",
    ),
    "a catalog that is away": ([extension("x" * 9999), INSTALLER], "warning stuck-extension", "x [cut]."),
    "a rollout that fails": (
        [extension(NO_WEBHOOKS), INSTALLER, revision(NO_WEBHOOKS)],
        "error installer-permissions",
        f"Grant {USER}, through a ClusterRole",
    ),
    "archiving that fails": (
        [extension(), INSTALLER, revision(NO_DELETE, "Archived")],
        "error stuck-revision",
        'a Role in namespace ops: {"apiGroups": [""], "resources": ["secrets"], "verbs": ["delete"]}',
    ),
    "a revision without its extension": ([revision()], "warning stuck-revision", "olm-gc uninstall"),
    "a terminating revision": (
        [revision(deletionTimestamp=ago(6), finalizers=["olm.operatorframework.io/teardown"])],
        "error stuck-revision",
        "Without olm.operatorframework.io/teardown, operator-controller skips",
    ),
    "a CSV that OLM blames": (
        [CSV, subscription("a", UNREFERENCED, installed="a.v1"), subscription(failure=UNREFERENCED)],
        "error blocked-subscription",
        "blocks Subscription ops/w and Subscription ops/a.",
    ),
    "a Subscription that names no CSV": (
        [CSV, subscription()],
        "warning blocked-subscription",
        "delete csv w.v1 -n ops",
    ),
    "a Pending CSV": ([PENDING], "error missing-account", "ServiceAccount ops/w"),
    "a Pending CSV mid-install": (
        [PENDING, build.install_plan("w.v1", [build.account("w")], phase="Installing")],
        "warning missing-account",
        "has yet to create it",
    ),
    "an API without its Service": (
        [CSV, api_service(0, **OWNED)],
        "error unavailable-apiservice",
        "Get OLM running",
    ),
    "an API that restarts": (
        [CSV, api_service(1, **OWNED), build.service("api")],
        "warning unavailable-apiservice",
        "Pods behind Service ops/api",
    ),
    "an API that the operator registered": (
        [CSV, api_service(), build.service("api", ownerReferences=[build.reference(CSV)])],
        "error unavailable-apiservice",
        "ClusterServiceVersion ops/w.v1 exists",
    ),
}


def examine(objects):
    evidence = Evidence(cluster_of(objects), Request())
    return [check for examination in examinations(NOW) for check in examination(evidence)]


@pytest.mark.parametrize("objects", HEALTHY.values(), ids=HEALTHY)
def test_what_is_not_stuck_is_not_named(objects):
    assert examine(objects) == []


@pytest.mark.parametrize(("objects", "verdict", "words"), STUCK.values(), ids=STUCK)
def test_a_stuck_state_is_named_once_with_its_fix(objects, verdict, words):
    [found] = examine(objects)
    assert f"{found.severity} {found.check}" == verdict
    assert words in f"{found.message} {found.fix}"


def test_an_owner_counts_as_stuck_after_five_minutes():
    owners = [build.csv(f"m{minutes}", deletionTimestamp=ago(minutes)) for minutes in (4, 6)]
    assert [owner.name for owner in checks.stuck_owners(cluster_of(owners), NOW)] == ["m6"]
    assert [check.severity for check in examine(owners)] == ["warning", "error"]
