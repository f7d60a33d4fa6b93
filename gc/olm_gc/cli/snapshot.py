"""`snapshot`: a dump of just what the judge reads."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, examples, load, one_cluster, options
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.reports import lines
from olm_gc.sources.dump import snapshot as snapshots
from olm_gc.sources.reachable import ReachableSource


@click.command(
    "snapshot", epilog=examples("olm-gc snapshot > cluster.json", "olm-gc --dry-run --from-file cluster.json")
)
@options("output", "marks", "protect", "catalog_namespaces", hidden=JUDGING, formats=("json", "yaml"))
def command(**_: object) -> Exit:
    """Dump the cluster's metadata to stdout, for a bug report.

    It is JSON unless you ask for YAML, and contains only what olm-gc needs: names, labels, field
    managers and RBAC rules. It leaves out Secret data, the contents of custom resources, and containers'
    environment variables.
    """
    return terminal.run(lambda: _snapshot(one_cluster(load())))


async def _snapshot(settings: Settings) -> Exit:
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            cluster = await snapshots.read(ReachableSource(api, settings), settings.policy, settings.timing)
    terminal.show_data(
        snapshots.render(cluster, settings.policy), "yaml" if settings.output == "yaml" else "json"
    )
    problems = [*cluster.problems, *filter(None, [cluster.ledger.problem])]
    if problems:
        terminal.show([*lines.gaps(problems), "The snapshot is incomplete, and is marked as such."], err=True)
    return Exit.INCOMPLETE if problems else Exit.COMPLETE
