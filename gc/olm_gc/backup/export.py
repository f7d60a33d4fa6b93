"""Copying the worker's backups to files, which outlast its namespace and its retention."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec

from olm_gc.backup import backup_format, configmap_parts, file_store, history
from olm_gc.model.errors import InputError
from olm_gc.model.objects import ConfigMap
from olm_gc.state.configmaps import ConfigMaps


class Export(NamedTuple):
    # By the backup's name.
    files: dict[str, Path]
    # Why each of the others could not be read.
    problems: list[str]


async def export(configmaps: ConfigMaps, folder: Path) -> Export:
    """A backup always gets the same file, so exporting again adds only what is new."""
    cluster, done = await configmaps.api.cluster_uid(), Export({}, [])
    for stored in await configmaps.with_role(configmap_parts.ROLE):
        try:
            done.files[stored.name] = await anyio.to_thread.run_sync(_write, stored, folder, cluster)
        except InputError as error:
            done.problems.append(str(error))
    return done


def _write(stored: ConfigMap, folder: Path, cluster: str) -> Path:
    # As they were stored, so that a changed object still fails its checksum.
    text = backup_format.render((item.document for item in configmap_parts.objects_of(stored)), cluster)
    created = stored.metadata.creation_timestamp or datetime.now(UTC)
    # By UID, since the backups of two clusters can have one name.
    path = file_store.path_of(folder, created, stored.uid, ".yaml")
    file_store.write_whole(path, text)
    if (lines := configmap_parts.history_of(stored)) is not None:
        records, _ = history.parse(lines, stored.name)
        placed = (msgspec.structs.replace(record, cluster=cluster or None, backup=None) for record in records)
        file_store.write_whole(path.with_suffix(file_store.HISTORY_SUFFIX), history.render(placed))
    return path
