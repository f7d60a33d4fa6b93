"""What is kept keeps what it needs, and what could not be seen counts as needed."""

from datetime import UTC, datetime

import anyio
import pytest

from olm_gc.judge.reads.evidence import Evidence, NotReadError, RefusedError
from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds, openshift
from olm_gc.model.cluster import Cluster, Listing, Scope
from olm_gc.model.objects import Ref
from olm_gc.model.request import Request, Timing
from olm_gc.sources.base import read_cluster
from tests.properties.clusters import World
from tests.properties.driver import Source
from tests.support import build, cases
from tests.support.build import MANAGED, account, binding, grant, install_plan, owned, role, written_by
from tests.support.judging import BASE, ORPHAN, finding, purge, report, verdict

BEFORE, MINUTE_LATER, LATER = "2023-01-01T00:00:00Z", "2026-01-05T10:01:00Z", "2026-01-05T12:00:00Z"
ROLE, BINDING, ACCOUNT = grant("gone")
OTHER_MAKER = "suspect other-maker"


def changed(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def with_refusal(kind, *objects, timing=Timing()):  # noqa: B008
    class Refusing(Source):
        async def read(self, wanted, scopes):
            if wanted != kind:
                return await super().read(wanted, scopes)
            return Listing(denied=frozenset(scope.namespace for scope in scopes or [Scope()]))

    request = Request(timing=timing)
    cluster = anyio.run(read_cluster, Refusing(World([*BASE, *objects], {})), request)
    return {found.obj.kind: found for found in judge(cluster, request)}


def test_the_evidence_raises_for_a_scope_that_was_refused_or_never_read():
    listing = Listing(scopes=frozenset({Scope("a"), Scope("b")}), denied=frozenset({"b"}))
    evidence = Evidence(Cluster({kinds.TOKEN: listing}), Request())
    assert evidence.get(kinds.TOKEN, Ref("TokenSecret", "a", "t")) is None
    with pytest.raises(RefusedError, match="no permission to list secrets in b"):
        evidence.get(kinds.TOKEN, Ref("TokenSecret", "b", "t"))
    with pytest.raises(NotReadError):
        evidence.get(kinds.TOKEN, Ref("TokenSecret", "c", "t"))
    with pytest.raises(NotReadError):
        evidence.complete_list(kinds.SCC)


def test_unseen_tokens_hold_the_account_and_only_the_worker_waits_them_out():
    swept = with_refusal(kinds.TOKEN, ROLE, BINDING, ACCOUNT)
    assert [found.reason for found in swept.values()] == ["owner-gone", "owner-gone", "not-seen"]
    assert "no permission to list secrets in ops" in swept["ServiceAccount"].message

    ends = datetime(2026, 2, 4, 10, tzinfo=UTC)
    waiting = with_refusal(
        kinds.TOKEN, ROLE, BINDING, ACCOUNT, timing=Timing(unseen_token_grace_ends=lambda _: ends)
    )
    assert [(found.deletable, found.tokens_unseen) for found in waiting.values()] == [(True, False)] * 2 + [
        (False, True)
    ]
    assert "until 2026-02-04 10:00:00 UTC (--unseen-token-grace" in waiting["ServiceAccount"].message
    due = with_refusal(kinds.TOKEN, ACCOUNT, timing=Timing(unseen_token_grace_ends=lambda _: None))
    assert due["ServiceAccount"].deletable


def test_unseen_bundles_hold_what_a_running_operator_may_ship():
    shipped = role("metrics-reader", labels=MANAGED | {"olm.owner": "gone.v1.0.0"})
    running = build.csv("alive.v1.0.0", "far")
    held = with_refusal(kinds.BUNDLE, shipped, BINDING, ACCOUNT, running)
    assert {kind: found.reason for kind, found in held.items() if not found.deletable} == {
        "ClusterRole": "not-seen"
    }
    assert "no permission to list configmaps in" in held["ClusterRole"].message
    accounted = install_plan("alive.v1.0.0", [running], "far")
    assert with_refusal(kinds.BUNDLE, shipped, running, accounted)["ClusterRole"].deletable


def test_unseen_endpoints_and_sccs_hold():
    service = build.service("hook", labels=owned()) | {"spec": {"selector": {"app": "x"}}}
    hook = build.webhook("w", labels=owned())
    slices = build.obj(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "e",
        "ops",
        labels={"kubernetes.io/service-name": "hook"},
        endpoints=[{}],
    )
    assert (verdict(hook, service), verdict(hook, service, slices)) == (ORPHAN, "held in-use")
    assert with_refusal(kinds.ENDPOINT_SLICE, hook, service)[hook["kind"]].reason == "not-seen"
    assert with_refusal(kinds.SCC, ACCOUNT)["ServiceAccount"].reason == "not-seen"


@pytest.mark.parametrize(
    ("kept", "settings"),
    [
        (changed(ACCOUNT, annotations={"olm-gc/keep": "yes"}), {}),
        (changed(ACCOUNT, managedFields=written_by("kustomize-controller")), {}),
        (ACCOUNT, {"exclude": ["sa/ops/gone"]}),
    ],
)
def test_a_kept_account_keeps_its_binding_and_role(kept, settings):
    assert cases.orphans(report(ROLE, BINDING, kept, **settings)) == set()


def test_the_default_account_keeps_no_binding_unless_it_is_marked():
    bound = binding("b", "r", "ops/default", labels=owned())
    assert verdict(bound, account("default")) == ORPHAN
    assert verdict(bound, account("default", labels={"olm-gc/keep": "1"})) == "held in-use"


def test_a_plan_proves_only_what_it_made():
    made, shipped = account("a", labels=MANAGED), role("r", labels=MANAGED)
    plan, found = (install_plan("gone.v1.0.0", [made, shipped], step=step) for step in ("Created", "Present"))
    ended = plan | {
        "status": plan["status"]
        | {"conditions": [{"type": "Installed", "lastTransitionTime": build.CREATED}]}
    }
    assert verdict(made, plan) == verdict(shipped, found) == ORPHAN
    assert verdict(made, found) == verdict(changed(shipped, creationTimestamp=BEFORE), found) == OTHER_MAKER
    assert verdict(changed(shipped, creationTimestamp=LATER), plan) == OTHER_MAKER
    assert verdict(changed(shipped, creationTimestamp=MINUTE_LATER), ended) == OTHER_MAKER
    assert verdict(changed(shipped, managedFields=written_by("kubectl-create")), plan) == OTHER_MAKER


def test_no_record_and_no_purge_takes_an_account_with_a_cloud_identity():
    admins = account("a", labels=MANAGED, annotations={"iam.gke.io/gcp-service-account": "x"})
    for record in (install_plan("gone.v1.0.0", [admins]), build.bundle("gone", [account("a")])):
        assert verdict(admins, record) == OTHER_MAKER
        assert not cases.to_delete(purge(admins, record, package="gone", include_likely=True))


def test_generated_secrets_have_openshifts_shortened_names():
    name = "a" * 52
    assert openshift.token_prefixes(name[1:]) == (f"{name[1:]}-token-",)
    assert openshift._fnv1a("foobar") == "bf9cf968", "a published test vector"
    assert openshift.token_prefixes(name)[1] == f"{'a' * 42}-{openshift._fnv1a(name)}-token-"
    for prefix in openshift.token_prefixes(name):
        long = account(name, labels=owned(), secrets=[{"name": f"{prefix}x7k2p"}])
        assert verdict(long, build.token(f"{prefix}x7k2p", name)) == ORPHAN


@pytest.mark.parametrize("name", ["gone", "a" * 60])
def test_an_account_is_in_use_while_its_pull_secret_is(name):
    pulling = [{"name": f"{openshift.pull_secret_prefixes(name)[-1]}x7k2p"}]
    own = account(name, labels=owned(), imagePullSecrets=pulling)
    pod = build.obj("v1", "Pod", "p", "ops", spec=build.pod_spec("app", imagePullSecrets=pulling))
    assert verdict(own) == ORPHAN
    assert verdict(own, pod) == verdict(own, account("app", imagePullSecrets=pulling)) == "held in-use"


def test_a_subject_with_no_namespace_matches_no_account():
    nowhere = binding("b", "cluster-admin", labels=owned()) | {
        "subjects": [{"kind": "ServiceAccount", "name": "x"}]
    }
    found = finding(nowhere, account("x"), build.deployment("d", "x"))
    assert (found["verdict"], found["risk"]) == ("orphan", "low")


@pytest.mark.parametrize(
    "group", ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"]
)
def test_a_strong_right_for_everyone_is_high_risk_whatever_the_verdict(group):
    for labels in (owned(), MANAGED, owned() | {"olm-gc/keep": "true"}):
        everyones = binding("b", "r", f"Group:{group}", labels=labels)
        assert finding(everyones, role("r", build.READ_SECRETS))["risk"] == "high"
        assert finding(everyones, role("r"))["risk"] == "low"


CRD = build.package_crd("Widget", "widget")
READS_WIDGETS = [{"apiGroups": ["widget.example.com"], "resources": ["widgets"], "verbs": ["get"]}]


def aggregating(name, label, **fields):
    return role(
        name, [], aggregationRule={"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]}, **fields
    )


def test_rights_through_an_aggregated_role_keep_a_crd_unless_olm_gave_them_to_every_viewer():
    def is_purged(source, name):
        chain = [aggregating("inner", "a", labels={"b": "true"}), aggregating(name, "b")]
        user = [binding("b", name, "ops/app"), build.deployment("app", "app")]
        return cases.name_of(CRD) in cases.to_delete(purge(CRD, source, *chain, *user))

    olms = {"a": "true", "olm.opgroup.permissions/aggregate-to-1-view": "true"}
    api_role = role(
        "widgets.widget.example.com-v1-view",
        READS_WIDGETS,
        labels=olms,
        ownerReferences=[build.reference(CRD)],
    )
    plain = role("reader", READS_WIDGETS, labels={"a": "true"})
    assert [is_purged(plain, "view"), is_purged(plain, "own"), is_purged(api_role, "own")] == [False] * 3
    assert is_purged(api_role, "view")


def test_a_purge_takes_an_aggregated_role_with_the_crds_that_it_is_about():
    labels = owned("widget.v1.0.0") | {"a": "true"}
    viewer, wider = (
        role("viewer", READS_WIDGETS, labels=labels),
        role("wider", READS_WIDGETS + build.READ_PODS, labels=labels),
    )
    roles = [viewer, wider, aggregating("view", "a")]
    assert cases.to_delete(purge(CRD, *roles)) == build.names([CRD, viewer])
    assert cases.to_delete(purge(*roles)) == build.names([viewer])
    assert not cases.to_delete(purge(CRD, *roles, build.obj("widget.example.com/v1", "Widget", "w", "ops")))


def test_a_pull_secret_that_is_linked_or_marked_holds_its_account():
    name = "gone-dockercfg-x7k2p"
    own = ACCOUNT | {"imagePullSecrets": [{"name": name}]}
    secret = build.obj("v1", "Secret", name, "ops", type="kubernetes.io/dockercfg")
    assert verdict(own, secret) == ORPHAN
    assert verdict(own, account("pipeline", secrets=[{"name": name}])) == "held in-use"
    for held in (own, BINDING):
        assert verdict(held, own, changed(secret, labels={"olm-gc/keep": "true"})) == "held in-use"


def test_an_account_that_an_admin_made_keeps_its_binding():
    admins = account("gone", labels=MANAGED, annotations={"eks.amazonaws.com/role-arn": "x"})
    assert verdict(BINDING, admins, install_plan("gone.v1.0.0", [admins])) == "held in-use"


@pytest.mark.parametrize("created", [BEFORE, MINUTE_LATER, LATER])
def test_an_admins_account_keeps_its_rights_whenever_it_was_made(created):
    for sign in ({"annotations": {"eks.amazonaws.com/role-arn": "x"}}, {"managedFields": written_by("oc")}):
        assert verdict(BINDING, ROLE, account("gone", creationTimestamp=created, **sign)) == "held in-use"


@pytest.mark.parametrize(
    ("verb", "group", "resource", "kept"),
    [
        ("impersonate", "", "serviceaccounts", [ROLE, BINDING, ACCOUNT]),
        ("create", "", "serviceaccounts/token", [ROLE, BINDING, ACCOUNT]),
        ("bind", build.RBAC, "clusterroles", [ROLE]),
        ("get", "", "serviceaccounts", []),
    ],
)
def test_what_a_running_workload_may_act_as_or_bind_by_name_is_in_use(verb, group, resource, kept):
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": ["gone"]}]
    objects = [ROLE, BINDING, ACCOUNT, role("ci", rules), binding("ci", "ci", "far/ci"), account("ci", "far")]

    def held(*more):
        return set(cases.findings(report(*objects, *more), verdict="held"))

    assert held(build.deployment("ci", "ci", "far")) == build.names(kept)
    assert held() == set()


def mounting(secret, namespace="ops", **fields):
    workload = build.deployment("app", "other", namespace, **fields)
    workload["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "secret": {"secretName": secret}}]
    return workload


def reaped_without_secrets(*others):
    timing = Timing(unseen_token_grace_ends=lambda _: None)
    findings = with_refusal(kinds.TOKEN, ROLE, BINDING, *others, timing=timing)
    return {kind for kind, found in findings.items() if found.deletable}


def test_a_secret_that_an_admin_mounts_could_be_the_token_until_secrets_are_listed():
    app = mounting("credential")
    assert not reaped_without_secrets(ACCOUNT, app)
    held = with_refusal(kinds.TOKEN, ROLE, BINDING, ACCOUNT, app)["ClusterRoleBinding"]
    assert (held.reason, "Deployment ops/app uses Secret ops/credential" in held.message) == (
        "not-seen",
        True,
    )
    assert verdict(BINDING, ROLE, ACCOUNT, app, build.token("other-token", "other")) == ORPHAN


def test_secrets_that_cannot_be_an_admins_use_of_the_token_hold_nothing():
    crd, thing = build.package_crd("Thing", "other"), build.obj("other.example.com/v1", "Thing", "t", "ops")
    operand = mounting("credential", ownerReferences=[build.reference(thing)])
    spec = operand["spec"]["template"]["spec"]
    owners = [build.reference(operand, controller=True)]
    pod = build.obj("v1", "Pod", "p", "ops", spec=spec, ownerReferences=owners)
    for others in (
        [ACCOUNT, crd, operand, pod],
        [ACCOUNT, mounting("credential", "far")],
        [ACCOUNT, account("other"), mounting("other-token-x7k2p")],
        [mounting("credential")],
    ):
        assert "ClusterRoleBinding" in reaped_without_secrets(*others)
    assert not reaped_without_secrets(ACCOUNT, operand, pod), "OLM did not install its owner's API"
