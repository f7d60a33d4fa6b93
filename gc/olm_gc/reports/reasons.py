"""Why objects stay, in words that fit any number of them, so that a shared reason is said once."""

from collections.abc import Collection, Iterable, Iterator

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model import kinds
from olm_gc.model.findings import Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted
from olm_gc.reports import summary
from olm_gc.reports.schema import Document, Entry

_PURGED = "Only a purge deletes such objects."
_VETOED, _NEEDED_BY_VETO, _SKIPPED, _NOT_IN_PLAN = "vetoed", "needed-by-veto", "skipped", "not-in-plan"
_WHY: dict[str, str] = {
    _VETOED: "Vetoed in the plan.",
    _NEEDED_BY_VETO: "Needed by a vetoed object.",
    _SKIPPED: "Listed under Skipped, with the reason.",
    _NOT_IN_PLAN: "Not part of this plan.",
    Reason.PROTECTED: "Protected, or managed by another tool.",
    Reason.NO_OWNER: "No record proves an owner. Decide with olm-gc sweep --interactive.",
    Reason.DAMAGED_MARKS: "The owner labels are damaged.",
    Reason.REPORT_ONLY: "Found by a rule of --marks that only reports.",
    Reason.LEDGER_LOST: "The worker's ledger was lost, and an installed operator may be the owner.",
    Reason.UNFOLLOWED_REFERENCE: "Kubernetes does not follow the ownerReference.",
    Reason.OTHER_MAKER: "Perhaps not made by OLM. Decide with olm-gc sweep --interactive.",
    Reason.NOT_SEEN: "A check needs a permission that olm-gc lacks. -o wide names it.",
    Reason.INSTALL_PENDING: "The operator is being installed.",
    Reason.PACKAGE_INSTALLED: "Needed or shipped by an installed operator.",
    Reason.WORKLOAD_RUNNING: "A workload of the operator still runs.",
    Reason.IN_USE: "Used by something that stays.",
    Reason.AGGREGATED: "Aggregated into a role that stays.",
    Reason.GRACE: "Still within --grace.",
    Reason.OWNER_UNKNOWN: "The owner could not be looked up.",
    Reason.GUARD_UNKNOWN: "A check could not be made.",
    Reason.CRD_LEFT: f"Empty. {_PURGED}",
    Reason.OPERATOR_LEFT: _PURGED,
    Reason.SERVICE_LEFT: _PURGED,
    Reason.INSTALLER_LEFT: f"The installer of a ClusterExtension that is gone. {_PURGED}",
    Reason.REVISION_LEFT: "The ClusterExtension is gone.",
    Reason.ARCHIVED_GRANT: "Owned only by an archived revision.",
    Reason.ABANDONED_ROLE: "Replaced by a newer role of the OperatorGroup.",
    Reason.BACKEND_GONE: "The backend is gone.",
    Reason.ACCOUNT_GONE: "Grants permissions to a ServiceAccount that does not exist.",
    Reason.STUCK_ON_FINALIZER: "Stuck on a finalizer that no operator will remove. Pass --remove-finalizers.",
    Reason.OPERATOR_MADE: (
        "Created by the operator. A purge deletes the proven ones; --include-likely adds the rest."
    ),
    Reason.OPERAND_LEFT: "Created by the operator. Pass --operands delete to delete the proven ones.",
    Reason.RESOURCE_LEFT: "Custom resources that may hold data. Pass --operands delete to delete them.",
    Reason.UNUSED: "No operator is installed there any more. Pass --namespaces delete to delete them.",
    Reason.NODE_MARKED: "Labelled or tainted by the operator. olm-gc never changes a Node.",
    Reason.MIGRATION_LEFT: "Left by the move to OLM v1.",
    Reason.KEPT_FOR_UNDO: "Saved by an uninstall, so that olm-gc restore can bring the data back.",
    Reason.UNPACK_FAILED: f"OLM failed to unpack a bundle, and cannot install it again. {_PURGED}",
}
_OCCUPIED, _UNCOUNTED = "occupied", "uncounted"


def _cause(entry: Entry, document: Document, skipped: Collection[Ref], *, has_veto: bool) -> str:
    if entry.vetoed:
        return _VETOED
    if entry.kind == kinds.CRD.name and entry.verdict is Verdict.REMAINS:
        if entry.instances:
            return _OCCUPIED
        if entry.instances is None:
            return _UNCOUNTED
    if entry.verdict is Verdict.ORPHAN:
        if entry.ref in skipped:
            return _SKIPPED
        # A new plan includes every orphan, unless a vetoed object needs it.
        return _NEEDED_BY_VETO if document.command == "plan" and has_veto else _NOT_IN_PLAN
    # Outside a purge, these are mostly blocked by objects that the purge would delete first.
    telling = document.chooses or entry.reason not in (Reason.OPERATOR_LEFT, Reason.OPERATOR_MADE)
    if entry.reason == Reason.STUCK_ON_FINALIZER and entry.objects_with(Reason.PROTECTED):
        return Reason.PROTECTED
    if entry.verdict is Verdict.REMAINS and entry.objections and telling:
        return entry.objections[0].reason
    return entry.reason


def _why(cause: str, entries: list[Entry], document: Document) -> str:
    if cause == _OCCUPIED:
        return f"Not empty: {counted(sum(entry.instances or 0 for entry in entries), 'custom resource')}."
    if cause == _UNCOUNTED and document.source == "dump":
        return f"A dump does not show whether {'they are' if entries[1:] else 'it is'} empty."
    if cause == _UNCOUNTED:
        return "The custom resources could not be listed."
    return _WHY.get(cause, f"The reason is {cause}.")


def shared(document: Document, entries: Iterable[Entry]) -> Iterator[str]:
    """One sentence for each reason, the most common first."""
    skipped = {ref for refs in summary.skipped(document).values() for ref in refs}
    has_veto = any(entry.vetoed for entry in document.entries)
    by_cause = grouped((_cause(entry, document, skipped, has_veto=has_veto), entry) for entry in entries)
    for cause, alike in sorted(by_cause.items(), key=lambda pair: -len(pair[1])):
        yield f"{summary.tally(alike)}. {_why(cause, alike, document)}"
