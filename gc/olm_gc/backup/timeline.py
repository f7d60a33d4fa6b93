"""The deletions of the worker and of sweeps, as one list."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from olm_gc.backup import catalog, file_store
from olm_gc.backup.catalog import Backup
from olm_gc.backup.history import Record
from olm_gc.kube.api import Api, connect
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.patterns import Pattern
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.state.configmaps import ConfigMaps


@dataclass
class History:
    folder: Path
    # Oldest first.
    records: list[Record] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def read_history(settings: Settings, pattern: Pattern | None) -> History:
    """Without a cluster it still gives the sweeps' records, with a problem."""
    found, now = History(file_store.folder_of(settings)), datetime.now(UTC)

    def add(backups: Iterable[Backup]) -> None:
        for backup in backups:
            found.problems += [Problem("backups", backup.damage)] if backup.damage else []
            found.records += (
                each
                for each in backup.records
                if (not pattern or pattern.matches(each.ref))
                and (not settings.since or (now - each.at).total_seconds() <= settings.since)
            )

    if settings.backup_dir and not found.folder.exists():
        found.warnings.append(f"the folder {found.folder} does not exist; check --backup-dir")
    add(catalog.of_sweeps(found.folder))
    try:
        async with connect(settings) as api:
            await _keep_this_cluster(api, found)
            try:
                add(await catalog.of_worker(ConfigMaps(api, settings.state_namespace)))
            except ApiError as error:
                if error.code != 403:
                    raise
                found.problems.append(Problem("configmaps", f"the worker's history is missing: {error}"))
            found.records = await catalog.really_deleted(api, found.records)
    except UserError as error:
        if isinstance(error, InputError) and not found.records:
            raise
        found.problems.append(Problem("cluster", f"the cluster could not be read: {error}"))
        found.records = catalog.latest(found.records)
    return found


async def _keep_this_cluster(api: Api, found: History) -> None:
    """One folder holds the history of every cluster that was swept from a machine."""
    if not any(each.cluster for each in found.records):
        return
    try:
        uid = await api.cluster_uid()
    except ApiError as error:
        if isinstance(error, SilenceError | UnreachableError):
            raise
        found.warnings.append(f"sweeps of other clusters may be listed too: {error}")
        return
    own = [each for each in found.records if each.cluster in (None, uid)]
    if others := len(found.records) - len(own):
        found.warnings.append(f"left out {counted(others, 'record')} of other clusters; pass their --context")
    found.records = own
