"""Keeping an uninstall's note up to date with what its plan has learned."""

import secrets
from pathlib import Path

from msgspec import structs

from olm_gc.backup.uninstall_notes import Note
from olm_gc.judge.impact.walk import foreign_finalizers
from olm_gc.judge.marks import RESTORED_FROM
from olm_gc.judge.removal.plan import Progress, Removal
from olm_gc.judge.whose import programs
from olm_gc.model import kinds
from olm_gc.model.ledger import Entries, Entry
from olm_gc.state import learning


def progress_of(note: Note) -> Progress:
    return Progress(
        set(note.removed), note.makers, set(note.defaults), note.dependencies, set(note.claims), note.groups
    )


def begun(earlier: Note | None, removal: Removal) -> Note:
    """Continue the earlier note, unless that uninstall was finished or undone."""
    earlier = earlier or Note()
    removed = set(earlier.removed)
    undone = any(going.obj.annotations.get(RESTORED_FROM) in removed for going in removal.walk)
    backups = [] if undone else [path for path in earlier.backups if Path(path).exists()]
    resumed = removal.choices.with_dependencies and not removal.install.objects
    return structs.replace(
        earlier,
        id=(backups and earlier.id) or secrets.token_hex(8),
        namespace=removal.install.namespace,
        backups=backups,
        left={} if removal.install.objects else earlier.left,
        dependencies=earlier.dependencies if resumed else [],
    )


def _evidence(removal: Removal) -> Entries:
    """Record what OLM installed.

    The proof is in the InstallPlans, which are deleted with the Subscription.
    """
    csvs = {csv.ref[1:] for install in removal.installs for csv in install.csvs}
    packages = {install.package for install in removal.installs}
    entries = {
        uid: entry
        for uid, entry in (learning.learn({}, removal.scene.evidence) if csvs else {}).items()
        if any(one[:2] in csvs or not packages.isdisjoint(one.packages) for one in entry.installers)
    }
    for uid, made in removal.made.items():
        if made.proven and uid not in removal.kept:
            entries[uid] = Entry(made.obj.kind, made_by=(made.package, made.evidence))
    return entries


def updated(note: Note, removal: Removal) -> Note:
    leaving = {install.package for install in removal.installs}
    known = programs.to_remember(removal.scene.evidence)
    owners = (
        obj.ref for one in removal.installs for obj in one.objects if kinds.of(obj) in kinds.RUNNING_INSTALLS
    )
    finalizers = (name for resource in removal.deleted_resources for name in foreign_finalizers(resource.obj))
    staying = {*removal.kept, *removal.staying}
    return structs.replace(
        note,
        dependencies=list(
            dict.fromkeys([*note.dependencies, *(one.package for one in removal.installs[1:])])
        ),
        removed=sorted({*note.removed, *(obj.uid for obj in removal.expected_gone)} - staying),
        owners=sorted({*note.owners, *owners}),
        programs=note.programs | {name: known[name] for name in leaving & known.keys()},
        makers=note.makers | removal.makers,
        entries=note.entries | _evidence(removal),
        claims=sorted(removal.claims),
        groups=sorted(removal.groups),
        finalizers=sorted({*note.finalizers, *finalizers}),
    )


def finished(note: Note) -> Note:
    """Forget the operator's programs: what a client of the same name creates later is not the operator's."""
    return structs.replace(note, id="", backups=[], makers={}, defaults=[])
