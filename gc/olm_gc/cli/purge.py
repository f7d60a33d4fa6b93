"""`purge`: delete all that uninstalled packages left, unused CRDs too."""

from collections.abc import Sequence
from functools import partial

import click

from olm_gc.cli import deleting, terminal
from olm_gc.cli.finishing import flags_of, step_options
from olm_gc.cli.options import REPORT_FORMATS, examples, load, options
from olm_gc.cli.result import finish
from olm_gc.commands import deletion, fleet, kept_data
from olm_gc.commands.purge import (
    choose_for_purge,
    choose_only_kept_data,
    from_dump,
    read_fleet,
    read_live,
    request_for,
    with_steps,
)
from olm_gc.judge.step_flags import NO_FLAGS, Flags
from olm_gc.kube.api import Api, connect
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.findings import Finding
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import lines
from olm_gc.reports.report import Report, fleet_document

# How many volumes and Secrets are listed above the question.
_SHOWN = 6


@click.command(
    "purge",
    epilog=examples(
        "olm-gc purge widget --dry-run",
        "olm-gc purge widget --dry-run --from-file must-gather/",
        "olm-gc purge widget gauge",
        "olm-gc purge widget --operands delete --remove-finalizers --namespaces delete",
        "olm-gc purge widget --data delete",
        "olm-gc purge widget --dry-run --all-contexts -o json > plan.json",
        "olm-gc purge --all-uninstalled --include-likely",
        then="A CRD is deleted only if it has no custom resources, no installed operator owns, requires or "
        "ships it, no other tool manages it, and no running workload has a role that names it. Custom "
        "resources, workloads, finalizers and namespaces are removed only if you pass their flags, which no "
        "environment variable or configuration file can set. Each of those flags also removes the package's "
        "label from the objects that stay.",
    ),
)
@click.argument("packages", metavar="PACKAGE...", nargs=-1)
@click.option(
    "--data",
    type=click.Choice(["keep", "delete"]),
    default="keep",
    show_default=True,
    help="Keep or permanently delete the volumes and Secrets that an uninstall saved. Flag only.",
)
@step_options
@options(
    *("all_uninstalled", "include_likely", "dry_run", "yes", "output", "max_deletes", "backup_dir"),
    *("from_file", "all_contexts"),
    formats=REPORT_FORMATS,
)
def command(packages: tuple[str, ...], data: str, **given: object) -> Exit:
    """Delete uninstalled operators' leftovers, including empty CRDs.

    Like a sweep, it shows the plan, asks, checks again and backs up. olm-gc restore undoes it, with one
    exception: the volumes and Secrets that an uninstall saved. --data delete deletes those permanently, and
    a purge also deletes saved Secrets that are over 30 days old.
    """
    settings = load()
    if bool(packages) == settings.all_uninstalled:
        raise InputError("name the packages to purge, or pass --all-uninstalled; olm-gc operators lists them")
    if settings.owner or not set(settings.operator) >= set(packages if settings.operator else ()):
        raise InputError(
            "purge would ignore the owner or operator that your settings name; remove that setting"
        )
    settings = settings.model_copy(update={"operator": packages or settings.operator, "interactive": False})
    return terminal.run(lambda: purge(settings, flags_of(given), all_data=data == "delete"))


async def purge(settings: Settings, flags: Flags = NO_FLAGS, *, all_data: bool = False) -> Exit:
    words = (
        "purge",
        *(["--all-uninstalled"] if settings.all_uninstalled else settings.operator),
        *flags.words,
        *(["--data=delete"] if all_data else []),
    )
    request = request_for(settings)
    if all_data and (settings.from_file or fleet.is_fleet(settings)):
        raise InputError("--data delete works on one live cluster; give one --context, and no --from-file")
    if settings.from_file:
        if not settings.dry_run:
            raise InputError("nothing can be deleted from a dump; add --dry-run, or drop --from-file")
        with terminal.progress("Reading the dump"):
            report = await from_dump(settings, flags)
        return finish(report, words=words)
    if fleet.is_fleet(settings):
        if not settings.dry_run:
            raise InputError(
                "purge deletes on one cluster at a time; give one --context, or save a plan with "
                "--dry-run -o json and use olm-gc apply"
            )
        with terminal.progress("Reading the clusters"):
            reports = await read_fleet(settings, partial(_choose_in_fleet, flags))
        terminal.show_data(fleet_document(reports, words), settings.output)
        return fleet.worst(report.status for report in reports)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, cluster = await read_live(api, settings)
            if all_data:
                kept_data.check_listed(cluster)
            only_data = all_data and choose_only_kept_data(report, request)
            approvals = {} if only_data else choose_for_purge(report, cluster, request)
            if not only_data:
                approvals = await with_steps(api, report, cluster, request, approvals, flags)
        del cluster
        if due := kept_data.due(report, all_data=all_data):
            try:
                await _delete_kept_data(api, report, due)
            except UserError as error:
                report.error = str(error)
                return finish(report, words=words, plan_shown=True)
        return await deleting.carry_out(api, report, approvals, words=words)


async def _choose_in_fleet(flags: Flags, api: Api, report: Report, cluster: Cluster) -> None:
    request = request_for(report.settings)
    approvals = choose_for_purge(report, cluster, request, in_fleet=True)
    await with_steps(api, report, cluster, request, approvals, flags)


async def _delete_kept_data(api: Api, report: Report, due: Sequence[Finding]) -> None:
    """It has a question of its own, since it is the one step that cannot be undone."""
    settings, volumes = report.settings, sum(map(kept_data.is_volume, due))
    counts = ((volumes, "volume"), (len(due) - volumes, "saved Secret"))
    what = series(counted(number, noun) for number, noun in counts if number)
    if settings.dry_run:
        report.data_to_delete = [entry.obj.uid for entry in due]
        report.warnings.append(f"this purge would permanently delete {what}, which olm-gc saved for restore")
        return
    await deletion.check_allowed(api, report)
    if (count := len(due) + len(report.deletable)) > settings.max_deletes:
        raise UserError(
            f"{counted(count, 'object')} would be deleted, more than --max-deletes {settings.max_deletes}, "
            f"so none was; review them with --dry-run, then pass --max-deletes={count}"
        )
    if not settings.yes:
        terminal.require_terminal("delete")
        rows = [lines.wrapped(f"{entry.obj.ref}: {entry.message}") for entry in due]
        terminal.show([line for row in rows[:_SHOWN] for line in row], err=True)
        full_list = [line for row in rows for line in row] if rows[_SHOWN:] else ()
        terminal.confirm(
            f"Delete {what} from {api.context} ({api.server})? This cannot be undone.", full_list
        )
    with terminal.progress(f"Deleting {what}"):
        await kept_data.let_go(api, report, due)
    if not settings.yes and report.deletable:
        terminal.note("Your next answer is about the other leftovers, and will not undo that deletion.")
