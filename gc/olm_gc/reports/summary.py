"""The ordering, grouping and counting that every format shares."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import UNSET, structs

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Action, Level, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import sentence, series
from olm_gc.reports import words
from olm_gc.reports.schema import Document, Entry, Fleet, Operator, Unused

NO_OPERATOR = "no known operator"
_STATES: dict[str, int] = {state: rank for rank, state in enumerate(("deleted", "failed", *Verdict))}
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
    return (
        (rank, Reason.OPERATOR_MADE, "") if entry.reason == Reason.OPERATOR_MADE else (rank, "", entry.kind)
    )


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
    chosen = document.chosen
    return [entry for entry in document.entries if entry.uid in chosen]


def fates(documents: Sequence[Document]) -> dict[str, tuple[int, int]]:
    """For a plan: how many objects of each operator go and how many stay, by the title of its group."""
    totals: dict[str, tuple[int, int]] = {}
    for document in documents:
        chosen = document.chosen
        for group in groups(document) if document.chooses and document.dry_run else ():
            go, stay = totals.get(group.title, (0, 0))
            going = sum(entry.uid in chosen for entry in group.entries)
            totals[group.title] = go + going, stay + len(group.entries) - going
    return totals


def decided(documents: Sequence[Document]) -> list[tuple[Entry, Document]]:
    """The entries that a reviewer vetoed, then those that one approved."""
    pairs = ((entry, document) for document in documents for entry in document.entries)
    return sorted(
        (pair for pair in pairs if pair[0].approved is not UNSET), key=lambda pair: not pair[0].vetoed
    )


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

    @property
    def abandoned(self) -> str:
        if not (self.operator and self.operator.abandoned):
            return ""
        command = shlex.join(["olm-gc", "uninstall", self.operator.package])
        return f"its CSV is abandoned: it runs with no Subscription; {command} finishes the job"

    def left(self, document: Document) -> str:
        """What it left. It is never called clean where something could not be seen."""
        if self.abandoned:
            return "; ".join(filter(None, (tally(self.entries), self.abandoned)))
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
        notes = [f"{label}: {series(names, 8)}." for label, names in facts.items() if names]
        # With no entries, `left` takes the place of their tally and says this.
        return [*notes, sentence(self.abandoned)] if self.abandoned and self.entries else notes


def groups(document: Document, entries: Iterable[Entry] | None = None) -> list[Group]:
    """The operator with the worst object comes first, and among equals the one that left the most."""
    operators = {operator.package: operator for operator in document.operators}
    by_title: dict[str, Group] = {}
    chosen = document.chosen
    for entry in sorted(document.entries if entries is None else entries, key=_rank):
        # Drop advice on how to delete an object when this command is already deleting it.
        if entry.action is Action.DELETED or (entry.uid in chosen and entry.action is Action.NONE):
            entry = structs.replace(entry, next_step=UNSET, commands=UNSET)
        title = entry.package or (str(entry.owners[0].ref) if entry.owners else NO_OPERATOR)
        by_title.setdefault(title, Group(title, operators.get(title), [])).entries.append(entry)

    return sorted(by_title.values(), key=_worst_first)


def _worst_first(group: Group) -> tuple[object, ...]:
    worst = min(map(severity, group.entries))[:3]
    return worst, group.title == NO_OPERATOR, -len(group.contexts), -len(group.entries), group.title


def every_operator(document: Document) -> list[Group]:
    """The groups, then the packages that left nothing."""
    left = groups(document)
    titles, wanted = {group.title for group in left}, document.settings.operator
    rest = [
        operator
        for operator in document.operators
        if operator.package not in titles and (not wanted or operator.package in wanted)
    ]
    rest.sort(
        key=lambda operator: (
            operator.state == "installed",
            not (operator.abandoned or operator.unrequired),
            operator.package,
        )
    )
    return [*left, *(Group(operator.package, operator, []) for operator in rest)]


def overview(document: Document) -> list[Group]:
    return every_operator(document) if document.command == "operators" else groups(document)


def rollup(fleet: Fleet) -> list[Group]:
    """Each operator across the clusters, the riskiest and then the most widespread first."""
    by_title: dict[str, Group] = {}
    for document in fleet.distinct:
        for group in groups(document):
            total = by_title.setdefault(group.title, Group(group.title, None, []))
            total.entries += group.entries
            total.contexts = [*total.contexts, document.context]
    return sorted(by_title.values(), key=_worst_first)


def unused(document: Document) -> list[Unused]:
    """The namespaces and OperatorGroups that only uninstalled operators used, unless they have entries."""
    listed = {entry.ref for entry in document.remains}
    by_ref = {left.ref: left for operator in document.operators for left in operator.unused}
    return [left for ref, left in by_ref.items() if ref not in listed]


def skipped(document: Document) -> dict[str, list[Ref]]:
    """What was to be deleted and was not, by the reason."""
    noted = (entry for entry in document.entries if entry.was_skipped)
    notes = [
        *((skip.note, skip.ref) for skip in document.skipped),
        *((entry.note or "", entry.ref) for entry in noted),
    ]
    return grouped((sentence(note), ref) for ref, note in {ref: note for note, ref in notes}.items())
