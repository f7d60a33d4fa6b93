"""`sweep` and `apply`: show, ask, delete, and say what happened."""

import sys
from collections.abc import Mapping

from olm_gc.cli import options, report_view, terminal
from olm_gc.delete.hooks import audit
from olm_gc.judge.evidence import grouped
from olm_gc.kube.api import Api, connect
from olm_gc.kube.kubeconfig import Kubeconfig
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.findings import Finding, Reason, Verdict
from olm_gc.model.policy import Approval
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.sweep import deletion, plan, scan
from olm_gc.sweep.report import Report, fleet_status, fleet_to_json

_READING = "Reading the cluster"


def _finish(report: Report, *, plan_shown: bool = False) -> Exit:
    if report.settings.output != "table":
        terminal.show_data(report.to_json(), report.settings.output)
    else:
        terminal.show(report_view.outcome(report) if plan_shown else report_view.whole(report))
    if report.error:
        raise UserError(report.error)
    return report.status


async def sweep(settings: Settings) -> Exit:
    if settings.from_file:
        if not settings.dry_run and (settings.yes or settings.interactive):
            raise InputError("a dump is only ever reported on; add --dry-run, or drop --from-file")
        with terminal.progress("Reading the dump"):
            report = await scan.scan_dump(settings)
        return _finish(report)
    if settings.all_contexts or len(set(settings.context)) > 1:
        return await _fleet(settings)
    if settings.interactive and not settings.dry_run:
        terminal.require_terminal("review", "save a plan with --dry-run -o json and use olm-gc apply")
    async with connect(settings) as api:
        with terminal.progress(_READING):
            report, cluster = await scan.scan(api, settings, settings.policy)
        approvals = _review(report, cluster) if settings.interactive and not settings.dry_run else None
        del cluster
        return await _carry_out(api, report, approvals)


async def _fleet(settings: Settings) -> Exit:
    if not settings.dry_run:
        raise InputError("deleting works on one cluster at a time; add --dry-run, or give one --context")
    kubeconfig = Kubeconfig(settings.kubeconfig)
    contexts = kubeconfig.contexts if settings.all_contexts else list(dict.fromkeys(settings.context))
    if not contexts:
        raise InputError("the kubeconfig has no contexts; pass --kubeconfig or set KUBECONFIG")
    with terminal.progress(f"Reading {counted(len(contexts), 'cluster')}"):
        reports = await scan.scan_fleet(settings, contexts)
    if settings.output == "table":
        terminal.show(report_view.fleet(reports))
    else:
        terminal.show_data(fleet_to_json(reports), settings.output)
    return fleet_status(reports)


async def apply(path: str) -> Exit:
    reviewed = plan.read_plan(path)
    settings = options.one_cluster(options.load(reviewed.defaults))
    async with connect(settings) as api:
        with terminal.progress(_READING):
            report, approvals = await plan.prepare(api, settings, reviewed)
        return await _carry_out(api, report, approvals)


def _review(report: Report, cluster: Cluster) -> dict[str, Approval]:
    approvals: dict[str, Approval] = {}
    terminal.show(report_view.brief(report, []), err=True)
    groups = grouped((finding.group, finding) for finding in report.findings)
    for number, findings in enumerate(groups.values(), 1):
        terminal.show(report_view.owner_table(findings, every_objection=True), err=True)
        if (chosen := _choose(findings, f"[{number}/{len(groups)}]")) is None:
            break
        approvals |= {finding.obj.uid: plan.approve_all_shown(finding) for finding in chosen}
    plan.narrowed(report, cluster, report.settings.policy, approvals)
    return approvals


def _choose(findings: list[Finding], position: str) -> list[Finding] | None:
    """What the reviewer wants gone of one owner's findings, or None to end the review."""
    orphans = [each for each in findings if each.verdict is Verdict.ORPHAN]
    open_to_review = [
        e for e in findings if e.verdict is not Verdict.UNKNOWN and e.reason is not Reason.PROTECTED
    ]
    if not open_to_review:
        return []
    offer = f"y: delete {counted(len(orphans), 'orphan')}, " if orphans else ""
    while True:
        answer = terminal.ask(f"{position} {offer}e: decide each, n: keep all, q: end review [n]")
        if answer in ("", "n", "no"):
            return []
        if answer in ("q", "quit"):
            return None
        if answer in ("y", "yes") and orphans:
            return orphans
        if answer in ("e", "each"):
            return [
                each
                for each in open_to_review
                if terminal.ask(f"Delete {each.obj.ref} ({each.verdict}, {each.reason})? [y/N]")
                in ("y", "yes")
            ]


async def _carry_out(api: Api, report: Report, approvals: Mapping[str, Approval] | None) -> Exit:
    settings, count = report.settings, len(report.deletable)
    if settings.dry_run or not count:
        return _finish(report)
    shown = report_view.brief(report, report.deletable) if settings.interactive else report_view.table(report)
    # A script that asked for data gets it in the report, and keeps stderr for logs.
    if settings.output == "table" or sys.stderr.isatty() or not settings.yes:
        terminal.show(shown, err=settings.output != "table")
    try:
        deletion.check_allowed(report)
        if not settings.yes:
            terminal.require_terminal("delete")
            terminal.confirm(f"Delete {counted(count, 'object')} from {api.context} ({api.server})?")
    except UserError as error:
        report.error = str(error)
        return _finish(report, plan_shown=True)
    with terminal.progress("Checking again and backing up") as update:
        done = 0

        def tell(finding: Finding, backup: str) -> None:
            nonlocal done
            done += 1
            update(f"Deleting: {done} of {count}")
            # On a terminal the table says it, unless logs were asked for.
            if settings.log_format != "auto" or not sys.stderr.isatty():
                audit(finding, backup)

        await deletion.delete(api, report, settings.policy, approvals, tell)
    return _finish(report, plan_shown=True)
