"""A report's JSON, with what only the command line knows: the command that made it, and what to run next."""

from collections.abc import Iterator, Sequence
from typing import Any

from olm_gc.model.findings import Action, Verdict
from olm_gc.model.settings import Settings
from olm_gc.reports import lines, summary
from olm_gc.reports.document import Document, decode_one
from olm_gc.reports.report import Report, fleet_to_json

# These delete a chosen set of objects, which the verdicts alone do not show.
_CHOOSING = ("apply", "purge")


def describe(report: Report, words: Sequence[str] = ("sweep",)) -> dict[str, Any]:
    """`words` are the command and its arguments."""
    data = report.to_json() | {"command": words[0], "files": list(report.settings.from_file)}
    if words[0] in _CHOOSING:
        data["toDelete"] = [each.obj.uid for each in report.deletable]
    steps = _next_steps(report, decode_one(data), words)
    return data | {"suggestions": [{"purpose": why, "arguments": arguments} for why, arguments in steps]}


def describe_fleet(reports: Sequence[Report], words: Sequence[str] = ("sweep",)) -> dict[str, Any]:
    data = fleet_to_json(reports)
    clusters = [own | describe(each, words) for own, each in zip(data["clusters"], reports, strict=True)]
    return data | {"clusters": clusters}


def _next_steps(report: Report, document: Document, words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    settings, count = report.settings, len(report.deletable)
    limit = [f"--max-deletes={count}"] if count > settings.max_deletes else []
    if any(each.action is not Action.NONE for each in document.entries):
        for path in report.backups:
            yield "To undo it", lines.arguments(settings, "restore", path, judging=False)
    elif document.command in ("preview", "verify"):
        return
    elif document.lists_operators and (left := [g for g in summary.groups(document) if g.operator]):
        yield "To see what one left", _looking(settings, "operators", left[0].title)
    elif report.dry_run and count and not report.origin:
        yield "To check them against the live cluster", lines.arguments(settings, "sweep", "--dry-run")
    elif report.dry_run and count and document.command in _CHOOSING:
        yield "To delete them", lines.arguments(settings, *words, *limit)
    elif report.dry_run and count:
        yield "To delete the orphans", lines.arguments(settings, "sweep", *limit)
    elif report.problems and report.origin:
        yield "To see what olm-gc lacks", lines.arguments(settings, "doctor", judging=False)
    elif staying := [each.ref for each in document.entries if each.verdict != Verdict.ORPHAN]:
        yield "To see why one stays", _looking(settings, "explain", f"{staying[0].kind}/{staying[0].path}")
    if report.origin and document.command in ("sweep", "operators"):
        yield from _purging(settings, document)


def _looking(settings: Settings, *words: str) -> list[str]:
    return lines.arguments(settings, *words, *(f"--from-file={path}" for path in settings.from_file))


def _purging(settings: Settings, document: Document) -> Iterator[tuple[str, list[str]]]:
    uninstalled = {each.package for each in document.operators if each.state == "uninstalled"}
    packages = sorted(uninstalled & {each.package or "" for each in document.remains})
    if packages:
        narrowed = len(packages) == 1 or settings.operator or settings.owner
        which = packages if narrowed else ["--all-uninstalled"]
        yield "To see what a purge would delete", lines.arguments(settings, "purge", *which, "--dry-run")
