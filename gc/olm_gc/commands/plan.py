"""Applying a plan: exactly what was reviewed, for the reasons that were reviewed, each judged again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from msgspec import UNSET

from olm_gc.commands import step_choices, vetoes
from olm_gc.commands.noted import read_live
from olm_gc.commands.plan_file import Part
from olm_gc.commands.scan import unmatched_exclude
from olm_gc.delete.reading import CHANGED
from olm_gc.delete.verify import why_not_found
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.step_flags import Asked, Flags, Wishes
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import STEPS, Finding, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Approval
from olm_gc.model.request import PodReads, Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import series
from olm_gc.reports import lines
from olm_gc.reports.report import Report
from olm_gc.reports.schema import Entry

# By UID: what is to be deleted, each with what was approved for it.
Approvals = Mapping[str, Approval]

_REWRITTEN = (kinds.OPERATOR.name, kinds.OPERATOR_GROUP.name)


def judge_together(report: Report, cluster: Cluster, request: Request, approvals: Approvals) -> None:
    """Judge again with only these deleted. All other entries stay."""
    plain = {uid: approval for uid, approval in approvals.items() if approval.listed not in STEPS}
    judged = {finding.key: finding for finding in judge(cluster, request.narrowed(plain))}
    report.entries = [judged.get(entry.key) or replace(entry, deletable=False) for entry in report.entries]


def narrowed(report: Report, cluster: Cluster, request: Request, approvals: Approvals) -> None:
    """As `judge_together`, and list as skipped whatever was approved but must stay."""
    # Steps are judged together with the rest, so a report that has any is judged already.
    if not any(approval.listed in STEPS for approval in approvals.values()):
        judge_together(report, cluster, request, approvals)
    _list_skipped(report, approvals)


def _list_skipped(report: Report, approvals: Approvals) -> None:
    for index, entry in enumerate(report.entries):
        approval = approvals.get(entry.obj.uid)
        if approval and entry.key[1] is approval.listed and not (entry.deletable or entry.reason in STEPS):
            report.entries[index] = replace(entry, note=_why_it_stays(entry, approval))
            report.skipped.append((entry.obj.ref, report.entries[index].note))


def _why_it_stays(finding: Finding, approval: Approval) -> str:
    unreviewed = [objection for objection in finding.objections if not approval.covers(objection)]
    if finding.problems:
        return f"it could not be checked: {finding.problems[0].message}"
    if any(objection.reason == Reason.PROTECTED for objection in unreviewed):
        return "it is protected, which no approval can override"
    if unreviewed and all(objection.reason == Reason.IN_USE for objection in unreviewed):
        return f"still in use: {series((objection.message for objection in unreviewed), 3)}"
    if unreviewed:
        causes = (f"{objection.message} ({objection.reason})" for objection in unreviewed)
        return f"the plan does not approve deleting it while {series(causes, 3)}"
    return "a leftover that stays still needs it"


async def check_cluster(api: Api, part: Part) -> None:
    if not part.cluster_uid:
        raise UserError("the plan does not identify this cluster, which it could not read; make a new plan")
    if await api.cluster_uid() != part.cluster_uid:
        raise UserError(
            f"the plan is from another cluster (context {part.document.context}) than {api.server}; "
            "pass its --context"
        )


def _excluding(settings: Settings, kept: Iterable[Ref]) -> Settings:
    """Exclude the objects that a reviewer keeps, so that their namespaces and bindings are kept too."""
    patterns = (lines.pattern_for(ref) for ref in kept if ref.namespace and ref.kind in kinds.WAVE)
    return settings.model_copy(update={"exclude": (*settings.exclude, *patterns)})


async def veto(
    api: Api,
    report: Report,
    cluster: Cluster,
    request: Request,
    approvals: Approvals,
    vetoed: list[Entry],
    flags: Flags,
) -> None:
    """Remove the vetoed objects from a new plan, along with the objects that they need."""
    report.vetoes, report.kept = vetoed, {entry.ref for entry in vetoed}
    request = replace(request, policy=_excluding(report.settings, report.kept).policy)
    uids = {entry.uid for entry in vetoed}
    rest = {uid: approval for uid, approval in approvals.items() if uid not in uids}
    before = report.entries
    if any(flags):
        await step_choices.add_steps(
            api, report, cluster, request, rest, step_choices.wishes_of(report, flags)
        )
    else:
        judge_together(report, cluster, request, rest)
    # The exclude only stands in for the label. Each entry still says why it was listed.
    report.entries = [
        new if new.deletable or new.reason in STEPS else replace(old, deletable=False)
        for old, new in zip(before, report.entries, strict=True)
    ]


def _wishes(part: Part, approvals: Approvals, report: Report) -> Wishes:
    planned = {uid: part.wanted[uid].entry for uid in approvals}
    asked = {}
    for now in report.entries:
        if (entry := planned.get(now.obj.uid)) and entry.is_step and now.reason == entry.reason:
            reasons = (entry.reason, *(entry.approved_reasons or ())) if entry.approved else ()
            asked[entry.uid] = Asked(
                now,
                finalizers=bool(entry.removes_finalizers) or Reason.STUCK_ON_FINALIZER in reasons,
                by_name=bool(entry.approved),
                shown=None if entry.approved else {other.ref for other in entry.takes or ()},
            )
    operators = (entry for entry in planned.values() if entry.reason == Reason.OPERATOR_LEFT)
    return Wishes(asked, {entry.uid for entry in operators if entry.unlabels or entry.approved}, report.kept)


async def prepare(api: Api, settings: Settings, part: Part, digest: str) -> tuple[Report, Approvals]:
    """The plan as it stands against the cluster now, and the approvals that still apply."""
    await check_cluster(api, part)
    given, settings = settings.exclude, _excluding(settings, part.kept)
    steps = any(wanted.entry.is_step for wanted in part.wanted.values())
    remains = steps or any(wanted.entry.verdict is Verdict.REMAINS for wanted in part.wanted.values())
    request = replace(settings.request, pods=PodReads.CLUSTER_WIDE, search_all_kinds=remains)
    # As after a purge, the report on a purge's plan also says what is left of each package.
    whole = part.document.to_delete is not UNSET
    only = dict.fromkeys((*part.wanted, *part.vetoes), Approval())
    report, cluster = await read_live(api, settings, request if whole or steps else request.narrowed(only))
    # The excludes that stand in for vetoes cannot be mistyped, and may name a kind that was not read.
    spurious = {unmatched_exclude(pattern) for pattern in settings.exclude if pattern not in given}
    report.warnings = [warning for warning in report.warnings if warning not in spurious]
    step_choices.list_homes(report, Evidence(cluster, request), occupied_too=True)
    # An entry that a reviewer removed from toDelete must not be deleted as another's dependent.
    struck = (
        entry.ref for entry in part.document.entries if entry.goes_with and entry.uid not in part.wanted
    )
    report.kept = {*part.kept, *struck}
    report.skipped += ((ref, "the plan's reviewer keeps it") for ref in part.kept)
    report.vetoes, report.plan_digest = list(part.vetoes.values()), digest
    await vetoes.find_unlabelled(api, report)
    current = {finding.key: finding for finding in report.entries}
    by_uid = {finding.obj.uid: finding for finding in report.entries}
    approvals = {}
    for uid, (entry, approval) in part.wanted.items():
        now = current.get((uid, approval.listed)) or by_uid.get(uid)
        if why := _outdated(entry, now) if now else _why_missing(entry, cluster, request):
            report.skipped.append((entry.ref, why))
        else:
            approvals[uid] = approval
    shown = {entry.uid for entry in part.document.entries} if whole else {*approvals, *part.vetoes}
    report.entries = [finding for finding in report.entries if finding.obj.uid in shown]
    packages = {operator.package for operator in part.document.operators}
    report.operators = [operator for operator in report.operators if operator.package in packages]
    wishes = _wishes(part, approvals, report)
    if not (wishes.asked or wishes.unlabel):
        narrowed(report, cluster, request, approvals)
        return report, approvals
    approved = await step_choices.add_steps(api, report, cluster, request, approvals, wishes)
    _list_skipped(report, approvals)
    return report, approved


def _why_missing(planned: Entry, cluster: Cluster, request: Request) -> str:
    operators, owners = request.selection.operators, request.selection.owners
    if operators and planned.package not in operators:
        return "it does not match --operator"
    if owners and not any(
        pattern.matches(owner.ref, any_namespace=not owner.ref.namespace)
        for pattern in owners
        for owner in planned.owners
    ):
        return "it does not match --owner"
    if planned.is_step:
        return "it is gone, or no longer belongs to an uninstalled package"
    kind = kinds.BY_NAME[planned.kind]
    if kind not in cluster.listings:
        return "it is not selected"
    approval = Approval(listed=Reason(planned.reason) if planned.is_inventory else None)
    why = why_not_found(planned.uid, kind, cluster, request.narrowed({planned.uid: approval}))
    recreated = why.gone and any(o.ref == planned.ref and o.uid != planned.uid for o in cluster.items(kind))
    return "it has been recreated since it was reviewed" if recreated else why.note


def _outdated(planned: Entry, now: Finding) -> str | None:
    if now.obj.ref != planned.ref:
        return "its UID belongs to another object"
    if now.key[1] != (planned.reason if planned.is_inventory else None):
        return f"it is now listed as {now.verdict} ({now.reason})"
    # OLM keeps writing the status of an Operator object and of an OperatorGroup.
    if now.obj.version != planned.resource_version and planned.kind not in _REWRITTEN:
        return CHANGED.note
    if planned.reason == Reason.PROTECTED or planned.objects_with(Reason.PROTECTED):
        return "it is protected, which no approval can override"
    return "an unknown verdict cannot be approved" if planned.verdict is Verdict.UNKNOWN else None
