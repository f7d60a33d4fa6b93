"""The entry point, which finds each command in the file of its name."""

import gc
import importlib
import os
import pkgutil
import sys
from pathlib import Path

import click

from olm_gc import __version__
from olm_gc.cli import sweep, terminal
from olm_gc.cli.options import JUDGING, REPORT_FORMATS, examples, load, options
from olm_gc.model.errors import Exit, InputError, UserError, suggest
from olm_gc.model.text import printable

_MODULES = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found = getattr(importlib.import_module(f"olm_gc.cli.{cmd_name}"), "command", None)
        return found if isinstance(found, click.Command) else None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _MODULES if self.get_command(ctx, name)]

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or self.get_command(ctx, args[0])):
            raise InputError(f"unknown command {args[0]!r}; {suggest(args[0], self.list_commands(ctx))}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples(
        "olm-gc --dry-run                 see what operators left behind",
        "olm-gc explain sa/ops/builder    see why one object is deleted or kept",
        "olm-gc sweep                     show the plan, ask, back up, delete",
        "olm-gc demo                      try it on a throw-away cluster",
        then="Every option is also an OLM_GC_* variable and a key in the --config file.\n\n"
        "Exit status: 0 complete; 1 failed or refused; 2 wrong usage or unreadable input; 3 incomplete; "
        "4 leftovers found by verify or --fail-on-orphans.",
    ),
)
@options("dry_run", hidden=(*sweep.OPTIONS, *JUDGING), formats=REPORT_FORMATS)
@click.version_option(__version__, message="olm-gc %(version)s")
@click.pass_context
def cli(context: click.Context, /, **_: object) -> Exit | None:
    """Find and delete what OLM leaves behind once an operator is gone.

    It never deletes what is in use, and what it cannot verify it keeps. With no command, --dry-run is the
    same as sweep --dry-run.
    """
    if context.invoked_subcommand:
        return None
    settings = load()
    if not settings.dry_run:
        click.echo(context.get_help(), err=True)
        return Exit.USAGE
    return terminal.run(lambda: sweep.sweep(settings))


def main() -> None:
    # A cluster is many small objects that live long, which the default threshold would scan over and over.
    gc.set_threshold(20_000)
    message = ""
    try:
        status = cli.main(prog_name="olm-gc", standalone_mode=False)
    except UserError as error:
        message, status = str(error), error.status
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "olm-gc"
        message, status = f"{error.format_message()} See {command} --help.", Exit.USAGE
    except (click.Abort, KeyboardInterrupt):
        message, status = "interrupted", Exit.FAILED
    except MemoryError:
        message, status = "out of memory; allow more, or narrow the report with --kinds", Exit.FAILED
    except OSError as error:
        # Python would flush, and fail again, at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        message, status = f"{error.filename or 'cannot write the output'}: {error.strerror}", Exit.FAILED
    if message:
        click.echo(f"olm-gc: {printable(message)}", err=True)
    # Otherwise Python searches every object for cycles on its way out, which only takes time.
    gc.freeze()
    sys.exit(int(status or 0))
