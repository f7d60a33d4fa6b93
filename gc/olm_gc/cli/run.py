"""`run`: start the worker."""

import click

from olm_gc.cli import terminal
from olm_gc.cli.options import examples, load, one_cluster, options
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Worker
from olm_gc.worker import main as worker


@click.command("run", epilog=examples("olm-gc run --dry-run", "olm-gc run --grace 1h --listen :8080"))
@options("dry_run", *Worker.model_fields)
def command(**_: object) -> Exit:
    """Watch the cluster, and delete leftovers as they appear.

    The worker remembers who installed what, so it can also delete what names no owner. It keeps its ledger,
    breaker and backups in the state namespace, also with --dry-run.
    """
    settings = one_cluster(load())
    if settings.owner or settings.operator:
        flag = "--owner" if settings.owner else "--operator"
        raise click.UsageError(f"{flag} narrows a sweep, and the worker would ignore it; use --exclude")

    terminal.run(lambda: worker.run(settings))
    return Exit.COMPLETE
