"""What Kubernetes would delete along with an object, and what still carries a package's label."""

from collections.abc import Iterator

from olm_gc.judge import marks, services
from olm_gc.judge.guards import protection
from olm_gc.judge.managers import manager_of
from olm_gc.judge.reads.candidate import Candidate, Causes, Holder, Reads, guard, when
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules import references
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj

_LONGEST_LABEL_NAME = 63
# The kinds that are searched for dependents and labels on every cluster, with olm-gc's own rights.
SEARCHED: tuple[AnyKind, ...] = (*kinds.COLLECTED, *kinds.OLM, kinds.CRD, kinds.SERVICE, *kinds.TOP_LEVEL)
# Kubernetes gives these the labels of their Service, and deletes them with it. OLM does not watch them.
_COPYING_LABELS = ("Endpoints", kinds.ENDPOINT_SLICE.name)
SEARCH = (
    Reads(SEARCHED, rare=True),
    Reads((kinds.ALL_OTHER_KINDS,), when(lambda candidate: candidate.evidence.request.search_all_kinds)),
)


@indexed
def _everything_read(evidence: Evidence) -> list[Obj]:
    evidence.require(*SEARCHED)
    listed = (
        obj for kind in evidence.cluster.listings if not kind.view_of for obj in evidence.partial_list(kind)
    )
    return list({obj.uid or obj.ref: obj for obj in listed}.values())


def _require_all_kinds(evidence: Evidence) -> None:
    if evidence.request.search_all_kinds:
        evidence.require(kinds.ALL_OTHER_KINDS)


@indexed
def _dependents(evidence: Evidence) -> dict[str | None, list[Obj]]:
    everything = _everything_read(evidence)
    return grouped(
        (reference.uid, obj) for obj in everything for reference in obj.references if reference.uid
    )


@indexed
def scene_of(evidence: Evidence) -> Scene:
    """For a walk through as much as a report has read."""
    evidence.require(*SEARCHED)
    return Scene(evidence)


def _is_companion(obj: Obj, crd: Obj) -> bool:
    """OLM makes these roles for each API, and means them to be deleted with it."""
    by_olm = marks.is_api_role(obj) or (marks.is_managed(obj) and obj.name.startswith(f"{crd.name}-"))
    return by_olm and obj.kind == kinds.CLUSTER_ROLE.name and crd.kind == kinds.CRD.name


@indexed
def _referring_roles(evidence: Evidence) -> dict[str | None, list[Obj]]:
    return grouped(
        (reference.uid, role)
        for role in evidence.partial_list(kinds.CLUSTER_ROLE)
        for reference in role.references
        if not references.why_unfollowed(role, reference, evidence)
    )


def companions(owner: Obj, evidence: Evidence) -> list[Obj]:
    """The RBAC that OLM made for a CRD or for unpacking a bundle. It goes with them, and is backed up too."""
    if owner.kind == kinds.CONFIG_MAP.name:
        among: tuple[AnyKind, ...] = (kinds.ROLE_BINDING, kinds.ROLE, kinds.SERVICE_ACCOUNT)
        named = (obj for kind in among for obj in evidence.partial_by_name(kind, owner.name))
        return [obj for obj in named if any(reference.uid == owner.uid for reference in obj.references)]
    referring = _referring_roles(evidence).get(owner.uid, ())
    return sorted((role for role in referring if _is_companion(role, owner)), key=lambda role: role.name)


@guard(
    Reason.IN_USE, *SEARCH, Reads(kinds.CHILD_WORKLOADS, services.backend_scopes), *protection.protected.reads
)
def has_dependents(candidate: Candidate) -> Causes:
    crd, evidence = candidate.obj, candidate.evidence
    dependents = _dependents(evidence)
    for obj in dependents.get(crd.uid, ()):
        if not _is_companion(obj, crd) or manager_of(obj, evidence):
            yield Holder(obj.ref), f"Kubernetes would delete {obj.ref} with it"
        for further in dependents.get(obj.uid, ()) if _is_companion(obj, crd) else ():
            yield further.ref, f"Kubernetes would delete {obj.ref} with it, and then {further.ref}"
    _require_all_kinds(evidence)


@guard(Reason.IN_USE, *SEARCH)
def owns_secrets(candidate: Candidate) -> Causes:
    """A revision's manifests are in Secrets that it owns. olm-gc deletes no Secret, so they would stay."""
    for obj in _dependents(candidate.evidence).get(candidate.obj.uid, ()):
        if kinds.of(obj) == kinds.SECRET:
            yield obj.ref, f"it owns {obj.ref}, which a purge would leave with no owner"
    _require_all_kinds(candidate.evidence)


@indexed
def _labelled(evidence: Evidence) -> dict[str, list[Obj]]:
    everything = _everything_read(evidence)
    return grouped(
        (key, obj) for obj in everything for key in obj.labels if key.startswith(marks.PACKAGE_PREFIX)
    )


def label_of(operator: Obj) -> str:
    return marks.PACKAGE_PREFIX + operator.name[:_LONGEST_LABEL_NAME].rstrip("-_.")


def carriers(operator: Obj, evidence: Evidence) -> Iterator[Obj]:
    """Objects with an Operator object's label, except dependents of a CRD or Service that has it too."""
    labelled = _labelled(evidence).get(label_of(operator), ())
    deleted_along = {role.uid for obj in labelled for role in companions(obj, evidence)}
    others = (obj for obj in labelled if obj.ref != operator.ref and obj.kind not in _COPYING_LABELS)
    return (obj for obj in others if obj.uid not in deleted_along)


@guard(Reason.IN_USE, *SEARCH)
def label_carried(candidate: Candidate) -> Causes:
    """OLM recreates an Operator object while any object has its label."""
    for carrier in carriers(candidate.obj, candidate.evidence):
        yield Holder(carrier.ref), f"{carrier.ref} still carries its label"
    _require_all_kinds(candidate.evidence)
