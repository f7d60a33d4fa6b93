"""`plan`: look at all that can be cleaned up, and save that for `apply`."""

from pathlib import Path

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, options
from olm_gc.commands import fleet, plan_file, purge, scan
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit, InputError
from olm_gc.model.settings import Settings
from olm_gc.reports import formats, lines
from olm_gc.reports.report import fleet_document


@click.command(
    "plan",
    epilog=examples(
        "olm-gc plan plan.json",
        "olm-gc apply plan.json",
        "olm-gc history -o html > receipt.html",
        "olm-gc plan plan.yaml --include-likely --all-contexts",
        then='To keep an object, add "approved": false to its entry in FILE. A file with such edits is never '
        "overwritten.",
    ),
)
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@options(
    *("include_likely", "operator", "owner", "all_contexts", "output", "max_deletes"), formats=REPORT_FORMATS
)
def command(file: Path, **_: object) -> Exit:
    """Show all that can be cleaned up, and save it as a plan.

    The plan covers a sweep and a purge of every uninstalled package. Nothing is deleted until you apply it.
    """
    settings = load().model_copy(update={"dry_run": True, "interactive": False, "fail_on_orphans": False})
    if settings.from_file:
        raise InputError("a plan is made on a live cluster, and a dump is only reported on; drop --from-file")
    if str(file) == "-":
        raise InputError("name a file for the plan; -o json writes it to standard output as well")
    plan_file.check_replaceable(file)
    return terminal.run(lambda: (_fleet if fleet.is_fleet(settings) else for_cluster)(settings, file))


async def for_cluster(settings: Settings, file: Path) -> Exit:
    request = purge.request_for(settings)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, cluster = await scan.scan(api, settings, request)
            purge.choose_for_plan(report, cluster, request)
    document = report.document(("plan", str(file)))
    plan_file.save_plan(file, document)
    terminal.show_data(document, settings.output)
    return report.status


async def _fleet(settings: Settings, file: Path) -> Exit:
    with terminal.progress("Reading the clusters"):
        reports = await scan.scan_fleet(settings, purge.request_for(settings), purge.choose_for_plan)
    document = fleet_document(reports, ("plan", str(file)))
    plan_file.save_plan(file, document)
    terminal.show_data(document, settings.output)
    if settings.output in formats.TERMINAL and (most := max(len(report.deletable) for report in reports)):
        limit = [f"--max-deletes={most}"] if most > settings.max_deletes else []
        terminal.show(
            ["To delete them in every cluster:", lines.command(settings, "apply", str(file), *limit)]
        )
    return fleet.worst(report.status for report in reports)
