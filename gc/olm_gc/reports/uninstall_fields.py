"""Writing an uninstall's plan, and later what became of it, into its report."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from olm_gc.judge import kept_data
from olm_gc.judge.impact.objections import Cause
from olm_gc.judge.impact.walk import Deleter, Going, Step, is_derived
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal import order
from olm_gc.judge.removal.choices import Fate
from olm_gc.judge.removal.plan import Removal, can_hold_data, is_worth_saving
from olm_gc.judge.ties import identity
from olm_gc.model import kinds, storage
from olm_gc.model.findings import Attribution, Finding, Level, Reason, Risk, Verdict
from olm_gc.model.objects import Obj
from olm_gc.model.text import sentence
from olm_gc.reports import schema, uninstall_schema, uninstall_words
from olm_gc.reports.report import Report
from olm_gc.reports.uninstall_schema import Mentioned

_REASONS = {
    Deleter.OLM_GC: Reason.UNINSTALLED,
    Deleter.OLM: Reason.DELETED_BY_OLM,
    Deleter.KUBERNETES: Reason.DELETED_BY_KUBERNETES,
    Deleter.FINALIZER: Reason.DELETED_BY_FINALIZER,
}


def _removed(obj: Obj, reason: Reason, why: str, attribution: Attribution) -> Finding:
    is_storage = kinds.of(obj) in (storage.CLAIM, storage.VOLUME)
    risk = Risk(Level.HIGH, "it holds data") if is_storage else Risk(Level.LOW, "the uninstall deletes it")
    return Finding(
        obj, Verdict.REMOVED, reason, sentence(why), (), (), (), risk, False, False, attribution=attribution
    )


def finding_of(going: Going) -> Finding:
    attribution = Attribution(going.package, True, "uninstalling that package deletes it")
    return _removed(going.obj, _REASONS[going.deleter], uninstall_words.why_it_goes(going), attribution)


def unplanned(obj: Obj, package: str) -> Finding:
    why = "it was not in the plan, but was deleted while the uninstall ran. It has no backup"
    return _removed(
        obj,
        Reason.UNPLANNED,
        why,
        Attribution(package, False, "it was deleted during that package's uninstall"),
    )


def _address(obj: Obj) -> dict[str, Any]:
    return {
        "api_version": obj.api_version,
        "kind": obj.kind,
        "namespace": obj.namespace or None,
        "name": obj.name,
        "uid": obj.uid,
    }


def _mentioned(pairs: Iterable[tuple[Obj, str]]) -> list[Mentioned]:
    return sorted(
        (Mentioned(**_address(obj), message=sentence(why)) for obj, why in pairs), key=lambda one: one.ref
    )


def _saved_as(going: Going, removal: Removal) -> Literal["backup", "secret", "volume"] | None:
    kind, keeping = kinds.of(going.obj), removal.choices.data is Fate.KEEP
    if kind == kinds.SECRET:
        return "secret" if keeping and kept_data.is_saved(going.obj) else None
    if isinstance(going.obj, storage.Volume):
        volume = (
            going.obj if kind == storage.VOLUME else removal.scene.get(storage.VOLUME, "", going.obj.bound_to)
        )
        if volume:
            retained = keeping or removal.scene.details(volume).reclaim_policy == "Retain"
            return "volume" if retained else None
    return "backup" if is_worth_saving(going.obj) else None


def _objects(removal: Removal, refused: Collection[str]) -> Iterator[uninstall_schema.Going]:
    rounds = {going: number for number, one in enumerate(order.rounds(removal, refused), 1) for going in one}
    for key, going in removal.walk.going.items():
        obj = going.obj
        if going.is_worth_naming:
            yield uninstall_schema.Going(
                **_address(obj),
                message=sentence(uninstall_words.why_it_goes(going)),
                step=going.step,
                round=rounds.get(going.root, 0),
                deleted_by=going.deleter,
                certain=going.certain,
                saved=_saved_as(going, removal),
                size=removal.scene.details(obj).size or None,
                theirs=key in removal.theirs,
                holds_data=can_hold_data(obj),
            )


def _operands(removal: Removal) -> Iterator[schema.Operand]:
    def owners(going: Going) -> Iterator[str]:
        while going.parent:
            going = going.parent
            yield identity(going.obj)

    def is_at_stake(going: Going) -> bool:
        return going.is_worth_naming and (can_hold_data(going.obj) or kinds.of(going.obj) in kinds.WORKLOADS)

    owned = grouped(
        (key, going.obj.ref) for going in removal.walk if is_at_stake(going) for key in owners(going)
    )
    for resource in sorted(removal.resources, key=lambda one: (not one.obj.namespace, one.obj.ref)):
        obj = resource.obj
        yield schema.Operand.at(
            obj.ref,
            api_version=obj.api_version,
            uid=obj.uid,
            created_at=obj.metadata.creation_timestamp,
            finalizers=list(obj.metadata.finalizers or ()),
            owns=[schema.Named.at(ref) for ref in sorted(owned.get(identity(obj), ()))],
            fate="keep" if resource.kept else "delete",
            note=resource.kept if resource.shared_with else None,
        )


def _objections(removal: Removal) -> Iterator[uninstall_schema.Objection]:
    for objection in removal.impact.objections:
        problem, fix = uninstall_words.problem_and_fix(objection, removal)
        yield uninstall_schema.Objection(
            **(_address(objection.obj) if objection.obj else {"kind": "", "name": ""}),
            message=sentence(problem),
            reason=objection.cause,
            by=objection.by,
            fix=fix and sentence(fix),
            accept=uninstall_words.acceptance(objection),
        )


def _remove_from_git(removal: Removal, objects: Sequence[uninstall_schema.Going]) -> list[Mentioned]:
    tools = {o.obj.uid: o.by for o in removal.impact.objections if o.obj and o.cause is Cause.MANAGED}
    steps = list(Step)
    managed = sorted(
        (one for one in objects if one.uid in tools), key=lambda one: (steps.index(Step(one.step)), one.round)
    )
    return [
        Mentioned(**_address(removal.walk.going[one.uid].obj), message=f"{tools[one.uid]} manages it.")
        for one in managed
    ]


def add_plan(
    report: Report,
    removal: Removal,
    left: Mapping[str, tuple[Obj, str]],
    refused: Mapping[str, str],
    finalizers: Collection[str],
) -> None:
    resources = {identity(resource.obj) for resource in removal.deleted_resources}
    removed = (going for key, going in removal.walk.going.items() if going.certain and key not in resources)
    report.previewed = removal.choices.package
    report.removed = sorted(map(finding_of, removed), key=lambda entry: entry.obj.ref)
    report.operands = list(_operands(removal))
    purged = {entry.obj.uid for entry in report.deletable}
    report.warnings[:0] = uninstall_words.notices(removal, refused, finalizers, purged)
    objects, scene = list(_objects(removal, refused)), removal.scene
    kept = ((scene.objects[key], why) for key, why in removal.kept.items() if key in scene.objects)
    report.uninstall = uninstall_schema.Uninstall(
        packages=[install.package for install in removal.installs],
        data="keep" if removal.choices.data is Fate.KEEP else "delete",
        objects=objects,
        objections=list(_objections(removal)),
        kept=_mentioned(pair for pair in kept if not is_derived(pair[0])),
        remove_from_git=_remove_from_git(removal, objects),
        left=_mentioned(left.values()),
    )


def add_deletions(report: Report, outcomes: Mapping[str, Finding]) -> None:
    """Of all that went before the purge, by UID."""
    operands = {operand.uid: operand for operand in report.operands or ()}
    purged = {entry.obj.uid for entry in report.entries}
    removed = {entry.obj.uid: entry for entry in report.removed} | dict(outcomes)
    report.removed = [entry for uid, entry in removed.items() if uid not in operands and uid not in purged]
    for uid in operands.keys() & outcomes.keys():
        operands[uid].action, operands[uid].note = outcomes[uid].action, outcomes[uid].note or None


def add_comparison(
    report: Report, gone: Iterable[Obj], left: Mapping[str, tuple[Obj, str]], vanished: Iterable[Obj]
) -> None:
    assert report.uninstall
    report.uninstall.gone = sum(not is_derived(obj) for obj in gone)
    report.uninstall.left = _mentioned(left.values())
    report.uninstall.unplanned = _mentioned(
        (obj, "it was deleted in the meantime, and has no backup") for obj in vanished
    )
