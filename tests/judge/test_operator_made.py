"""Whose an unmarked object is, and when a purge takes it. Public operators leave these shapes."""

import msgspec
import pytest

from olm_gc.model.workloads import PodSpec
from tests.support import build, cases
from tests.support.build import account, binding, deployment, reference, role, written_by
from tests.support.judging import purge, report

BEFORE, LATER = "2025-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
PROGRAM = {"name": "c", "image": "example.com/acme/image:v1", "command": ["/bin/widgetd", "--token=secret"]}
CRD = build.package_crd("Widget", "widget")
CRD["spec"]["scope"] = "Cluster"
PACKAGE = [CRD, build.bundle("widget", container=PROGRAM)]
WIDGET = build.obj("widget.example.com/v1", "Widget", "main")
OWNED = {"ownerReferences": [reference(WIDGET)]}
OURS = {"managedFields": written_by("widgetd")}
SDK = {
    "operator-sdk/primary-resource": "/main",
    "operator-sdk/primary-resource-type": "Widget.widget.example.com",
}
USES_WIDGETS = [{"apiGroups": ["widget.example.com"], "resources": ["widgets"], "verbs": ["watch"]}]


def whose(subject, *others, package=PACKAGE):
    found = [
        entry
        for entry in cases.entries(report(subject, *others, *package))
        if cases.name_of(entry) == cases.name_of(subject)
    ]
    return f"{found[0]['attribution']} {found[0]['package']}" if found and found[0]["package"] else None


def purged(*objects, likely=True, package=PACKAGE):
    return cases.to_delete(purge(*objects, *package, include_likely=likely)) & build.names(objects)


def running(container):
    made = deployment("other", "other", "far")
    made["spec"]["template"]["spec"]["containers"] = [container]
    return made


@pytest.mark.parametrize(
    ("container", "program"),
    [
        ({"command": ["/usr/bin/tool", "serve"], "image": "example.com/other"}, "tool"),
        ({"image": "example.com:5000/team/tool:v1"}, "tool"),
        ({"image": "example.com/tool@sha256:00"}, "tool"),
        ({"command": ["tool --password=/secret"]}, "tool"),
        ({"command": ["PASSWORD=secret"]}, None),
    ],
)
def test_a_program_is_the_command_or_else_the_image(container, program):
    assert msgspec.convert({"containers": [container]}, PodSpec).programs == ((program,) if program else ())


def test_owners_prove_and_writers_suggest():
    parent = role("parent", **OWNED)
    assert whose(parent) == "proven widget"
    assert whose(role("child", ownerReferences=[reference(parent)]), parent) == "proven widget"
    assert whose(role("r", annotations=SDK, managedFields=written_by("ansible-operator"))) == "proven widget"
    assert (
        whose(role("r", managedFields=written_by("widgetd", "clusterrole-aggregation-controller")))
        == "likely widget"
    )
    for name in ("widget", "widgetd"):
        assert whose(role("r", labels={"app.kubernetes.io/managed-by": name})) == "likely widget"


def test_a_resource_of_a_crd_that_the_operator_made_is_only_as_sure_as_that_crd():
    crd = build.crd("Part", "parts.example.com", scope="Cluster")
    crd["metadata"] |= OURS
    part = build.obj("parts.example.com/v1", "Part", "p")
    assert whose(role("r", ownerReferences=[reference(part)]), crd) == "likely widget"


@pytest.mark.parametrize(
    "fields",
    [
        {"rules": USES_WIDGETS},
        {"annotations": {"widget.example.com/inject-ca-from": "a/b"}},
        {"managedFields": written_by("kubectl-create", "widgetd")},
        {"managedFields": written_by("kubectl-create"), "labels": {"app.kubernetes.io/managed-by": "widget"}},
        {"managedFields": written_by("widgetd", at=BEFORE), "creationTimestamp": BEFORE},
        OURS | {"labels": {"olm-gc/keep": ""}},
        OWNED | {"annotations": {"argocd.argoproj.io/tracking-id": "x"}},
    ],
)
def test_what_is_no_evidence(fields):
    assert whose(role("widget-users", **fields)) is None


def test_an_admins_broken_binding_is_not_given_to_the_package_that_it_is_named_like():
    assert whose(binding("widget-users", "r", "ops/missing"), role("r", USES_WIDGETS)) is None


def test_a_name_that_is_not_the_packages_alone_identifies_nothing():
    ours = role("r", **OURS)
    pod = build.obj("v1", "Pod", "p", "far", spec={"containers": [PROGRAM]})
    tenants = build.bundle("other", container=PROGRAM, namespace="far")
    for rival in (
        running(PROGRAM),
        running({"image": "x/widgetd"}),
        pod,
        build.bundle("other", container=PROGRAM),
        tenants,
    ):
        assert whose(ours, rival) is None
    generic = [CRD, build.bundle("widget", container={"command": ["/manager"]})]
    assert whose(role("r", managedFields=written_by("manager")), package=generic) is None
    assert whose(ours, package=[CRD, build.bundle("widget", container=PROGRAM, namespace="far")]) is None


def test_an_account_that_was_only_edited_is_not_the_operators():
    assert whose(account("a", **OURS)) == "likely widget"
    assert whose(account("a", managedFields=written_by("widgetd", at=LATER))) is None


def test_a_role_or_an_account_follows_its_bindings():
    ours = binding("b", "r", "ops/a", **OWNED)
    assert whose(role("r"), ours) == whose(account("a"), ours) == "likely widget"
    assert whose(role("r"), ours, binding("admins", "r", "Group:admins")) is None
    assert whose(role("r", managedFields=written_by("other")), ours) is None
    assert whose(role("r", creationTimestamp=BEFORE), ours) is None
    assert whose(account("a", annotations={"eks.amazonaws.com/role-arn": "x"}), ours) is None


def test_nothing_is_listed_while_the_package_is_installed_or_another_runs_its_crd():
    owns = {"customresourcedefinitions": {"owned": [{"name": CRD["metadata"]["name"]}]}}
    assert whose(role("r", **OWNED), build.subscription("widget")) is None
    assert whose(role("r", **OWNED), build.csv("fork.v1.0.0", "far", spec=owns)) is None
    by_helm = CRD | {"metadata": CRD["metadata"] | {"annotations": {"meta.helm.sh/release-name": "w"}}}
    assert whose(role("r", **OWNED), package=[by_helm]) is None


def test_only_include_likely_takes_what_is_likely_and_no_sweep_takes_either():
    proven, likely = role("proven", **OWNED), role("likely", **OURS)
    assert purged(proven, likely, WIDGET, likely=False) == build.names([proven])
    assert purged(proven, likely, WIDGET) == build.names([proven, likely])
    assert report(proven, likely, *PACKAGE)["findings"] == []


def test_an_owner_keeps_it_while_something_may_act_on_that_owner():
    owned = role("r", **OWNED)
    controller = [role("c", USES_WIDGETS), binding("c", "c", "far/c"), deployment("c", "c", "far")]
    stopped = deployment("operand", "x", **OWNED)
    stopped["spec"]["replicas"] = 0
    second = build.obj("apps/v1", "Deployment", "d", "ops")
    assert not purged(owned, WIDGET, deployment("operand", "x", **OWNED))
    assert not purged(owned, WIDGET, build.pod("operand", "x", **OWNED))
    assert not purged(owned, WIDGET, *controller)
    assert not purged(
        role("r", namespace="ops", ownerReferences=[reference(WIDGET), reference(second)]), second
    )
    assert not purged(
        role("r", ownerReferences=[reference(WIDGET), reference(build.obj("x.io/v1", "X", "x"))])
    )
    assert purged(owned, WIDGET, stopped) == build.names([owned])


def test_a_binding_stays_for_an_account_that_is_not_the_packages():
    ours = binding("b", "view", "far/theirs", **OWNED)
    assert not purged(ours, account("theirs", "far", managedFields=written_by("kubectl-create")))


def test_the_last_record_of_a_package_stays_with_what_it_explains():
    labelled = role("r", labels={"app.kubernetes.io/managed-by": "widget"})
    operator = build.obj("operators.coreos.com/v1", "Operator", "widget.ops")
    assert purged(labelled, CRD, operator, likely=False, package=[]) == build.names([CRD])
    assert purged(labelled, CRD, operator, package=[]) == build.names([labelled, CRD, operator])
    assert purged(labelled, operator, likely=False) == build.names([operator]), "its bundle is a record too"


def test_a_dead_webhook_is_high_risk_once_its_owner_is_dying_or_has_no_controller():
    def risk(owner, *others):
        hook = build.webhook("w", policy="Ignore", ownerReferences=[reference(owner)])
        found = cases.findings(report(hook, owner, build.service("other"), *others), "broken")
        return found.get(cases.name_of(hook), {}).get("risk")

    crd, thing = (
        build.crd("Thing", "x.example.com", scope="Cluster"),
        build.obj("x.example.com/v1", "Thing", "t"),
    )
    dying = thing | {"metadata": thing["metadata"] | {"deletionTimestamp": LATER, "finalizers": ["x/y"]}}
    assert (risk(thing, crd), risk(dying, crd), risk(WIDGET, *PACKAGE)) == (None, "high", "high")


def storage(kind, name, **fields):
    return build.obj("storage.k8s.io/v1", kind, name, **fields)


def stateful_set(**spec):
    return build.obj("apps/v1", "StatefulSet", "s", "far", spec=build.deployment_spec("x") | spec)


def pod(annotations=None, **spec):
    return build.obj("v1", "Pod", "p", "far", annotations=annotations, spec=build.pod_spec("x", **spec))


def scc(**fields):
    return build.obj("security.openshift.io/v1", "SecurityContextConstraints", "it", **OURS, **fields)


def scc_role(**rule):
    return role(
        "r", [{"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"]} | rule]
    )


CLASS, DRIVER = storage("StorageClass", "it", **OURS), storage("CSIDriver", "it", **OURS)
CLAIM = {"spec": {"storageClassName": "it"}}
ASKING = deployment("d", "x", "far")
ASKING["spec"]["template"]["metadata"]["annotations"] = {"openshift.io/required-scc": "it"}


@pytest.mark.parametrize(
    ("subject", "user"),
    [
        (CLASS, build.obj("v1", "PersistentVolume", "v", **CLAIM)),
        (CLASS, build.obj("v1", "PersistentVolumeClaim", "c", "far", **CLAIM)),
        (
            CLASS,
            build.obj(
                "v1",
                "PersistentVolumeClaim",
                "c",
                "far",
                annotations={"volume.beta.kubernetes.io/storage-class": "it"},
            ),
        ),
        (CLASS, stateful_set(volumeClaimTemplates=[CLAIM])),
        (CLASS, pod(volumes=[{"ephemeral": {"volumeClaimTemplate": CLAIM}}, {"image": {"reference": "x"}}])),
        (DRIVER, build.obj("v1", "PersistentVolume", "v", spec={"csi": {"driver": "it"}})),
        (DRIVER, storage("VolumeAttachment", "a", spec={"attacher": "it"})),
        (DRIVER, storage("CSINode", "n", spec={"drivers": [{"name": "it"}]})),
        (DRIVER, pod(volumes=[{"csi": {"driver": "it"}}])),
        (DRIVER, storage("StorageClass", "admins", provisioner="it")),
        (scc(), pod({"openshift.io/scc": "it"})),
        (scc(), ASKING),
        (scc(), scc_role(verbs=["use"], resourceNames=["it"])),
        (scc(), scc_role(verbs=["use"])),
        (scc(users=["system:serviceaccount:far:a"]), account("a", "far")),
    ],
)
def test_each_user_keeps_a_class_a_driver_or_an_scc(subject, user):
    assert purged(subject) == build.names([subject])
    assert not purged(subject, user)


@pytest.mark.parametrize(
    "subject",
    [
        storage(
            "StorageClass", "it", annotations={"storageclass.kubernetes.io/is-default-class": "true"}, **OURS
        ),
        scc(users=["alice"]),
        scc(groups=["admins"]),
        build.obj("oauth.openshift.io/v1", "OAuthClient", "it", secret="hunter2", **OURS),
    ],
)
def test_its_own_fields_keep_it(subject):
    assert whose(subject) == "likely widget"
    assert not purged(subject)


def test_an_scc_goes_with_the_role_and_the_account_that_the_operator_made_for_it():
    granting = scc_role(verbs=["use"], resourceNames=["it"])
    granting["metadata"] |= OURS
    together = [scc(users=["system:serviceaccount:ops:a"]), granting, account("a", **OURS)]
    admins = role("all", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    assert purged(*together, admins) == build.names(together)
    assert purged(*together, deployment("d", "a")) == build.names([granting])


def test_what_the_operator_only_adopted_or_labelled_is_not_its():
    labelled = {"labels": {"app.kubernetes.io/managed-by": "widget"}}
    assert whose(role("r", **OWNED, **OURS)) == "proven widget"
    assert whose(role("r", **OWNED, managedFields=written_by("kubectl-create", "widgetd"))) is None
    assert whose(role("r", **OWNED, creationTimestamp=BEFORE)) is None
    assert (
        whose(role("r", **labelled, managedFields=written_by("manager", "kubectl-label"))) == "likely widget"
    )
    assert whose(role("r", **labelled, managedFields=written_by("OpenAPI-Generator", "manager"))) is None
    assert whose(role("r", **labelled, creationTimestamp=BEFORE)) is None


def test_a_common_writer_ties_a_role_to_its_binding_only_if_they_were_made_together():
    common = {"managedFields": written_by("manager")}
    bound = binding("b", "r", "ops/gone", **OWNED, **common)
    assert whose(role("r", **common), bound) == "likely widget"
    assert whose(role("r", **common, creationTimestamp=LATER), bound) is None


def test_another_copy_of_the_operator_makes_its_program_no_evidence():
    image = "example.com/widget-operator:v1"
    package = [CRD, build.bundle("widget", container=PROGRAM | {"image": image})]
    made = role("r", **OURS)
    assert whose(made, running({"image": image, "command": ["/agent"]}), package=package) == "likely widget"
    assert whose(made, running({"image": image}), package=package) is None
    assert (
        whose(made, running({"image": "x", "command": ["tini", "--", "/widgetd"]}), package=package) is None
    )


def test_the_release_of_an_operator_that_is_built_from_a_chart_is_its_own():
    def released_as(name):
        return role("r", annotations=SDK | {"meta.helm.sh/release-name": name})

    assert (whose(released_as("main")), whose(released_as("another"))) == ("proven widget", None)


def test_rights_on_a_resource_in_every_group_keep_its_crd():
    rules = [{"apiGroups": ["*"], "resources": ["widgets"], "verbs": ["watch"]}]
    assert purged(CRD, role("r", rules), binding("b", "r", "ops/app"), package=PACKAGE[1:])
    assert not purged(
        CRD, role("r", rules), binding("b", "r", "ops/app"), deployment("app", "app"), package=PACKAGE[1:]
    )
