"""What OLM and Kubernetes delete by themselves when a package is uninstalled."""

from collections.abc import Iterator

from olm_gc.judge import marks
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import references
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, OwnerReference
from olm_gc.model.text import sentence

# The kinds that a preview follows. Objects of other kinds are deleted too, but are not listed.
FOLLOWED: tuple[AnyKind, ...] = (*kinds.OLM, *kinds.COLLECTED, kinds.CRD, kinds.SERVICE, *kinds.WORKLOADS)
# A CSV's finalizer deletes the objects of these kinds that carry its labels.
_CLEANED_UP = {
    kind.name for kind in (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, *kinds.WEBHOOKS, kinds.API_SERVICE)
}
# OLM makes one of these for each CSV, under the CSV's name, and copies a CSV into each namespace it serves.
_NAMED_AFTER_CSV = ("OperatorCondition", kinds.CSV.name)


def identity(obj: Obj) -> str:
    """A dump that was written by hand may have no UIDs."""
    return obj.uid or str(obj.ref)


def _removals(package: str, evidence: Evidence) -> Iterator[tuple[Obj, Reason, str]]:
    index = packages(evidence)

    def is_its_csv(name: str) -> bool:
        """A similar name counts only where no record says otherwise."""
        return package in (index.recorded(name) or index.possible(name))

    installs = [
        each for each in index.installs(package) if each.kind != kinds.CSV.name or is_its_csv(each.name)
    ]
    yield from ((each, Reason.UNINSTALLED, "deleting it is the uninstall") for each in installs)
    csvs = {each.ref for each in installs if each.kind == kinds.CSV.name}
    gone = set(map(identity, installs))
    left: list[Obj] = [obj for obj in evidence.all(*FOLLOWED) if identity(obj) not in gone]

    def is_gone(obj: Obj, reference: OwnerReference) -> bool:
        named = any(map(reference.names, _NAMED_AFTER_CSV)) and is_its_csv(reference.name or "")
        followed = references.why_unfollowed(obj, reference, evidence) is None
        return (followed and reference.uid in gone) or (named and bool(obj.namespace))

    def why_deleted(obj: Obj) -> tuple[Reason, str] | None:
        if obj.kind in _CLEANED_UP and (owner := marks.full_owner(obj)) and owner.ref in csvs:
            return Reason.DELETED_BY_OLM, f"OLM deletes it when {owner} is deleted"
        if obj.references and all(is_gone(obj, each) for each in obj.references):
            first = obj.references[0]
            resources = ", and every custom resource of it" if obj.kind == kinds.CRD.name else ""
            return (
                Reason.DELETED_BY_KUBERNETES,
                f"Kubernetes deletes it with {first.kind} {first.name}{resources}",
            )
        return None

    while found := [(obj, *why) for obj in left if (why := why_deleted(obj))]:
        yield from found
        gone.update(identity(obj) for obj, _, _ in found)
        left = [obj for obj in left if identity(obj) not in gone]


def removed_with(package: str, evidence: Evidence) -> list[Finding]:
    """Raises unless all of `FOLLOWED` was read."""
    whose = Attribution(package, True, "uninstalling that package deletes it")
    harmless = Risk(Level.LOW, "the uninstall deletes it")
    return [
        Finding(
            obj, Verdict.REMOVED, reason, sentence(why), (), (), (), harmless, False, False, attribution=whose
        )
        for obj, reason, why in sorted(_removals(package, evidence), key=lambda each: each[0].ref)
    ]
