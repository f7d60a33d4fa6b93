"""What every format says of a report and of its entries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET

from olm_gc.judge.marks import KEEP
from olm_gc.model.findings import Action, Level, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted, sentence, series
from olm_gc.reports import words
from olm_gc.reports.schema import Document, Entry, Fleet, Operand
from olm_gc.reports.summary import selected, tally

REMOVED = "Removed by the uninstall itself"
UNUSED = "No longer used by any operator"
_OUTSIDE = "What the operator created in outside systems is not cleaned up."
VERDICTS = {
    "orphan": "Its owner is gone and nothing uses it. A sweep deletes it.",
    "held": "Its owner is gone, but it is in use or protected. It is kept.",
    "suspect": "Its owner cannot be proved. It is kept unless a reviewer approves it.",
    "unknown": "Something could not be read, so it could not be checked. It is kept.",
    "remains": "OLM or the operator left it, and a sweep never deletes it. Its entry gives the next step.",
    "broken": "It points at something that is gone. It is kept unless a reviewer approves it.",
}


class Detail(NamedTuple):
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


def details(entry: Entry, *, full: bool = True) -> Iterator[Detail]:
    """Why it is listed, and what to do. Unless `full`, only what a first reading needs."""
    yield Detail("" if entry.reason == Reason.OWNER_GONE else entry.reason, entry.message)
    for objection in entry.objections:
        said = objection.message.lower() in entry.message.lower()
        if not said and (full or objection.reason == Reason.PACKAGE_INSTALLED):
            yield Detail(objection.reason, sentence(objection.message))
    evidence = entry.package_evidence
    if (
        evidence
        and evidence.lower().rstrip(".") not in entry.message.lower()
        and (
            full
            or entry.attribution == "likely"
            or entry.reason == Reason.OPERATOR_MADE
            or entry.verdict is Verdict.BROKEN
        )
    ):
        yield Detail(f"Package ({entry.attribution})", evidence)
    if entry.risk_message and entry.risk is not Level.LOW and (full or entry.action is not Action.DELETED):
        yield Detail("Risk", f"{entry.risk_message}.")
    if entry.roles:
        yield Detail("Roles", f"deleting it also deletes the {counted(entry.roles, 'role')} made for it.")
    yield from _effects(entry)
    if entry.note:
        yield Detail("Skipped" if entry.action is Action.NONE else "Failed", f"{entry.note}.")
    if entry.approved is not UNSET:
        yield Detail("Vetoed" if entry.vetoed else "Approved", entry.comment or "by the plan's reviewer.")
    if entry.next_step and not entry.vetoed:
        yield Detail("Next", entry.next_step)


def _effects(entry: Entry) -> Iterator[Detail]:
    if entry.goes_with:
        yield Detail("Deleted with", f"{entry.goes_with.ref}.")
    if entry.takes:
        yield Detail("Also deletes", f"{series(str(other.ref) for other in entry.takes)}.")
    if entry.removes_finalizers:
        yield Detail("Finalizers removed", f"{series(entry.removes_finalizers)}. {_OUTSIDE}")
    if entry.unlabels:
        yield Detail("Label removed from", f"{series(str(other.ref) for other in entry.unlabels)}.")


def of_steps(documents: Sequence[Document]) -> Iterator[str]:
    """What to know before resources, operands or namespaces are deleted."""
    chosen = [entry for document in documents if _is_ahead(document) for entry in selected(document)]
    steps = [entry.ref for entry in chosen if entry.is_step and not entry.goes_with]
    along = [other.ref for entry in chosen for other in entry.takes or ()]
    if steps:
        more = f", and with them {words.kinds_of(along, 3)}" if along else ""
        yield f"Deletes {words.kinds_of(steps, 3)}{more}."
    if held := [ref for ref in (*steps, *along) if ref.kind in ("PersistentVolumeClaim", "Secret")]:
        yield f"The data of {words.kinds_of(held)} is kept for an undo, until purge --data delete."
    if names := sorted({name for entry in chosen for name in entry.removes_finalizers or ()}):
        yield f"Removes the finalizer {series(names, 2)}. {_OUTSIDE}"
    if unlabelled := {other.ref for entry in chosen for other in entry.unlabels or ()}:
        yield f"Removes an uninstalled package's label from {words.kinds_of(unlabelled, 3)}."


def action(document: Document, entry: Entry) -> str:
    """What was done to it. In a dry run of `apply` or `purge`, what would be."""
    lists = (document.to_delete, document.data_to_delete)
    planned = document.dry_run and any(entry.uid in (uids or ()) for uids in lists)
    return "to delete" if planned else "vetoed" if entry.vetoed else entry.action


def subject(document: Document) -> str:
    if cluster := document.cluster:
        return f"Context {cluster.context}" + (f", server {cluster.server}" if cluster.server else "")
    return f"Dump {series(document.files, 3)}".rstrip()


def facts(document: Document) -> dict[str, str]:
    """Who made the report, when, and what it leaves out."""
    scope = document.settings
    known = {
        "Generated": document.generated_at,
        "User": document.user,
        "Version": document.version,
        "Command": document.command + (", read only" if document.dry_run else ""),
        "Plan digest": document.digest and f"sha256:{document.digest}",
        "Grace": scope.grace,
        "Only kinds": ", ".join(scope.kinds),
        "Only owners": ", ".join(scope.owner),
        "Only operators": ", ".join(scope.operator),
        "Excluded": ", ".join(scope.exclude),
        "Not seen": "; ".join(kind.cause for kind in document.not_seen),
        "Backups": ", ".join(document.backups),
    }
    return {label: text for label, text in known.items() if text}


def headline(documents: Sequence[Document]) -> str:
    entries = [entry for document in documents for entry in document.entries]
    if documents[0].command == "verify":
        previewed = counted(len(entries) + len(documents[0].skipped), "previewed object")
        return f"{len(entries)} of {previewed} found."
    if preview := documents[0].preview:
        return _of_uninstall(documents[0], preview.package)
    if not entries:
        if not all(document.complete for document in documents):
            return "Nothing was found, but not everything could be checked."
        if any(document.not_seen for document in documents):
            return f"Nothing found in what {'could be seen' if documents[0].cluster else 'the dump holds'}."
        abandoned = sum(operator.abandoned for document in documents for operator in document.operators)
        if abandoned and documents[0].command == "operators":
            return f"{counted(abandoned, 'operator')} with an abandoned CSV."
        return "Nothing to delete." if documents[0].command == "apply" else "No leftovers."
    gone = sum(document.totals.deleted for document in documents)
    listed, entries = len(entries), [entry for document in documents for entry in document.leftovers]
    made = listed - gone - len(entries)
    packages = {entry.package for entry in entries if entry.package}
    unowned = sum(not entry.package for entry in entries)
    whose = f" of {counted(len(packages), 'operator')}" if packages else ""
    rest = f", {unowned} of them of no known operator" if packages and unowned else ""
    besides = f" The installed operator also made {counted(made, 'object')} itself." if made else ""
    done = f"{gone} deleted. " if gone else ""
    return f"{done}{counted(len(entries), 'leftover')}{whose}{rest}.{besides}"


def _of_uninstall(document: Document, package: str) -> str:
    staying = [entry for entry in document.entries if entry.action is not Action.DELETED]
    left = counted(len(staying) - (len(selected(document)) if _is_ahead(document) else 0), "object")
    left += "" if document.saw_all else " that could be seen"
    if document.command == "preview":
        return f"Without a purge, removing {package} would leave {left}."
    return f"Uninstalling {package} {'would leave' if _is_ahead(document) else 'left'} {left}."


def _is_ahead(document: Document) -> bool:
    """Whether it is a plan that deletes, of which nothing has been tried."""
    return document.chooses and not (document.totals.deleted or document.totals.failed)


def totals(document: Document) -> str:
    counts = document.totals
    if document.command == "uninstall" and _is_ahead(document) and document.uninstalled:
        doomed = sum(operand.fate == "delete" for operand in document.operands or ())
        installs = sum(entry.reason == Reason.UNINSTALLED for entry in document.removed or ())
        parts = {"custom resource": doomed, "OLM object": installs, "leftover": len(selected(document))}
        text = f"To delete: {series(counted(number, noun) for noun, number in parts.items() if number)}."
    elif document.command == "verify" or not (document.entries or counts.deleted or counts.skipped):
        text = headline([document])
    else:
        left = document.leftovers
        text = f"{counted(counts.leftovers, 'leftover')}{': ' if left else ''}{tally(left)}."
        if counts.deleted:
            text = f"{words.deleted(counts.deleted, counts.went_along)}. {text}"
        elif _is_ahead(document) and (chosen := selected(document)):
            along = sum(entry.roles or 0 for entry in chosen)
            text += f" {len(chosen)} to delete."
            text += f" Kubernetes then deletes their {counted(along, 'dependent')}." if along else ""
        text += _decisions(document)
        text += f" {counts.skipped} skipped." if counts.skipped else ""
        if counts.deleted and (high := sum(entry.risk == "high" for entry in left)):
            text += f" {high} of high risk {'stays' if high == 1 else 'stay'}."
    if document.labelled:
        text += f" Added the label {KEEP} to {counted(len(document.labelled), 'vetoed object')}."
    if not document.complete:
        text += " The report is incomplete."
    # A failed deletion may have left its object terminating.
    tried = counts.deleted or counts.failed
    if (
        (document.entries or document.uninstalled)
        and not tried
        and (document.command == "sweep" or document.chooses)
    ):
        text += " Nothing was deleted."
    return text


def _decisions(document: Document) -> str:
    """A saved plan does not say which role a binding needs, so its count is an upper limit after a veto."""
    vetoed = len({entry.uid for entry in document.entries if entry.vetoed})
    approved = len({entry.uid for entry in selected(document) if entry.approved})
    parts = [f"{number} {word}" for number, word in ((vetoed, "vetoed"), (approved, "approved")) if number]
    if not (parts and document.dry_run):
        return ""
    return f" {', '.join(parts)}." + (" apply also keeps what a vetoed object needs." if vetoed else "")


def cluster_state(document: Document) -> tuple[str, str]:
    """For a fleet's list: whether the report is complete, and what it found."""
    none = "failed" if document.error else "no leftovers" if document.saw_all else "none seen"
    left = tally(document.entries) or none
    return "complete" if document.complete else "incomplete", left if document.reached else "not reached"


def fleet_totals(fleet: Fleet) -> str:
    clusters = fleet.distinct
    unreached = sum(not document.reached for document in clusters)
    partly = sum(document.reached and not document.complete for document in clusters)
    gaps = [
        f"{count} {what}" for count, what in ((unreached, "not reached"), (partly, "incomplete")) if count
    ]
    contexts = f" in {len(fleet.clusters)} contexts" if len(fleet.clusters) > len(clusters) else ""
    return ", ".join([counted(len(clusters), "cluster") + contexts, *gaps])


def appendices(document: Document) -> dict[str, list[tuple[Ref, str]]]:
    """Further lists of objects, by title, each object with a note."""
    skipped = [(skip.ref, sentence(skip.note)) for skip in document.skipped]
    lists = {
        REMOVED: [(entry.ref, entry.message) for entry in document.removed or ()],
        "Gone" if document.command == "verify" else "Skipped": skipped,
    }
    return {title: things for title, things in lists.items() if things}


def operands_title(document: Document) -> str:
    fates = Counter(map(fate, document.operands or ()))
    return f"Custom resources: {', '.join(f'{number} {name}' for name, number in fates.items())}."


def at_stake(document: Document) -> str:
    """What deleting the custom resources takes with it."""
    doomed = [operand for operand in document.operands or () if operand.fate == "delete"]
    backed_up = {operand.ref for operand in doomed}
    things = (thing.ref for operand in doomed for thing in operand.owns)
    owned = words.kinds_of({ref: None for ref in things if ref not in backed_up})
    backup = "A backup holds definitions, not the data in volumes or in outside systems." if doomed else ""
    return f"They own {owned}, which no backup holds. {backup}" if owned else backup


def fate(operand: Operand) -> str:
    return f"to {operand.fate}" if operand.action is Action.NONE else operand.action


def of_operand(operand: Operand, document: Document) -> str:
    facts = [fate(operand), f"age {words.age(operand.created_at, document.moment)}"]
    facts += [f"owns {series(str(thing.ref) for thing in operand.owns)}"] if operand.owns else []
    facts += [f"finalizer {series(operand.finalizers)}"] if operand.finalizers else []
    return "; ".join(filter(None, [*facts, operand.note]))
