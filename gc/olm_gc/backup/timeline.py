"""The records of the worker and of commands, for one cluster, as one history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from olm_gc.backup import catalog
from olm_gc.backup.catalog import Backup
from olm_gc.backup.history import Outcome, Record, namesakes
from olm_gc.backup.period import Period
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
    period: Period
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
    # By UID: every deletion on this cluster, whatever narrows the lists above.
    all_deletions: dict[str, Record] = field(default_factory=dict)


async def read_history(
    api: Api, settings: Settings, pattern: Pattern | None, period: Period, files: Sequence[Backup]
) -> History:
    """`files` may be of any cluster: one folder serves all that are swept from a machine."""
    history, backups = History(settings, pattern, period, api.context, api.server), list(files)
    try:
        history.cluster = await api.cluster_uid()
    except ApiError as error:
        if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
            raise
        if any(backup.records for backup in files):
            history.warnings.append(f"records of other clusters may be listed too: {error}")
    try:
        backups += await catalog.of_worker(ConfigMaps(api, settings.state_namespace))
    except ApiError as error:
        if error.code != 403:
            raise
        history.problems.append(Problem("configmaps", f"the worker's history is missing: {error}"))
    _fill(history, backups)
    history.deletions = await catalog.really_deleted(api, history.deletions)
    try:
        present = {(obj.ref, uid) for obj in await namesakes(api, history.stayed) for uid in (obj.uid, "")}
        # One that was deleted after the period was still there at its end.
        present |= {
            (record.ref, uid)
            for uid, record in history.all_deletions.items()
            if period.has_ended_by(record.at)
        }
        history.stayed = [record for record in history.stayed if (record.ref, record.uid) in present]
    except UserError as error:
        history.warnings.append(f"what stayed may have been removed since: {error}")
    return history


def without_cluster(
    settings: Settings, pattern: Pattern | None, period: Period, files: Sequence[Backup], error: UserError
) -> History:
    history = History(settings, pattern, period)
    _fill(history, files)
    history.problems.append(Problem("cluster", f"the cluster could not be read: {error}"))
    return history


def _fill(history: History, backups: Sequence[Backup]) -> None:
    history.problems += (Problem("backups", backup.damage) for backup in backups if backup.damage)
    if bare := [backup.name for backup in backups if backup.records is None]:
        history.warnings.append(
            f"there is no history of {series(bare, 3)}; olm-gc restore BACKUP --dry-run lists what one holds"
        )
    records = [record for backup in backups for record in backup.records or ()]
    own = [record for record in records if not history.cluster or record.cluster in (None, history.cluster)]
    history.foreign = sum(record.is_deletion for record in records) - sum(
        record.is_deletion for record in own
    )
    history.warnings += _unknown_packages(own, history.settings.operator)
    deletions = catalog.latest([record for record in own if record.is_deletion])
    history.all_deletions = {record.uid: record for record in deletions}
    gone = {
        record.uid for record in deletions if record.confirmed and not history.period.has_ended_by(record.at)
    }
    by_time = _chosen(history, sorted(own, key=lambda record: record.at))
    stayed: dict[object, Record] = {}
    for record in by_time:
        if record.outcome is Outcome.STAYED and record.uid not in gone:
            key = record.cluster, record.api_version, record.ref
            earlier = stayed.get(key, record)
            # A later command sees only the keep label. The veto's record says who set it, and why.
            stayed[key] = (
                earlier if earlier.vetoed and not record.vetoed and earlier.uid == record.uid else record
            )
    history.deletions = _chosen(history, deletions)
    history.restores = [record for record in by_time if record.outcome is Outcome.RESTORED]
    history.stayed = sorted(stayed.values(), key=lambda record: record.at)


def _chosen(history: History, records: Iterable[Record]) -> list[Record]:
    packages = history.settings.operator
    return [
        record
        for record in records
        if (not history.pattern or history.pattern.matches(record.ref))
        and (not packages or record.package in packages)
        and history.period.includes(record.at)
    ]


def _unknown_packages(records: Sequence[Record], wanted: Sequence[str]) -> Iterable[str]:
    known = sorted({record.package for record in records if record.package})
    for package in (package for package in wanted if package not in known):
        yield f"no record is of package {package}" + (f"; {suggest(package, known)}" if known else "")
    # A record that has no risk was stored without a package too, whether or not it had one.
    if wanted and (
        older := sum(
            record.is_deletion and not (record.risk or record.package or record.unplanned)
            for record in records
        )
    ):
        yield f"left out {counted(older, 'deletion')} whose package was not recorded; drop --operator"
