"""The questions of `sweep --interactive`."""

from olm_gc.cli import report_view, terminal
from olm_gc.judge.evidence import grouped
from olm_gc.model.cluster import Cluster
from olm_gc.model.findings import Finding, Reason, Verdict
from olm_gc.model.policy import Approval
from olm_gc.model.text import counted
from olm_gc.sweep.report import Report


def review(report: Report, cluster: Cluster) -> dict[str, Approval]:
    from olm_gc.sweep import plan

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
