"""What differs between two reports. An object is resolved only if the later one would have listed it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import UNSET

from olm_gc.model import kinds
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Action
from olm_gc.model.objects import Ref
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.text import sentence
from olm_gc.reports.schema import SCHEMA, Document, Entry, Problem

_COMPARED = ("verdict", "reason", "risk", "instances", "uid", "package")
_CLAUSES = {"uid": "it was recreated", "instances": "its number of instances was {}"}
_SPELLINGS = kinds.spellings(kinds.BY_NAME.values())


@dataclass
class Change:
    context: str
    entry: Entry
    # Of a changed object: the earlier value of each field that differs.
    before: dict[str, Any] = field(default_factory=dict)
    # Of an unverified one: why the later report says nothing about it.
    why: str = ""

    def to_json(self) -> dict[str, Any]:
        extra = {key: value for key, value in (("before", self.before), ("why", self.why)) if value}
        return {"context": self.context or None, **msgspec.to_builtins(self.entry), **extra}

    def __str__(self) -> str:
        if self.why:
            return sentence(self.why)
        clauses = [
            _CLAUSES.get(name, f"its {name} was {{}}").format("not known" if was is None else was)
            for name, was in self.before.items()
        ]
        package = f" Package: {self.entry.package}." if self.entry.package else ""
        return (f"{sentence('; '.join(clauses))} " if clauses else "") + self.entry.message + package


@dataclass
class Diff:
    new: list[Change] = field(default_factory=list)
    resolved: list[Change] = field(default_factory=list)
    changed: list[Change] = field(default_factory=list)
    unverified: list[Change] = field(default_factory=list)
    unchanged: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def lists(self) -> dict[str, list[Change]]:
        return {name: getattr(self, name) for name in ("new", "changed", "resolved", "unverified")}

    @property
    def totals(self) -> str:
        counts = [f"{len(changes)} {name}" for name, changes in self.lists.items()]
        return f"{', '.join(counts)}, {self.unchanged} unchanged."

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "complete": not self.problems,
            **{name: [change.to_json() for change in changes] for name, changes in self.lists.items()},
            "unchanged": self.unchanged,
            "problems": self.problems,
            "warnings": self.warnings,
        }


def compare(old: Sequence[Document], new: Sequence[Document]) -> Diff:
    diff = Diff()
    for before, after in _pairs(old, new):
        if before and after:
            _compare(before, after, diff)
        elif before:
            why = "its cluster is not in the later report"
            diff.unverified += (
                Change(before.context, entry, why=why) for entry in _standing(before).values()
            )
        elif after:
            diff.new += (Change(after.context, entry) for entry in _standing(after).values())
    for after in new:
        where = f"{after.context}: " if len(new) > 1 else ""
        diff.problems += (Problem(problem.resource, where + problem.message) for problem in after.problems)
    diff.warnings = list(dict.fromkeys(diff.warnings))
    return diff


def _uid(document: Document) -> str | None:
    return document.cluster.uid if document.cluster else None


def _pairs(
    old: Sequence[Document], new: Sequence[Document]
) -> Iterator[tuple[Document | None, Document | None]]:
    """Each cluster's two reports. A context may be renamed, or be aimed at another cluster."""

    def may_be_same(one: Document, other: Document) -> bool:
        return not (_uid(one) and _uid(other)) or _uid(one) == _uid(other)

    if len(old) == len(new) == 1:
        if not may_be_same(old[0], new[0]):
            raise InputError(
                f"the reports are of different clusters (contexts {old[0].context} and {new[0].context}, "
                "whose kube-system UIDs differ); give two reports of one cluster"
            )
        yield old[0], new[0]
        return
    left, contexts = list(old), {document.context for document in new}
    for after in new:
        named = [
            earlier for earlier in left if earlier.context == after.context and may_be_same(earlier, after)
        ]
        renamed = [
            document
            for document in left
            if _uid(document) and _uid(document) == _uid(after) and document.context not in contexts
        ]
        before = next(iter(named or renamed), None)
        left = [earlier for earlier in left if earlier is not before]
        yield before, after
    yield from ((before, None) for before in left)


def _key(entry: Entry) -> tuple[str, Ref]:
    return entry.group, entry.ref


def _standing(document: Document) -> dict[tuple[str, Ref], Entry]:
    return {_key(entry): entry for entry in document.entries if entry.action is not Action.DELETED}


def _compare(before: Document, after: Document, diff: Diff) -> None:
    context = after.context or before.context
    was, now = _standing(before), _standing(after)
    deleted = {_key(entry) for entry in after.entries if entry.action is Action.DELETED}
    for key, entry in now.items():
        if key not in was:
            diff.new.append(Change(context, entry))
        elif fields := _differences(was[key], entry):
            diff.changed.append(Change(context, entry, fields))
        else:
            diff.unchanged += 1
    for key, entry in was.items():
        if key not in now:
            why = "" if key in deleted else _left_out(entry, before, after) or _unread(entry, before, after)
            (diff.unverified if why else diff.resolved).append(Change(context, entry, why=why))
    if (after.generated_at or "~") < (before.generated_at or ""):
        diff.warnings.append("the second report is older than the first; give OLD, then NEW")
    if before.reached and after.reached and bool(before.cluster) != bool(after.cluster):
        diff.warnings.append("only one report is of a dump; check that both are of the same cluster")


def _differences(old: Entry, new: Entry) -> dict[str, Any]:
    changed = {name: getattr(old, name) for name in _COMPARED if getattr(old, name) != getattr(new, name)}
    # A count that could not be taken, as in a dump, says nothing about a change.
    if not (isinstance(old.instances, int) and isinstance(new.instances, int)):
        changed.pop("instances", None)
    return changed


def _left_out(entry: Entry, before: Document, after: Document) -> str:
    """Why the later report's scope does not cover the object."""
    scope = after.settings
    if after.command not in ("sweep", "operators", before.command) or after.to_delete is not UNSET:
        return f"the later report covers only what {after.command} looked at"
    if scope.kinds and kinds.BY_NAME.get(entry.kind) not in [
        _SPELLINGS.get(k.lower(), k) for k in scope.kinds
    ]:
        return "--kinds left it out"
    if scope.operator and entry.package not in scope.operator:
        return "--operator left it out"
    if scope.owner and scope.owner != before.settings.owner and not _owned_by(entry, scope.owner):
        return "--owner left it out"
    if entry.rule in _mark_names(before) - _mark_names(after):
        return f"--marks no longer names {entry.rule}"
    return ""


def _mark_names(document: Document) -> set[str]:
    return {str(mark.get("name")) for mark in document.settings.marks}


def _owned_by(entry: Entry, patterns: Sequence[str]) -> bool:
    try:
        return any(parse_pattern(text).matches(owner.ref) for text in patterns for owner in entry.owners)
    except ValueError:
        return False


def _unread(entry: Entry, before: Document, after: Document) -> str:
    """Why the later report could not tell whether the object is still a leftover."""
    kind = kinds.BY_NAME.get(entry.kind)
    if not after.reached:
        return "its cluster was not reached"
    if kind and any(problem.resource == kind.plural for problem in after.problems):
        return f"{kind.plural} could not be read"
    if entry.kind not in after.read and not _lost_its_crd(entry, before, after):
        return (
            f"no {entry.kind} was read" if after.cluster else f"the dump may have left out every {entry.kind}"
        )
    # A finding that cannot be checked is still listed, as unknown. These are left out instead.
    saw_less = not after.complete or any(kind not in before.not_seen for kind in after.not_seen)
    if entry.is_inventory and saw_less:
        return "something that its check needs may not have been read"
    return ""


def _lost_its_crd(entry: Entry, before: Document, after: Document) -> bool:
    """A custom resource's kind cannot be listed once its CRD is deleted, and then no instance is left."""

    def has_crd(document: Document) -> bool:
        crds = (other for other in _standing(document).values() if other.kind == kinds.CRD.name)
        return any(crd.name.partition(".")[2] == entry.group for crd in crds)

    return kinds.CRD.name in after.read and has_crd(before) and not has_crd(after)
