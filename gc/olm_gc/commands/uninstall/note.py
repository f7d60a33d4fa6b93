"""What an uninstall notes beside its backups, so that a second run can go on once the CSV is gone.

By then the cluster no longer says which dependencies were this package's, or what is on its way out.
Without the note a second run still removes the operator, and only names its dependencies.
"""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from olm_gc.backup import file_store
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.ledger import Program
from olm_gc.model.objects import Ref
from olm_gc.reports.report import Report


class Note(msgspec.Struct, rename="camel"):
    format: int = 1
    namespace: str = ""
    # The packages that were to be uninstalled along with it.
    dependencies: list[str] = []
    # The UIDs of all that was to be gone before the purge.
    removed: list[str] = []
    # The CSVs and ClusterExtensions for which a worker was asked to stand back.
    owners: list[Ref] = []
    # The files that earlier runs wrote, until one has finished. Undoing the uninstall takes them all.
    backups: list[str] = []
    # By package, the programs that its CSV ran, which tell what the operator made itself.
    programs: dict[str, Program] = {}

    def added_to(self, ledger: StoredState) -> StoredState:
        return replace(ledger, programs={**self.programs, **ledger.programs})


def _path(report: Report, package: str) -> Path:
    name = quote(f"{report.origin.uid if report.origin else ''}-{package}", safe="")
    return file_store.folder_of(report.settings) / "uninstalls" / f"{name[:200]}.json"


def read(report: Report, package: str) -> Note | None:
    path = _path(report, package)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Note)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}, an earlier uninstall's note: {error}; delete it") from None


def write(report: Report, package: str, note: Note) -> None:
    path = _path(report, package)
    part = path.with_suffix(".part")
    try:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        part.write_bytes(msgspec.json.encode(note))
        part.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another --backup-dir") from None
