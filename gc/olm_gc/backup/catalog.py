"""Every backup with its history, the worker's and the commands', for the commands that list them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from olm_gc.backup import configmap_parts, file_store, history
from olm_gc.backup.history import Outcome, Record
from olm_gc.files import documents
from olm_gc.kube.api import Api
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.text import counted
from olm_gc.state.configmaps import ConfigMaps


@dataclass
class Backup:
    # A ConfigMap's name, or a file's path.
    name: str
    # None if it has no history.
    records: list[Record] | None = field(default=None)
    damage: str = ""

    @classmethod
    def with_history(cls, name: str, text: str | None) -> "Backup":
        if text is None:
            return cls(name)
        records, damaged = history.parse(text, name)
        return cls(
            name,
            [record for record in records if record.outcome is not Outcome.NOT_DELETED],
            f"the history of {name} has {counted(damaged, 'damaged line')}" if damaged else "",
        )


async def of_worker(configmaps: ConfigMaps) -> list[Backup]:
    return [
        Backup.with_history(stored.name, configmap_parts.history_of(stored))
        for stored in await configmaps.with_role(configmap_parts.ROLE)
    ]


def of_commands(folder: Path) -> list[Backup]:
    """A history still counts after its backup has been removed."""
    try:
        paths = [path for path in folder.iterdir() if path.suffix in (".yaml", file_store.HISTORY_SUFFIX)]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check --backup-dir") from None
    return list(
        map(_of_file, sorted({path.with_suffix(".yaml") for path in paths if file_store.created_at(path)}))
    )


def _of_file(path: Path) -> Backup:
    beside = path.with_suffix(file_store.HISTORY_SUFFIX)
    try:
        return Backup.with_history(str(path), documents.read_text(beside) if beside.exists() else None)
    except UserError as error:
        return Backup(str(path), [], str(error))


def latest(records: Sequence[Record]) -> list[Record]:
    """One record for each object, oldest first: the one that confirms its deletion, or else the last."""
    ranked = sorted(records, key=lambda record: (record.confirmed, record.at))
    return sorted({record.uid: record for record in ranked}.values(), key=lambda record: record.at)


async def really_deleted(api: Api, records: Sequence[Record]) -> list[Record]:
    """Leaves out each object whose deletion was never confirmed, and which still exists."""
    records = latest(records)
    alive = await history.survivors(api, [record.target for record in records if not record.confirmed])
    return [record for record in records if record.confirmed or record.target.uid not in alive]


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
    for backup in await configmap_parts.BackupMaps(configmaps).index():
        count, exact = configmap_parts.count_of(backup), bool(configmap_parts.sizes_of(backup))
        if configmap_parts.is_open(backup):
            stored = await configmaps.get(backup.name)
            records, _ = history.parse((stored and configmap_parts.history_of(stored)) or "", backup.name)
            try:
                count = len(await really_deleted(configmaps.api, records))
            except UserError:
                exact = False
        if count or not exact:
            created = backup.metadata.creation_timestamp
            found.append(Summary(backup.name, created, configmap_parts.owner_of(backup), count, exact))
    return found
