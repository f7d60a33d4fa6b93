"""What no approval can delete: the platform's own objects, other tools', and what is marked or excluded."""

from collections.abc import Callable, Iterator
from functools import cache

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, own_scope, when
from olm_gc.judge.reads.evidence import Evidence, indexed
from olm_gc.model import kinds
from olm_gc.model.adoption import ADOPTIONS, HELM_RELEASE, KUBERNETES, OPENSHIFT, Adoption, matches
from olm_gc.model.findings import Reason
from olm_gc.model.objects import LAST_APPLIED, Obj
from olm_gc.model.patterns import Pattern, parse_pattern

_BUILT_IN_ROLES = ("cluster-admin", "admin", "edit", "view")
_PLATFORMS = (KUBERNETES, OPENSHIFT)


@indexed
def _adoptions(evidence: Evidence) -> tuple[Adoption, ...]:
    return (*evidence.policy.adoptions, *evidence.cluster.ledger.protect)


@indexed
def _excludes(evidence: Evidence) -> list[Pattern]:
    return [*evidence.policy.excludes, *map(parse_pattern, evidence.cluster.ledger.excludes)]


def has_excludes(evidence: Evidence) -> bool:
    return bool(_excludes(evidence))


@indexed
def _key_prefixes(evidence: Evidence) -> tuple[str, ...]:
    return tuple(adoption.key.removesuffix("*") for adoption in _adoptions(evidence) if adoption.key)


@indexed
def _managing(evidence: Evidence) -> Callable[[str], list[Adoption]]:
    """By field manager, of which a cluster has only a few."""
    adoptions = _adoptions(evidence)
    return cache(lambda manager: [tool for tool in adoptions if matches(tool.field_manager, manager)])


def is_marked_to_keep(obj: Obj) -> bool:
    """Whoever writes the key means to keep the object, whatever its value, unless that says false."""
    places = (place for place in (obj.labels, obj.annotations) if marks.KEEP in place)
    return any((place[marks.KEEP] or "").strip().lower() != "false" for place in places)


def _has_reserved_name(obj: Obj) -> bool:
    return obj.name in _BUILT_IN_ROLES or obj.name.startswith("system:")


def _marks_on(obj: Obj, evidence: Evidence) -> Iterator[tuple[Adoption, str, str | None]]:
    """Each entry of the table that the object matches, with the key and value, or the field manager."""
    for key, value in (*obj.labels.items(), *obj.annotations.items()):
        for adoption in _adoptions(evidence) if key.startswith(_key_prefixes(evidence)) else ():
            if matches(adoption.key, key) and adoption.value.lower() in ("", (value or "").strip().lower()):
                yield adoption, key, value
    for manager in obj.field_managers:
        yield from ((adoption, manager, None) for adoption in _managing(evidence)(manager))


def is_platforms_own(obj: Obj, evidence: Evidence) -> bool:
    tools = (adoption.tool for adoption, _, _ in _marks_on(obj, evidence))
    return _has_reserved_name(obj) or any(tool in _PLATFORMS for tool in tools)


def _came_from_olm(candidate: Candidate, adoption: Adoption, key: str, value: str | None) -> bool:
    """Whether OLM put the mark there, so that it says nothing about who manages the object now."""
    obj, evidence = candidate.obj, candidate.evidence
    if key == HELM_RELEASE and value == obj.labels.get(marks.EXTENSION_NAME):
        # OLM v1 installs an extension as a Helm release of the same name.
        return True
    if key == HELM_RELEASE and value and value == (obj.mark(marks.SDK_RESOURCE) or "").rpartition("/")[2]:
        # So does an operator that is built from a chart, for each of its resources.
        return True
    if not marks.is_managed(obj):
        return False
    shipped = bundles.shipments(obj, evidence) if bundles.could_ship(obj) else []
    proving = [shipment for shipment in shipped if shipment.trusted and shipment.came_first]
    if adoption.often_copied and (proving or plans.was_created(obj, evidence)):
        return True
    return any(bundles.mark_digest(key, value) in shipment.marks for shipment in proving)


def _adopted(candidate: Candidate, *, by_platform: bool) -> Causes:
    obj = candidate.obj
    for adoption, key, value in _marks_on(obj, candidate.evidence):
        if (adoption.tool in _PLATFORMS) != by_platform:
            continue
        if adoption.field_manager:
            yield key, f"{adoption.tool} manages it, as the field manager {key}"
        elif adoption not in ADOPTIONS or not _came_from_olm(candidate, adoption, key, value):
            yield key, f"{adoption.tool} claims it with {key}"
    # Bundles ship this label too. OLM never applies as kubectl does, and Argo CD does.
    if not by_platform and marks.ARGO_LABEL in obj.labels and LAST_APPLIED in obj.annotations:
        yield marks.ARGO_LABEL, f"it was applied with {marks.ARGO_LABEL}, by which Argo CD may track it"


_READS = (
    *bundles.READS,
    Reads((kinds.INSTALL_PLAN,), when(lambda candidate: marks.is_managed(candidate.obj), own_scope)),
)


@guard(Reason.PROTECTED, *_READS)
def platforms(candidate: Candidate) -> Causes:
    obj = candidate.obj
    if _has_reserved_name(obj):
        yield "name", "its name is reserved for Kubernetes' own objects"
    if obj.kind == kinds.SERVICE_ACCOUNT.name and obj.name == "default":
        yield "name", "it is its namespace's default account"
    yield from _adopted(candidate, by_platform=True)


@guard(Reason.PROTECTED, *_READS)
def kept(candidate: Candidate) -> Causes:
    """An admin's wish: a mark, an exclude, or another tool that manages it."""
    obj, evidence = candidate.obj, candidate.evidence
    if is_marked_to_keep(obj):
        yield marks.KEEP, f"it is marked {marks.KEEP}"
    for pattern in _excludes(evidence):
        if pattern.matches(obj.ref) or any(map(pattern.matches_owner, candidate.owners)):
            whose = "the settings" if pattern in evidence.policy.excludes else "the worker's settings"
            yield pattern.text, f"{whose} exclude {pattern.text}"
    yield from _adopted(candidate, by_platform=False)


@guard(Reason.PROTECTED, *_READS)
def protected(candidate: Candidate) -> Causes:
    yield from platforms.check(candidate)
    yield from kept.check(candidate)


def why_protected(obj: Obj, evidence: Evidence) -> str | None:
    return next((clause for _, clause in protected.check(Candidate(obj, evidence))), None)


def why_kept(obj: Obj, evidence: Evidence) -> str | None:
    return next((clause for _, clause in kept.check(Candidate(obj, evidence))), None)


def is_claimed(obj: Obj, evidence: Evidence) -> bool:
    return why_protected(obj, evidence) is not None


def is_managed_elsewhere(obj: Obj, evidence: Evidence) -> bool:
    """Whether the platform or another tool manages it."""
    candidate = Candidate(obj, evidence)
    return any(_adopted(candidate, by_platform=True)) or any(_adopted(candidate, by_platform=False))
