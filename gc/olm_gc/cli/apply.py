"""`apply`: delete what a reviewed plan names, on one cluster or on a fleet."""

from functools import partial

import click
import structlog

from olm_gc.cli import deleting, terminal
from olm_gc.cli.options import DELETING, REPORT_FORMATS, examples, load, one_cluster, options, refuse_dump
from olm_gc.commands import deletion, fleet, plan, plan_file, vetoes
from olm_gc.commands.journal import Tell
from olm_gc.commands.plan import Approvals
from olm_gc.commands.plan_file import Part, Plan
from olm_gc.commands.scan import reports_of
from olm_gc.delete.signals import on_interrupt
from olm_gc.kube.api import Api, connect
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted
from olm_gc.reports import lines
from olm_gc.reports.formats import table, wide
from olm_gc.reports.report import Origin, Report, fleet_document
from olm_gc.reports.schema import Fleet


@click.command(
    "apply",
    epilog=examples(
        "olm-gc plan plan.json",
        "olm-gc apply plan.json",
        "olm-gc apply fleet.json --context prod",
        then='In the plan, add "approved": false to an entry to keep it: apply labels it olm-gc/keep, and '
        'stores a "comment" beside the veto as the reason. Add "approved": true to delete one that the plan '
        'would keep. An approval covers the entry\'s "reason" only; list any further ones from its '
        '"objections" under "approvedReasons". Protected objects and CRDs that are in use cannot be '
        "approved. A plan with any other key is refused.",
    ),
)
@click.argument("path", metavar="PLAN", type=click.Path(readable=False))
@options(*DELETING, "owner", "operator", "all_contexts", formats=REPORT_FORMATS)
def command(path: str, **_: object) -> Exit:
    """Delete the objects in a reviewed plan, and nothing else.

    PLAN is what olm-gc plan saved, or the JSON or YAML output of sweep --dry-run or purge --dry-run. Each
    object is checked again, and any that has changed is skipped and listed. A multi-cluster plan is applied
    to each of its contexts.
    """
    reviewed = plan_file.read_plan(path)
    settings = load(reviewed.defaults)
    refuse_dump(settings)
    if reviewed.is_fleet:
        return terminal.run(lambda: _FleetApply(settings, reviewed, path).run())
    return terminal.run(lambda: apply_to_cluster(one_cluster(settings), reviewed, path))


async def apply_to_cluster(settings: Settings, reviewed: Plan, path: str) -> Exit:
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, approvals = await plan.prepare(api, settings, reviewed.parts[0], reviewed.digest)
        return await deleting.carry_out(api, report, approvals, words=("apply", path))


class _FleetApply:
    """Check every cluster, ask once, then delete in parallel. One failing does not stop the others."""

    def __init__(self, settings: Settings, reviewed: Plan, path: str) -> None:
        self._settings = settings
        self._plan = reviewed
        self._words = ("apply", path)
        # By context.
        self._parts: dict[str, Part] = {}
        self._approvals: dict[str, Approvals] = {}
        self._reports: dict[str, Report] = {}
        self._interrupted = False

    async def run(self) -> Exit:
        settings = self._settings
        contexts = () if settings.context and not settings.all_contexts else self._plan.contexts
        with terminal.progress("Reading the clusters"):
            visits = await fleet.visit(settings, self._prepare, contexts)
        self._reports = {v.context: report for v, report in zip(visits, reports_of(visits), strict=True)}
        ready = {
            context: report
            for context, report in self._reports.items()
            if (report.deletable or report.to_label) and not report.error
        }
        if ready and not settings.dry_run:
            count = sum(len(report.deletable) for report in ready.values())
            if not settings.yes:
                self._confirm(list(ready.values()))
            with deleting.progress(settings, count) as (tell, _), on_interrupt(self._interrupt):
                for visit in await fleet.visit(settings, partial(self._delete, tell), list(ready)):
                    self._reports[visit.context].error = self._reports[visit.context].error or visit.error
        terminal.show_data(self._document(), settings.output)
        for context, report in self._reports.items():
            if report.error:
                terminal.note(f"Failed on {context}: {report.error}")
        return fleet.worst(report.status for report in self._reports.values())

    def _document(self) -> Fleet:
        return fleet_document(list(self._reports.values()), self._words)

    def _confirm(self, ready: list[Report]) -> None:
        terminal.require_terminal("delete")
        notices = deleting.steps_notice([report.document(self._words) for report in ready])
        notices += deleting.veto_notice(ready)
        for context, report in self._reports.items():
            if cause := report.error or report.halt:
                notices += lines.wrapped(f"{'Left out' if report.error else 'Warning'}: {context}: {cause}")
        document = self._document()
        full_list = list(wide.fleet(document))
        room = terminal.room() - len(notices)
        shown = full_list if self._settings.output == "wide" else table.fleet(document, room, asking=True)
        terminal.show([*shown, *notices], err=True)
        question = deleting.question(ready, counted(len(ready), "cluster"))
        terminal.confirm(question, full_list if shown != full_list else ())

    def _interrupt(self) -> None:
        self._interrupted = True

    async def _prepare(self, api: Api, settings: Settings) -> Report:
        uid = await api.cluster_uid()
        try:
            part = self._parts[api.context] = self._plan.part_for(api.context, uid)
            await plan.check_cluster(api, part)
        except UserError as error:
            origin = Origin(api.context, api.server, uid)
            return Report(settings, origin, problems=[Problem("cluster", str(error))], error=str(error))
        report, self._approvals[api.context] = await plan.prepare(api, settings, part, self._plan.digest)
        try:
            if report.deletable and not settings.dry_run:
                await deletion.check_allowed(api, report)
        except UserError as error:
            report.error = vetoes.refusal(report, error)
        return report

    async def _delete(self, tell: Tell, api: Api, _: Settings) -> None:
        report = self._reports[api.context]
        structlog.contextvars.bind_contextvars(context=api.context)
        # This is a new connection, and the kubeconfig may have changed while the question was open.
        await plan.check_cluster(api, self._parts[api.context])
        if self._interrupted:
            raise UserError(deletion.INTERRUPTED)
        await deleting.label_and_delete(api, report, self._approvals[api.context], tell, self._words)
