"""Making a plan's vetoes last: each vetoed object is labelled, so that no later plan or worker deletes it."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from olm_gc.backup import file_store, history
from olm_gc.backup.history import Record
from olm_gc.backup.lookup import Lookup
from olm_gc.commands import stayed
from olm_gc.judge.explanation import KEEP_REASON
from olm_gc.judge.marks import KEEP
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.errors import UserError
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.reports.schema import Entry
from olm_gc.sources.optional import concurrently

# olm-gc reads a much longer annotation as empty.
_LONGEST_REASON = 500


def _kind(veto: Entry) -> kinds.AnyKind:
    """A plan that a script has cut down may lack the apiVersion."""
    known = None if veto.api_version else kinds.BY_NAME.get(veto.kind)
    return known or kinds.kind_of(veto.kind, veto.group)


def _reason(veto: Entry) -> str:
    return (veto.comment or "")[:_LONGEST_REASON]


async def find_unlabelled(api: Api, report: Report) -> None:
    """Fill in `report.to_label`."""
    lookup = Lookup(api)

    async def needs_label(veto: Entry) -> bool:
        try:
            live = await lookup.listed(_kind(veto), veto.namespace or "", veto.name)
        except UserError:
            # Labelling it will report the error.
            return True
        if live and live[0].uid != veto.uid:
            report.warnings.append(
                f"{veto.ref} was recreated after it was vetoed, so it is not labelled {KEEP}; "
                "make a new plan to veto the new one"
            )
        return any(
            obj.labels.get(KEEP) != "true" or _reason(veto) not in ("", obj.annotations.get(KEEP_REASON))
            for obj in live
            if obj.uid == veto.uid
        )

    needed = await concurrently([partial(needs_label, veto) for veto in report.vetoes])
    report.to_label = [veto for veto, needs in zip(report.vetoes, needed, strict=True) if needs]


def refusal(report: Report, error: UserError) -> str:
    """The error for an `apply` that stopped before it labelled anything."""
    if not (names := [str(veto.ref) for veto in report.to_label]):
        return str(error)
    return (
        f"{error}. {series(names, 3)} {'were' if names[1:] else 'was'} not labelled {KEEP} either, so a "
        f"sweep or the worker can still delete {'them' if names[1:] else 'it'}"
    )


async def label(api: Api, report: Report, plan: str) -> str:
    """Label `report.to_label`, and record that in the history. Returns an error if any could not be."""
    lookup, failures = Lookup(api), {}
    for veto in report.to_label:
        try:
            await _label(lookup, veto)
            report.labelled.append(veto)
        except UserError as error:
            failures[str(veto.ref)] = error
    if report.labelled:
        _record(report, list(_records(report, report.labelled, plan)))
    if not failures:
        return ""
    return (
        f"{series(failures, 3)} could not be labelled {KEEP}, so a later sweep or the worker may override "
        f"the veto ({next(iter(failures.values()))}); apply the plan again with permission to patch them"
    )


async def _label(lookup: Lookup, veto: Entry) -> None:
    if not (endpoint := await lookup.served(_kind(veto))):
        raise UserError(f"the cluster does not serve {veto.kind}")
    # The server refuses the patch if the UID differs.
    metadata = {"uid": veto.uid, "labels": {KEEP: "true"}}
    annotations = {"annotations": {KEEP_REASON: _reason(veto)}} if veto.comment else {}
    await lookup.api.patch(endpoint, veto.namespace or "", veto.name, {"metadata": metadata | annotations})


def _records(report: Report, labelled: Sequence[Entry], plan: str) -> Iterator[Record]:
    assert report.origin
    who = {
        "user": report.origin.user,
        "cluster": report.origin.uid,
        "context": report.origin.context,
        "server": report.origin.server,
        "command": "apply",
        "approval": "plan",
        "plan_digest": report.plan_digest or None,
        "plan": plan,
    }
    for veto in labelled:
        record = stayed.record_of(veto, None, **who)
        yield msgspec.structs.replace(record, vetoed=True, comment=_reason(veto) or None)


def _record(report: Report, records: Sequence[Record]) -> None:
    path = file_store.new_path(file_store.folder_of(report.settings), file_store.HISTORY_SUFFIX)
    try:
        file_store.write_whole(path, history.render(records))
    except UserError as error:
        report.warnings.append(f"the receipt will not show the vetoes: {error}")
