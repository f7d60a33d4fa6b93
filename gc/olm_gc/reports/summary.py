"""The grouping, counting and wording that every format shares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import UNSET, structs

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Action, Level, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted, sentence, series
from olm_gc.reports import words
from olm_gc.reports.schema import Document, Entry, Fleet, Operand, Operator, Unused

OPERATOR_MADE = "operator-made"
REMOVED = "Removed by the uninstall itself"
NO_OPERATOR = "no known operator"
UNUSED = "No longer used by any operator. olm-gc never deletes these"
VERDICTS = {
    "orphan": "Its owner is gone and nothing uses it. A sweep deletes it.",
    "held": "Its owner is gone, but it is in use or protected. It is kept.",
    "suspect": "Nothing proves whose it is. It is kept unless a reviewer approves it.",
    "unknown": "Something could not be read, so it could not be checked. It is kept.",
    "remains": "OLM or the operator left it, and a sweep never deletes it. Its entry gives the next step.",
    "broken": "It points at something that is gone. It is kept unless a reviewer approves it.",
}
_STATES = {state: rank for rank, state in enumerate(("deleted", "failed", *VERDICTS))}
_LEVELS = {level: rank for rank, level in enumerate(Level)}


def _rank(entry: Entry) -> tuple[bool, int, int]:
    running = entry.verdict == Verdict.SUSPECT and entry.objects_with(Reason.PACKAGE_INSTALLED)
    return running, _STATES.get(entry.state, len(_STATES)), _LEVELS[entry.risk]


def severity(entry: Entry) -> tuple[bool, int, bool, bool]:
    """The worst sorts first: within a level what everyone can use, then what no sweep will remove."""
    return _rank(entry)[0], _LEVELS[entry.risk], not entry.grants_everyone, entry.verdict is Verdict.ORPHAN


def high_risk(documents: Sequence[Document]) -> list[tuple[Entry, Document]]:
    """The high-risk leftovers, whatever their verdict, worst first."""
    high = (
        (entry, document)
        for document in documents
        for entry in document.entries
        if entry.risk is Level.HIGH and entry.action is not Action.DELETED
    )
    return sorted(high, key=lambda pair: severity(pair[0]))


def _counted_as(entry: Entry) -> tuple[int, str, str]:
    """Its place in a tally, and its state or, for what remains, its kind."""
    rank = _STATES.get(entry.state, len(_STATES))
    if entry.state != Verdict.REMAINS:
        return rank, entry.state, ""
    return (rank, OPERATOR_MADE, "") if entry.reason == OPERATOR_MADE else (rank, "", entry.kind)


def tally(entries: Iterable[Entry]) -> str:
    """As in `3 orphans, 1 held, 2 CRDs`."""
    return ", ".join(
        words.of_kind(number, kind) if kind else words.of_state(number, state)
        for (_, state, kind), number in sorted(Counter(map(_counted_as, entries)).items())
    )


def selected(document: Document) -> list[Entry]:
    """What the command deletes, or in a dry run would delete."""
    if document.to_delete is UNSET:
        return [entry for entry in document.findings if entry.verdict is Verdict.ORPHAN and not entry.note]
    chosen = set(document.to_delete)
    return [entry for entry in document.entries if entry.uid in chosen]


def by_risk(entries: Sequence[Entry]) -> dict[Level, list[Entry]]:
    return {level: [entry for entry in entries if entry.risk is level] for level in Level}


@dataclass
class Group:
    """One operator's objects. Where the package is not known, one owner's."""

    title: str
    operator: Operator | None
    entries: list[Entry]
    # In a fleet: the clusters where it left something.
    contexts: Sequence[str] = ()

    @property
    def state(self) -> str:
        return self.operator.state if self.operator else ""

    @property
    def risk(self) -> str:
        return min((entry.risk for entry in self.entries), key=_LEVELS.__getitem__, default="")

    @property
    def label(self) -> str:
        return f"{self.title} (installed)" if self.state == "installed" else self.title

    def left(self, document: Document) -> str:
        """What it left. It is never called clean where something could not be seen."""
        nothing = "no leftovers" if document.saw_all else "none seen"
        unused = [left.ref for left in self.operator.unused] if self.operator else []
        left = tally(self.entries) or nothing + (f"; unused: {words.kinds_of(unused)}" if unused else "")
        unrequired = self.operator and self.operator.unrequired
        return f"{left}; a dependency that nothing requires" if unrequired else left

    @property
    def notes(self) -> list[str]:
        if not (operator := self.operator):
            return []
        facts = {
            "Namespaces": operator.namespaces,
            "CSVs": operator.csvs,
        }
        return [f"{label}: {series(names, 8)}." for label, names in facts.items() if names]


def groups(document: Document, entries: Iterable[Entry] | None = None) -> list[Group]:
    """The operator with the worst object comes first, and among equals the one that left the most."""
    operators = {operator.package: operator for operator in document.operators}
    found: dict[str, Group] = {}
    chosen = set(document.to_delete or ())
    for entry in sorted(document.entries if entries is None else entries, key=_rank):
        # Advice on how to get rid of an object would confuse where this very command deletes it.
        if entry.action is Action.DELETED or (entry.uid in chosen and entry.action is Action.NONE):
            entry = structs.replace(entry, next_step=UNSET, commands=UNSET)
        title = entry.package or (str(entry.owners[0].ref) if entry.owners else NO_OPERATOR)
        found.setdefault(title, Group(title, operators.get(title), [])).entries.append(entry)

    return sorted(found.values(), key=_worst_first)


def _worst_first(group: Group) -> tuple[object, ...]:
    worst = min(map(severity, group.entries))[:3]
    return worst, group.title == NO_OPERATOR, -len(group.contexts), -len(group.entries), group.title


def every_operator(document: Document) -> list[Group]:
    """The groups, then the packages that left nothing."""
    left = groups(document)
    titles, wanted = {group.title for group in left}, document.settings.operator
    rest = [e for e in document.operators if e.package not in titles and (not wanted or e.package in wanted)]
    rest.sort(key=lambda operator: (operator.state == "installed", not operator.unrequired, operator.package))
    return [*left, *(Group(operator.package, operator, []) for operator in rest)]


def overview(document: Document) -> list[Group]:
    return every_operator(document) if document.command == "operators" else groups(document)


def rollup(fleet: Fleet) -> list[Group]:
    """Each operator across the clusters, the riskiest and then the most widespread first."""
    found: dict[str, Group] = {}
    for document in fleet.clusters:
        for group in groups(document):
            total = found.setdefault(group.title, Group(group.title, None, []))
            total.entries += group.entries
            total.contexts = [*total.contexts, document.context]
    return sorted(found.values(), key=_worst_first)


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
        and (full or entry.attribution == "likely" or entry.reason == OPERATOR_MADE)
    ):
        yield Detail(f"Package ({entry.attribution})", evidence)
    if entry.risk_message and entry.risk is not Level.LOW and (full or entry.action is not Action.DELETED):
        yield Detail("Risk", f"{entry.risk_message}.")
    if entry.roles:
        yield Detail("Roles", f"deleting it also deletes the {counted(entry.roles, 'role')} made for it.")
    if entry.note:
        yield Detail("Skipped" if entry.action is Action.NONE else "Failed", f"{entry.note}.")
    if entry.next_step:
        yield Detail("Next", entry.next_step)


def action(document: Document, entry: Entry) -> str:
    """What was done to it. In a dry run of `apply` or `purge`, what would be."""
    planned = document.dry_run and entry.uid in (document.to_delete or ())
    return "to delete" if planned else entry.action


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
            return "Nothing could be proved."
        if any(document.not_seen for document in documents):
            return f"Nothing found in what {'could be seen' if documents[0].cluster else 'the dump holds'}."
        return "Nothing to delete." if documents[0].command == "apply" else "No leftovers."
    gone = sum(entry.action is Action.DELETED for entry in entries)
    entries = [entry for entry in entries if entry.action is not Action.DELETED]
    packages = {entry.package for entry in entries if entry.package}
    unowned = sum(not entry.package for entry in entries)
    whose = f" of {counted(len(packages), 'operator')}" if packages else ""
    rest = f", {unowned} of them of no known operator" if packages and unowned else ""
    done = f"{gone} deleted. " if gone else ""
    return f"{done}{counted(len(entries), 'leftover')}{whose}{rest}."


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
    if document.command == "verify" or not (document.entries or counts.deleted or counts.skipped):
        text = headline([document])
    else:
        left = [entry for entry in document.entries if entry.action is not Action.DELETED]
        text = f"{counted(counts.leftovers, 'leftover')}{': ' if left else ''}{tally(left)}."
        if counts.deleted:
            text = f"{words.deleted(counts.deleted, counts.went_along)}. {text}"
        elif _is_ahead(document) and (chosen := selected(document)):
            along = sum(entry.roles or 0 for entry in chosen)
            text += f" {len(chosen)} to delete" + (f", and {along} would go along." if along else ".")
        text += f" {counts.skipped} skipped." if counts.skipped else ""
    if not document.complete:
        text += " The report is incomplete."
    # A failed deletion may have left its object terminating.
    tried = counts.deleted or counts.failed
    if document.entries and not tried and (document.command == "sweep" or document.chooses):
        text += " Nothing was deleted."
    return text


def cluster_state(document: Document) -> tuple[str, str]:
    """For a fleet's list: whether the report is complete, and what it found."""
    found = tally(document.entries) or ("no leftovers" if document.saw_all else "none seen")
    return "complete" if document.complete else "incomplete", found if document.reached else "not reached"


def fleet_totals(fleet: Fleet) -> str:
    unreached = sum(not document.reached for document in fleet.clusters)
    partly = sum(document.reached and not document.complete for document in fleet.clusters)
    gaps = [
        f"{count} {what}" for count, what in ((unreached, "not reached"), (partly, "incomplete")) if count
    ]
    return ", ".join([counted(len(fleet.clusters), "cluster"), *gaps])


def unused(document: Document) -> list[Unused]:
    """The namespaces and OperatorGroups that only uninstalled operators used."""
    return list({left.ref: left for operator in document.operators for left in operator.unused}.values())


def appendices(document: Document) -> dict[str, list[tuple[Ref, str]]]:
    """Further lists of objects, by title, each object with a note."""
    skipped = [(skip.ref, sentence(skip.note)) for skip in document.skipped]
    lists = {
        REMOVED: [(entry.ref, entry.message) for entry in document.removed or ()],
        "Gone" if document.command == "verify" else "Skipped": skipped,
    }
    return {title: things for title, things in lists.items() if things}


def skipped(document: Document) -> dict[str, list[Ref]]:
    """What was to be deleted and was not, by the reason."""
    noted = (entry for entry in document.entries if entry.was_skipped)
    notes = [*((skip.note, skip.ref) for skip in document.skipped), *((e.note or "", e.ref) for e in noted)]
    return grouped((sentence(note), ref) for note, ref in notes)


def operands_title(document: Document) -> str:
    fates = Counter(map(fate, document.operands or ()))
    return f"Custom resources: {', '.join(f'{number} {name}' for name, number in fates.items())}."


def at_stake(document: Document) -> str:
    """What deleting the custom resources takes with it."""
    doomed = [operand for operand in document.operands or () if operand.fate == "delete"]
    owned = words.kinds_of({thing.ref: None for operand in doomed for thing in operand.owns})
    backup = "A backup holds definitions, not the data in volumes or in outside systems." if doomed else ""
    return f"They own {owned}. {backup}" if owned else backup


def fate(operand: Operand) -> str:
    return f"to {operand.fate}" if operand.action is Action.NONE else operand.action


def of_operand(operand: Operand, document: Document) -> str:
    now = datetime.fromisoformat(document.generated_at) if document.generated_at else datetime.now(UTC)
    facts = [fate(operand), f"age {words.age(operand.created_at, now)}"]
    facts += [f"owns {series(str(thing.ref) for thing in operand.owns)}"] if operand.owns else []
    facts += [f"finalizer {series(operand.finalizers)}"] if operand.finalizers else []
    return "; ".join(filter(None, [*facts, operand.note]))
