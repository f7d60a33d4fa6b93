"""Permanently deleting the volumes and Secrets that an uninstall saved for restore."""

from collections.abc import Sequence
from dataclasses import replace

from olm_gc.backup import file_store, history, kept_volumes
from olm_gc.backup.history import Outcome
from olm_gc.delete.saved_secrets import delete_copies
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kept_data, kinds, storage
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Action, Finding, Reason
from olm_gc.reports.report import Origin, Report

_NO_UNDO = "It was kept for an undo, and has no backup."


def is_kept(entry: Finding) -> bool:
    return entry.reason is Reason.KEPT_FOR_UNDO


def is_volume(entry: Finding) -> bool:
    return entry.obj.kind == storage.VOLUME.name


def check_listed(cluster: Cluster) -> None:
    """Raise if volumes or Secrets could not be listed, or `--data delete` would seem to have succeeded."""
    for kind in (storage.VOLUME, kept_data.SAVED_SECRET):
        listing = cluster.listing(kind)
        if listing.denied or listing.problem:
            cause = (
                listing.problem.message
                if listing.problem
                else f"there is no permission to list {kind.resource}"
            )
            raise UserError(f"{cause}, so nothing was deleted; fix that, or drop --data delete")


def due(report: Report, *, all_data: bool) -> list[Finding]:
    """Without `all_data`, only the Secrets that have been kept for long enough. A volume never expires."""

    def has_expired(entry: Finding) -> bool:
        created = entry.obj.metadata.creation_timestamp or report.generated_at
        return (
            entry.obj.kind == kinds.SECRET.name and report.generated_at - created > kept_data.SECRET_RETENTION
        )

    unprotected = (entry for entry in report.entries if is_kept(entry) and not entry.objections)
    return [entry for entry in unprotected if all_data or has_expired(entry)]


async def let_go(api: Api, report: Report, entries: Sequence[Finding]) -> None:
    """Writes the outcomes into the report and the history."""
    settings, origin, outcomes = report.settings, report.origin or Origin(api.context), {}
    who = {"command": "purge", "run": history.new_run(), "approval": "yes" if settings.yes else "prompt"}
    where = {"user": origin.user, "cluster": origin.uid or None, "context": api.context, "server": api.server}
    path = file_store.new_path(file_store.folder_of(settings), file_store.HISTORY_SUFFIX)
    file_store.write_whole(path, "")

    def record(outcome: Finding) -> None:
        outcomes[outcome.obj.uid] = outcome
        if outcome.action is not Action.NONE:
            report.data_to_delete.append(outcome.obj.uid)
        if outcome.action is Action.DELETED:
            fields = who | where | {"note": _NO_UNDO}
            file_store.append_history(path, history.of_finding(outcome, **fields).ended(Outcome.DELETED))

    try:
        for volume in filter(is_volume, entries):
            record(await _release(api, volume))
        secrets = [entry for entry in entries if not is_volume(entry)]
        deleted = await delete_copies(api, [entry.obj for entry in secrets], settings.qps)
        for entry in secrets:
            record(replace(entry, action=deleted[entry.obj.uid].action, note=deleted[entry.obj.uid].note))
    finally:
        report.entries = [
            outcomes.get(entry.obj.uid, entry) if is_kept(entry) else entry for entry in report.entries
        ]


async def _release(api: Api, entry: Finding) -> Finding:
    """With its old reclaim policy, Kubernetes erases a volume whose claim is gone."""
    spared = ""

    def releasing(volume: Document) -> Document | None:
        nonlocal spared
        if volume["metadata"]["resourceVersion"] != entry.obj.version:
            return None
        changes = kept_volumes.releasing(volume)
        if changes and not kept_volumes.is_for_its_claim(volume):
            # Someone has taken it for another use, and may count on Retain.
            spared, changes["spec"] = "it has been given to another claim, so it keeps the policy Retain", {}
        elif (volume.get("status") or {}).get("phase") == "Bound":
            spared = "its claim exists, so it only got its old reclaim policy back"
        return changes

    try:
        if not await kept_volumes.change(api, entry.obj.name, releasing):
            return replace(
                entry, action=Action.FAILED, note="it has changed since it was read; run this again"
            )
    except ApiError as error:
        return replace(entry, action=Action.FAILED, note=str(error))
    return replace(entry, note=spared, advice=None) if spared else replace(entry, action=Action.DELETED)
