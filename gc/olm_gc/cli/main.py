"""The commands and their help."""

import gc
import os
import sys

import click

from olm_gc import __version__
from olm_gc.cli import terminal
from olm_gc.cli.options import CONNECTION, JUDGING, load, one_cluster, options
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.settings import Settings
from olm_gc.model.text import printable

_DELETING = ("dry_run", "yes", "output", "max_deletes", "backup_dir")
_SWEEP = (*_DELETING, "from_file", "interactive", "owner", "all_contexts", "fail_on_orphans")
_WORKER = (
    "dry_run",
    "listen",
    "resync",
    "lease_duration",
    "backup_retention",
    *(name for name in Settings.model_fields if name.startswith("breaker_")),
)


def _examples(*lines: str, then: str = "") -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines) + f"\n\n{then}"


@click.group(
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_examples(
        "olm-gc --dry-run                 see what operators left behind",
        "olm-gc explain sa/ops/builder    see why one object goes or stays",
        "olm-gc sweep                     show the plan, ask, back up, delete",
        "olm-gc demo                      try it on a throw-away cluster",
        then="Every option is also an OLM_GC_* variable and a key in the --config file.\n\n"
        "Exit status: 0 complete; 1 failed or refused; 2 wrong usage or unreadable input; 3 incomplete; "
        "4 orphans found under --fail-on-orphans.",
    ),
)
@options("dry_run", hidden=(*_SWEEP, *JUDGING))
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
    return _sweep(settings)


def _sweep(settings: Settings) -> Exit:
    from olm_gc.cli import sweeping

    return terminal.run(lambda: sweeping.sweep(settings))


@cli.command(
    epilog=_examples(
        "olm-gc sweep --dry-run",
        "olm-gc sweep --dry-run -o json > plan.json",
        "olm-gc sweep --dry-run --from-file must-gather/",
        "olm-gc sweep --dry-run --context prod --context staging",
        "olm-gc sweep --owner 'etcd*' --exclude clusterrole/etcd-view",
        "olm-gc sweep --interactive",
        "olm-gc sweep --dry-run --marks '[{name: operator-sdk}]'",
        then="Verdicts: an orphan is deleted. A held object has lost its owner but is needed or "
        "protected. A suspect has no provable owner. An unknown one could not be checked. Only a review "
        "deletes held and suspect objects.",
    )
)
@options(*_SWEEP)
def sweep(**_: object) -> Exit:
    """Find leftovers once, and delete the orphans.

    It shows the plan and asks. Each object is then read and judged again, and saved in a backup, before it
    is deleted.
    """
    return _sweep(load())


@cli.command(
    epilog=_examples(
        "olm-gc sweep --dry-run -o json > plan.json",
        "olm-gc apply plan.json",
        then='In the plan, add "approved": true to a held or suspect finding to delete it, or '
        '"approved": false to an orphan to keep it. An approval covers the finding\'s "reason" only; list '
        'any further ones from its "objections" under "approvedReasons". None covers protected.',
    )
)
@click.argument("plan")
@options(*_DELETING, "owner")
def apply(plan: str, **_: object) -> Exit:
    """Delete exactly what a reviewed plan names.

    PLAN is a saved JSON or YAML report from this cluster. Whatever has changed since is skipped.
    """
    from olm_gc.cli import sweeping

    return terminal.run(lambda: sweeping.apply(plan))


@cli.command(
    epilog=_examples(
        "olm-gc explain clusterrole/widget-metrics-reader",
        "olm-gc explain sa/operators/widget-agent",
        "olm-gc explain pc/widget-critical --from-file dump.json",
    )
)
@click.argument("target", metavar="KIND/[NAMESPACE/]NAME")
@click.option("-n", "--namespace", metavar="NAME", help="The object's namespace, as in kubectl.")
@options("output", "from_file")
def explain(target: str, namespace: str | None, **_: object) -> Exit:
    """Show why one object goes or stays."""
    from olm_gc.cli import explaining

    settings = one_cluster(load(), dumps=True)
    return terminal.run(lambda: explaining.run(settings, target, namespace))


@cli.command(epilog=_examples("olm-gc run --dry-run", "olm-gc run --grace 1h --listen :8080"))
@options(*_WORKER)
def run(**_: object) -> Exit:
    """Watch the cluster, and reap when an owner goes.

    The worker remembers who installed what, so it can also delete what names no owner. It keeps its ledger,
    breaker and backups in the state namespace, also with --dry-run.
    """
    settings = one_cluster(load())
    if settings.owner:
        raise click.UsageError("--owner narrows a sweep, and the worker would ignore it; use --exclude")
    from olm_gc.worker import main as worker

    terminal.run(lambda: worker.run(settings))
    return Exit.COMPLETE


@cli.command(
    epilog=_examples(
        "olm-gc restore ~/.local/state/olm-gc/backups",
        "olm-gc restore olm-gc-backup-20270104-3fa9c1d2e4b5",
    )
)
@click.argument("backup")
@options("dry_run", "yes", "output", hidden=JUDGING)
def restore(backup: str, **_: object) -> Exit:
    """Create again what a backup holds.

    BACKUP is a file, a folder of them, or a name from olm-gc backups. Nothing is overwritten. It takes an
    admin's credentials, since olm-gc's own may not create RBAC.
    """
    from olm_gc.cli import restoring

    settings = one_cluster(load())
    return terminal.run(lambda: restoring.run(settings, backup))


@cli.command(epilog=_examples("olm-gc backups", "olm-gc backups -o json"))
@options("output", hidden=JUDGING)
def backups(**_: object) -> Exit:
    """List the worker's backups."""
    from olm_gc.cli import restoring

    return terminal.run(lambda: restoring.list_backups(one_cluster(load())))


@cli.command(epilog=_examples("olm-gc pause"))
@options("dry_run", hidden=JUDGING)
def pause(**_: object) -> Exit:
    """Stop the worker and unattended sweeps until resume."""
    from olm_gc.cli import operating

    return terminal.run(lambda: operating.pause(one_cluster(load())))


@cli.command(epilog=_examples("olm-gc resume --dry-run    only say why it tripped", "olm-gc resume"))
@options("dry_run", hidden=JUDGING)
def resume(**_: object) -> Exit:
    """Say why the breaker tripped, and let the worker go on.

    It accepts that cause, so that the breaker does not trip again at once.
    """
    from olm_gc.cli import operating

    return terminal.run(lambda: operating.resume(one_cluster(load())))


@cli.command(
    epilog=_examples(
        "olm-gc doctor",
        "olm-gc doctor --as system:serviceaccount:olm-gc:olm-gc",
        then="With --dry-run it does not ask for the right to delete. It exits 1 when it finds an error.",
    )
)
@options("output", "dry_run", hidden=JUDGING)
def doctor(**_: object) -> Exit:
    """Check OLM's APIs, olm-gc's permissions and stuck operators. It changes nothing."""
    from olm_gc.cli import operating

    return terminal.run(lambda: operating.doctor(one_cluster(load())))


@cli.command(epilog=_examples("olm-gc snapshot > cluster.json", "olm-gc --dry-run --from-file cluster.json"))
@options("output", "marks", hidden=JUDGING)
def snapshot(**_: object) -> Exit:
    """Write a dump to stdout, fit for a bug report.

    It is JSON unless you ask for YAML, and holds only what the judge reads: names, labels and RBAC rules,
    but no Secrets and no container's environment.
    """
    from olm_gc.cli import operating

    return terminal.run(lambda: operating.snapshot(one_cluster(load())))


@cli.command(epilog=_examples("olm-gc demo", "olm-gc demo --keep"))
@options("keep", hidden=(*JUDGING, *CONNECTION))
def demo(**_: object) -> Exit:
    """Sweep a recorded cluster on a throw-away API server. It touches no other."""
    keep = load().keep
    try:
        from olm_gc.cli import demonstrating
    except ModuleNotFoundError as error:
        raise UserError(
            f"the demo needs {error.name}; in olm-gc's checkout, run pip install '.[demo]'"
        ) from None
    return demonstrating.run(keep=keep)


def main() -> None:
    # A cluster is many small objects with no cycles, which the default threshold would scan over and over.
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
    except OSError as error:
        # Python would flush, and fail again, at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        message, status = f"{error.filename or 'cannot write the output'}: {error.strerror}", Exit.FAILED
    if message:
        click.echo(f"olm-gc: {printable(message)}", err=True)
    sys.exit(int(status or 0))
