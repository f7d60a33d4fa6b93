"""A saved plan as its reviewer left it: its counts, digest and `apply` command, updated."""

from msgspec import UNSET

from olm_gc.commands import plan_file
from olm_gc.files import documents
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Reason, Verdict
from olm_gc.reports.schema import Document, Entry, Fleet, Suggestion, clusters_of

# `apply` does not take these, or needs another value.
_DROPPED_FLAGS = ("--max-deletes", "--include-likely", "--all-uninstalled", "--dry-run", "--data")


def update(report: Document | Fleet, text: str, path: str, max_deletes: int) -> None:
    """`report` was parsed from `text`, which was read from `path`. One that is no plan is left as it is."""
    clusters = clusters_of(report)
    is_plan = any(document.command == "plan" or document.is_reviewed for document in clusters)
    if not (is_plan and all(document.dry_run for document in clusters)):
        return
    try:
        plan = plan_file.parse_plan(text, documents.display_name(path))
    except UserError as error:
        clusters[0].warnings.insert(0, f"olm-gc apply will refuse this plan: {error}")
        return
    report.digest = plan.digest
    for document, part in zip(clusters, plan.parts, strict=True):
        document.to_delete = [uid for uid, (entry, _) in part.wanted.items() if _can_be_approved(entry)]
        document.data_to_delete = UNSET
        for entry in document.entries:
            if veto := part.vetoes.get(entry.uid):
                entry.approved, entry.comment = False, veto.comment
        if part.wanted or part.vetoes:
            document.suggestions = [_applying(document, path, max_deletes)]


def _can_be_approved(entry: Entry) -> bool:
    return not (entry.objects_with(Reason.PROTECTED) or entry.verdict is Verdict.UNKNOWN or entry.instances)


def _applying(document: Document, path: str, max_deletes: int) -> Suggestion:
    saved = document.suggestions[0].arguments if document.suggestions else []
    flags = [word for word in saved if word.startswith("--") and not word.startswith(_DROPPED_FLAGS)]
    count = len(document.to_delete or ())
    limit = [f"--max-deletes={count}"] if count > max_deletes else []
    return Suggestion("To apply it", ["apply", "PLAN" if path == "-" else path, *flags, *limit])
