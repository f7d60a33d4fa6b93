"""Who else has a say over an install, its CRDs and their resources."""

from collections.abc import Iterator

from olm_gc.judge import marks, writers
from olm_gc.judge.guards import protection
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages import resources
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.manager_marks import HELM_RELEASE
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Csv

_OLM_PACKAGES = ("packageserver",)
_OLM_NAMESPACES = ("openshift-operator-lifecycle-manager",)
_HELM_POLICY, _ARGO_OPTIONS = "helm.sh/resource-policy", "argocd.argoproj.io/sync-options"
_FROM_GIT = "remove it there, from Git, or it comes back"
_LIFT = "lift that protection first"


def _protections(obj: Obj, evidence: Evidence) -> dict[str, str]:
    """By mark, field manager or exclude. Only in RBAC is a name such as `admin` reserved."""
    found = {str(by): why for by, why in protection.protected.check(Candidate(obj, evidence))}
    found.pop("name", None)
    if any(owner.controller and owner.name == obj.mark(HELM_RELEASE) for owner in obj.references):
        # An operator that is built from a chart makes a release for each of its resources.
        found.pop(HELM_RELEASE, None)
    return found


def _is_tools(by: str, obj: Obj) -> bool:
    """Whether a tool claims it, rather than the admin's mark or exclude."""
    return by != marks.KEEP and by in (*obj.labels, *obj.annotations, *obj.field_managers)


def helm_keeps(obj: Obj) -> bool:
    return obj.annotations.get(_HELM_POLICY) == "keep"


def kept_by_admin(obj: Obj, evidence: Evidence) -> str:
    """For what would only go along with something else: a tool's mark is often inherited from the owner."""
    return next((why for by, why in _protections(obj, evidence).items() if not _is_tools(by, obj)), "")


def why_kept_along(obj: Obj, evidence: Evidence) -> str:
    """Why it may not go along with a custom resource."""
    if obj.namespace and not resources.named_owners(obj):
        # With no owner it has inherited no mark. The platform's do not count, as it fills every namespace.
        manager = manager_of(obj, evidence, Who.ADMIN, Who.TOOL)
        return manager.why if manager else ""
    if obj.kind != kinds.CRD.name and helm_keeps(obj):
        return f"it is annotated {_HELM_POLICY}=keep"
    if obj.kind != kinds.CRD.name and "Delete=false" in (obj.annotations.get(_ARGO_OPTIONS) or ""):
        return f"it is annotated {_ARGO_OPTIONS}=Delete=false"
    return ""


def is_someone_elses(obj: Obj, evidence: Evidence) -> bool:
    """Whether a person or a deployment tool wrote it, so that no finalizer of the operator removes it."""
    return bool(writers.person(obj)) or bool(manager_of(obj, evidence))


def crds_it_may_have_made(install: Install, evidence: Evidence) -> list[Crd]:
    """CRDs that no install owns, and that its program wrote. A guess, so it only ever keeps something."""
    names = {install.package, *(name for csv in install.csvs for name in csv.programs)}
    groups = {crd.group for crd in install.crds}
    return [
        crd
        for crd in evidence.complete_list(kinds.CRD)
        if crd.name not in _owning_installs(evidence)
        and any(
            crd.group in groups or not writers.is_generic(name)
            for name in names & {*crd.field_managers, crd.labels.get(marks.MANAGED_BY)}
        )
    ]


def claim_on(obj: Obj, evidence: Evidence) -> str:
    """Why the object may not be deleted, and what to do instead."""
    for by, why in _protections(obj, evidence).items():
        # A CSV's labels and annotations are whatever its author put in the bundle.
        if not (isinstance(obj, Csv) and _is_tools(by, obj) and by not in obj.field_managers):
            return f"{obj.ref} stays, because {why}; {_FROM_GIT if _is_tools(by, obj) else _LIFT}"
    return ""


def _is_platforms(obj: Obj, evidence: Evidence) -> bool:
    """A release's annotation that a bundle has copied does not count."""
    return any(by != "name" for by, _ in protection.platforms.check(Candidate(obj, evidence)))


def claims_on_install(install: Install, evidence: Evidence) -> Iterator[str]:
    if (
        install.package in _OLM_PACKAGES
        or install.namespace in _OLM_NAMESPACES
        or any(crd.group in kinds.OLM_VERSIONS for crd in install.crds)
    ):
        yield f"{install} is part of OLM, which every other operator needs; it goes only with OLM itself"
    for obj in install.objects:
        claim = claim_on(obj, evidence)
        if claim and _is_platforms(obj, evidence):
            yield f"{obj.ref} is part of the platform, which would put it back; turn it off in the platform"
        elif claim:
            yield claim
        for owner in obj.references:
            yield f"{owner.kind} {owner.name} manages {obj.ref}, and would make it again; remove it there"


@indexed
def _owning_installs(evidence: Evidence) -> dict[str, list[Install]]:
    return grouped((crd.name, install) for install in installs(evidence) for crd in install.crds)


def other_owner(crd: Crd, install: Install, evidence: Evidence) -> str:
    """Whoever else owns the CRD, and so may need its resources."""
    if _is_platforms(crd, evidence):
        return "the platform"
    if HELM_RELEASE in _protections(crd, evidence):
        return f"the Helm release {crd.mark(HELM_RELEASE)}"
    others = (other for other in _owning_installs(evidence).get(crd.name, ()) if other != install)
    return next(map(str, others), "")
