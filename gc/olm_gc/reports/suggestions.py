"""What to run after a report."""

from collections.abc import Iterator, Sequence

from olm_gc.model.findings import Action, Verdict
from olm_gc.model.settings import Settings
from olm_gc.reports import lines, summary
from olm_gc.reports.schema import Document, Suggestion


def suggestions(document: Document, settings: Settings, words: Sequence[str]) -> Iterator[Suggestion]:
    """`words` are the command that made the report, and its arguments."""
    totals = document.totals
    if totals.deleted or any(entry.action is not Action.NONE for entry in document.entries):
        if document.backups:
            undo = lines.arguments(settings, "restore", *document.backups, judging=False)
            yield Suggestion("To undo it", undo)
    elif document.preview:
        yield from _uninstalling(document, settings, words)
    elif document.command != "verify" and (
        step := _deleting(document, settings, words) or _looking(document, settings)
    ):
        yield step
    if document.cluster and document.command in ("sweep", "operators"):
        yield from _purging(document, settings)
    for operator in document.operators if document.cluster and document.command == "operators" else ():
        if operator.abandoned:
            uninstall = lines.arguments(settings, "uninstall", operator.package)
            yield Suggestion("To finish removing an operator whose Subscription is gone", uninstall)
        elif operator.unrequired:
            uninstall = lines.arguments(settings, "uninstall", operator.package)
            yield Suggestion("To remove a dependency that nothing requires", uninstall)


def _uninstalling(document: Document, settings: Settings, words: Sequence[str]) -> Iterator[Suggestion]:
    if document.command == "preview" and document.preview and document.removed:
        uninstall = lines.arguments(settings, "uninstall", document.preview.package)
        yield Suggestion("To uninstall it cleanly", uninstall)
    elif document.command == "uninstall" and document.dry_run and not document.error:
        yield Suggestion("To uninstall it", lines.arguments(settings, *words))


def _deleting(document: Document, settings: Settings, words: Sequence[str]) -> Suggestion | None:
    count = len(summary.selected(document))
    if not ((count or document.is_reviewed) and document.dry_run) or document.lists_operators:
        return None
    if not document.cluster:
        check = lines.arguments(settings, *(words if document.chooses else ["sweep"]), "--dry-run")
        return Suggestion("To check them against the live cluster", check)
    limit = [f"--max-deletes={count}"] if count > settings.max_deletes else []
    if not document.chooses:
        return Suggestion("To delete the orphans", lines.arguments(settings, "sweep", *limit))
    command = ("apply", *words[1:]) if document.command == "plan" else words
    return Suggestion(
        "To delete them" if count else "To label the vetoed objects",
        lines.arguments(settings, *command, *limit),
    )


def _looking(document: Document, settings: Settings) -> Suggestion | None:
    files = [f"--from-file={path}" for path in settings.from_file]
    if document.lists_operators and (left := [group for group in summary.groups(document) if group.operator]):
        return Suggestion(
            "To see what one left", lines.arguments(settings, "operators", left[0].title, *files)
        )
    if document.cluster and not document.saw_all:
        return Suggestion(
            "To see which permissions or APIs are missing", lines.arguments(settings, "doctor", judging=False)
        )
    if staying := [entry for entry in document.leftovers if entry.verdict is not Verdict.ORPHAN]:
        worst = min(staying, key=summary.severity).ref
        explain = lines.arguments(settings, "explain", f"{worst.kind}/{worst.path}", *files)
        return Suggestion("To see why one stays", explain)
    return None


def _purging(document: Document, settings: Settings) -> Iterator[Suggestion]:
    uninstalled = {operator.package for operator in document.operators if operator.state == "uninstalled"}
    packages = sorted(uninstalled & {entry.package or "" for entry in document.remains})
    if packages:
        if settings.operator or settings.owner:
            purge = lines.arguments(settings, "purge", *packages, "--dry-run")
            yield Suggestion("To see what a purge would delete", purge)
        else:
            plan = lines.arguments(settings, "plan", "plan.json")
            yield Suggestion("To plan the whole clean-up, including empty CRDs", plan)
