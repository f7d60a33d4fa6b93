"""What OLM and Kubernetes delete by themselves once an install or a custom resource is deleted."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from olm_gc.judge import marks
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.judge.rules import references
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import DELETION_FINALIZERS, Obj, OwnerReference
from olm_gc.model.text import sentence

# The kinds that a preview follows. Objects of other kinds are deleted too, but are not listed.
FOLLOWED: tuple[AnyKind, ...] = (*kinds.OLM, *kinds.COLLECTED, kinds.CRD, kinds.SERVICE, *kinds.WORKLOADS)
# A CSV's finalizer deletes the objects of these kinds that carry its labels.
_CLEANED_UP = {
    kind.name for kind in (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, *kinds.WEBHOOKS, kinds.API_SERVICE)
}
# OLM makes one of these for each CSV, under the CSV's name, and copies a CSV into each namespace it serves.
_NAMED_AFTER_CSV = ("OperatorCondition", kinds.CSV.name)
# These can take long to go, and nothing that the purge deletes waits for them.
STORAGE = ("PersistentVolumeClaim", "PersistentVolume", kinds.NAMESPACE.name)


class Removed(NamedTuple):
    obj: Obj
    reason: Reason
    why: str

    def finding(self, package: str) -> Finding:
        return Finding(
            obj=self.obj,
            verdict=Verdict.REMOVED,
            reason=self.reason,
            message=sentence(self.why),
            claims=(),
            objections=(),
            problems=(),
            risk=Risk(Level.LOW, "the uninstall deletes it"),
            deletable=False,
            waiting=False,
            attribution=Attribution(package, True, "uninstalling that package deletes it"),
        )


def identity(obj: Obj) -> str:
    """A dump that was written by hand may have no UIDs."""
    return obj.uid or str(obj.ref)


def _names_leaving_csv(
    obj: Obj, reference: OwnerReference, leaving: Sequence[Install], evidence: Evidence
) -> bool:
    """Copies and OperatorConditions are not read, so what they own is known only by the CSV's name."""
    if not (obj.namespace and any(map(reference.names, _NAMED_AFTER_CSV))):
        return False
    name = reference.name or ""
    namesakes = evidence.partial_by_name(kinds.CSV, name)
    deleting = [csv for csv in namesakes if any(csv in install.csvs for install in leaving)]
    if not namesakes:
        return any(install.package in packages(evidence).recorded(name) for install in leaving)
    return len(deleting) == len(namesakes) or any(csv.namespace == obj.namespace for csv in deleting)


def dependents(
    gone: Collection[str],
    objects: Sequence[Obj],
    evidence: Evidence,
    leaving: Sequence[Install] = (),
    also: Sequence[Removed] = (),
) -> Iterator[Removed]:
    """Those of the objects that Kubernetes deletes once these UIDs are gone: all their owners must be.

    What is in `also` goes whatever owns it, and is yielded too.
    """
    gone = set(gone)
    by_namespace = grouped((obj.namespace, obj) for obj in objects if obj.namespace)
    owned = [obj for obj in objects if obj.references]
    by_owner = grouped((reference.uid, obj) for obj in owned for reference in obj.references)

    def is_gone(obj: Obj, reference: OwnerReference) -> bool:
        if reference.uid in gone:
            return references.why_unfollowed(obj, reference, evidence) is None
        return _names_leaving_csv(obj, reference, leaving, evidence)

    def take(entry: Removed) -> Iterator[Removed]:
        obj = entry.obj
        if identity(obj) not in gone:
            gone.add(identity(obj))
            owned.extend(by_owner.get(obj.uid, ()))
            yield entry
            for inner in by_namespace.get(obj.name, ()) if obj.kind == kinds.NAMESPACE.name else ():
                yield from take(
                    Removed(inner, Reason.DELETED_BY_KUBERNETES, f"Kubernetes deletes it with {obj.ref}")
                )

    for entry in also:
        yield from take(entry)
    while owned:
        obj = owned.pop()
        if identity(obj) not in gone and all(is_gone(obj, reference) for reference in obj.references):
            owner = obj.references[0]
            resources = ", and every custom resource of it" if obj.kind == kinds.CRD.name else ""
            why = f"Kubernetes deletes it with {owner.kind} {owner.name}{resources}"
            yield from take(Removed(obj, Reason.DELETED_BY_KUBERNETES, why))


def is_settled(planned: Obj, now: Obj) -> bool:
    """Whether a dependent is not worth waiting for. A finalizer may have released it from its owner."""
    if now.terminating:
        # Any finalizer but Kubernetes' own may be the operator's.
        others = (name for name in now.metadata.finalizers or () if name not in DELETION_FINALIZERS)
        return now.kind in STORAGE and all(name.startswith("kubernetes.io/") for name in others)
    planned_owners = {owner.uid for owner in planned.references}
    owners = {owner.uid for owner in now.references}
    released = bool(planned_owners) and not owners
    adopted = not owners <= planned_owners
    return released or adopted


def removed_by(
    leaving: Sequence[Install], objects: Sequence[Obj], evidence: Evidence, gone: Collection[str] = ()
) -> list[Removed]:
    """The installs' own objects, and all that follows them and the UIDs that are `gone`."""
    removed = [
        Removed(obj, Reason.UNINSTALLED, "deleting it is the uninstall")
        for install in leaving
        for obj in install.objects
    ]
    csvs = {csv.ref for install in leaving for csv in install.csvs}
    for obj in objects:
        if obj.kind in _CLEANED_UP and (owner := marks.full_owner(obj)) and owner.ref in csvs:
            removed.append(Removed(obj, Reason.DELETED_BY_OLM, f"OLM deletes it when {owner} is deleted"))
    removed += dependents({*gone, *(identity(entry.obj) for entry in removed)}, objects, evidence, leaving)
    return sorted(removed, key=lambda entry: entry.obj.ref)


def removed_with(package: str, evidence: Evidence) -> list[Finding]:
    """For all of a package's installs. Raises unless all of `FOLLOWED` was read."""
    leaving = [install for install in installs(evidence) if install.package == package]
    return [
        entry.finding(package) for entry in removed_by(leaving, evidence.complete_list(*FOLLOWED), evidence)
    ]
