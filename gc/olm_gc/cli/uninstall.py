"""`uninstall`: remove an installed operator, and all that it would leave."""

import sys
from collections.abc import Callable, Sequence

import click
import structlog

from olm_gc.cli import deleting, terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, one_cluster, options
from olm_gc.commands.uninstall import steps
from olm_gc.commands.uninstall.plan import Plan, prepare
from olm_gc.commands.uninstall.waiting import Progress, Watcher, describe
from olm_gc.judge.removal.plan import Choices, Operands
from olm_gc.kube.api import Api, connect
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.objects import is_namespace_name
from olm_gc.model.settings import Settings, format_duration, parse_duration
from olm_gc.model.text import counted, series

log = structlog.get_logger()

# Where there is no terminal, a wait is logged after a second, and then this often.
_LOG_EVERY = 10


@click.command(
    "uninstall",
    epilog=examples(
        "olm-gc uninstall widget --operands delete --dry-run",
        "olm-gc uninstall widget --operands delete --with-dependencies",
        "olm-gc uninstall widget -n team-a --operands keep --yes",
        then="A backup holds definitions, not the data in volumes or in outside systems. It never removes a "
        "finalizer, and a namespace goes only if a resource owns it. After any interruption, run it again "
        "and it goes on.",
    ),
)
@click.argument("package")
@click.option("-n", "--namespace", default="", metavar="NAME", help="Which install, if there are several.")
@click.option(
    "--operands",
    type=click.Choice([choice.value for choice in Operands]),
    help="What to do with the package's custom resources. Needed if there are any. Only this flag sets it.",
)
@click.option(
    "--with-dependencies", is_flag=True, help="Also uninstall what OLM installed for it, if that is unused."
)
@click.option(
    "--timeout", default="5m", show_default=True, metavar="DURATION", help="How long each wait may take."
)
@options("include_likely", "dry_run", "yes", "output", "max_deletes", "backup_dir", formats=REPORT_FORMATS)
def command(
    package: str, namespace: str, operands: str | None, with_dependencies: bool, timeout: str, **_: object
) -> Exit:
    """Remove an installed operator, in the order that leaves the least.

    It shows one plan, asks once and backs up. Then it deletes the custom resources while the operator can
    still finalize them, deletes the Subscription and CSV or the ClusterExtension, and purges what is left.
    olm-gc restore undoes it.
    """
    settings = one_cluster(load())
    if namespace and not is_namespace_name(namespace):
        raise InputError(f"--namespace: {namespace!r} is not a namespace's name; olm-gc operators shows them")
    if settings.owner or settings.operator not in ((), (package,)):
        raise InputError("uninstall would ignore the owner or operator that your settings name; remove that")
    chosen = Operands(operands) if operands else None
    choices = Choices(package, namespace, chosen, with_dependencies, _seconds(timeout))
    return terminal.run(lambda: uninstall(settings, choices))


def _seconds(timeout: str) -> float:
    try:
        seconds = parse_duration(timeout)
    except (ValueError, OverflowError) as error:
        raise InputError(f"--timeout: {error}") from None
    if seconds <= 0:
        raise InputError("--timeout: must be longer than 0s")
    return seconds


def _words(choices: Choices) -> list[str]:
    return [
        *("uninstall", choices.package),
        *(("-n", choices.namespace) if choices.namespace else ()),
        *(("--operands", choices.operands.value) if choices.operands else ()),
        *(("--with-dependencies",) if choices.with_dependencies else ()),
    ]


def _ask(api: Api, plan: Plan, full_list: Sequence[str]) -> None:
    terminal.require_terminal("uninstall")
    package, count = plan.choices.package, len(plan.removal.deleted_operands)
    what = f"Uninstall {series(plan.packages)} from {api.context} ({api.server})"
    if not count:
        terminal.confirm(f"{what}?", full_list)
        return
    listing = ", or l to list everything" if full_list else ""
    question = f"{what}, and delete {counted(count, 'resource')}? Type {package} to go ahead{listing}:"
    while (answer := terminal.ask(question)) != package.lower():
        if not (full_list and answer == "l"):
            raise UserError("that is not the package's name; nothing was changed")
        terminal.show(full_list, err=True)


def _watcher(update: Callable[[str], None]) -> Watcher:
    logged_at = 0

    def watch(progress: Progress) -> None:
        nonlocal logged_at
        update(f"Waiting for {format_duration(progress.seconds)}: {describe(progress.pending)}")
        if not sys.stderr.isatty() and not 0 < logged_at <= progress.seconds < logged_at + _LOG_EVERY:
            logged_at, first = progress.seconds, progress.pending[0]
            log.info(
                "waiting",
                resource=str(first.ref),
                finalizers=list(first.metadata.finalizers or ()),
                seconds=progress.seconds,
                pending=len(progress.pending),
            )

    return watch


async def uninstall(settings: Settings, choices: Choices) -> Exit:
    # Grace does not apply, since the admin has just asked for this.
    settings = settings.model_copy(update={"operator": (choices.package,), "interactive": False, "grace": 0})
    words = _words(choices)
    async with connect(settings) as api:
        with terminal.progress("Reading the cluster"):
            plan = await prepare(api, settings, choices)
        report = plan.report
        if settings.dry_run or not plan.changes_anything:
            return deleting.finish(report, words=words)
        full_list = deleting.show_plan(report.document(words), settings)
        if not settings.yes:
            _ask(api, plan, full_list)
        warned = len(report.warnings)
        count = len(plan.removal.requested) + len(report.deletable)
        with deleting.progress(settings, count) as (tell, update):
            await steps.carry_out(api, plan, tell, _watcher(update))
        deleting.show_warnings(report.warnings[warned:], settings)
        return deleting.finish(report, words=words, plan_shown=True)
