"""What an uninstall notes beside its backups, for a second run and for a later purge.

Once the CSV is gone, the cluster no longer says what the operator made, which dependencies were its own,
or what is on its way out. Without the note a second run still removes the operator, and proves less.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from olm_gc.backup import file_store
from olm_gc.judge.removal.maker import Maker
from olm_gc.model.cluster import StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.ledger import Entry, Program
from olm_gc.model.objects import Ref
from olm_gc.model.settings import Settings

FORMAT = 1


class Note(msgspec.Struct, rename="camel"):
    format: int = FORMAT
    # The same in all the backups of one uninstall, however many runs it takes. It is empty once that is done.
    id: str = ""
    namespace: str = ""
    # The packages that were to be uninstalled along with it.
    dependencies: list[str] = []
    # The UIDs of all that was to be gone before the purge.
    removed: list[str] = []
    # The CSVs and ClusterExtensions for which the worker was asked to suspend deletions.
    owners: list[Ref] = []
    # The files that earlier runs wrote, until one has finished. Undoing the uninstall takes them all.
    backups: list[str] = []
    # By package, the programs that its CSV ran, which tell what the operator made itself.
    programs: dict[str, Program] = {}
    makers: dict[str, Maker] = {}
    # By UID, what the InstallPlans said, and what the operator was proven to have made.
    entries: dict[str, Entry] = {}
    # The resources that the operator recreates or refuses to have deleted, and the finalizers that it uses.
    defaults: list[Ref] = []
    finalizers: list[str] = []
    # The UIDs of the claims that its StatefulSets had. Nothing ties them to it once those are gone.
    claims: list[str] = []
    # The API groups of its CRDs.
    groups: list[str] = []
    # By UID, what the purge lists and keeps, and why.
    left: dict[str, str] = {}


class _Format(msgspec.Struct):
    format: int = FORMAT


def added_to(ledger: StoredState, notes: Iterable[Note]) -> StoredState:
    entries, programs = dict(ledger.entries), dict(ledger.programs)
    for note in notes:
        programs = note.programs | programs
        entries |= {uid: entry.merged(entries.get(uid, entry)) for uid, entry in note.entries.items()}
    return replace(ledger, entries=entries, programs=programs)


def _path(settings: Settings, cluster: str, package: str) -> Path:
    name = quote(f"{cluster}-{package}", safe="")
    return file_store.folder_of(settings) / file_store.UNINSTALLS / f"{name[:200]}.json"


def _read(path: Path) -> Note | None:
    try:
        text = path.read_bytes()
        if (version := msgspec.json.decode(text, type=_Format).format) > FORMAT:
            raise UserError(f"{path}: was written by a later olm-gc (format {version}); upgrade this one")
        return msgspec.json.decode(text, type=Note)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}, an earlier uninstall's note: {error}; delete it") from None


def read(settings: Settings, cluster: str, package: str) -> Note | None:
    """`cluster` is the UID of kube-system."""
    return _read(_path(settings, cluster, package))


def read_all(settings: Settings, cluster: str) -> list[Note]:
    paths = sorted(_path(settings, cluster, "").parent.glob(f"{quote(cluster, safe='')}-*.json"))
    return list(filter(None, map(_read, paths))) if cluster else []


def write(settings: Settings, cluster: str, package: str, note: Note) -> None:
    path = _path(settings, cluster, package)
    part = path.with_suffix(".part")
    try:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        part.write_bytes(msgspec.json.encode(note))
        part.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; choose another --backup-dir") from None
