"""The records of the worker and of commands, for one cluster, as one history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from olm_gc.backup import catalog, history
from olm_gc.backup.catalog import Backup
from olm_gc.backup.history import Outcome, Record
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError, suggest
from olm_gc.model.patterns import Pattern
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.state.configmaps import ConfigMaps


@dataclass
class History:
    """Each list is oldest first."""

    settings: Settings
    pattern: Pattern | None
    # These three are empty if the cluster could not be asked.
    context: str = ""
    server: str = ""
    cluster: str = ""
    deletions: list[Record] = field(default_factory=list)
    restores: list[Record] = field(default_factory=list)
    stayed: list[Record] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # How many records of other clusters were left out.
    foreign: int = 0


async def read_history(
    api: Api, settings: Settings, pattern: Pattern | None, files: Sequence[Backup]
) -> History:
    """`files` may be of any cluster: one folder serves all that are swept from a machine."""
    found, backups = History(settings, pattern, api.context, api.server), list(files)
    try:
        found.cluster = await api.cluster_uid()
    except ApiError as error:
        if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
            raise
        if any(backup.records for backup in files):
            found.warnings.append(f"records of other clusters may be listed too: {error}")
    try:
        backups += await catalog.of_worker(ConfigMaps(api, settings.state_namespace))
    except ApiError as error:
        if error.code != 403:
            raise
        found.problems.append(Problem("configmaps", f"the worker's history is missing: {error}"))
    _fill(found, backups)
    found.deletions = await catalog.really_deleted(api, found.deletions)
    try:
        present = {
            (obj.ref, uid) for obj in await history.namesakes(api, found.stayed) for uid in (obj.uid, "")
        }
        found.stayed = [record for record in found.stayed if (record.ref, record.uid) in present]
    except UserError as error:
        found.warnings.append(f"what stayed may have been removed since: {error}")
    return found


def without_cluster(
    settings: Settings, pattern: Pattern | None, files: Sequence[Backup], error: UserError
) -> History:
    found = History(settings, pattern)
    _fill(found, files)
    found.problems.append(Problem("cluster", f"the cluster could not be read: {error}"))
    return found


def _fill(found: History, backups: Sequence[Backup]) -> None:
    found.problems += (Problem("backups", backup.damage) for backup in backups if backup.damage)
    if bare := [backup.name for backup in backups if backup.records is None]:
        found.warnings.append(
            f"there is no history of {series(bare, 3)}; olm-gc restore BACKUP --dry-run lists what one holds"
        )
    records = [record for backup in backups for record in backup.records or ()]
    own = [record for record in records if not found.cluster or record.cluster in (None, found.cluster)]
    found.foreign = sum(record.is_deletion for record in records) - sum(record.is_deletion for record in own)
    found.warnings += _unknown_packages(own, found.settings.operator)
    deletions = catalog.latest([record for record in own if record.is_deletion])
    gone = {record.uid for record in deletions if record.confirmed}
    by_time = sorted(own, key=lambda record: record.at)
    stayed = {
        (record.cluster, record.api_version, record.ref): record
        for record in by_time
        if record.outcome is Outcome.STAYED and record.uid not in gone
    }
    found.deletions = _chosen(found, deletions)
    found.restores = _chosen(found, (record for record in by_time if record.outcome is Outcome.RESTORED))
    found.stayed = _chosen(found, stayed.values())


def _chosen(found: History, records: Iterable[Record]) -> list[Record]:
    settings, now = found.settings, datetime.now(UTC)
    return [
        record
        for record in records
        if (not found.pattern or found.pattern.matches(record.ref))
        and (not settings.operator or record.package in settings.operator)
        and (not settings.since or (now - record.at).total_seconds() <= settings.since)
    ]


def _unknown_packages(records: Sequence[Record], wanted: Sequence[str]) -> Iterable[str]:
    known = sorted({record.package for record in records if record.package})
    for package in (package for package in wanted if package not in known):
        yield f"no record is of package {package}" + (f"; {suggest(package, known)}" if known else "")
    # A record that has no risk was stored without a package too, whether or not it had one.
    if wanted and (older := sum(record.is_deletion and not record.risk for record in records)):
        yield f"left out {counted(older, 'deletion')} whose package was not recorded; drop --operator"
