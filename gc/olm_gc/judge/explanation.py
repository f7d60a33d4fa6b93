"""The judge's whole reasoning about one object."""

from dataclasses import dataclass

from olm_gc.judge import marks
from olm_gc.judge.cases import examine, objections_to
from olm_gc.judge.declarations import guards_of
from olm_gc.judge.inventory import advice
from olm_gc.judge.reads import keys
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.rules import ownership, references
from olm_gc.judge.verdicts import judge
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import GUARD_REASONS, Claim, Finding, Objection, Presence, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Policy
from olm_gc.model.request import PodReads, Request, Selection, Timing

# The annotation in which `apply` stores the comment of a veto.
KEEP_REASON = "olm-gc/keep-reason"

_BECAUSE = "Kept because {message}."
_REMEDIES = {
    Reason.INSTALL_PENDING: "Kept until {by} is deleted or finishes.",
    Reason.PACKAGE_INSTALLED: "Kept until {by} is uninstalled.",
    Reason.WORKLOAD_RUNNING: "Kept until {by} is deleted.",
    Reason.AGGREGATED: "Kept until {by} no longer selects it.",
    Reason.GRACE: "Kept until it is older than --grace.",
    Reason.NOT_SEEN: f"{_BECAUSE} Run it again with that permission.",
    Reason.NO_OWNER: (
        "Kept because its owner is not known: neither a bundle nor the worker's ledger names it."
    ),
    Reason.DAMAGED_MARKS: "Kept until its owner labels are fixed.",
    Reason.LEDGER_LOST: "Kept until {by} is upgraded or uninstalled.",
    Reason.UNFOLLOWED_REFERENCE: "Kept until its ownerReference to {by} is removed.",
    Reason.REPORT_ONLY: "Kept until the rule {by} of --marks has delete: true.",
}


@dataclass(frozen=True)
class Explanation:
    obj: Obj
    marks: list[str]
    claims: list[Claim]
    objections: list[Objection]
    unchecked: dict[Reason, Problem]
    # None where the object is no leftover.
    finding: Finding | None
    message: str
    changes: list[str]
    # Guards that had nothing to check: they are not this kind's, or it has no owner for them to look for.
    not_applicable: set[Reason]

    @property
    def users(self) -> list[Objection]:
        return [
            objection
            for objection in self.objections
            if objection.reason in (Reason.IN_USE, Reason.AGGREGATED)
        ]


def explaining(policy: Policy, timing: Timing, *, search_all_kinds: bool = False) -> Request:
    """The request for `explain`. It ignores filters such as --kinds, which could hide the object."""
    everything = Selection(kinds=kinds.COLLECTED)
    return Request(
        policy,
        everything,
        timing,
        inventory=True,
        pods=PodReads.CLUSTER_WIDE,
        search_all_kinds=search_all_kinds,
    )


def explain(obj: Obj, cluster: Cluster, request: Request) -> Explanation:
    """`request` is from `explaining`."""
    findings = judge(cluster, request)
    candidate = ownership.trace(obj, Evidence(cluster, request), every_rule=True)
    case = examine(candidate)
    objections = objections_to(case, {finding.obj.ref for finding in findings if finding.deletable})
    finding = next(
        (finding for finding in findings if (finding.obj.uid, finding.obj.ref) == (obj.uid, obj.ref)), None
    )
    if finding:
        message, changes, objections = finding.message, _changes(finding), list(finding.objections)
        changes += _about_keep_label(obj)
    elif candidate.kind not in kinds.COLLECTED:
        message, changes = f"A sweep never deletes a {obj.kind}.", _about_keep_label(obj)
    else:
        message, changes = (
            f"It is not a leftover: {ownership.why_unlisted(candidate)}.",
            _once_gone(candidate),
        )
    guarded = [objection for objection in objections if objection.reason in GUARD_REASONS]
    idle = _not_applicable(candidate) - {objection.reason for objection in guarded}
    return Explanation(
        obj,
        _marks(obj, request.policy),
        candidate.claims,
        guarded,
        case.unchecked,
        finding,
        message,
        changes,
        idle,
    )


def _not_applicable(candidate: Candidate) -> set[Reason]:
    applied = (
        {Reason.GRACE, Reason.NOT_SEEN, *(guard.reason for guard in guards_of(candidate))}
        if guards_of(candidate)
        else set()
    )
    needs_owner = {Reason.WORKLOAD_RUNNING} if not candidate.owners else set()
    needs_owner |= {Reason.INSTALL_PENDING, Reason.PACKAGE_INSTALLED} if not candidate.installs else set()
    return set(GUARD_REASONS) - (applied - needs_owner)


def _once_gone(candidate: Candidate) -> list[str]:
    present = dict.fromkeys(
        str(c.through or c.owner) for c in candidate.claims if c.presence is Presence.PRESENT
    )
    if (
        not present
        or candidate.obj.terminating
        or references.is_collected_by_kubernetes(candidate.obj, candidate.evidence)
    ):
        return []
    return [f"It becomes a leftover once {' and '.join(present)} is deleted."]


def _marks(obj: Obj, policy: Policy) -> list[str]:
    shown = [key for key in obj.annotations if key == KEEP_REASON or keys.is_mark(key, policy)]
    return [
        *(f"label {key}={value or ''}" for key, value in obj.labels.items() if keys.is_mark(key, policy)),
        *(f"annotation {key}={obj.annotations[key] or ''}" for key in shown),
        *(f"ownerReference {reference.kind} {reference.name}" for reference in obj.references),
    ]


def _changes(finding: Finding) -> list[str]:
    if finding.advice:
        return [finding.advice.next_step]
    if finding.reason is Reason.SUPERSEDED:
        return [
            "Its ServiceAccount may be in use, but loses no permission. It is kept if the newer CSV's "
            "roles stop covering it."
        ]
    if finding.deletable:
        return [f"It stays if its owner returns, something uses it, or it is labelled {marks.KEEP}=true."]
    if finding.problems:
        return [f"It can be judged once this is fixed: {problem.message}." for problem in finding.problems]
    changes = [
        _REMEDIES.get(objection.reason, _BECAUSE).format(**objection._asdict())
        for objection in finding.objections
    ]
    if finding.reason != Reason.PROTECTED:
        changes.append("To delete it anyway, approve it in a plan, or run olm-gc sweep --interactive.")
    return changes


def _removing_keep(obj: Obj) -> str:
    places = (("label", obj.labels), ("annotate", obj.annotations))
    commands = (
        advice.kubectl(verb, *advice.address(obj), f"{marks.KEEP}-", destroys="").command
        for verb, place in places
        if marks.KEEP in place
    )
    return " && ".join(commands)


def _about_keep_label(obj: Obj) -> list[str]:
    if not marks.is_marked_to_keep(obj):
        return []
    reason = obj.annotations.get(KEEP_REASON)
    return [
        *([f"The reason for {marks.KEEP}: {reason}"] if reason else []),
        f"To let olm-gc delete it, run: {_removing_keep(obj)}",
    ]
