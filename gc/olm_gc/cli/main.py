"""The entry point, and the table of commands."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
from click.shell_completion import CompletionItem

from olm_gc import __version__
from olm_gc.cli.pipes import outlive_closed_pipes
from olm_gc.model.errors import Exit, InputError, UserError, suggest
from olm_gc.model.text import printable

# Each is the `command` in the file of its name. That file is imported only when it is run, which keeps
# --help quick, and keeps the worker's libraries out of a sweep.
_BY_TASK = {
    "Everyday commands": {
        "operators": "List installed and removed operators, with their leftovers.",
        "uninstall": "Remove an operator and everything OLM would leave behind.",
        "plan": "Show everything that can be cleaned up, and save it as a plan.",
        "apply": "Delete the objects in a reviewed plan, and nothing else.",
        "history": "Show what olm-gc deleted or restored: when, why and by whom.",
        "restore": "Restore deleted objects from a backup.",
    },
    "Look closer": {
        "explain": "Show why one object is deleted or kept.",
        "preview": "Show what uninstalling an operator would leave behind.",
        "doctor": "Check OLM's APIs, olm-gc's permissions and stuck operators.",
        "report": "Show a saved report, in any format.",
        "diff": "Compare two saved reports of a cluster or a fleet.",
        "snapshot": "Dump the cluster's metadata to stdout, for a bug report.",
    },
    "Clean up in one step, or check in CI": {
        "sweep": "Find leftovers once, and delete the orphans.",
        "purge": "Delete uninstalled operators' leftovers, including empty CRDs.",
        "verify": "Check that an uninstall left nothing (exit 4 if it did).",
    },
    "Run the worker": {
        "run": "Watch the cluster, and delete leftovers as they appear.",
        "status": "Show what the worker is doing.",
        "pause": "Pause deletions by the worker and by unattended sweeps.",
        "resume": "Resume deletions after a pause or a circuit breaker trip.",
        "backups": "List the worker's backups, or export them.",
    },
    "Get started": {
        "demo": "Try olm-gc on a throw-away cluster with sample operators.",
        "completion": "Print the completion script for bash, zsh or fish.",
    },
}
COMMANDS = dict(sorted(command for task in _BY_TASK.values() for command in task.items()))

_WHILE_IMPORTING = {"SSL_CERT_FILE": os.devnull, "PYDANTIC_DISABLE_PLUGINS": "__all__"}
_EPILOG = """\b
Examples:
  olm-gc --dry-run                 see what operators left behind
  olm-gc explain sa/ops/builder    see why one object is deleted or kept
  olm-gc plan plan.json            save a clean-up plan for review
  olm-gc apply plan.json           ask, back up, delete
  olm-gc uninstall widget          remove an operator and its leftovers
  olm-gc demo                      try it on a throw-away cluster

olm-gc COMMAND --help lists a command's options, such as --context and --kubeconfig. They are also
OLM_GC_* variables, and keys in the --config file.

\b
Exit status: 0 complete; 1 failed or refused; 2 wrong usage or unreadable
input; 3 incomplete; 4 leftovers found by uninstall, verify or
--fail-on-orphans."""


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Keep libraries from doing slow work on import that olm-gc has no use for.

    aiohttp would parse the system's CA certificates twice. `kube/client.py` makes its own TLS context later,
    once SSL_CERT_FILE is restored. pydantic would search every installed package for plugins. structlog
    would load rich, only to print tracebacks with it.
    """
    before = {name: os.environ[name] for name in _WHILE_IMPORTING if name in os.environ}
    os.environ.update(_WHILE_IMPORTING)
    # None in `sys.modules` makes an import fail, as if the package were not installed.
    rich = sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        if not rich:
            del sys.modules["rich"]
        # What imports create lives until the end, so Python's garbage collector can skip it.
        gc.freeze()
        gc.enable()
        for name in _WHILE_IMPORTING:
            del os.environ[name]
        os.environ.update(before)


def _import(name: str) -> click.Command:
    module = f"olm_gc.cli.{name}"
    if module not in sys.modules:
        with _quick_imports():
            importlib.import_module(module)
    command: click.Command = sys.modules[module].command
    return command


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Options before the command's name need the settings, which take longer to load than all else here.
        if not args or (args[0].startswith("-") and not set(args) <= {"-h", "--help", "--version"}):
            ctx.meta["options"] = _import("default").params
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*ctx.meta.get("options", ()), *super().get_params(ctx)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        ctx.meta.pop("options", None)
        super().format_options(ctx, formatter)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _import(cmd_name) if cmd_name in COMMANDS else None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in _BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=COMMANDS[name]) for name in COMMANDS if name.startswith(incomplete)
        ]
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0] in COMMANDS):
            raise InputError(f"unknown command {args[0]!r}; {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_EPILOG,
)
@click.version_option(__version__, message="olm-gc %(version)s")
@click.pass_context
def cli(context: click.Context, /, **_: object) -> object:
    """Find and delete what OLM leaves behind once an operator is gone.

    It never deletes an object that is in use, or one that it cannot check. With no command, --dry-run is the
    same as sweep --dry-run.
    """
    if context.invoked_subcommand:
        return None
    run = _import("default").callback
    return run and run()


def main() -> None:
    # A cluster is many small objects that live long, which the default threshold would scan over and over.
    gc.set_threshold(20_000)
    outlive_closed_pipes()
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
