"""`verify`: check that nothing of a saved preview is left."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import JUDGING, REPORT_FORMATS, examples, load, one_cluster, options
from olm_gc.cli.result import finish
from olm_gc.commands.scan import reading
from olm_gc.commands.verify_preview import read_preview, verify
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings


@click.command(
    "verify",
    epilog=examples("olm-gc verify preview.json", "olm-gc verify preview.json -o junit > uninstall.xml"),
)
@click.argument("preview", metavar="PREVIEW.json")
@options("output", "from_file", hidden=JUDGING, formats=(*REPORT_FORMATS, "junit"))
def command(preview: str, **_: object) -> Exit:
    """Check that an uninstall left nothing (exit 4 if it did).

    Save the preview before the uninstall, and run this after it. It ignores --grace, and changes nothing.
    """
    settings = one_cluster(load(), dumps=True).model_copy(update={"dry_run": True})
    return terminal.run(lambda: _verify(settings, preview))


async def _verify(settings: Settings, path: str) -> Exit:

    preview = read_preview(path)
    with terminal.progress("Reading"):
        async with reading(settings) as (source, report):
            await verify(source, report, preview)
    status = finish(report, words=("verify", path))
    return Exit.ORPHANS if report.entries and status is Exit.COMPLETE else status
