"""A sweep's backups, as files. Beside each is the history of its objects, under the same name."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from olm_gc.backup import backup_format, history
from olm_gc.backup.backup_format import Restorable, Saved
from olm_gc.backup.history import Record
from olm_gc.files import documents
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.settings import Settings

PREFIX = "olm-gc-"
STAMP = "%Y%m%dT%H%M%S.%fZ"
# Neither `restore` nor `kubectl create -f FOLDER` reads a file with this suffix.
HISTORY_SUFFIX = ".jsonl"


def folder_of(settings: Settings) -> Path:
    return (settings.backup_dir or platformdirs.user_state_path("olm-gc") / "backups").expanduser()


@contextmanager
def _writing(what: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {what} in {folder}: {error.strerror}; choose a --backup-dir") from None


def write(folder: Path, saved: Sequence[Saved], cluster: str) -> Path:
    """Returns only once the whole file is on disk. A crash leaves no half backup under a .yaml name."""
    with _writing("a backup", folder):
        folder.mkdir(parents=True, exist_ok=True)
        prefix = f"{PREFIX}{datetime.now(UTC):{STAMP}}-"
        handle, name = tempfile.mkstemp(prefix=prefix, suffix=".part", dir=folder)
        part = Path(name)
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(backup_format.render(map(backup_format.document_of, saved), cluster))
                file.flush()
                os.fsync(file.fileno())
            path = part.rename(part.with_suffix(".yaml"))
        finally:
            part.unlink(missing_ok=True)
        # A backup with no history beside it is taken for one of a release that kept none.
        path.with_suffix(HISTORY_SUFFIX).touch(0o600)
        if os.name == "posix":
            directory = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)
    return path


def append_history(backup: Path, record: Record) -> None:
    """A later line about an object replaces an earlier one."""
    path = backup.with_suffix(HISTORY_SUFFIX)
    with _writing("the history", path.parent), path.open("a", encoding="utf-8") as file:
        file.write(history.render([record]))


def read(path: Path) -> list[Restorable]:
    """A file, or every backup in a folder, oldest first."""
    if path.suffix.lower() == HISTORY_SUFFIX:
        raise InputError(f"{path}: is a history, not a backup; name {path.with_suffix('.yaml')}")
    found = documents.files_in(path) if path.is_dir() else [path]
    files = [each for each in found if each.suffix.lower() != HISTORY_SUFFIX]
    if not files:
        raise InputError(f"{path}: holds no YAML or JSON files; name a backup or a folder of them")
    return [each for file in files for each in backup_format.parse(documents.read_text(file), str(file))]
