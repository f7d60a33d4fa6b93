"""The grouping, counting and wording that every format shares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import UNSET, structs

from olm_gc.model.findings import Action, Level, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted, sentence, series
from olm_gc.reports.schema import Document, Entry, Fleet, Operator, Unused

NO_OPERATOR = "no known operator"
UNUSED = "No longer used by any operator. olm-gc never deletes these"
VERDICTS = {
    "orphan": "Its owner is gone and nothing uses it. A sweep deletes it.",
    "held": "Its owner is gone, but it is in use or protected. It is kept.",
    "suspect": "Nothing proves whose it is. It is kept unless a reviewer approves it.",
    "unknown": "Something could not be read, so it could not be checked. It is kept.",
    "remains": "OLM left it, and a sweep never deletes it. Its entry gives the next step.",
    "broken": "It points at something that is gone. It is kept unless a reviewer approves it.",
}
_STATES = {state: rank for rank, state in enumerate(("deleted", "failed", *VERDICTS))}
_LEVELS = {level: rank for rank, level in enumerate(Level)}


def _rank(entry: Entry) -> tuple[bool, int, int]:
    running = entry.verdict == Verdict.SUSPECT and entry.objects_with(Reason.PACKAGE_INSTALLED)
    return running, _STATES.get(entry.state, len(_STATES)), _LEVELS[entry.risk]


def _count(number: int, state: str) -> str:
    return counted(number, state) if state == Verdict.ORPHAN else f"{number} {state}"


def tally(entries: Iterable[Entry]) -> str:
    """As in `3 orphans, 1 held`."""
    counts = Counter(each.state for each in entries)
    states = sorted(counts, key=lambda state: _STATES.get(state, len(_STATES)))
    return ", ".join(_count(counts[state], state) for state in states)


def selected(document: Document) -> list[Entry]:
    """What the command deletes, or in a dry run would delete."""
    if document.to_delete is UNSET:
        return [entry for entry in document.findings if entry.verdict is Verdict.ORPHAN and not entry.note]
    chosen = set(document.to_delete)
    return [entry for entry in document.entries if entry.uid in chosen]


def by_risk(entries: Sequence[Entry]) -> dict[Level, list[Entry]]:
    return {level: [each for each in entries if each.risk is level] for level in Level}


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
        return min((each.risk for each in self.entries), key=_LEVELS.__getitem__, default="")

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
    """Operators with orphans come first, and within that the riskiest. Running operators come last."""
    operators = {each.package: each for each in document.operators}
    found: dict[str, Group] = {}
    chosen = set(document.to_delete or ())
    for entry in sorted(document.entries if entries is None else entries, key=_rank):
        # Advice on how to get rid of an object would confuse where this very command deletes it.
        if entry.action is Action.DELETED or (entry.uid in chosen and entry.action is Action.NONE):
            entry = structs.replace(entry, next_step=UNSET, commands=UNSET)
        title = entry.package or (str(entry.owners[0].ref) if entry.owners else NO_OPERATOR)
        found.setdefault(title, Group(title, operators.get(title), [])).entries.append(entry)

    def order(group: Group) -> tuple[bool, bool, bool, int, str]:
        no_orphans = all(each.verdict != Verdict.ORPHAN for each in group.entries)
        worst = _LEVELS[Level(group.risk)]
        return no_orphans, group.state == "installed", group.title == NO_OPERATOR, worst, group.title

    return sorted(found.values(), key=order)


def every_operator(document: Document) -> list[Group]:
    """The groups, then the packages that left nothing."""
    left = groups(document)
    titles, wanted = {group.title for group in left}, document.settings.operator
    rest = [e for e in document.operators if e.package not in titles and (not wanted or e.package in wanted)]
    rest.sort(key=lambda each: (each.state == "installed", each.package))
    return [*left, *(Group(each.package, each, []) for each in rest)]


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
    return sorted(found.values(), key=lambda g: (_LEVELS[Level(g.risk)], -len(g.contexts), g.title))


class Detail(NamedTuple):
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


def details(entry: Entry, *, full: bool = True) -> Iterator[Detail]:
    """Why it is listed, and what to do. Unless `full`, only what a first reading needs."""
    yield Detail("" if entry.reason == Reason.OWNER_GONE else entry.reason, entry.message)
    for each in entry.objections:
        said = each.message.lower() in entry.message.lower()
        if not said and (full or each.reason == Reason.PACKAGE_INSTALLED):
            yield Detail(each.reason, sentence(each.message))
    evidence = entry.package_evidence
    if (
        evidence
        and evidence.lower().rstrip(".") not in entry.message.lower()
        and (full or entry.attribution == "likely")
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
    return f"Dump {', '.join(document.files)}".rstrip()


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
        "Backups": ", ".join(document.backups),
    }
    return {label: text for label, text in known.items() if text}


def headline(documents: Sequence[Document]) -> str:
    entries = [entry for document in documents for entry in document.entries]
    if documents[0].command == "verify":
        previewed = counted(len(entries) + len(documents[0].skipped), "previewed object")
        return f"{len(entries)} of {previewed} found."
    if preview := documents[0].preview:
        return f"Uninstalling {preview.package} would leave {counted(len(entries), 'object')}."
    if not entries:
        if not all(document.complete for document in documents):
            return "Nothing could be proved."
        if any(document.not_seen for document in documents):
            return f"Nothing found in what {'could be seen' if documents[0].cluster else 'the dump holds'}."
        return "Nothing to delete." if documents[0].command == "apply" else "No leftovers."
    packages = {each.package for each in entries if each.package}
    unowned = sum(not each.package for each in entries)
    whose = f" of {counted(len(packages), 'operator')}" if packages else ""
    rest = f", and {unowned} of no known operator" if packages and unowned else ""
    return f"{counted(len(entries) - (unowned if packages else 0), 'leftover')}{whose}{rest}."


def totals(document: Document) -> str:
    counts = Counter(each.state for each in document.entries) + Counter(skipped=len(document.skipped))
    always = ("orphan", "held", "suspect", "unknown")
    parts = [
        _count(counts[state], state) for state in (*_STATES, "skipped") if counts[state] or state in always
    ]
    text = f"{', '.join(parts)}." if counts and document.command != "verify" else headline([document])
    if not document.complete:
        text += " The report is incomplete."
    # A failed deletion may have left its object terminating.
    tried = counts["deleted"] or counts["failed"]
    if document.entries and not tried and document.command in ("sweep", "apply", "purge"):
        text += " Nothing was deleted."
    return text


def cluster_state(document: Document) -> tuple[str, str]:
    """For a fleet's list: whether the report is complete, and what it found."""
    found = tally(document.entries) or ("no leftovers" if document.complete else "nothing proved")
    return "complete" if document.complete else "incomplete", found if document.reached else "not reached"


def fleet_totals(fleet: Fleet) -> str:
    unreached = sum(not each.reached for each in fleet.clusters)
    partly = sum(each.reached and not each.complete for each in fleet.clusters)
    gaps = [
        f"{count} {what}" for count, what in ((unreached, "not reached"), (partly, "incomplete")) if count
    ]
    return ", ".join([counted(len(fleet.clusters), "cluster"), *gaps])


def unused(document: Document) -> list[Unused]:
    """The namespaces and OperatorGroups that only uninstalled operators used."""
    return list({each.ref: each for operator in document.operators for each in operator.unused}.values())


def appendices(document: Document) -> dict[str, list[tuple[Ref, str]]]:
    """Further lists of objects, by title, each object with a note."""
    skipped = [(each.ref, sentence(each.note)) for each in document.skipped]
    lists = {
        "Removed by the uninstall itself": [(each.ref, each.message) for each in document.removed or ()],
        "Gone" if document.command == "verify" else "Skipped": skipped,
    }
    return {title: things for title, things in lists.items() if things}
