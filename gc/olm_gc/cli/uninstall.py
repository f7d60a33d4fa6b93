"""`uninstall`: remove an operator and everything OLM would leave behind."""

import sys
from collections.abc import Callable, Iterator, Sequence

import click
import structlog

from olm_gc.cli import deleting, terminal
from olm_gc.cli.options import REPORT_FORMATS, examples, load, one_cluster, options, timeout_seconds
from olm_gc.commands.uninstall import steps
from olm_gc.commands.uninstall.plan import Plan, prepare
from olm_gc.commands.uninstall.waiting import Progress, Watcher, describe
from olm_gc.judge.removal.choices import Address, Choices, Fate
from olm_gc.kube.api import Api, connect
from olm_gc.model.errors import Exit, InputError, UserError
from olm_gc.model.objects import is_namespace_name
from olm_gc.model.settings import Settings, format_duration
from olm_gc.model.text import sentence, series
from olm_gc.reports import formats, lines, uninstall_screen, uninstall_words
from olm_gc.reports.schema import Document, Suggestion
from olm_gc.reports.screen import LINES
from olm_gc.sources.mirror import Mirror
from olm_gc.sources.reachable import ReachableSource

log = structlog.get_logger()
# Where there is no terminal, a wait is logged after a second, and then this often.
_LOG_EVERY = 10
_FATES = click.Choice([fate.value for fate in Fate])
_DEFAULT = Choices("")


@click.command(
    "uninstall",
    epilog=examples(
        "olm-gc uninstall widget --operands delete --dry-run",
        "olm-gc uninstall widget --operands delete --keep Backup",
        "olm-gc uninstall widget -n team-a --operands keep --yes",
        then="It exits 0 if nothing is left, and 4 if the operator is gone but some of its objects "
        "remain. If it is interrupted, run it again to continue.",
    ),
)
@click.argument("package")
@click.option(
    "-n",
    "--namespace",
    default="",
    metavar="NAME",
    help="The operator's namespace, if it is installed in several.",
)
@click.option(
    "--operands",
    type=_FATES,
    help="Keep or delete the package's custom resources. Required if there are any. Flag only.",
)
@click.option(
    "--data",
    type=_FATES,
    default=Fate.KEEP.value,
    show_default=True,
    help="Keep volumes and Secrets so that they can be restored, or delete them. Flag only.",
)
@click.option(
    "--keep",
    "spared",
    multiple=True,
    metavar="KIND[/[NAMESPACE/]NAME]",
    help="Keep these custom resources and their CRD.",
)
@click.option(
    "--accept",
    multiple=True,
    metavar="KIND/[NAMESPACE/]NAME",
    help="Delete this object even though it is in use.",
)
@click.option(
    "--with-dependencies", is_flag=True, help="Also uninstall its dependencies, if nothing else uses them."
)
@click.option(
    "--timeout", default="5m", show_default=True, metavar="DURATION", help="How long to wait for each step."
)
@options("include_likely", "dry_run", "yes", "output", "max_deletes", "backup_dir", formats=REPORT_FORMATS)
def command(
    package: str,
    namespace: str,
    operands: str | None,
    data: str,
    spared: Sequence[str],
    accept: Sequence[str],
    with_dependencies: bool,
    timeout: str,
    **_: object,
) -> Exit:
    """Remove an operator and everything OLM would leave behind.

    It shows a plan, asks once, and backs up everything that it deletes, including data. It deletes the custom
    resources first, while the operator can still run their finalizers, then the operator, then its leftovers.
    olm-gc restore undoes it.
    """
    settings = one_cluster(load())
    if namespace and not is_namespace_name(namespace):
        raise InputError(f"--namespace: {namespace!r} is not a namespace's name; olm-gc operators shows them")
    if settings.owner or settings.operator not in ((), (package,)):
        raise InputError("uninstall would ignore the owner or operator that your settings name; remove that")
    choices = Choices(
        package,
        namespace,
        Fate(operands) if operands else None,
        with_dependencies,
        Fate(data),
        _addresses("--keep", spared),
        _addresses("--accept", accept),
        settings.include_likely,
        timeout_seconds(timeout),
    )
    for address in (address for address in choices.accept if not address.name):
        raise InputError(f"--accept: {address.text!r} names no object; write KIND/NAMESPACE/NAME")
    return terminal.run(lambda: uninstall(settings, choices))


def _addresses(flag: str, texts: Sequence[str]) -> list[Address]:
    try:
        return list(map(Address.parse, texts))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _words(choices: Choices) -> Iterator[str]:
    yield from ("uninstall", choices.package)
    if choices.namespace:
        yield from ("-n", choices.namespace)
    if choices.operands:
        yield from ("--operands", choices.operands.value)
    if choices.data is not _DEFAULT.data:
        yield from ("--data", choices.data.value)
    yield from (f"--keep={address.text}" for address in choices.keep)
    yield from (f"--accept={address.text}" for address in choices.accept)
    if choices.with_dependencies:
        yield "--with-dependencies"
    if choices.include_likely:
        yield "--include-likely"
    if choices.timeout != _DEFAULT.timeout:
        yield f"--timeout={format_duration(choices.timeout)}"


def _document(plan: Plan, asked: Settings) -> Document:
    """With the command that carries a dry run out, or that undoes a real one."""
    report, words = plan.report, list(_words(plan.removal.choices))
    document = report.document(words)
    folder = [f"--backup-dir={asked.backup_dir}"] if asked.backup_dir else []
    document.suggestions = []
    if report.backups:
        undo = lines.arguments(asked, "restore", *report.backups, *folder, judging=False)
        document.suggestions.append(Suggestion("To undo it", undo))
    elif asked.dry_run and plan.changes_anything and not report.error:
        most = max(plan.deletions, asked.max_deletes)
        limit = [f"--max-deletes={most}"] if most != Settings.model_fields["max_deletes"].default else []
        document.suggestions.append(
            Suggestion("To uninstall it", lines.arguments(asked, *words, *limit, *folder))
        )
    return document


def _ask(api: Api, plan: Plan, document: Document) -> None:
    terminal.require_terminal("uninstall")
    assert document.uninstall
    package, full_list = plan.removal.choices.package, uninstall_screen.plan(document, None)
    what = f"Uninstall {series(plan.packages)} from {api.context} ({api.server})?"
    holding = (one for one in document.uninstall.objects if one.saved == "volume" or one.size or one.theirs)
    if not (plan.removal.deleted_resources or any(holding)):
        terminal.confirm(what, full_list)
        return
    while (
        answer := terminal.ask(f"{what} Type {package} to go ahead, or l to list everything:")
    ) != package.lower():
        if answer != "l":
            raise UserError("that is not the package's name; nothing was changed")
        terminal.page(full_list, err=True)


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


def _finish(plan: Plan, document: Document, text: Sequence[str]) -> Exit:
    report = plan.report
    if report.settings.output not in formats.TERMINAL:
        terminal.show_data(document, report.settings.output)
    elif text:
        terminal.show(text)
    if len(objections := uninstall_words.objections(plan.removal)) > 1 and sys.stderr.isatty():
        terminal.show(
            (line for text in objections for line in lines.tagged("*", "red", sentence(text), "")), err=True
        )
        raise UserError(f"{len(plan.removal.impact.objections)} things stand in the way; nothing was changed")
    if report.error:
        raise UserError(report.error)
    assert document.uninstall
    if report.status is Exit.FAILED or not report.complete:
        return report.status
    return Exit.ORPHANS if document.uninstall.left and not report.dry_run else Exit.COMPLETE


def _plan_lines(document: Document, settings: Settings, room: int) -> list[str]:
    return uninstall_screen.plan(document, None if settings.output == "wide" else room)


async def uninstall(asked: Settings, choices: Choices) -> Exit:
    # Grace does not apply, since the admin has just asked for this.
    settings = asked.model_copy(update={"operator": (choices.package,), "interactive": False, "grace": 0})
    async with connect(settings) as api:
        mirror = Mirror(ReachableSource(api, settings))
        with terminal.progress("Reading the cluster"):
            plan = await prepare(mirror, settings, choices)
        report, objections = plan.report, plan.removal.impact.objections
        report.error = uninstall_words.refusal(plan.removal)
        assert report.uninstall
        if not (plan.changes_anything or objections or settings.dry_run):
            report.uninstall.gone = 0
            document = _document(plan, asked)
            return _finish(plan, document, list(uninstall_screen.outcome(document, whole=False)))
        document = _document(plan, asked)
        if settings.dry_run:
            ending = [*uninstall_screen.suggestions(document), "Nothing was deleted."]
            return _finish(plan, document, [*_plan_lines(document, settings, LINES - len(ending)), *ending])
        if objections:
            return _finish(plan, document, ())
        for_people = settings.output in formats.TERMINAL
        if for_people or sys.stderr.isatty() or not settings.yes:
            terminal.show([*_plan_lines(document, settings, terminal.room() - 1), ""], err=not for_people)
        if not settings.yes:
            _ask(api, plan, document)
        del document
        warned = len(report.warnings)
        with deleting.progress(settings, plan.deletions) as (tell, update):
            await steps.carry_out(mirror, plan, tell, _watcher(update))
        deleting.show_warnings(report.warnings[warned:], settings)
        document = _document(plan, asked)
        return _finish(
            plan, document, list(uninstall_screen.outcome(document, whole=settings.output == "wide"))
        )
