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

    The worker records in a ledger which operator installed each object, so it can also delete leftovers that
    have no owner labels. It stores the ledger, its circuit breaker and its backups in the state namespace,
    even with --dry-run.
    """
    settings = one_cluster(load())
    if settings.owner or settings.operator:
        flag = "--owner" if settings.owner else "--operator"
        raise click.UsageError(f"{flag} narrows a sweep, and the worker would ignore it; use --exclude")

    terminal.run(lambda: worker.run(settings))
    return Exit.COMPLETE
