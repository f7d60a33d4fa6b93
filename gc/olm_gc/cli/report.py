"""`report`: a saved report in another format."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import CONNECTION, JUDGING, REPORT_FORMATS, examples, load, options
from olm_gc.model.errors import Exit
from olm_gc.reports.document import read_saved


@click.command(
    "report",
    epilog=examples(
        "olm-gc --dry-run -o json > saved.json",
        "olm-gc report saved.json",
        "olm-gc report saved.json -o html > report.html",
    ),
)
@click.argument("saved", type=click.Path(readable=False))
@options("output", hidden=(*JUDGING, *CONNECTION), formats=(*REPORT_FORMATS, "junit"))
def command(saved: str, **_: object) -> Exit:
    """Show a saved report, in any format.

    SAVED is a JSON or YAML report on a cluster, a fleet or a dump, or - for standard input. No cluster is
    contacted.
    """
    output = load().output
    terminal.show_data(read_saved(saved), output)
    return Exit.COMPLETE
