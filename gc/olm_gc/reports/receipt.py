"""A history as people and scripts read it: totals, runs, objects by package, and how to undo it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from olm_gc import __version__
from olm_gc.backup.configmap_parts import PREFIX
from olm_gc.backup.history import Outcome, Record
from olm_gc.backup.period import Period
from olm_gc.backup.timeline import History
from olm_gc.judge.marks import KEEP
from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Level
from olm_gc.model.patterns import Pattern
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, sentence, series
from olm_gc.reports import lines, words
from olm_gc.reports.schema import SCHEMA
from olm_gc.reports.words import stamp

_APPROVALS = {
    "automatic": "automatic, after grace",
    "yes": "--yes",
    "prompt": "confirmed at the prompt",
    "review": "interactive review",
}
_DOUBTS = {
    Outcome.TERMINATING: "The DELETE was accepted, but a finalizer kept the object at the time.",
    Outcome.UNCONFIRMED: "olm-gc was about to delete it, and recorded no answer.",
}
_RISK_RANK: dict[str | None, int] = {level: rank for rank, level in enumerate(Level)}


class Totals(msgspec.Struct, rename="camel"):
    """`reports/words.py` defines the first two. Each record counts once."""

    deleted: int = 0
    went_along: int = 0
    terminating: int = 0
    unconfirmed: int = 0
    restored: int = 0
    stayed: int = 0
    # Namespaces and OperatorGroups, which are no leftovers.
    unused: int = 0
    # What went during an uninstall, although its plan did not say so.
    unplanned: int = 0

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Totals":
        return cls(**Counter(map(_counted_as, filter(_counts, records))))

    def __str__(self) -> str:
        others = ("unplanned", "terminating", "unconfirmed", "restored", "stayed", "unused")
        parts = [f"{number} {word}" for word in others if (number := getattr(self, word))]
        if self.deleted or self.went_along or not parts:
            parts.insert(0, words.deleted(self.deleted, self.went_along))
        return ", ".join(parts)


def _counts(record: Record) -> bool:
    """A dependent counts as deleted only once its owner's deletion is confirmed."""
    return not (record.is_deletion and record.went_along) or record.outcome is Outcome.DELETED


def _counted_as(record: Record) -> str:
    if record.outcome is Outcome.STAYED and record.reason == "unused":
        return "unused"
    if record.unplanned:
        return "unplanned"
    return "went_along" if record.is_deletion and record.went_along else record.outcome.value


def _plan_of(record: Record) -> str:
    return f"plan {record.plan}" + (f", digest sha256:{record.plan_digest}" if record.plan_digest else "")


class Run(NamedTuple):
    """One run of a command, or all that the worker did as one user."""

    records: list[Record]

    @property
    def first(self) -> Record:
        return self.records[0]

    @property
    def when(self) -> str:
        start, end = stamp(self.first.at), stamp(self.records[-1].at)
        return f"{start} to {end}" if self.first.command == "worker" and start != end else start

    @property
    def user(self) -> str:
        return self.first.user or "an unknown user"

    @property
    def approval(self) -> str:
        first = self.first
        return _plan_of(first) if first.plan else _APPROVALS.get(first.approval or "", "not recorded")

    @property
    def totals(self) -> Totals:
        return Totals.of(self.records)


class Row(NamedTuple):
    record: Record
    # What Kubernetes deleted with it.
    along: Sequence[Record] = ()
    restored: Record | None = None

    @property
    def state(self) -> str:
        record = self.record
        if record.outcome is Outcome.STAYED:
            return "vetoed" if record.vetoed else record.verdict or record.reason or record.outcome
        if record.unplanned:
            return "unplanned"
        return "went along" if record.outcome is Outcome.DELETED and record.went_along else record.outcome

    def details(self) -> Iterator[tuple[str, str]]:
        """Each sentence, with its label."""
        record = self.record
        if record.vetoed:
            yield "Vetoed", f"in {_plan_of(record)}, and labelled {KEEP}."
            yield from [("Comment", record.comment)] if record.comment else ()
        if record.unplanned:
            yield (
                "",
                "It was deleted during the uninstall, although it was not in the plan. It has no backup.",
            )
            yield from [("", record.message)] if record.message else ()
        elif owner := record.deleted_with:
            verb = "went" if record.outcome is Outcome.DELETED else "goes"
            yield "", f"It {verb} with {owner.kind} {owner.name}."
            yield from [("Note", record.note)] if record.note else ()
        elif record.is_deletion and record.went_along:
            yield "", "Kubernetes deletes it with its CRD."
        else:
            said = {"": record.message, "Note": record.note}
            said[f"Package {record.package} ({record.attribution})"] = record.package_evidence
            if record.risk_message and record.risk != Level.LOW:
                said[f"{record.risk} risk".capitalize()] = sentence(record.risk_message.removesuffix("."))
            yield from ((label, text) for label, text in said.items() if text)
            yield from (("Overruled", objection) for objection in record.overruled)
        if doubt := _DOUBTS.get(record.outcome):
            yield "", doubt
        if self.restored:
            yield "Restored", f"{stamp(self.restored.at)}, by {self.restored.user or 'an unknown user'}."

    @property
    def when(self) -> str:
        record = self.record
        by = f" by {record.user}" if record.user else ""
        return f"{stamp(record.at)}, {record.command}{by}"

    @property
    def went_along(self) -> str:
        return words.kinds_of(record.ref for record in self.along)


class Group(NamedTuple):
    package: str
    rows: list[Row]

    @property
    def totals(self) -> Totals:
        return Totals.of([record for row in self.rows for record in (row.record, *row.along)])


def _by_package(rows: Sequence[Row]) -> list[Group]:
    """Worst first, and what has no package last."""
    ranked = sorted(rows, key=lambda row: (_RISK_RANK.get(row.record.risk, len(Level)), row.record.ref))
    groups = grouped((row.record.package or "", row) for row in ranked)
    return [
        Group(package or "No known package", groups[package])
        for package in sorted(groups, key=lambda p: not p)
    ]


def subject_of(settings: Settings, pattern: Pattern | None, period: Period) -> str:
    scope = [pattern.text] if pattern else []
    scope += [f"package {series(settings.operator)}"] if settings.operator else []
    scope += (f"{word} {stamp(at)}" for word, at in (("since", period.start), ("until", period.end)) if at)
    return ", ".join(scope) or "everything on record"


@dataclass
class Receipt:
    history: History

    UNDO_LIMITS = (
        "Run it with an admin's credentials, on the machine that has these backups. It shows its plan and "
        "asks first. A backup holds definitions, not the data in volumes or in outside systems."
    )

    @property
    def records(self) -> list[Record]:
        return [*self.history.deletions, *self.history.restores, *self.history.stayed]

    @property
    def totals(self) -> Totals:
        return Totals.of(self.records)

    @property
    def packages(self) -> list[str]:
        return list(dict.fromkeys(group.package for group in (*self.went, *self.stayed)))

    @property
    def flags(self) -> list[tuple[str, str]]:
        """What a reader must not miss, each with its label."""
        history = self.history
        deleted_again = {record.uid for record in history.deletions if record.confirmed}
        # A restore may not have judged the risk, which the deletion did.
        restored = (
            _first_high(record, history.all_deletions.get(record.restored_from or ""))
            for record in history.restores
            if record.uid not in deleted_again
        )
        high = {"it stayed": map(_first_high, history.stayed), "it was restored": restored}
        unplanned = [str(record.ref) for record in history.deletions if record.unplanned]
        return [
            *(
                [("Deleted outside the plan, with no backup", f"{series(unplanned, 10)}.")]
                if unplanned
                else []
            ),
            *(
                (f"High risk, and {fate}", f"{record.ref}: {record.risk_message}.")
                for fate, records in high.items()
                for record in filter(None, records)
            ),
        ]

    @property
    def about_stayed(self) -> str:
        """The worker records only its deletions, so an empty list proves nothing."""
        listed = "What the commands listed and left, with the reason at the time."
        now = "olm-gc operators shows what is left now."
        return f"{listed if self.history.stayed else 'Nothing is on record.'} {now}"

    @property
    def facts(self) -> dict[str, str]:
        """Without the cluster, the records say which it was."""
        history, records = self.history, (*self.history.deletions, *self.history.restores)
        facts = {
            label: getattr(history, name) or series(sorted({getattr(r, name) or "" for r in records} - {""}))
            for label, name in (("Context", "context"), ("Server", "server"), ("Cluster UID", "cluster"))
        }
        facts |= {"Written": stamp(datetime.now(UTC)), "olm-gc": __version__}
        return {label: text for label, text in facts.items() if text}

    @property
    def runs(self) -> list[Run]:
        records = sorted((*self.history.deletions, *self.history.restores), key=lambda record: record.at)
        return list(map(Run, grouped((_run_of(record), record) for record in records).values()))

    @cached_property
    def _restored(self) -> dict[str | None, Record]:
        return {record.restored_from: record for record in self.history.restores}

    def rows(self, records: Sequence[Record]) -> list[Row]:
        """One row for each record. A dependent is folded into its owner's row, if there is one."""
        by_uid = {record.uid: record for record in records}
        owned = [(_last_owner(record, by_uid), record) for record in records]
        along = grouped((owner.uid, record) for owner, record in owned if owner is not record)
        return [
            Row(record, along.get(record.uid, ()), self._restored.get(record.uid))
            for owner, record in owned
            if owner is record
        ]

    @cached_property
    def went(self) -> list[Group]:
        return _by_package(self.rows(self.history.deletions))

    @cached_property
    def stayed(self) -> list[Group]:
        return _by_package(self.rows(self.history.stayed))

    @property
    def restored(self) -> list[Group]:
        return _by_package(self.rows(self.history.restores))

    @cached_property
    def _backups(self) -> dict[str, bool]:
        """Those of what is not restored yet, oldest first, and whether each still exists."""
        names = (r.backup for r in self.history.deletions if r.backup and r.uid not in self._restored)
        return {name: name.startswith(PREFIX) or Path(name).exists() for name in dict.fromkeys(names)}

    @property
    def last_restorable(self) -> Row | None:
        rows = reversed(self.rows(self.history.deletions))
        return next(
            (row for row in rows if self._backups.get(row.record.backup or "") and not row.restored), None
        )

    @property
    def lost_backups(self) -> str:
        lost = [name for name, exists in self._backups.items() if not exists]
        return f"{counted(len(lost), 'backup')} can no longer be restored: {series(lost, 3)}." if lost else ""

    @property
    def undo(self) -> list[str]:
        """The arguments of the command that restores all of it, or none."""
        history = self.history
        if not (backups := [name for name, exists in self._backups.items() if exists]):
            return []
        narrowing = [f"--operator={package}" for package in history.settings.operator]
        narrowing += [f"--only={history.pattern.text}"] if history.pattern else []
        # A receipt is read on other days and machines, where another context may be the current one.
        aimed = history.settings.model_copy(update={"context": (history.context,)} if history.context else {})
        return lines.arguments(aimed, "restore", *backups, *narrowing, judging=False)

    @property
    def undo_lines(self) -> list[str]:
        return (
            [line.removeprefix("  ") for line in lines.shell_line(self.undo).split("\n")] if self.undo else []
        )

    def data(self) -> dict[str, Any]:
        history = self.history
        return {
            "schema": SCHEMA,
            "complete": not history.problems,
            "totals": msgspec.to_builtins(self.totals),
            "deletions": list(map(as_data, history.deletions)),
            "restores": list(map(as_data, history.restores)),
            "stayed": list(map(as_data, history.stayed)),
            "undo": self.undo or None,
            "problems": [{"resource": gap.resource, "message": gap.message} for gap in history.problems],
            "warnings": history.warnings,
        }


def distinct(receipts: Sequence[Receipt]) -> list[Receipt]:
    """The fullest receipt of each cluster. `oc project` adds a context for each namespace."""
    by_cluster = grouped(
        ((receipt.history.server, receipt.history.cluster) if receipt.history.cluster else number, receipt)
        for number, receipt in enumerate(receipts)
    )
    return [
        max(same, key=lambda receipt: (not receipt.history.problems, len(receipt.records)))
        for same in by_cluster.values()
    ]


def distinct_records(receipts: Sequence[Receipt]) -> list[tuple[Record, Receipt]]:
    """Each once, also where one cluster is reached through two addresses."""
    pairs = ((record, receipt) for receipt in reversed(receipts) for record in receipt.records)
    return list({(r.uid, r.ref, r.outcome, r.at): (r, receipt) for r, receipt in pairs}.values())


def fleet_totals(receipts: Sequence[Receipt]) -> Totals:
    return Totals.of([record for record, _ in distinct_records(receipts)])


def _first_high(*records: Record | None) -> Record | None:
    return next((record for record in records if record and record.risk == Level.HIGH), None)


def _last_owner(record: Record, by_uid: dict[str, Record]) -> Record:
    """The end of its chain of owners among these records. One in a cycle of owners is its own."""
    owner, chain = record, {record.uid}
    while not owner.unplanned and owner.deleted_with and owner.deleted_with.uid in by_uid:
        owner = by_uid[owner.deleted_with.uid or ""]
        if owner.uid in chain:
            return record
        chain.add(owner.uid)
    return owner


def _run_of(record: Record) -> tuple[str | None, ...]:
    """A stored record may have no `run`. Its backup then stands for it."""
    return record.command, record.user, None if record.command == "worker" else record.run or record.backup


def as_data(record: Record) -> dict[str, Any]:
    """Every field, also those that are not stored because they are empty."""
    fields = {field.encode_name: getattr(record, field.name) for field in msgspec.structs.fields(record)}
    del fields["size"]
    owner = record.deleted_with
    return fields | {
        "at": stamp(record.at),
        "outcome": str(record.outcome),
        "overruled": list(record.overruled),
        "deletedWith": owner and {"kind": owner.kind, "name": owner.name},
    }
