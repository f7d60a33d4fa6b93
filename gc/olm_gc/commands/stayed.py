"""The history's records of what a command listed and left, for the receipt."""

from collections.abc import Iterator

from olm_gc.backup import history
from olm_gc.backup.history import Outcome, Record
from olm_gc.model import kinds
from olm_gc.model.findings import Action, Level
from olm_gc.model.objects import Meta, Obj, Ref
from olm_gc.reports.schema import Document, Entry, Operand

_UNUSED_VERSIONS = {kinds.NAMESPACE.name: "v1", kinds.OPERATOR_GROUP.name: f"{kinds.OLM_V0}/v1"}


def _stayed(ref: Ref, api_version: str, uid: str, **fields: str | None) -> Record:
    obj = Obj(Meta(ref.name, ref.namespace, uid), api_version, ref.kind)
    return history.of_object(obj, Outcome.STAYED, **fields)


def record_of(entry: Entry, note: str | None, **who: str | None) -> Record:
    return _stayed(
        entry.ref,
        entry.api_version,
        entry.uid,
        verdict=entry.verdict,
        reason=entry.reason,
        rule=entry.rule,
        message=entry.message,
        note=note,
        package=entry.package,
        attribution=entry.attribution,
        package_evidence=entry.package_evidence,
        risk=entry.risk,
        risk_message=entry.risk_message,
        **who,
    )


def _operands_left(document: Document) -> list[Operand]:
    """One that went with its owner has no action of its own, so the final comparison decides."""
    operands = [operand for operand in document.operands or () if operand.action is not Action.DELETED]
    if not document.uninstall or document.uninstall.gone is None:
        return operands
    left = {entry.uid for entry in document.uninstall.left}
    return [operand for operand in operands if operand.fate == "keep" or operand.uid in left]


def records_of(document: Document, **who: str | None) -> Iterator[Record]:
    skipped = {skip.ref: skip.note for skip in document.skipped}
    for entry in (entry for entry in document.entries if entry.action is not Action.DELETED):
        yield record_of(entry, entry.note or skipped.get(entry.ref) or entry.next_step or None, **who)
    package = document.preview.package if document.preview else None
    for operand in _operands_left(document):
        yield _stayed(
            operand.ref,
            operand.api_version,
            operand.uid,
            reason="operand",
            message="The uninstall left this custom resource, and the data behind it.",
            note=operand.note or None,
            package=package,
            risk=Level.LOW,
            **who,
        )
    listed = {entry.ref for entry in document.remains}
    for operator in document.operators:
        for unused in (unused for unused in operator.unused if unused.ref not in listed):
            yield _stayed(
                unused.ref,
                _UNUSED_VERSIONS[unused.kind],
                "",
                reason="unused",
                message="No operator runs in it any more. A purge deletes it with --namespaces delete.",
                package=operator.package,
                risk=Level.LOW,
                **who,
            )
