"""`sweep`: find leftovers in a cluster, a fleet or a dump, and delete a cluster's orphans."""

from collections.abc import Sequence
from dataclasses import replace

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import (
    DELETING,
    REPORT_FORMATS,
    examples,
    load,
    options,
)
from olm_gc.cli.result import finish
from olm_gc.commands import fleet, scan
from olm_gc.commands.first_seen import FirstSeen
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit, InputError
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.reports.report import fleet_document

_OPTIONS = (
    *DELETING,
    "from_file",
    "interactive",
    "operator",
    "owner",
    "all_contexts",
    "fail_on_orphans",
    "grace_from",
)


@click.command(
    "sweep",
    epilog=examples(
        "olm-gc sweep --dry-run",
        "olm-gc sweep --dry-run -o json > report.json",
        "olm-gc sweep --dry-run --from-file must-gather/",
        "olm-gc sweep --dry-run --context prod --context staging",
        "olm-gc sweep --dry-run -o html > report.html",
        "olm-gc sweep --operator widget",
        "olm-gc sweep --owner 'etcd*' --exclude clusterrole/etcd-view",
        "olm-gc sweep --interactive",
        "olm-gc sweep --dry-run --marks '[{name: operator-sdk}]'",
        then="Verdicts: an orphan is deleted. A held object has lost its owner but is needed or "
        "protected. A suspect has no provable owner. An unknown one could not be checked. Only a review "
        "deletes held, suspect and broken objects. Use olm-gc purge for the objects listed as remains, "
        "such as CRDs.",
    ),
)
@options(*_OPTIONS, formats=REPORT_FORMATS)
def command(**_: object) -> Exit:
    """Find leftovers once, and delete the orphans.

    It shows the plan and asks. Each object is then checked again and backed up before it is deleted.
    """
    settings = load()
    return terminal.run(lambda: sweep(settings))


async def sweep(settings: Settings, *, words: Sequence[str] = ("sweep",), of_installed: bool = False) -> Exit:
    request = replace(settings.request, of_installed=of_installed)
    from_first_seen = settings.grace_from == "first-seen"
    if from_first_seen and (settings.from_file or fleet.is_fleet(settings)):
        raise InputError("--grace-from first-seen works on one live cluster; drop it")
    if settings.from_file:
        if not settings.dry_run and (settings.yes or settings.interactive):
            raise InputError("nothing can be deleted from a dump; add --dry-run, or drop --from-file")
        with terminal.progress("Reading the dump"):
            report = (await scan.read_dump(settings, request))[0]
        return finish(report, words=words)
    if fleet.is_fleet(settings):
        return await _fleet(settings, request, words)
    if settings.interactive and not settings.dry_run:
        terminal.require_terminal("review", "use olm-gc plan and olm-gc apply")
    async with connect(settings) as api:
        first_seen = FirstSeen(settings, api.server) if from_first_seen else None
        request = first_seen.applied_to(request) if first_seen else request
        with terminal.progress("Reading the cluster"):
            report, cluster = await scan.scan(api, settings, request)
        if settings.dry_run:
            return finish(report, words=words)
        # Imported only now, so that a dry run starts sooner.
        from olm_gc.cli import deleting, review  # noqa: PLC0415

        if first_seen:
            first_seen.save(report.findings)
        approvals = await review.choose(api, report, cluster, request) if settings.interactive else None
        del cluster
        return await deleting.carry_out(api, report, approvals, words=words)


async def _fleet(settings: Settings, request: Request, words: Sequence[str]) -> Exit:
    if not settings.dry_run:
        raise InputError(
            "deleting works on one cluster at a time; add --dry-run, give one --context, or use olm-gc plan"
        )
    with terminal.progress("Reading the clusters"):
        reports = await scan.scan_fleet(settings, request)
    terminal.show_data(fleet_document(reports, words), settings.output)
    return fleet.worst(report.status for report in reports)
