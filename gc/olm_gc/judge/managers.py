"""Who manages or protects an object: the platform, a deployment tool, or an admin's mark or exclude."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from olm_gc.judge import marks, ties, writers
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.reads.evidence import Evidence, indexed
from olm_gc.model import kinds
from olm_gc.model.findings import Owner
from olm_gc.model.manager_marks import (
    HELM_RELEASE,
    KUBERNETES,
    MANAGER_MARKS,
    OPENSHIFT,
    ManagerMark,
    matches,
)
from olm_gc.model.objects import LAST_APPLIED, Obj
from olm_gc.model.patterns import Pattern, parse_pattern

_BUILT_IN_ROLES = ("cluster-admin", "admin", "edit", "view")
_PLATFORMS = (KUBERNETES, OPENSHIFT)


class Who(Enum):
    # Its name is one that Kubernetes keeps for its own objects.
    RESERVED = auto()
    PLATFORM = auto()
    # The keep mark, or an exclude.
    ADMIN = auto()
    # Helm, Argo CD and their like.
    TOOL = auto()


class Manager(NamedTuple):
    who: Who
    # The mark, field manager or exclude that shows it.
    by: str
    why: str
    tool: str = ""
    # A label or annotation can be copied from an owner or a bundle. A field manager cannot.
    wrote_it: bool = False


@indexed
def _table(evidence: Evidence) -> tuple[ManagerMark, ...]:
    return (*evidence.policy.manager_marks, *evidence.cluster.ledger.protect)


@indexed
def _excludes(evidence: Evidence) -> list[Pattern]:
    return [*evidence.policy.excludes, *map(parse_pattern, evidence.cluster.ledger.excludes)]


def has_excludes(evidence: Evidence) -> bool:
    return bool(_excludes(evidence))


@indexed
def _key_prefixes(evidence: Evidence) -> tuple[str, ...]:
    return tuple(mark.key.removesuffix("*") for mark in _table(evidence) if mark.key)


@indexed
def _by_field_manager(evidence: Evidence) -> Callable[[str], list[ManagerMark]]:
    """Cached, since a cluster has only a few field managers."""
    table = _table(evidence)
    return cache(lambda manager: [mark for mark in table if matches(mark.field_manager, manager)])


def _has_reserved_name(obj: Obj) -> bool:
    return obj.name in _BUILT_IN_ROLES or obj.name.startswith("system:")


def _marks_on(obj: Obj, evidence: Evidence) -> Iterator[tuple[ManagerMark, str, str | None]]:
    """Each entry of the table that the object matches, with the key and value, or the field manager."""
    prefixes = _key_prefixes(evidence)
    for key, value in (*obj.labels.items(), *obj.annotations.items()):
        if key.startswith(prefixes):
            for mark in _table(evidence):
                if matches(mark.key, key) and mark.value.lower() in ("", (value or "").strip().lower()):
                    yield mark, key, value
    for manager in obj.field_managers:
        yield from ((mark, manager, None) for mark in _by_field_manager(evidence)(manager))


def has_platform_mark(obj: Obj, evidence: Evidence) -> bool:
    """Unlike `managers`, this reads no bundle, so a mark that a bundle has copied counts too."""
    return _has_reserved_name(obj) or any(mark.tool in _PLATFORMS for mark, _, _ in _marks_on(obj, evidence))


def _came_with_operator(obj: Obj, mark: ManagerMark, key: str, value: str | None, evidence: Evidence) -> bool:
    """Whether OLM or an operator put the mark there, so that it says nothing about who manages the object."""
    if key == HELM_RELEASE and value:
        # OLM v1 makes a Helm release for each extension. So does a chart-based operator for each resource.
        annotated = ties.sdk_owner(obj)
        resource = annotated and annotated[0].name
        owners = (owner.name for owner in obj.references if owner.controller)
        if value in (obj.labels.get(marks.EXTENSION_NAME), resource, *owners):
            return True
    if not marks.is_managed(obj):
        return False
    shipped = bundles.shipments(obj, evidence) if bundles.could_ship(obj) else []
    proving = [shipment for shipment in shipped if shipment.trusted and shipment.came_first]
    if mark.often_copied and (proving or plans.was_created(obj, evidence)):
        return True
    return any(bundles.mark_digest(key, value) in shipment.marks for shipment in proving)


def _by_marks(obj: Obj, evidence: Evidence, who: Who) -> Iterator[Manager]:
    for mark, key, value in _marks_on(obj, evidence):
        if (mark.tool in _PLATFORMS) != (who is Who.PLATFORM):
            continue
        if mark.field_manager:
            yield Manager(who, key, f"{mark.tool} manages it, as the field manager {key}", mark.tool, True)
        elif mark not in MANAGER_MARKS or not _came_with_operator(obj, mark, key, value, evidence):
            yield Manager(who, key, f"{mark.tool} manages it, as {key} shows", mark.tool)


def is_released(obj: Obj) -> bool:
    """Whether it is marked olm-gc/keep=false."""
    return (marks.KEEP in obj.labels or marks.KEEP in obj.annotations) and not marks.is_marked_to_keep(obj)


def _by_admin(obj: Obj, evidence: Evidence, owners: Sequence[Owner]) -> Iterator[Manager]:
    if marks.is_marked_to_keep(obj):
        yield Manager(Who.ADMIN, marks.KEEP, f"it is marked {marks.KEEP}")
    elif evidence.cluster.ledger.entry(obj).keep is not None and not is_released(obj):
        why = f"it was marked {marks.KEEP}, which OLM may have erased"
        yield Manager(Who.ADMIN, marks.KEEP, f"{why}; to release it, label it {marks.KEEP}=false")
    for pattern in _excludes(evidence):
        if pattern.matches(obj.ref) or any(map(pattern.matches_owner, owners)):
            whose = "the settings" if pattern in evidence.policy.excludes else "the worker's settings"
            yield Manager(Who.ADMIN, pattern.text, f"{whose} exclude {pattern.text}")


def managers(obj: Obj, evidence: Evidence, *among: Who, owners: Sequence[Owner] = ()) -> Iterator[Manager]:
    """Everything that manages or protects it, or just those `among`.

    An exclude may name one of its `owners`.
    """
    among = among or tuple(Who)
    if Who.RESERVED in among and _has_reserved_name(obj):
        yield Manager(Who.RESERVED, "name", "its name is reserved for Kubernetes' own objects")
    if Who.RESERVED in among and obj.name == "default" and kinds.of(obj) == kinds.SERVICE_ACCOUNT:
        yield Manager(Who.RESERVED, "name", "it is its namespace's default account")
    if Who.PLATFORM in among:
        yield from _by_marks(obj, evidence, Who.PLATFORM)
    if Who.ADMIN in among:
        yield from _by_admin(obj, evidence, owners)
    if Who.TOOL in among:
        yield from _by_marks(obj, evidence, Who.TOOL)
        # Bundles and samples have this label too. Argo CD applies as kubectl does, but under its own name.
        if marks.ARGO_LABEL in obj.labels and LAST_APPLIED in obj.annotations and not writers.person(obj):
            why = f"it was applied with {marks.ARGO_LABEL}, by which Argo CD may track it"
            yield Manager(Who.TOOL, marks.ARGO_LABEL, why, "Argo CD")


def manager_of(obj: Obj, evidence: Evidence, *among: Who) -> Manager | None:
    return next(managers(obj, evidence, *among), None)
