"""`snapshot`: a dump of just what the judge reads."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.judge.explanation import explaining
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from olm_gc.sources.base import read_cluster
from olm_gc.sources.dump import snapshot as snapshots
from olm_gc.sources.reachable import ReachableSource


@click.command(
    "snapshot", epilog=examples("olm-gc snapshot > cluster.json", "olm-gc --dry-run --from-file cluster.json")
)
@options("output", "marks", "catalog_namespaces", hidden=JUDGING, formats=("json", "yaml"))
def command(**_: object) -> Exit:
    """Write a dump to stdout, fit for a bug report.

    It is JSON unless you ask for YAML, and holds only what the judge reads: names, labels and RBAC rules,
    but no Secrets and no container's environment.
    """
    return terminal.run(lambda: _snapshot(one_cluster(load())))


async def _snapshot(settings: Settings) -> Exit:

    request = explaining(settings.policy, settings.timing)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            cluster = await read_cluster(ReachableSource(api, settings), request, every_workload=True)
    terminal.show_data(
        snapshots.render(cluster, request.policy), "yaml" if settings.output == "yaml" else "json"
    )
    problems = [*cluster.problems, *filter(None, [cluster.ledger.problem])]
    if problems:
        terminal.show([*lines.gaps(problems), "The snapshot is incomplete, and records that."], err=True)
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
