"""Noting on an unused namespace or OperatorGroup which packages left it.

Only its leftovers link a package to these, so without the annotation a purge would lose that link.
"""

from collections.abc import Collection

from olm_gc.commands.plan import Approvals
from olm_gc.judge import marks
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.objects import Ref
from olm_gc.model.text import series
from olm_gc.reports.report import Report


def to_note(report: Report, approvals: Approvals) -> dict[Ref, list[str]]:
    """The namespaces and OperatorGroups used only by the packages being purged, with those packages."""
    purged = {approvals[entry.obj.uid].package for entry in report.deletable if entry.obj.uid in approvals}
    operators = (operator for operator in report.operators if operator.package in purged)
    return grouped((unused, operator.package) for operator in operators for unused in operator.unused)


async def note(api: Api, report: Report, approvals: Approvals) -> list[str]:
    """Returns a warning if any could not be annotated. Deletion goes ahead anyway."""
    failures = {}
    for ref, packages in to_note(report, approvals).items():
        try:
            await _annotate(api, ref, packages)
        except ApiError as error:
            failures[str(ref)] = error
    if not failures:
        return []
    return [
        f"{series(failures, 5)} could not be annotated with {marks.LEFT_BY}, so later reports may not list "
        f"them as unused ({next(iter(failures.values()))})"
    ]


async def _annotate(api: Api, ref: Ref, packages: Collection[str]) -> None:
    endpoint = Endpoint.of(kinds.BY_NAME[ref.kind])
    if not (live := await api.get(endpoint, ref.namespace, ref.name)):
        return
    metadata = live["metadata"]
    noted = (metadata.get("annotations") or {}).get(marks.LEFT_BY) or ""
    value = ",".join(sorted({*noted.split(","), *packages} - {""}))
    if value != noted:
        changes = {"uid": metadata["uid"], "annotations": {marks.LEFT_BY: value}}
        await api.patch(endpoint, ref.namespace, ref.name, {"metadata": changes})
