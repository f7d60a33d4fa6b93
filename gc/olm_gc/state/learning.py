"""What to add to the ledger, for what a cluster shows now."""

from contextlib import suppress

from msgspec.structs import replace

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.ledger import Entries, Entry, InstalledExtension, InstallingCsv, Program, Programs
from olm_gc.model.objects import Obj

# Anyone who may create a CSV can invent a package, so these keep the programs well within one ConfigMap.
_MOST_PACKAGES = 1000
_MOST_PROGRAMS = 4
_LONGEST_NAME = 64


def learn(entries: Entries, evidence: Evidence) -> Entries:
    """The entries to add or replace."""
    learned: Entries = {}
    for obj in filter(
        marks.is_managed, (obj for kind in kinds.COLLECTED for obj in evidence.partial_list(kind))
    ):
        old = entries.get(obj.uid) or Entry(obj.kind)
        if (entry := _with_bundles(_with_plans(old, obj, evidence), obj, evidence)) != old:
            learned[obj.uid] = entry
    with suppress(UncheckedError):
        for extension in evidence.partial_list(kinds.EXTENSION):
            for account in filter(
                None, (evidence.get(kinds.SERVICE_ACCOUNT, ref) for ref in extension.uses())
            ):
                seen = Entry(
                    account.kind, installations=(InstalledExtension(extension.name, extension.package or ""),)
                )
                learned[account.uid] = (learned.get(account.uid) or entries.get(account.uid) or seen).merged(
                    seen
                )
    return learned


def _with_plans(entry: Entry, obj: Obj, evidence: Evidence) -> Entry:
    try:
        listed = [listed for listed in plans.steps(evidence).get(obj.ref, ()) if listed.step.resolving]
    except UncheckedError:
        return entry
    if not listed:
        return entry
    ran = {page.installer for page in listed if page.ran}
    # A stored ledger may name an installer whose step never ran.
    never_ran = {page.installer for page in listed if page.plan.finished} - ran
    kept = tuple(
        installer for installer in entry.installers if InstallingCsv(*installer[:2]) not in never_ran
    )
    seen = tuple(installer._replace(packages=_packages(installer.name, evidence)) for installer in ran)
    return replace(entry, installers=kept).merged(
        Entry(obj.kind, seen, created=plans.was_created(obj, evidence))
    )


def _with_bundles(entry: Entry, obj: Obj, evidence: Evidence) -> Entry:
    with suppress(UncheckedError):
        if bundles.could_prove(obj) and (
            found := [shipment for shipment in bundles.unpacked(obj, evidence) if shipment.trusted]
        ):
            return entry.merged(Entry(obj.kind, shipments=tuple(found)))
    return entry


def _packages(csv: str, evidence: Evidence) -> tuple[str, ...]:
    """Not knowing them is no reason to forget the install."""
    with suppress(UncheckedError):
        return tuple(packages(evidence).recorded(csv))
    return ()


def merged_programs(known: Programs, seen: Programs) -> Programs:
    """Past the limit, the packages with the oldest traces stay, so new ones cannot push them out."""
    merged = dict(known)
    for package, program in seen.items():
        earlier = merged.get(package, Program((), program.since))
        names = (
            name for name in dict.fromkeys((*earlier.names, *program.names)) if len(name) <= _LONGEST_NAME
        )
        if len(package) <= _LONGEST_NAME:
            merged[package] = Program(tuple(names)[:_MOST_PROGRAMS], min(earlier.since, program.since))
    return dict(sorted(merged.items(), key=lambda item: (item[1].since, item[0]))[:_MOST_PACKAGES])
