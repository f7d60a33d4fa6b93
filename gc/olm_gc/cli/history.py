"""`history`: what olm-gc has deleted."""

from collections.abc import Iterator
from datetime import UTC
from itertools import groupby
from typing import Any

import click
import msgspec

from olm_gc.backup.history import Record
from olm_gc.backup.timeline import History, read_history
from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.model.errors import Exit, InputError
from olm_gc.model.patterns import Pattern, parse_pattern
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, printable
from olm_gc.reports import lines
from olm_gc.reports.schema import SCHEMA

_APPROVALS = {
    "automatic": "automatic, after grace",
    "yes": "--yes",
    "prompt": "confirmed at the prompt",
    "review": "interactive review",
}
_NOTES = {
    "terminating": "The DELETE was accepted, but a finalizer kept the object at the time.",
    "unconfirmed": "olm-gc was about to delete it, and recorded no answer.",
}


@click.command(
    "history",
    epilog=examples(
        "olm-gc history --since 7d",
        "olm-gc history sa/ops/builder",
        "olm-gc history 'clusterrole/widget-*' -o json",
    ),
)
@click.argument("target", metavar="[KIND/[NAMESPACE/]NAME]", required=False)
@options("since", "backup_dir", "output", hidden=JUDGING)
def command(target: str | None, **_: object) -> Exit:
    """Show what olm-gc deleted, when, why and as whom.

    It covers the worker, and the sweeps whose backups are in --backup-dir. Each object comes with who
    deleted it, the approval, and the backup that restores it. A name may hold * for any text.
    """
    settings = one_cluster(load())
    try:
        pattern = None if target is None else parse_pattern(target)
    except ValueError as error:
        raise InputError(str(error)) from None
    return terminal.run(lambda: _show(settings, pattern))


async def _show(settings: Settings, pattern: Pattern | None) -> Exit:

    with terminal.progress("Reading the history"):
        found = await read_history(settings, pattern)
    data = {
        "schema": SCHEMA,
        "complete": not found.problems,
        "deletions": list(map(_to_json, found.records)),
        "problems": [problem._asdict() for problem in found.problems],
        "warnings": found.warnings,
    }
    terminal.answer(settings.output, data, _table(settings, found))
    return Exit.INCOMPLETE if found.problems else Exit.COMPLETE


def _time(record: Record) -> str:
    return f"{record.at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _to_json(record: Record) -> dict[str, Any]:
    """Every field, also those that are not stored because they are empty."""
    fields = {each.encode_name: getattr(record, each.name) for each in msgspec.structs.fields(record)}
    del fields["size"]
    owner = record.deleted_with
    return fields | {
        "at": _time(record),
        "outcome": str(record.outcome),
        "overruled": list(record.overruled),
        "deletedWith": owner and {"kind": owner.kind, "name": owner.name},
    }


def _occasion(record: Record) -> tuple[str | None, ...]:
    approval = f"plan {record.plan}" if record.plan else _APPROVALS.get(record.approval or "")
    return record.command, record.user, approval, record.context, record.backup


def _table(settings: Settings, found: History) -> Iterator[str]:
    for (command, user, approval, context, backup), records in groupby(found.records, _occasion):
        where = f" in context {context}" if context else ""
        by = (
            f"{command} by {user or 'an unknown user'}{where}"
            if command
            else "an earlier release, which kept no history"
        )
        yield from lines.heading(f"From {by}")
        yield from lines.wrapped(f"Approval: {approval or 'not recorded'}", "  ")
        # Not wrapped, so that it can be copied.
        yield f"  Backup: {printable(backup or '')}"
        for each in records:
            colour = "green" if each.confirmed else "yellow"
            yield from lines.tagged(each.outcome, colour, f"{_time(each)} {each.ref}")
            why = each.reason and f"{each.reason}: {each.message}"
            if owner := each.deleted_with:
                why = f"Kubernetes deletes it with {owner.kind} {owner.name}."
            for text in filter(
                None, (why, *(f"Overruled {o}" for o in each.overruled), _NOTES.get(each.outcome))
            ):
                yield from lines.wrapped(text, " " * 6)
        yield ""
    yield from lines.gaps(found.problems, found.warnings)
    unconfirmed = sum(not each.confirmed for each in found.records)
    doubt = f", and {unconfirmed} more unconfirmed" if unconfirmed else ""
    yield from lines.heading(f"{counted(len(found.records) - unconfirmed, 'deletion')} on record{doubt}.")
    yield from lines.wrapped(
        f"Looked in namespace {settings.state_namespace} for the worker's, and in {found.folder} for sweeps'."
    )
    if found.records:
        last = found.records[-1]
        only = f"--only={lines.pattern_for(last.ref)}"
        yield "To restore the last one:"
        yield lines.command(settings, "restore", last.backup or "", only, judging=False)
