"""The commands that olm-gc prints for people to paste. One that destroys something names what goes."""

import shlex
from collections.abc import Sequence

from olm_gc.judge.guards import dependents
from olm_gc.judge.impact.answer import impact
from olm_gc.judge.impact.walk import Going, Step, Walk, is_derived
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import UncheckedError, grouped
from olm_gc.judge.step_flags import OPERANDS
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.findings import Advice, Command, Objection, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.text import plural, printable, series

_FIRST_NAMED = (kinds.CLAIM.name, kinds.CRD.name, *(kind.name for kind in kinds.WORKLOADS))


class WithheldError(Exception):
    """A command would destroy something that is kept or in use. The text is a clause that says so."""


def kubectl(*words: str, destroys: str) -> Command:
    return Command(shlex.join(["kubectl", *map(printable, words)]), destroys)


def address(obj: Obj) -> list[str]:
    """kubectl's words for an object. As TYPE/NAME, a name that starts with a dash cannot pass for a flag."""
    resource = kinds.of(obj).resource
    return [f"{resource}/{obj.name}", *([f"--namespace={obj.namespace}"] if obj.namespace else [])]


def purge_with(package: str, *flags: str) -> str:
    return shlex.join(["olm-gc", "purge", printable(package), *flags])


def _command(name: str, candidate: Candidate, *flags: str) -> str:
    found = attribute(candidate)
    package = [printable(found.package)] if found else []
    likely = ["--include-likely"] if candidate.made and not candidate.made.proven else []
    return shlex.join(["olm-gc", name, *package, *flags, *likely])


def purge_command(candidate: Candidate, *flags: str) -> str:
    return _command("purge", candidate, *flags)


def uninstall_command(candidate: Candidate) -> str:
    return _command("uninstall", candidate)


def delete_command(candidate: Candidate, what: str) -> Command:
    """It names `what` it destroys, and all that goes with that. Raises if `impact` objects to any of it."""
    obj, evidence = candidate.obj, candidate.evidence
    evidence.require(*dependents.SEARCHED, kinds.ALL_OTHER_KINDS)
    walk = Walk(dependents.scene_of(evidence))
    walk.take([Going(obj, Step.MADE, "")])
    along = [going.obj for going in walk if going.parent and not is_derived(going.obj)]
    for other in along:
        # A report does not read all that a namespace holds.
        if kinds.of(other) == kinds.NAMESPACE:
            raise WithheldError(f"{other.ref} would be deleted, with everything in it")
    answer = impact(walk)
    for objection in answer.objections:
        raise WithheldError(f"{(objection.obj or obj).ref} would be deleted, and {objection.clause}")
    for going, use in answer.mentions:
        raise WithheldError(f"{going.obj.ref} would be deleted, and {use.clause}")
    for gap in sorted(answer.gaps):
        raise UncheckedError(gap)
    by_kind = grouped(sorted((other.kind, other.ref.path) for other in along))
    ordered = sorted(by_kind.items(), key=lambda pair: pair[0] not in _FIRST_NAMED)
    named = [f"{kind if len(names) == 1 else plural(kind)} {series(names, 5)}" for kind, names in ordered]
    if kinds.CRD.name in (obj.kind, *by_kind):
        named.append("every resource of those CRDs")
    has_claims = evidence.cluster.listing(kinds.CLAIM).served
    rest = f"whatever else it owns{'' if has_claims else ', PersistentVolumeClaims included'}"
    destroys = f"{what}. Also deletes {'; '.join([*named, f'and {rest}']) if named else rest}"
    return kubectl("delete", *address(obj), destroys=destroys)


def about_workloads(candidate: Candidate, objections: Sequence[Objection]) -> Advice | None:
    """For what a purge keeps because the operator's own workload was left running."""
    if all(objection.reason is not Reason.WORKLOAD_RUNNING for objection in objections):
        return None
    return Advice(f"If nothing needs that workload, {purge_command(candidate, OPERANDS)} deletes both.")
