"""Adding the steps that were asked for to a report. Nothing here changes anything."""

from collections.abc import Mapping
from dataclasses import replace

from olm_gc.commands.noted import NotedSource
from olm_gc.judge.finishing.prediction import predict
from olm_gc.judge.impact.walk import foreign_finalizers
from olm_gc.judge.inventory import vacancies
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.scene import Scene
from olm_gc.judge.step_flags import Asked, Flags, Wishes
from olm_gc.judge.ties import identity
from olm_gc.kube.api import Api
from olm_gc.model.cluster import Cluster
from olm_gc.model.findings import STEPS, Finding, Objection, Reason
from olm_gc.model.policy import Approval
from olm_gc.model.request import Request
from olm_gc.reports.report import Report
from olm_gc.sources.mirror import Mirror


def list_homes(report: Report, evidence: Evidence, *, occupied_too: bool = False) -> None:
    """Give each unused namespace and OperatorGroup an entry, so that it can be approved."""
    gone = [operator for operator in report.operators if not operator.installed]
    unused = {ref for operator in gone for ref in operator.unused}
    listed = {identity(entry.obj) for entry in report.entries if entry.reason is Reason.UNUSED}
    homes = [
        entry
        for entry in vacancies.entries({operator.package: operator.namespaces for operator in gone}, evidence)
        if (occupied_too or entry.obj.ref in unused) and identity(entry.obj) not in listed
    ]
    # The operator may have made its own namespace.
    keys = {identity(entry.obj) for entry in homes}
    report.entries = [*(entry for entry in report.entries if identity(entry.obj) not in keys), *homes]


def offer_steps(report: Report, searched: Report, evidence: Evidence) -> None:
    """For a review: add the steps that only a search of every kind shows, each with its finalizers."""
    listed = {entry.obj.uid for entry in report.entries}
    steps = (entry for entry in searched.entries if entry.reason in STEPS and entry.obj.uid not in listed)
    report.entries += map(_with_finalizers, steps)
    list_homes(report, evidence)


def _with_finalizers(entry: Finding) -> Finding:
    why = "it has the finalizer {}, which is removed if it is the package's. No outside system is cleaned up"
    names = () if entry.obj.terminating else foreign_finalizers(entry.obj)
    causes = [Objection(Reason.STUCK_ON_FINALIZER, name, why.format(name)) for name in names]
    return replace(entry, objections=[*entry.objections, *causes])


def wishes_of_review(report: Report, approvals: Mapping[str, Approval]) -> Wishes:
    asked = {}
    for entry in (entry for entry in report.entries if entry.reason in STEPS):
        if (approval := approvals.get(entry.obj.uid)) and approval.listed is entry.reason:
            shown = (entry.reason, *(reason for reason, _ in approval.reviewed))
            asked[entry.obj.uid] = Asked(entry, Reason.STUCK_ON_FINALIZER in shown, by_name=True)
    return Wishes(asked)


def wishes_of(report: Report, flags: Flags) -> Wishes:
    gone = {operator.package for operator in report.operators if not operator.installed}

    def is_chosen(entry: Finding) -> bool:
        claimants = entry.attribution.packages if entry.attribution else ()
        chosen = flags.choose(entry, include_likely=report.settings.include_likely)
        return chosen and not gone.isdisjoint(claimants) and entry.obj.ref not in report.kept

    steps = (entry for entry in report.entries if entry.reason in STEPS and is_chosen(entry))
    return Wishes(
        {identity(entry.obj): Asked(entry, flags.finalizers) for entry in steps},
        {entry.obj.uid for entry in report.entries if entry.reason is Reason.OPERATOR_LEFT},
        report.kept,
        gone if flags.operands else (),
    )


async def add_steps(
    api: Api | None,
    report: Report,
    cluster: Cluster,
    request: Request,
    approvals: Mapping[str, Approval],
    wishes: Wishes,
) -> dict[str, Approval]:
    """Judge the report's entries again, with these steps taken. A dump has no `api`."""
    scene = Scene(Evidence(cluster, request))
    if api and wishes.asked:
        mirror = Mirror(NotedSource(api, report.settings))
        await mirror.refresh(request)
        scene = mirror.scene(request)
    elif wishes.asked:
        report.warnings.append(
            "a dump does not show every use, such as a Service that a workload names, so a purge of the live "
            "cluster may keep more than this"
        )
    before = {entry.key: entry.note for entry in report.entries}
    report.entries, approved, steps, after = predict(
        scene, cluster, request, report.entries, approvals, wishes
    )
    noted = (
        entry for entry in report.entries if entry.reason in STEPS and entry.note != before.get(entry.key)
    )
    report.skipped += ((entry.obj.ref, entry.note) for entry in noted if entry.note)
    # What has changed since its review goes with its owner all the same, and is saved as it is by then.
    along = {going.obj.ref for going in steps.walk if going.parent}
    report.skipped = [(ref, note) for ref, note in report.skipped if ref not in along]
    report.warnings += dict.fromkeys(steps.mentions)
    report.problems = list(dict.fromkeys([*report.problems, *sorted(steps.gaps)]))
    _note_vacated(report, Evidence(after, request))
    return approved


def _note_vacated(report: Report, after: Evidence) -> None:
    """A namespace that held only the package's resources is unused once they are gone."""
    unused = vacancies.unused(after)
    report.operators = [
        operator
        if operator.installed
        else operator._replace(unused=[ref for name in operator.namespaces for ref in unused.get(name, ())])
        for operator in report.operators
    ]
