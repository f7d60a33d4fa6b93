"""`apply`: delete what a reviewed plan names."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.deleting import carry_out
from olm_gc.cli.options import (
    DELETING,
    REPORT_FORMATS,
    examples,
    load,
    one_cluster,
    options,
)
from olm_gc.commands import plan
from olm_gc.kube.api import connect
from olm_gc.model.errors import Exit


@click.command(
    "apply",
    epilog=examples(
        "olm-gc sweep --dry-run -o json > plan.json",
        "olm-gc apply plan.json",
        then='In the plan, add "approved": true to a held or suspect finding to delete it, or '
        '"approved": false to an orphan to keep it. An approval covers the finding\'s "reason" only; list '
        'any further ones from its "objections" under "approvedReasons". None covers protected.',
    ),
)
@click.argument("plan", type=click.Path(readable=False))
@options(*DELETING, "owner", "operator", formats=REPORT_FORMATS)
def command(plan: str, **_: object) -> Exit:
    """Delete exactly what a reviewed plan names.

    PLAN is a saved JSON or YAML report from this cluster. Whatever has changed since is skipped.
    """
    return terminal.run(lambda: _apply(plan))


async def _apply(path: str) -> Exit:

    reviewed = plan.read_plan(path)
    settings = one_cluster(load(reviewed.defaults))
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            report, approvals = await plan.prepare(api, settings, reviewed)
        return await carry_out(api, report, approvals, words=("apply", path))
