"""`operators`: every package and what it left, or one package object by object."""

import click

from olm_gc.cli import sweep, terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, options
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings


@click.command(
    "operators",
    epilog=examples(
        "olm-gc operators",
        "olm-gc operators widget",
        "olm-gc operators --from-file must-gather/",
        "olm-gc operators --all-contexts -o html > fleet.html",
    ),
)
@click.argument("package", required=False)
@options("output", "from_file", "all_contexts", formats=REPORT_FORMATS)
def command(package: str | None, **_: object) -> Exit:
    """List installed and removed operators, with their leftovers.

    With PACKAGE, it lists that operator's leftovers, each with the evidence and the next step. It also lists
    the objects that the operator created at runtime, even if it is still installed. It changes nothing.
    """
    settings = load()
    if package is not None:
        settings = settings.model_copy(update={"operator": (package,)})
    return terminal.run(lambda: show(settings))


async def show(settings: Settings) -> Exit:
    looking = settings.model_copy(update={"dry_run": True, "fail_on_orphans": False})
    return await sweep.sweep(looking, words=("operators",), of_installed=bool(settings.operator))
