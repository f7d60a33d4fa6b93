"""A command's backups, as files. Beside each is the history of its objects, under the same name."""

import os
import secrets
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
_STAMP = "%Y%m%dT%H%M%S.%fZ"
# Neither `restore` nor `kubectl create -f FOLDER` reads a file with this suffix.
HISTORY_SUFFIX = ".jsonl"
# The subfolder in which `uninstall` notes how far it has come.
UNINSTALLS = "uninstalls"


def folder_of(settings: Settings) -> Path:
    """Absolute, since a receipt's commands are run from anywhere."""
    return (settings.backup_dir or platformdirs.user_state_path("olm-gc") / "backups").expanduser().absolute()


@contextmanager
def _writing(what: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {what} in {folder}: {error.strerror}; choose a --backup-dir") from None


def write(folder: Path, saved: Sequence[Saved], cluster: str) -> Path:
    path = new_path(folder, ".yaml")
    write_whole(path, backup_format.render(map(backup_format.document_of, saved), cluster))
    write_whole(path.with_suffix(HISTORY_SUFFIX), "")
    return path


def path_of(folder: Path, created: datetime, tag: str, suffix: str) -> Path:
    return folder / f"{PREFIX}{created.astimezone(UTC):{_STAMP}}-{tag}{suffix}"


def new_path(folder: Path, suffix: str) -> Path:
    return path_of(folder, datetime.now(UTC), secrets.token_hex(4), suffix)


def created_at(path: Path) -> datetime | None:
    """None for a file that olm-gc did not name."""
    try:
        return datetime.strptime(path.name.split("-")[2], _STAMP).replace(tzinfo=UTC)
    except (IndexError, ValueError):
        return None


def write_whole(path: Path, text: str) -> None:
    """Returns only once the whole file is on disk. A crash leaves no half file under its name.

    Only its owner can read it, since a custom resource can hold credentials.
    """
    with _writing("a backup", path.parent):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(prefix=path.stem, suffix=".part", dir=path.parent)
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
        if os.name == "posix":
            directory = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)


def append_history(backup: Path, record: Record) -> None:
    """A later line about an object replaces an earlier one."""
    path = backup.with_suffix(HISTORY_SUFFIX)
    with _writing("the history", path.parent), path.open("a", encoding="utf-8") as file:
        file.write(history.render([record]))


def read(path: Path) -> list[Restorable]:
    """A file, or every backup in a folder, oldest first."""
    if path.suffix.lower() == HISTORY_SUFFIX:
        raise InputError(f"{path}: is a history, not a backup; name {path.with_suffix('.yaml')}")
    files = [path]
    if path.is_dir():
        files = [file for file in documents.files_in(path) if file.parent != path / UNINSTALLS]
    if not files:
        raise InputError(f"{path}: holds no YAML or JSON files; name a backup or a folder of them")
    return [
        item
        for file in files
        for item in backup_format.parse(documents.read_text(file), str(file), created_at(file))
    ]
