"""`preview`: what an uninstall would leave."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, one_cluster, options
from olm_gc.cli.result import finish
from olm_gc.commands.preview import preview
from olm_gc.commands.scan import reading
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings


@click.command(
    "preview",
    epilog=examples(
        "olm-gc preview widget",
        "olm-gc preview widget -o json > preview.json",
        then="olm-gc uninstall PACKAGE removes the operator and purges what it leaves. olm-gc verify checks "
        "a saved preview afterwards.",
    ),
)
@click.argument("package")
@options("output", "from_file", formats=REPORT_FORMATS)
def command(package: str, **_: object) -> Exit:
    """Show what uninstalling an operator would leave behind.

    It shows the cluster as it would be after the operator is removed and before any purge, including the
    objects that the operator created at runtime. It changes nothing.
    """
    settings = one_cluster(load(), dumps=True).model_copy(update={"dry_run": True})
    return terminal.run(lambda: _preview(settings, package))


async def _preview(settings: Settings, package: str) -> Exit:

    with terminal.progress("Reading"):
        async with reading(settings) as (source, report):
            await preview(source, report, package)
    return finish(report, words=("preview", package))
