"""`olm-gc` with no command: a dry sweep with --dry-run, and otherwise the help.

Its options are also those that may come before a command's name.
"""

import click

from olm_gc.cli import sweep, terminal
from olm_gc.cli.options import load
from olm_gc.model.errors import Exit


@click.command("olm-gc", params=list(sweep.command.params))
@click.pass_context
def command(context: click.Context, /, **_: object) -> Exit:
    settings = load()
    if not settings.dry_run:
        click.echo(context.find_root().get_help(), err=True)
        return Exit.USAGE
    return terminal.run(lambda: sweep.sweep(settings))
