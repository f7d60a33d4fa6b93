"""`verify`: which objects of a saved preview still exist."""

from msgspec import UNSET

from olm_gc.files import documents
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Advice, Attribution, Command, Finding, Reason, Risk, Verdict
from olm_gc.model.objects import Obj
from olm_gc.model.request import Request
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.reports.schema import Document, Entry, parse
from olm_gc.sources.base import Source, read_into
from olm_gc.sources.live import LiveSource

_SAVE_ONE = "save one with olm-gc preview PACKAGE -o json, before the uninstall"


def read_preview(path: str) -> Document:
    name = documents.display_name(path)
    preview = parse(documents.read_mapping(path, "a preview"), name, "preview", _SAVE_ONE)
    if not (isinstance(preview, Document) and preview.preview and preview.removed is not UNSET):
        raise InputError(f"{name}: is not a preview; {_SAVE_ONE}")
    for entry in _previewed(preview):
        if entry.reason not in tuple(Reason):
            raise InputError(f"{name}: {entry.ref} has the unknown reason {entry.reason!r}; upgrade olm-gc")
        if not entry.api_version:
            raise InputError(f"{name}: {entry.ref} has no apiVersion; {_SAVE_ONE}")
    return preview


def _previewed(preview: Document) -> list[Entry]:
    listed = (*(preview.removed or ()), *preview.broken, *preview.remains, *preview.findings)
    return list({entry.ref: entry for entry in listed}.values())


def _as_found(entry: Entry, obj: Obj, package: str) -> Finding:
    verdict, message, advice = entry.verdict, entry.message, None
    if verdict is Verdict.REMOVED:
        verdict, message = Verdict.REMAINS, f"It still exists, although the preview said: {message}"
        advice = Advice("Wait for the uninstall to finish. If it is stuck, olm-gc doctor says why.")
    elif entry.next_step:
        commands = [Command(step.command, step.destroys or "") for step in entry.commands or ()]
        advice = Advice(entry.next_step, commands)
    return Finding(
        obj,
        verdict,
        Reason(entry.reason),
        message,
        claims=(),
        objections=(),
        problems=(),
        risk=Risk(entry.risk, entry.risk_message),
        deletable=False,
        waiting=False,
        attribution=Attribution(
            package, entry.attribution == "proven", "the preview of that package lists it"
        ),
        advice=advice,
    )


async def verify(source: Source, report: Report, preview: Document) -> None:
    """Fill the report with what exists. Names count, not UIDs, since OLM makes some objects again."""
    assert preview.preview
    if isinstance(source, LiveSource):
        source.lists_secrets = True
    cluster, expected = await source.begin(), _previewed(preview)
    wanted = dict.fromkeys(kinds.kind_of(entry.kind, entry.group) for entry in expected)
    await read_into(cluster, source, [kinds.CRD, *wanted])
    evidence, found = Evidence(cluster, Request()), []
    for entry in expected:
        try:
            obj = evidence.get(kinds.kind_of(entry.kind, entry.group), entry.ref)
        except UncheckedError as gap:
            report.problems += [] if gap.problem in report.problems else [gap.problem]
            continue
        if obj:
            found.append(_as_found(entry, obj, preview.preview.package))
        else:
            report.skipped.append((entry.ref, "it is gone"))
    report.entries = sorted(found, key=lambda finding: finding.rank)
    if not preview.complete:
        report.problems.append(
            Problem("preview", "the preview is incomplete, so it may lack objects; make it again")
        )
    if cluster.from_dump and (
        lacking := [kind.plural for kind in wanted if not cluster.listing(kind).served]
    ):
        report.warnings.append(f"the dump has no {series(lacking)}, so those count as gone")
