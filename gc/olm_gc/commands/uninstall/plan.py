"""The one plan: the resources, the installs, and what the purge will take. Nothing here writes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from olm_gc.commands import deletion, scan
from olm_gc.commands.uninstall import leftovers, note, rights
from olm_gc.commands.uninstall.endpoints import endpoints_of, resource_endpoints
from olm_gc.commands.uninstall.note import Note
from olm_gc.commands.uninstall.survey import survey
from olm_gc.judge import marks
from olm_gc.judge.guards.definitions import instances
from olm_gc.judge.packages import programs
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.removal import owners, survivors
from olm_gc.judge.removal.cascade import STORAGE
from olm_gc.judge.removal.plan import Choices, Operand, Operands, Removal
from olm_gc.judge.removal.refusals import uninstall_command
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds, openshift
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj
from olm_gc.model.settings import Settings
from olm_gc.model.text import counted, series
from olm_gc.reports import schema
from olm_gc.reports.report import Report
from olm_gc.sources.predicted import PredictedSource
from olm_gc.sources.reachable import ReachableSource

_OWNERS = {kind.name for kind in kinds.RUNNING_INSTALLS}


@dataclass
class Plan:
    choices: Choices
    removal: Removal
    # It shows the plan, and later what became of it.
    report: Report
    evidence: Evidence
    # By UID, for all that the removal names.
    endpoints: Mapping[str, Endpoint]
    # By CRD, where its resources are.
    resource_endpoints: Mapping[str, Endpoint]
    note: Note
    # Whether an earlier run had begun.
    resumed: bool

    @property
    def packages(self) -> list[str]:
        return [self.choices.package, *self.note.dependencies]

    @property
    def changes_anything(self) -> bool:
        return bool(self.removal.objects or self.report.deletable)


def _shown(operand: Operand) -> schema.Operand:
    obj = operand.obj
    return schema.Operand.at(
        obj.ref,
        api_version=obj.api_version,
        uid=obj.uid,
        created_at=obj.metadata.creation_timestamp,
        finalizers=list(obj.metadata.finalizers or ()),
        owns=[schema.Named.at(owned.ref) for owned in operand.at_stake],
        fate="delete" if operand.deleted else "keep",
        note=f"{operand.shared_with} also owns its CRD" if operand.shared_with else None,
    )


def _is_generated(token: Obj) -> bool:
    return openshift.is_generated_for(token.annotations.get(marks.TOKEN_ACCOUNT) or "", token.name)


def _may_hold_resources(crd: Obj, evidence: Evidence) -> bool:
    with suppress(UncheckedError):
        return bool(instances(crd, evidence))
    return True


def _warnings(removal: Removal, evidence: Evidence) -> Iterator[str]:
    if removal.objects and (refused := evidence.cluster.listing(kinds.ALL_OTHER_KINDS).refused):
        yield f"more may go along than is shown: there is no right to list {series(refused, 3)}"
    if not removal.install.objects:
        yield f"package {removal.install} is not installed, so only what it left is removed"
    kept = [operand.obj for operand in removal.operands if not (operand.deleted or operand.shared_with)]
    if stuck := [obj for obj in kept if obj.metadata.finalizers and removal.install.objects]:
        yield (
            f"nothing will act on the finalizers of {counted(len(stuck), 'kept resource')}, such as "
            f"{stuck[0].ref}, so deleting one later hangs until the operator is installed again"
        )
    with_resources = {obj.uid for operand in removal.deleted_operands for obj in operand.owns}
    with_resources.update(obj.uid for obj in removal.owned)
    storage = (obj for obj, _, _ in removal.removed if obj.kind in STORAGE)
    tokens = (obj for obj, _, _ in removal.finalized if not _is_generated(obj))
    if names := series((str(obj.ref) for obj in (*storage, *tokens) if obj.uid not in with_resources), 5):
        yield f"Kubernetes deletes {names} with the operator, and no backup holds that data"
    for own in survivors.own_workloads(removal, evidence):
        yield f"the operator made {own.ref}, which has no owner; if it is still there afterwards, delete it"
    for workload, binding in survivors.losing_rights(removal, evidence):
        yield f"{workload} stays with its resource, but {binding} goes with the operator, and its rights too"
    for crd in owners.crds_it_may_have_made(removal.install, evidence):
        if crd not in removal.crds and _may_hold_resources(crd, evidence):
            yield (
                f"the operator may have made {crd.ref}, whose resources will stay; "
                "if it should finalize them, delete them first"
            )
    for dependency, why in removal.spared.items():
        command = uninstall_command(dependency.package, dependency.namespace)
        stays = f"it stays because {why}" if why else "--with-dependencies would uninstall it too"
        yield f"nothing else requires the dependency {dependency}; {stays}. To remove it later, run {command}"


def _next_note(removal: Removal, choices: Choices, earlier: Note | None, evidence: Evidence) -> Note:
    earlier = earlier or Note()
    dependencies = [dependency.package for dependency in removal.dependencies]
    leaving = {install.package for install in removal.installs}
    resumed = choices.with_dependencies and not removal.install.objects
    return Note(
        namespace=removal.install.namespace,
        dependencies=list(dict.fromkeys([*(earlier.dependencies if resumed else ()), *dependencies])),
        removed=sorted({*earlier.removed, *(obj.uid for obj in removal.objects)}),
        owners=sorted({*earlier.owners, *(obj.ref for obj in removal.requested if obj.kind in _OWNERS)}),
        backups=[path for path in earlier.backups if Path(path).exists()],
        programs=earlier.programs
        | {name: found for name, found in programs.to_remember(evidence).items() if name in leaving},
    )


def _finding_packages(removal: Removal) -> dict[str, str]:
    return {obj.uid: install.package for install in removal.dependencies for obj in install.objects}


async def prepare(api: Api, settings: Settings, choices: Choices) -> Plan:
    """Raises a refusal, which is also what a dry run then does."""
    source, report = ReachableSource(api, settings), Report(settings, None)
    request = leftovers.request(settings, [choices.package])
    # This says in one line if there is no cluster to talk to.
    await source.begin()
    report.origin = await scan.origin_of(api, report)
    earlier = note.read(report, choices.package)
    removal, before = await survey(source, request, choices, earlier)
    evidence = Evidence(before, request)
    crds = [crd for install in removal.installs for crd in removal.crds_of(install)]
    by_crd = await resource_endpoints(source, crds, evidence)
    of_operands = {operand.obj.uid: by_crd[operand.crd.name] for operand in removal.operands}
    plan = Plan(
        choices,
        removal,
        report,
        evidence,
        await endpoints_of(source, [*removal.objects, *crds]) | of_operands,
        by_crd,
        _next_note(removal, choices, earlier, evidence),
        resumed=earlier is not None,
    )
    await leftovers.look(PredictedSource(source, before, removal.at_risk), report, plan.packages, plan.note)
    packages = _finding_packages(removal)
    report.previewed = choices.package
    report.removed = [
        entry.finding(packages.get(entry.obj.uid, choices.package)) for entry in removal.removed
    ]
    report.operands = list(map(_shown, removal.operands))
    report.warnings += _warnings(removal, evidence)
    if report.halt and (not (before.ledger.problem and settings.dry_run)):
        raise UserError(report.halt)
    missing = await rights.missing(api, removal, plan.endpoints, report)
    finalizing = plan.resumed and choices.operands is Operands.DELETE and removal.install.objects
    if removal.deleted_operands or finalizing:
        # What cannot be listed may be protected, in use or still being finalized, or own something that is.
        missing += (f"list {resource}" for resource in before.listing(kinds.ALL_OTHER_KINDS).refused)
    if missing and not settings.dry_run:
        raise UserError(f"these credentials may not {series(missing, 5)}; get those rights, or use --as")
    if missing:
        report.warnings.append(f"to carry this out, you also need the right to {series(missing, 5)}")
    if not settings.dry_run:
        if report.problems:
            raise UserError(f"cannot tell all that the uninstall would leave: {report.problems[0].message}")
        await deletion.check_allowed(api, report)
    return plan
