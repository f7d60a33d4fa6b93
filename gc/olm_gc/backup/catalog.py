"""Every backup with its history, the worker's and the sweeps', for the commands that list them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from olm_gc.backup import configmap_parts, file_store, history
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.history import Outcome, Record
from olm_gc.files import documents
from olm_gc.kube.api import Api
from olm_gc.kube.errors import ApiError
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.text import counted
from olm_gc.state.configmaps import ConfigMaps


@dataclass
class Backup:
    # A ConfigMap's name, or a file's path.
    name: str
    created: datetime
    # The objects that were, or may have been, deleted.
    records: list[Record] = field(default_factory=list)
    damage: str = ""

    def read_history(self, text: str) -> None:
        records, damaged = history.parse(text, self.name)
        self.records = [each for each in records if each.outcome is not Outcome.NOT_DELETED]
        if damaged:
            self.damage = f"the history of {self.name} has {counted(damaged, 'damaged line')}"

    def assume_history(self, read: Callable[[], Sequence[Restorable]]) -> None:
        """For a backup of a release that kept no history: any of its objects may have been deleted."""
        try:
            self.records = [
                history.of_object(each.obj, self.created, backup=self.name, cluster=each.cluster)
                for each in read()
            ]
        except UserError as error:
            self.damage = str(error)


async def of_worker(configmaps: ConfigMaps) -> list[Backup]:
    found = []
    for stored in await configmaps.with_role(configmap_parts.ROLE):
        created = stored.metadata.creation_timestamp or datetime.now(UTC)
        backup = Backup(stored.name, created)
        if (text := configmap_parts.history_of(stored)) is None:
            backup.assume_history(partial(configmap_parts.objects_of, stored))
        else:
            backup.read_history(text)
        found.append(backup)
    return found


def of_sweeps(folder: Path) -> list[Backup]:
    """A history still counts after its backup has been removed."""
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check --backup-dir") from None
    found: list[Backup] = []
    for path in paths:
        beside = path.with_suffix(file_store.HISTORY_SUFFIX)
        if path == beside or (path.suffix == ".yaml" and not beside.exists()):
            found += filter(None, [_of_file(path)])
    return found


def _of_file(path: Path) -> Backup | None:
    if not (created := file_store.created_at(path)):
        # Some other file of the user's.
        return None
    backup = Backup(str(path.with_suffix(".yaml")), created)
    if path.suffix == ".yaml":
        backup.assume_history(partial(file_store.read, path))
        return backup
    try:
        backup.read_history(documents.read_text(path))
    except UserError as error:
        backup.damage = str(error)
    return backup


def latest(records: Sequence[Record]) -> list[Record]:
    """One record for each object, oldest first: the one that confirms its deletion, or else the last."""
    best = {each.uid: each for each in sorted(records, key=lambda each: (each.confirmed, each.at))}
    return sorted(best.values(), key=lambda each: each.at)


async def really_deleted(api: Api, records: Sequence[Record]) -> list[Record]:
    """Leaves out each object whose deletion was never confirmed, and which still exists."""
    records = latest(records)
    alive = await history.survivors(api, [each.target for each in records if not each.confirmed])
    return [each for each in records if each.confirmed or each.target.uid not in alive]


class Summary(NamedTuple):
    name: str
    created: datetime | None
    owner: str
    objects: int
    # False if `objects` may count some that were not deleted.
    exact: bool


async def summaries(configmaps: ConfigMaps) -> list[Summary]:
    """The worker's backups of objects that were deleted, oldest first."""
    found = []
    for each in await configmap_parts.BackupMaps(configmaps).index():
        count, exact = configmap_parts.count_of(each), bool(configmap_parts.sizes_of(each))
        if configmap_parts.is_open(each):
            stored = await configmaps.get(each.name)
            records, _ = history.parse((stored and configmap_parts.history_of(stored)) or "", each.name)
            try:
                count = len(await really_deleted(configmaps.api, records))
            except ApiError:
                exact = False
        if count or not exact:
            created = each.metadata.creation_timestamp
            found.append(Summary(each.name, created, configmap_parts.owner_of(each), count, exact))
    return found
