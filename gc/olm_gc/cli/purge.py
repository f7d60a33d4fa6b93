"""`purge`: delete all that uninstalled packages left, unused CRDs too."""

from functools import partial

import click

from olm_gc.cli import deleting, terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, options
from olm_gc.commands import fleet, scan
from olm_gc.commands.purge import choose_for_purge, request_for
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit, InputError
from olm_gc.model.settings import Settings
from olm_gc.reports.report import fleet_document


@click.command(
    "purge",
    epilog=examples(
        "olm-gc purge widget --dry-run",
        "olm-gc purge widget --dry-run --from-file must-gather/",
        "olm-gc purge widget gauge",
        "olm-gc purge widget --dry-run --all-contexts -o json > plan.json",
        "olm-gc purge --all-uninstalled --include-likely",
        then="A CRD is deleted only if it holds no resource, no installed operator owns, requires or ships "
        "it, no other tool manages it, and no running workload has a role that names it. Custom resources, "
        "namespaces and workloads are never deleted.",
    ),
)
@click.argument("packages", metavar="PACKAGE...", nargs=-1)
@options(
    *("all_uninstalled", "include_likely", "dry_run", "yes", "output", "max_deletes", "backup_dir"),
    *("from_file", "all_contexts"),
    formats=REPORT_FORMATS,
)
def command(packages: tuple[str, ...], **_: object) -> Exit:
    """Delete what uninstalled operators left, empty CRDs too.

    Like a sweep, it shows the plan, asks, checks again and backs up. olm-gc restore undoes it.
    """
    settings = load()
    if bool(packages) == settings.all_uninstalled:
        raise InputError("name the packages to purge, or pass --all-uninstalled; olm-gc operators lists them")
    if settings.owner or not set(settings.operator) >= set(packages if settings.operator else ()):
        raise InputError(
            "purge would ignore the owner or operator that your settings name; remove that setting"
        )
    settings = settings.model_copy(update={"operator": packages or settings.operator, "interactive": False})
    return terminal.run(lambda: purge(settings))


async def purge(settings: Settings) -> Exit:
    words = ("purge", *(["--all-uninstalled"] if settings.all_uninstalled else settings.operator))
    request = request_for(settings)
    if settings.from_file:
        if not settings.dry_run:
            raise InputError("a dump is only ever reported on; add --dry-run, or drop --from-file")
        with terminal.progress("Reading the dump"):
            report, cluster = await scan.read_dump(settings, request)
            choose_for_purge(report, cluster, request)
        return deleting.finish(report, words=words)
    if fleet.is_fleet(settings):
        if not settings.dry_run:
            raise InputError(
                "purge deletes on one cluster at a time; give one --context, or save a plan with "
                "--dry-run -o json and use olm-gc apply"
            )
        with terminal.progress("Reading the clusters"):
            reports = await scan.scan_fleet(settings, request, partial(choose_for_purge, in_fleet=True))
        terminal.show_data(fleet_document(reports, words), settings.output)
        return fleet.worst(report.status for report in reports)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, cluster = await scan.scan(api, settings, request)
            approvals = choose_for_purge(report, cluster, request)
        del cluster
        return await deleting.carry_out(api, report, approvals, words=words)
