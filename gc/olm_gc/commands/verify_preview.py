"""`verify`: which objects of a saved preview still exist."""

from collections.abc import Sequence

import msgspec

from olm_gc.files import documents
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import InputError
from olm_gc.model.findings import Advice, Attribution, Command, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref, Struct
from olm_gc.model.request import Request
from olm_gc.model.text import series
from olm_gc.reports.report import SCHEMA, Report
from olm_gc.sources.base import Source, read_into

_SAVE_ONE = "save one with olm-gc preview PACKAGE -o json, before the uninstall"


class _Command(Struct):
    command: str
    destroys: str


class _Expected(Struct):
    api_version: str
    kind: str
    name: str
    verdict: Verdict
    reason: Reason
    message: str
    namespace: str | None = None
    attribution: str | None = None
    risk: Level = Level.LOW
    risk_message: str = ""
    next_step: str | None = None
    commands: list[_Command] = []

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)

    @property
    def api_kind(self) -> AnyKind:
        return kinds.kind_of(self.kind, self.api_version.rpartition("/")[0])

    def as_found(self, obj: Obj, package: str) -> Finding:
        verdict, message = self.verdict, self.message
        advice = (
            Advice(self.next_step, [Command(e.command, e.destroys) for e in self.commands])
            if self.next_step
            else None
        )
        if verdict is Verdict.REMOVED:
            verdict, message = Verdict.REMAINS, f"It still exists, although the preview said: {message}"
            advice = Advice("Wait for the uninstall to finish. If it is stuck, olm-gc doctor says why.")
        whose = Attribution(package, self.attribution == "proven", "the preview of that package lists it")
        risk = Risk(self.risk, self.risk_message)
        return Finding(
            obj,
            verdict,
            self.reason,
            message,
            (),
            (),
            (),
            risk,
            False,
            False,
            attribution=whose,
            advice=advice,
        )


class _Previewed(Struct):
    package: str


class Preview(Struct):
    preview: _Previewed
    complete: bool
    findings: list[_Expected]
    remains: list[_Expected]
    removed: list[_Expected]
    broken: list[_Expected] = []

    @property
    def objects(self) -> Sequence[_Expected]:
        return list({e.ref: e for e in (*self.removed, *self.broken, *self.remains, *self.findings)}.values())


def read_preview(path: str) -> Preview:
    name, document = documents.display_name(path), documents.read_mapping(path, "a preview")
    if isinstance(document.get("schema"), int) and document["schema"] > SCHEMA:
        raise InputError(f"{name}: was written by a later olm-gc; upgrade this one")
    try:
        return msgspec.convert(document, Preview)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: is not a preview: {error}; {_SAVE_ONE}") from None


async def verify(source: Source, report: Report, preview: Preview) -> None:
    """Fill the report with what exists. Names count, not UIDs, since OLM makes some objects again."""
    cluster = await source.begin()
    wanted = dict.fromkeys(each.api_kind for each in preview.objects)
    await read_into(cluster, source, [kinds.CRD, *wanted])
    evidence, found = Evidence(cluster, Request()), []
    for each in preview.objects:
        try:
            obj = evidence.get(each.api_kind, each.ref)
        except UncheckedError as gap:
            report.problems += [] if gap.problem in report.problems else [gap.problem]
            continue
        if obj:
            found.append(each.as_found(obj, preview.preview.package))
        else:
            report.skipped.append((each.ref, "it is gone"))
    report.entries = sorted(found, key=lambda finding: finding.rank)
    if not preview.complete:
        report.problems.append(
            Problem("preview", "the preview is incomplete, so it may lack objects; make it again")
        )
    if cluster.from_dump and (
        lacking := [kind.plural for kind in wanted if not cluster.listing(kind).served]
    ):
        report.warnings.append(f"the dump has no {series(lacking)}, so those count as gone")
