"""`purge`: choosing all that an uninstalled package left. The deleter then does what it does for a sweep."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from olm_gc.commands import plan
from olm_gc.commands.scan import read_dump, scan
from olm_gc.judge.inventory.finder import delete_command
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import UserError
from olm_gc.model.findings import Advice, Finding, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Approval
from olm_gc.model.request import PodReads, Request, Selection
from olm_gc.model.settings import Settings
from olm_gc.model.text import series
from olm_gc.reports.report import Report

# These belong to an extension or an OperatorGroup that still exists.
_NEVER_PURGED = (Reason.ARCHIVED_GRANT, Reason.ABANDONED_ROLE)


def _package_of(entry: Finding, packages: Collection[str]) -> str | None:
    return next(
        (each for each in (entry.attribution.packages if entry.attribution else ()) if each in packages), None
    )


def _approval(entry: Finding, package: str, *, include_likely: bool) -> Approval | None:
    """Purging overrules no guard. With `include_likely` it overrules the doubt about who owns a suspect."""
    if entry.verdict is Verdict.REMAINS and entry.reason not in _NEVER_PURGED:
        return Approval(listed=entry.reason, package=package)
    if entry.verdict in (Verdict.ORPHAN, Verdict.HELD):
        return Approval(package=package)
    if entry.verdict is Verdict.SUSPECT and include_likely:
        doubts = frozenset((e.reason, e.by) for e in entry.objections if e.reason is Reason.NO_OWNER)
        return Approval(doubts, package=package)
    return None


def _with_commands(entry: Finding) -> Finding:
    """Say what to do about what this purge keeps."""
    named = (each.by.partition(" ") for each in entry.objections if each.reason is Reason.WORKLOAD_RUNNING)
    commands = [delete_command(Ref(kind, *path.split("/", 1))) for kind, _, path in named]
    if entry.advice and not (entry.advice.commands or entry.deletable):
        return replace(
            entry, advice=entry.advice._replace(next_step="Keep it, or end what objects and purge again.")
        )
    if not commands or entry.advice:
        return entry
    return replace(
        entry, advice=Advice("If nothing needs that workload, delete it and purge again.", commands)
    )


def _check_uninstalled(report: Report, cluster: Cluster, packages: Sequence[str]) -> None:
    for failed in (each for each in cluster.items(kinds.EXTENSION) if each.failed_to_install):
        if failed.package in packages:
            raise UserError(
                f"{failed.ref} has failed to install package {failed.package}, so nothing was deleted; if "
                "leftovers block it, delete it, purge, and create it again"
            )
    if report.problems and not report.packages:
        raise UserError(f"cannot tell which packages are installed: {report.problems[0].message}")
    for operator in (each for each in report.operators if each.installed and each.package in packages):
        where = f" in {series(operator.namespaces, 3)}" if operator.namespaces else ""
        raise UserError(
            f"package {operator.package} is installed{where}, so nothing was deleted; to remove it "
            f"and all that it leaves, run olm-gc uninstall {operator.package}"
        )


async def prepare(api: Api | None, settings: Settings) -> tuple[Report, dict[str, Approval]]:
    """For the packages in `settings.operator`, or else every uninstalled one. No `api` means a dump."""
    request = Request(
        settings.policy,
        Selection(operators=settings.operator),
        settings.timing,
        inventory=True,
        pods=PodReads.CLUSTER_WIDE,
        search_all_kinds=True,
    )
    report, cluster = await (scan(api, settings, request) if api else read_dump(settings, request))
    _check_uninstalled(report, cluster, settings.operator)
    report.operators = [each for each in report.operators if not each.installed]
    packages = {each.package for each in report.operators}
    report.entries = [each for each in report.entries if _package_of(each, packages)]
    approvals = {
        each.obj.uid: approval
        for each in report.entries
        if (
            approval := _approval(
                each, _package_of(each, packages) or "", include_likely=settings.include_likely
            )
        )
    }
    plan.narrowed(report, cluster, request, approvals)
    # The objections already say why each stays, and nobody was asked to approve them.
    report.entries = [_with_commands(replace(each, note="")) for each in report.entries]
    unchecked = (
        problem for each in report.remains if each.obj.kind == kinds.CRD.name for problem in each.problems
    )
    report.problems = list(dict.fromkeys([*report.problems, *unchecked]))
    return report, approvals
