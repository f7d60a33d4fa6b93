"""Plans an uninstall: the resources, the installs, and what the purge will delete. It changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import structs

from olm_gc.backup import uninstall_notes
from olm_gc.backup.uninstall_notes import Note
from olm_gc.commands import scan
from olm_gc.commands.uninstall import leftovers, note, rights
from olm_gc.delete.trial import try_out
from olm_gc.judge import marks
from olm_gc.judge.impact.objections import Cause, Objection
from olm_gc.judge.impact.walk import Step
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.removal import outcome
from olm_gc.judge.removal.choices import Choices, Fate
from olm_gc.judge.removal.installs import Install, former_install, installs
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.removal.planning import plan_removal
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import identity
from olm_gc.model import kinds
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings
from olm_gc.model.text import series
from olm_gc.reports import uninstall_fields
from olm_gc.reports.report import Report
from olm_gc.reports.uninstall_words import uninstall_command
from olm_gc.sources.base import Source
from olm_gc.sources.mirror import Mirror
from olm_gc.sources.predicted import PredictedSource


@dataclass
class Plan:
    removal: Removal
    # It shows the plan, and later what became of it.
    report: Report
    note: Note
    # The identities that the purge is predicted to delete.
    purged: set[str]
    # By identity, what is predicted to stay although no option keeps it, and why.
    left: dict[str, tuple[Obj, str]]
    # By UID, the webhook or policy that refused a dry run of its deletion.
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def packages(self) -> list[str]:
        return [self.removal.choices.package, *self.note.dependencies]

    @property
    def deletions(self) -> int:
        """How many objects olm-gc itself deletes."""
        return sum(not going.underway for going in self.removal.requested()) + len(self.report.deletable)

    @property
    def changes_anything(self) -> bool:
        return bool(self.removal.expected_gone or self.report.deletable or self.note.backups)


@contextmanager
def everything_checked() -> Iterator[None]:
    try:
        yield
    except UncheckedError as gap:
        raise UserError(f"cannot tell whether the uninstall is safe: {gap.problem.message}") from None


def _check_trace(choices: Choices, found: Sequence[Install], evidence: Evidence) -> None:
    """If the package is not installed, the cluster must have some trace of it."""
    known = sorted(packages(evidence).known)
    if choices.package not in known:
        raise InputError(scan.unknown_package(choices.package, known))
    named = {marks.split_operator_name(obj.name) for obj in evidence.partial_list(kinds.OPERATOR)}
    labelled = f"{marks.PACKAGE_PREFIX}{choices.package}.{choices.namespace}"
    was_there = (choices.package, choices.namespace) in named or any(
        labelled in crd.labels for crd in evidence.complete_list(kinds.CRD)
    )
    if found and not was_there:
        namespaces = series((install.namespace for install in found), 5)
        raise InputError(
            f"package {choices.package} is installed in {namespaces}, not in {choices.namespace}; correct -n"
        )


def chosen(choices: Choices, evidence: Evidence, earlier: Note | None) -> Install:
    found = [install for install in installs(evidence) if install.package == choices.package]
    if len(found) > 1 and not choices.namespace:
        namespaces = series((install.namespace for install in found), 5)
        example = uninstall_command(choices.package, found[0].namespace)
        raise UserError(
            f"package {choices.package} is installed in {namespaces}; choose one, as in {example}"
        )
    for install in found:
        if choices.namespace in ("", install.namespace):
            return install
    if not (earlier and choices.namespace in ("", earlier.namespace)):
        _check_trace(choices, found, evidence)
    return former_install(
        choices.package, choices.namespace or (earlier.namespace if earlier else ""), evidence
    )


def _check_addresses(removal: Removal) -> None:
    """A mistyped --keep would delete the object that it was meant to keep."""
    scene, choices = removal.scene, removal.choices
    resources = [resource.obj for resource in removal.resources]
    known = [
        *resources,
        *removal.crds,
        *(going.obj for going in removal.walk),
        *(m.obj for m in removal.made.values()),
    ]
    for address in choices.keep:
        crds = (
            kinds.kind_of(obj.defined_kind, obj.group)
            for obj in scene.evidence.partial_list(kinds.CRD_SPEC)
            if obj.name in {crd.name for crd in removal.crds}
        )
        if not any(address.matches(obj, scene) for obj in known) and (
            address.name or not any(address.names_kind(kind, scene) for kind in crds)
        ):
            raise InputError(
                f"--keep {address.text} matches nothing that would go; check it with --dry-run -o wide"
            )
    for address in choices.accept:
        if len(matching := {obj.ref for obj in known if address.matches(obj, scene)}) > 1:
            raise InputError(
                f"--accept {address.text} matches {len(matching)} objects; write KIND/NAMESPACE/NAME"
            )


async def work_out(
    source: Source,
    scene: Scene,
    leaving: Sequence[Install],
    choices: Choices,
    report: Report,
    earlier: Note | None,
) -> Plan:
    """What stays and what the purge deletes depend on each other, so compute both until they agree."""
    progress, purged, predicted_for = note.progress_of(earlier or Note()), None, None
    warnings = list(report.warnings)
    for _ in range(3):
        with everything_checked():
            removal = plan_removal(leaving, choices, scene, progress, purged)
            if predicted_for == (now := {identity(obj) for obj in removal.expected_gone}):
                break
            noted = note.updated(note.begun(earlier, removal), removal)
        report.warnings, predicted_for = list(warnings), now
        after = PredictedSource(source, scene.evidence.cluster, removal.expected_gone)
        names = [choices.package, *noted.dependencies]
        look = await leftovers.look(after, report, names, noted, {*removal.kept, *removal.staying})
        purged = {identity(entry.obj) for entry in report.deletable}
    with everything_checked():
        earlier_left = {uid: why for uid, why in noted.left.items() if uid not in (purged or ())}
        left = outcome.left(removal, look.staying, noted.finalizers, earlier_left, predicted=True)
    listed = {*earlier_left, *(entry.obj.uid for entry in look.staying)}
    noted = structs.replace(noted, left={uid: why for uid, (_, why) in left.items() if uid in listed})
    return Plan(removal, report, noted, purged or set(), left)


async def _of_admission(mirror: Mirror, plan: Plan) -> list[Objection]:
    """Admission may allow a deletion once other resources are gone. Default resources follow the operator."""
    removal = plan.removal
    tried = [g.obj for g in removal.requested(Step.RESOURCES, Step.FINALIZED, Step.INSTALL) if not g.underway]
    plan.refused = await try_out(mirror.source.api, [(mirror.endpoint(obj), obj) for obj in tried])
    resources = {going.obj.uid for going in removal.requested(Step.RESOURCES)}
    may_change = bool(resources - plan.refused.keys())
    return [
        Objection(Cause.ADMISSION, obj, plan.refused[obj.uid])
        for obj in tried
        if obj.uid in plan.refused and not removal.is_default(obj)
        if not (may_change and (obj.uid in resources or obj not in removal.install.objects))
    ]


async def _of_the_run(mirror: Mirror, plan: Plan) -> list[Objection]:
    """Objections to running the plan here and now. A dry run only warns of missing rights."""
    report, removal, settings = plan.report, plan.removal, plan.report.settings
    objections = []
    if report.halt and not (mirror.ledger.problem and settings.dry_run):
        objections.append(Objection(Cause.HALTED, None, clause=report.halt))
    to_delete = await rights.to_delete(mirror, removal, report)
    to_save = (
        await rights.to_save(mirror.source.api, removal, report) if removal.choices.data is Fate.KEEP else []
    )
    gaps = dict.fromkeys(
        [*mirror.failures, *(() if mirror.refused else (*removal.impact.gaps, *report.problems))]
    )
    if settings.dry_run:
        report.problems = list(dict.fromkeys([*report.problems, *gaps]))
        if missing := [*to_delete, *to_save]:
            report.warnings.append(f"to carry this out, you also need the right to {series(missing, 5)}")
    else:
        objections += (Objection(Cause.UNCHECKED, None, clause=gap.message) for gap in gaps)
        for cause, lacking in ((Cause.RIGHTS, to_delete), (Cause.CANNOT_SAVE, to_save)):
            objections += [Objection(cause, None, clause=series(lacking, 5))] if lacking else []
        if plan.deletions > settings.max_deletes:
            objections.append(Objection(Cause.LIMIT, None, str(plan.deletions), str(settings.max_deletes)))
    if not (objections or removal.impact.objections or to_delete):
        objections += await _of_admission(mirror, plan)
    return objections


async def prepare(mirror: Mirror, settings: Settings, choices: Choices) -> Plan:
    report, request = Report(settings, None), leftovers.request(settings, [choices.package])
    await mirror.refresh(request)
    report.origin = await scan.origin_of(mirror.source.api, report)
    earlier = uninstall_notes.read(settings, report.origin.uid, choices.package)
    scene = mirror.scene(request, uninstall_notes.added_to(mirror.ledger, filter(None, [earlier])))
    with everything_checked():
        install = chosen(choices, scene.evidence, earlier)
    plan = await work_out(mirror.source, scene, [install], choices, report, earlier)
    _check_addresses(plan.removal)
    plan.removal.impact.objections += await _of_the_run(mirror, plan)
    with everything_checked():
        uninstall_fields.add_plan(report, plan.removal, plan.left, plan.refused, plan.note.finalizers)
    return plan
