"""`report`: a saved report in another format."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import CONNECTION, JUDGING, REPORT_FORMATS, examples, load, options
from olm_gc.commands import plan_edits
from olm_gc.files import documents
from olm_gc.model.errors import Exit
from olm_gc.reports import formats, schema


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
    contacted. A plan is shown with its vetoes and approvals.
    """
    settings, name, text = load(), documents.display_name(saved), documents.read_text(saved)
    output, data = settings.output, documents.only_mapping(documents.parse(text, name), name, "a report")
    report = schema.parse(data, name)
    if output not in formats.DATA:
        plan_edits.update(report, text, saved, settings.max_deletes)
    # Keys that the schema lacks are kept: one may be a reviewer's veto, which `apply` must get to see.
    terminal.show_data(data if output in formats.DATA else report, output)
    return Exit.COMPLETE
