"""Every object of a cluster, with the indexes that a walk through them takes."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from msgspec import structs

from olm_gc.judge import services, ties
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.ties import Tie, identity
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.cluster import Listing
from olm_gc.model.details import NO_DETAILS, Details
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, OwnerReference
from olm_gc.model.olm import is_copy


class Scene:
    def __init__(self, evidence: Evidence, details: Mapping[str, Details] = {}) -> None:
        """`details` are by UID. A dump has none."""
        self.evidence = evidence
        self._details = details

    @cached_property
    def objects(self) -> dict[str, Obj]:
        """By identity. OLM's copies of a CSV are left out, since a live cluster is read without them."""
        listings = self.evidence.cluster.listings
        # The typed object wins where two listings hold it.
        ordered = sorted((kind for kind in listings if not kind.view_of), key=lambda k: k in kinds.JUDGED)
        listed = (obj for kind in ordered for obj in listings[kind].items)
        return {identity(obj): obj for obj in listed if not is_copy(obj) and kinds.of(obj) != kinds.EVENT}

    def details(self, obj: Obj) -> Details:
        return self._details.get(obj.uid, NO_DETAILS)

    @cached_property
    def _by_kind(self) -> dict[AnyKind, list[Obj]]:
        return grouped((kinds.of(obj), obj) for obj in self.objects.values())

    def of_kind(self, *among: AnyKind) -> list[Any]:
        return [obj for kind in among for obj in self._by_kind.get(kind, ())]

    @cached_property
    def _plurals(self) -> dict[AnyKind, str]:
        crds = (services.with_spec(crd, self.evidence) for crd in self.of_kind(kinds.CRD))
        return {kinds.kind_of(crd.defined_kind, crd.group): crd.plural for crd in crds if crd}

    def plural(self, kind: AnyKind) -> str:
        """`kinds.of` does not know it for every kind. Kubernetes' own follow the rules of English."""
        if kind in self._plurals or kind.plural != kind.name.lower():
            return self._plurals.get(kind, kind.plural)
        word = kind.plural
        if word.endswith("y"):
            return f"{word[:-1]}ies"
        return word if word == "endpoints" else f"{word}es" if word.endswith("s") else f"{word}s"

    @cached_property
    def _dependents(self) -> dict[tuple[Tie, Hashable], list[Obj]]:
        return grouped(
            ((row.tie, key), obj)
            for obj in self.objects.values()
            for row in ties.TIES
            for key in row.dependent(obj)
            if key
        )

    def dependents(self, obj: Obj) -> Iterator[tuple[Tie, Obj]]:
        if isinstance(obj, Crd):
            obj = services.with_spec(obj, self.evidence) or obj
        for row in ties.TIES:
            for dependent in self._dependents.get((row.tie, row.owner(obj)), ()):
                yield row.tie, dependent

    def owned_by(self, uid: str) -> list[Obj]:
        """For an owner that may be gone."""
        return self._dependents.get((Tie.OWNER_REFERENCE, uid), [])

    @cached_property
    def _by_name(self) -> dict[tuple[AnyKind, str, str], Obj]:
        return {(kinds.of(obj), obj.namespace, obj.name): obj for obj in self.objects.values()}

    def get(self, kind: AnyKind, namespace: str, name: str) -> Obj | None:
        return self._by_name.get((kind, namespace, name))

    def owner(self, obj: Obj, reference: OwnerReference) -> Obj | None:
        if reference.uid is not None:
            return self.objects.get(reference.uid)
        annotated = ties.sdk_owner(obj)
        kind = kinds.kind_of(reference.kind or "", reference.group)
        return self.get(kind, annotated[1], reference.name or "") if annotated else None

    def owners(self, obj: Obj) -> list[Obj]:
        """With their owners, and so on."""
        return ties.walk_up(obj, self.owner)[1:]


def without(listing: Listing[Any], gone: Collection[str], unconverted: Collection[str]) -> Listing[Any]:
    """A listing as it will be. OLM turns off the conversion webhook of a CRD whose CSV it sees deleted."""

    def after(obj: Obj) -> Obj:
        if isinstance(obj, Crd) and obj.spec and obj.name in unconverted:
            return structs.replace(obj, spec=structs.replace(obj.spec, conversion=None))
        return obj

    return replace(listing, items=[after(obj) for obj in listing.items if identity(obj) not in gone])
