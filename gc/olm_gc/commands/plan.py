"""A saved report as a plan: exactly what was reviewed, for the reasons that were reviewed."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from olm_gc.commands.scan import scan
from olm_gc.delete.verify import why_not_found
from olm_gc.files import documents
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import InputError, UserError, nearest
from olm_gc.model.findings import INVENTORY, Finding, Reason, Verdict
from olm_gc.model.objects import Ref, Struct
from olm_gc.model.policy import Approval
from olm_gc.model.request import PodReads, Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import series
from olm_gc.reports.report import Report
from olm_gc.reports.schema import SCHEMA

_REVIEW_KEYS = ("approved", "approvedReasons")
_MAKE_ONE = "save one with olm-gc sweep --dry-run -o json"


class _Objection(Struct):
    reason: str
    by: str


class _Planned(Struct):
    kind: str
    name: str
    uid: str
    resource_version: str
    verdict: Verdict
    reason: str
    namespace: str | None = None
    objections: list[_Objection] = []
    approved: bool | None = None
    approved_reasons: list[Reason] = []

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace or "", self.name)

    @property
    def wanted(self) -> bool:
        return self.verdict is Verdict.ORPHAN if self.approved is None else self.approved

    @property
    def approval(self) -> Approval:
        reasons = (self.reason, *self.approved_reasons) if self.approved else ()
        return Approval(
            frozenset((each.reason, each.by) for each in self.objections if each.reason in reasons),
            next((each for each in Reason if each == self.reason), None)
            if self.verdict in INVENTORY
            else None,
        )


class _Origin(Struct):
    uid: str | None = None
    context: str | None = None


class _PlanSettings(Struct):
    grace: str | None = None
    olm_removed: list[str] | None = None
    exclude: list[str] | None = None
    marks: list[dict[str, object]] | None = None
    protect: list[dict[str, object]] | None = None
    catalog_namespaces: list[str] | None = None


class Plan(Struct):
    schema: int
    findings: list[_Planned]
    remains: list[_Planned] = []
    broken: list[_Planned] = []
    source: str = ""
    cluster: _Origin | None = None
    settings: _PlanSettings = msgspec.field(default_factory=_PlanSettings)

    @property
    def defaults(self) -> dict[str, object]:
        """The settings that it was judged under, which hold unless others are given."""
        return msgspec.structs.asdict(self.settings)


def _check_kinds(plan: Plan, name: str) -> None:
    for each in plan.findings:
        if kinds.BY_NAME.get(each.kind) not in kinds.COLLECTED or each.verdict in INVENTORY:
            raise InputError(f"{name}: its findings hold {each.ref}, which a sweep never deletes; remove it")
    for each in (each for each in plan.remains if each.approved):
        raise InputError(f"{name}: approves {each.ref} under remains, which only olm-gc purge deletes")
    for each in (each for each in plan.broken if each.approved):
        if kinds.BY_NAME.get(each.kind) not in kinds.APPROVABLE or each.verdict is not Verdict.BROKEN:
            raise InputError(
                f"{name}: approves {each.ref}, which olm-gc never deletes as broken; see its nextStep"
            )


def read_plan(path: str) -> Plan:
    name, document = documents.display_name(path), documents.read_mapping(path, "a plan")
    if "clusters" in document and "schema" in document:
        raise UserError(f"{name}: reports on several clusters; make a plan for one, with a single --context")
    if isinstance(document.get("schema"), int) and document["schema"] > SCHEMA:
        raise InputError(f"{name}: was written by a later olm-gc; upgrade this one")
    try:
        plan = msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: is not a plan: {error}; fix it, or {_MAKE_ONE}") from None
    if "preview" in document:
        raise UserError(f"{name}: is a preview, which olm-gc verify takes; for a plan, {_MAKE_ONE}")
    entries = (each for array in ("findings", "remains", "broken") for each in document.get(array, ()))
    for key in {str(key) for entry in entries for key in entry}.difference(_REVIEW_KEYS):
        # A veto that is misspelt must not pass for none. Other keys may be a reviewer's notes.
        if near := nearest(key.lower(), _REVIEW_KEYS, cutoff=0.8):
            raise InputError(f"{name}: unknown key {key!r} in a finding; did you mean {near!r}?")
    if plan.source == "dump":
        raise UserError(f"{name}: was made from a dump, which is only ever reported on; {_MAKE_ONE}")
    if not (plan.cluster and plan.cluster.uid):
        raise UserError(
            f"{name}: does not name its cluster; with the right to get namespace kube-system, {_MAKE_ONE}"
        )
    _check_kinds(plan, name)
    return plan


def narrowed(report: Report, cluster: Cluster, request: Request, approvals: Mapping[str, Approval]) -> None:
    """Judge again with only these going, and say why any of them must stay."""
    judged = judge(cluster, request.narrowed(approvals))
    by_entry = {(each.obj.uid, each.verdict in INVENTORY and each.reason): each for each in judged}
    report.entries = [
        _explained(now, approvals[now.obj.uid])
        if (now := by_entry.get((each.obj.uid, each.verdict in INVENTORY and each.reason)))
        else replace(each, deletable=False)
        for each in report.entries
    ]


def _explained(finding: Finding, approval: Approval) -> Finding:
    if finding.deletable or (finding.verdict in INVENTORY and approval.listed is not finding.reason):
        return finding
    unreviewed = [each for each in finding.objections if not approval.covers(each)]
    if finding.problems:
        why = "it could not be checked"
    elif any(each.reason == Reason.PROTECTED for each in unreviewed):
        why = "no approval covers protected"
    elif unreviewed:
        why = f"not approved for {series((f'{each.reason} ({each.message})' for each in unreviewed), 3)}"
    else:
        why = "a leftover that stays still needs it"
    return replace(finding, note=why)


async def prepare(api: Api, settings: Settings, plan: Plan) -> tuple[Report, dict[str, Approval]]:
    """The plan as it stands against the cluster now, and the approvals that still apply."""
    if plan.cluster is None or await api.cluster_uid() != plan.cluster.uid:
        made_for = plan.cluster and plan.cluster.context
        raise UserError(
            f"the plan is from another cluster (context {made_for}) than {api.server}; pass its --context"
        )
    request = replace(settings.request, pods=PodReads.CLUSTER_WIDE)
    # Where a finding stands twice, one that is not wanted wins.
    planned_entries = [*plan.findings, *plan.broken]
    declined = {each.uid for each in planned_entries if not each.wanted}
    wanted = {
        e.uid: e for e in planned_entries if e.uid not in declined and kinds.BY_NAME[e.kind] in request.kinds
    }
    report, cluster = await scan(api, settings, request.narrowed(dict.fromkeys(wanted, Approval())))
    current = {finding.obj.uid: finding for finding in report.entries}
    approvals: dict[str, Approval] = {}
    for uid, planned in wanted.items():
        if why := _outdated(planned, current.get(uid), cluster, request):
            report.skipped.append((planned.ref, why))
        else:
            approvals[uid] = planned.approval
    report.entries = [finding for finding in report.entries if finding.obj.uid in approvals]
    narrowed(report, cluster, request, approvals)
    return report, approvals


def _outdated(planned: _Planned, now: Finding | None, cluster: Cluster, request: Request) -> str | None:
    kind = kinds.BY_NAME[planned.kind]
    if now is None:
        why = why_not_found(planned.uid, kind, cluster, request)
        recreated = why.gone and any(obj.ref == planned.ref for obj in cluster.items(kind))
        return "it has been recreated since it was reviewed" if recreated else why.note
    if now.obj.ref != planned.ref:
        return "its UID is another object's"
    if INVENTORY.count(now.verdict) != INVENTORY.count(planned.verdict):
        return f"it is now listed as {now.verdict}"
    if now.obj.version != planned.resource_version:
        return "it has changed since it was reviewed"
    if Reason.PROTECTED in (planned.reason, *(each.reason for each in planned.objections)):
        return "no approval covers protected"
    return "an unknown verdict cannot be approved" if planned.verdict is Verdict.UNKNOWN else None
