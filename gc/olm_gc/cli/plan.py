"""`plan`: look at all that can be cleaned up, and save that for `apply`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
from msgspec import UNSET, structs

from olm_gc.cli import terminal
from olm_gc.cli.finishing import flags_of, step_options
from olm_gc.cli.options import REPORT_FORMATS, examples, load, options
from olm_gc.commands import fleet, plan, plan_file, purge
from olm_gc.judge.step_flags import NO_FLAGS, Flags
from olm_gc.kube.api import Api, connect
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import Exit, InputError, nearest
from olm_gc.model.patterns import parse_pattern_among
from olm_gc.model.settings import Settings
from olm_gc.reports import formats, lines
from olm_gc.reports.report import Report, fleet_document
from olm_gc.reports.schema import Entry


@dataclass(frozen=True)
class _Keep:
    """The vetoes of --keep."""

    targets: Sequence[str] = ()
    comment: str | None = None

    def check_spelling(self) -> None:
        for target in self.targets:
            if "/" not in target:
                raise InputError(
                    f"--keep {target}: write KIND/NAME or KIND/NAMESPACE/NAME, as in sa/ops/builder"
                )
        if self.comment and not self.targets:
            raise InputError("--comment gives the reason for a veto; add --keep KIND/[NAMESPACE/]NAME")

    def matching(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """The entries that each target names."""
        patterns = [parse_pattern_among(target, (entry.obj for entry in entries)) for target in self.targets]
        return [[entry for entry in entries if pattern.matches(entry.ref)] for pattern in patterns]

    async def choose(self, flags: Flags, api: Api, report: Report, cluster: Cluster) -> None:
        request = purge.request_for(report.settings)
        approvals = purge.choose_for_plan(report, cluster, request)
        if not self.targets:
            await purge.with_steps(api, report, cluster, request, approvals, flags)
            return
        purge.list_homes(report, cluster, request, flags)
        matches = self.matching(list(map(Entry.of, report.entries)))
        vetoed = {entry.uid: entry for entries in matches for entry in entries}.values()
        commented = [
            structs.replace(entry, approved=False, comment=self.comment or UNSET) for entry in vetoed
        ]
        await plan.veto(api, report, cluster, request, approvals, commented, flags)

    def check_found(self, reports: Sequence[Report]) -> None:
        """Reject a --keep that matches nothing, so that a typo does not leave an object unprotected."""
        vetoes = [veto for report in reports for veto in report.vetoes]
        for target, entries in zip(self.targets, self.matching(vetoes), strict=True):
            if not entries:
                refs = {entry.obj.ref.path: entry.obj.ref for report in reports for entry in report.entries}
                near = nearest(target.partition("/")[2], refs)
                fix = (
                    f"did you mean {lines.pattern_for(refs[near])}?"
                    if near
                    else "olm-gc --dry-run -o wide lists them"
                )
                raise InputError(f"--keep {target} names no leftover, so no plan was saved; {fix}")


_NO_VETOES = _Keep()


@click.command(
    "plan",
    epilog=examples(
        "olm-gc plan plan.json",
        "olm-gc apply plan.json",
        "olm-gc plan plan.json --keep sa/ci/deployer --comment 'Jenkins signs in as it'",
        "olm-gc plan plan.json --operands delete --remove-finalizers --namespaces delete",
        "olm-gc history -o html > receipt.html",
        "olm-gc plan plan.yaml --include-likely --all-contexts",
        then='To keep an object, pass --keep, or add "approved": false to its entry in FILE. apply then '
        "labels it olm-gc/keep. A file that you have edited is never overwritten.",
    ),
)
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@click.option(
    "--keep",
    "targets",
    metavar="KIND/[NAMESPACE/]NAME",
    multiple=True,
    help="Veto this object, so that it is kept. Accepts *. Repeatable.",
)
@click.option("--comment", metavar="TEXT", help="The reason for --keep, stored on the objects.")
@step_options
@options(
    *("include_likely", "operator", "owner", "all_contexts", "output", "max_deletes"), formats=REPORT_FORMATS
)
def command(file: Path, targets: Sequence[str], comment: str | None, **given: object) -> Exit:
    """Show everything that can be cleaned up, and save it as a plan.

    The plan covers a sweep and a purge of every uninstalled package. Nothing is deleted until you apply it.
    """
    settings = load().model_copy(update={"dry_run": True, "interactive": False, "fail_on_orphans": False})
    if settings.from_file:
        raise InputError("a plan needs a live cluster, not a dump; drop --from-file")
    if str(file) == "-":
        raise InputError("name a file for the plan; -o json writes it to standard output as well")
    keep = _Keep(targets, comment)
    keep.check_spelling()
    plan_file.check_replaceable(file, lambda veto: any(keep.matching([veto])))
    make = _fleet if fleet.is_fleet(settings) else for_cluster
    return terminal.run(lambda: make(settings, file, keep, flags_of(given)))


async def for_cluster(
    settings: Settings, file: Path, keep: _Keep = _NO_VETOES, flags: Flags = NO_FLAGS
) -> Exit:
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, cluster = await purge.read_live(api, settings)
            await keep.choose(flags, api, report, cluster)
    keep.check_found([report])
    document = report.document(("plan", str(file)))
    plan_file.save_plan(file, document)
    terminal.show_data(document, settings.output)
    return report.status


async def _fleet(settings: Settings, file: Path, keep: _Keep, flags: Flags) -> Exit:
    with terminal.progress("Reading the clusters"):
        reports = await purge.read_fleet(settings, partial(keep.choose, flags))
    keep.check_found(reports)
    document = fleet_document(reports, ("plan", str(file)))
    plan_file.save_plan(file, document)
    terminal.show_data(document, settings.output)
    most = max(len(report.deletable) for report in reports)
    if settings.output in formats.TERMINAL and (most or keep.targets):
        limit = [f"--max-deletes={most}"] if most > settings.max_deletes else []
        terminal.show(["To apply it to every cluster:", lines.command(settings, "apply", str(file), *limit)])
    return fleet.worst(report.status for report in reports)
