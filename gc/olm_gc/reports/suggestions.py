"""What to run after a report."""

from collections.abc import Iterator, Sequence

from olm_gc.model.findings import Action, Verdict
from olm_gc.model.settings import Settings
from olm_gc.reports import lines, summary
from olm_gc.reports.schema import Document, Suggestion


def suggestions(document: Document, settings: Settings, words: Sequence[str]) -> Iterator[Suggestion]:
    """`words` are the command that made the report, and its arguments."""
    count, live = len(summary.selected(document)), document.cluster is not None
    limit = [f"--max-deletes={count}"] if count > settings.max_deletes else []
    if any(entry.action is not Action.NONE for entry in document.entries):
        for path in document.backups:
            yield Suggestion("To undo it", lines.arguments(settings, "restore", path, judging=False))
    elif document.command in ("preview", "verify"):
        return
    elif document.lists_operators and (left := [g for g in summary.groups(document) if g.operator]):
        yield Suggestion("To see what one left", _looking(settings, "operators", left[0].title))
    elif document.dry_run and count and not live:
        check = lines.arguments(settings, "sweep", "--dry-run")
        yield Suggestion("To check them against the live cluster", check)
    elif document.dry_run and count and document.to_delete:
        yield Suggestion("To delete them", lines.arguments(settings, *words, *limit))
    elif document.dry_run and count:
        yield Suggestion("To delete the orphans", lines.arguments(settings, "sweep", *limit))
    elif document.problems and live:
        yield Suggestion("To see what olm-gc lacks", lines.arguments(settings, "doctor", judging=False))
    elif staying := [entry.ref for entry in document.entries if entry.verdict is not Verdict.ORPHAN]:
        target = f"{staying[0].kind}/{staying[0].path}"
        yield Suggestion("To see why one stays", _looking(settings, "explain", target))
    if live and document.command in ("sweep", "operators"):
        yield from _purging(settings, document)


def _looking(settings: Settings, *words: str) -> list[str]:
    return lines.arguments(settings, *words, *(f"--from-file={path}" for path in settings.from_file))


def _purging(settings: Settings, document: Document) -> Iterator[Suggestion]:
    uninstalled = {operator.package for operator in document.operators if operator.state == "uninstalled"}
    packages = sorted(uninstalled & {entry.package or "" for entry in document.remains})
    if packages:
        narrowed = len(packages) == 1 or settings.operator or settings.owner
        which = packages if narrowed else ["--all-uninstalled"]
        purge = lines.arguments(settings, "purge", *which, "--dry-run")
        yield Suggestion("To see what a purge would delete", purge)
