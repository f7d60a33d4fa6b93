"""Who owns an object."""

import pytest

from tests.support import build
from tests.support.build import MANAGED, account, binding, csv, owned, role
from tests.support.judging import ORPHAN, finding, report, verdict

GONE = role("left", labels=owned())
V1 = [*build.base(), *build.olm_v1()]


@pytest.mark.parametrize(
    "fields",
    [{}, {"status": None}, {"status": {"phase": "Failed"}}, {"deletionTimestamp": build.CREATED}],
)
def test_an_owner_in_any_state_keeps_its_objects(fields):
    assert verdict(GONE, csv("gone.v1.0.0", **fields)) is None


@pytest.mark.parametrize(
    "copy",
    [
        {"labels": {"olm.copiedFrom": "x"}},
        {"status": {"reason": "Copied"}},
        {"annotations": {"olm.operatorNamespace": "x"}},
    ],
)
def test_a_copied_csv_is_no_owner(copy):
    assert verdict(GONE, csv("gone.v1.0.0", **copy)) == ORPHAN


def test_full_labels_name_one_namespace_and_a_bare_name_any():
    elsewhere = csv("gone.v1.0.0", "other")
    assert verdict(GONE, elsewhere) == ORPHAN
    assert verdict(role("left", labels={"olm.owner": "gone.v1.0.0"}), elsewhere) is None


@pytest.mark.parametrize("key", ["olm.owner", "olm.owner.kind", "olm.owner.namespace"])
def test_labels_with_a_part_empty_are_damaged_whatever_another_rule_says(key):
    damaged = role("left", labels=owned() | {key: ""})
    assert verdict(damaged) == "suspect damaged-marks"
    assert verdict(damaged, build.install_plan("gone.v1.0.0", [damaged])) == "suspect damaged-marks"


def test_an_unmarked_or_terminating_or_referenced_object_is_not_listed():
    assert verdict(role("plain")) is None
    assert verdict(role("left", labels=owned(), deletionTimestamp=build.CREATED)) is None
    assert verdict(account("left", labels=owned(), ownerReferences=[build.reference(csv("x"))])) is None


def test_a_cluster_scoped_reference_to_a_csv_is_followed_by_uid():
    owner = csv("gone.v1.0.0")
    left = role("left", ownerReferences=[build.reference(owner)])
    assert finding(left)["rule"] == "invalid-reference"
    assert verdict(left, owner) is None
    assert verdict(left, csv("gone.v1.0.0")) == "held package-installed"


def test_one_present_installer_keeps_what_the_labels_give_to_another():
    assert verdict(GONE, csv("other.v1"), build.install_plan("other.v1", [GONE])) is None


def test_only_an_approved_plan_in_the_same_namespace_names_an_owner():
    left = account("left", labels=MANAGED)
    assert verdict(left, build.install_plan("gone.v1", [left])) == ORPHAN
    assert verdict(left, build.install_plan("gone.v1", [left], approved=False)) == "suspect no-owner"
    assert verdict(left, build.install_plan("gone.v1", [left], "other")) == "suspect no-owner"


def test_an_extension_lives_on_in_its_revisions():
    left = role("left", labels=build.extension_owned("beacon"))
    revision = build.obj(
        "olm.operatorframework.io/v1", "ClusterObjectSet", "beacon-1", labels=build.extension_owned("beacon")
    )
    assert verdict(left, base=V1) == ORPHAN
    assert verdict(left, build.extension("beacon"), base=V1) is None
    assert verdict(left, revision, base=V1) is None


def test_an_auth_reader_stays_while_its_service_exists_or_is_declared():
    reader = binding(
        "controller-service-auth-reader",
        "extension-apiserver-authentication-reader",
        "ops/manager",
        namespace="kube-system",
        role_kind="Role",
        labels=MANAGED,
    )
    assert verdict(reader) == ORPHAN
    assert verdict(reader, build.service("controller-service")) is None
    assert verdict(reader, csv("any.v1", account="other")) is None
    assert verdict(reader, base=[]) == "unknown owner-unknown"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"creationTimestamp": "2026-01-05T09:58:00Z"}, ORPHAN),
        ({"creationTimestamp": "2026-01-05T09:57:59Z"}, None),
        ({"creationTimestamp": None}, None),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, None),
        ({"namespace": "other"}, None),
    ],
)
def test_an_unmarked_account_goes_only_if_it_was_made_with_the_binding(fields, expected):
    subject = account("manager", **fields)
    named = binding("left", "x", f"{subject['metadata']['namespace']}/manager", labels=owned())
    assert verdict(subject, named) == expected


def test_a_per_crd_role_stays_while_its_group_is_served():
    labels = {"olm.opgroup.permissions/aggregate-to-abc-admin": "true"}
    per_crd = role("things.example.com-v1alpha1-admin", labels=labels)
    everything = role("all", aggregationRule={"clusterRoleSelectors": [{"matchLabels": labels}]})
    assert verdict(per_crd, everything) == ORPHAN
    assert verdict(per_crd, build.crd("Other", "example.com")) is None
    assert verdict(per_crd, build.obj("apiregistration.k8s.io/v1", "APIService", "v1.example.com")) is None


def test_olm_removed_speaks_only_for_its_version_and_only_once_the_crd_is_gone():
    base = [build.namespace("ops")]
    assert verdict(GONE, base=base) == "unknown owner-unknown"
    assert verdict(GONE, base=base, olm_removed="v1") == "unknown owner-unknown"
    assert verdict(GONE, base=base, olm_removed="v0") == ORPHAN
    assert verdict(GONE, csv("gone.v1.0.0"), olm_removed="v0") is None


def test_owners_are_unknown_while_their_crd_is_being_deleted():
    base = build.base()
    for obj in base:
        obj["metadata"]["deletionTimestamp"] = build.CREATED
    assert verdict(GONE, base=base, olm_removed="v0") == "unknown owner-unknown"


def test_null_fields_are_ordinary():
    bare = binding("left", "x", labels=owned(), annotations=None, ownerReferences=None) | {"subjects": None}
    hollow = [
        build.obj(build.V0, kind, "hollow", "ops", spec=None, status=None)
        for kind in ("ClusterServiceVersion", "Subscription", "InstallPlan")
    ]
    assert verdict(bare, role("x", None), *hollow) == ORPHAN


SDK = {"operator-sdk/primary-resource-type": "Cache.example.com"}
CACHE_CRD = build.crd("Cache", "example.com")


@pytest.mark.parametrize("resource", ["ops/one", "/one", "one"])
def test_operator_sdk_marks_are_off_then_suspect_then_deleted(resource):
    left = role("left", annotations=SDK | {"operator-sdk/primary-resource": resource})
    owner = build.obj("example.com/v1", "Cache", "one", "ops")
    reporting, deleting = [{"name": "operator-sdk"}], [{"name": "operator-sdk", "delete": True}]
    assert verdict(left, CACHE_CRD) is None
    assert verdict(left, CACHE_CRD, marks=reporting) == "suspect report-only"
    assert verdict(left, CACHE_CRD, marks=deleting) == ORPHAN
    assert verdict(left, CACHE_CRD, owner, marks=deleting) is None
    assert verdict(left, marks=deleting) == "unknown owner-unknown"


@pytest.mark.parametrize("resource", ["Cache/one", "Cache/ops/one", "ops/one\n", "ops/one,two", "ops/"])
def test_a_mark_that_no_owner_could_match_proves_nothing(resource):
    left = role("left", annotations=SDK | {"operator-sdk/primary-resource": resource})
    assert (
        verdict(left, CACHE_CRD, marks=[{"name": "operator-sdk", "delete": True}]) == "suspect damaged-marks"
    )


def test_a_configured_mark_passes_through_the_same_guards():
    mark = {
        "name": "cache",
        "owner-kind": "Cache.example.com",
        "name-key": "n",
        "namespace-key": "ns",
        "delete": True,
    }
    labels = {"n": "one", "ns": "ops"}
    left = role("left", labels=labels)
    elsewhere = build.obj("example.com/v1", "Cache", "one", "other")
    assert finding(left, CACHE_CRD, elsewhere, marks=[mark])["rule"] == "cache"
    running = build.deployment("d", "x", labels=labels)
    assert verdict(left, CACHE_CRD, running, marks=[mark]) == "held workload-running"


def test_a_kind_of_the_same_name_in_another_group_is_not_olms():
    lookalike = build.obj("messaging.knative.dev/v1", "Subscription", "gone", "ops", spec={"name": "gone"})
    assert verdict(GONE, lookalike) == ORPHAN
    assert not report(role("left", labels=owned()) | {"apiVersion": "authorization.openshift.io/v1"})[
        "findings"
    ]


@pytest.mark.parametrize("step", ["Unknown", "NotCreated"])
def test_a_step_that_never_ran_can_keep_an_object_but_proves_nothing(step):
    left = role("left", labels=MANAGED)
    plan = build.install_plan("gone.v1", [left], phase="Failed", step=step)
    assert verdict(left, plan) == "suspect no-owner"
    assert verdict(left, plan, csv("gone.v1")) is None
