"""A sweep's backups, as files."""

import os
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from olm_gc.files import documents
from olm_gc.model.errors import InputError, UserError
from olm_gc.state import backup_format
from olm_gc.state.backup_format import Restorable, Saved


def default_folder() -> Path:
    return platformdirs.user_state_path("olm-gc") / "backups"


def write(folder: Path, saved: Sequence[Saved], cluster: str) -> Path:
    """Returns only once the whole file is on disk. A crash leaves no half backup under a .yaml name."""
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(prefix=f"olm-gc-{stamp}-", suffix=".part", dir=folder)
        part = Path(name)
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(backup_format.render(saved, cluster))
                file.flush()
                os.fsync(file.fileno())
            path = part.rename(part.with_suffix(".yaml"))
        finally:
            part.unlink(missing_ok=True)
        if os.name == "posix":
            directory = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)
    except OSError as error:
        raise UserError(
            f"cannot write a backup in {folder}: {error.strerror}; choose a --backup-dir"
        ) from None
    return path


def read(path: Path) -> list[Restorable]:
    """A file, or every backup in a folder, oldest first."""
    files = documents.files_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no YAML or JSON files; name a backup or a folder of them")
    return [each for file in files for each in backup_format.parse(documents.read_text(file), str(file))]
