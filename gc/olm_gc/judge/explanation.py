"""The judge's whole reasoning about one object."""

from dataclasses import dataclass, replace

from olm_gc.judge import guards, marks, rules
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.verdicts import examine, judge, objections_to
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem
from olm_gc.model.findings import DOUBTS, Claim, Finding, Objection, Presence, Reason
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Policy

_REMEDIES = {
    Reason.INSTALL_PENDING: "{by} is deleted or finishes",
    Reason.PACKAGE_INSTALLED: "{by} is uninstalled",
    Reason.WORKLOAD_RUNNING: "{by} is deleted",
    Reason.IN_USE: "this ends: {message}",
    Reason.AGGREGATED: "{by} no longer selects it",
    Reason.GRACE: "--grace has passed",
    Reason.PROTECTED: "this no longer holds: {message}",
    Reason.NO_OWNER: "a rule names its owner, which takes a worker that saw the install",
    Reason.DAMAGED_MARKS: "its owner marks are fixed",
    Reason.LEDGER_LOST: "{by} is upgraded or uninstalled",
    Reason.REPORT_ONLY: "the mark {by} is configured with delete: true",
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

    @property
    def users(self) -> list[Objection]:
        return [each for each in self.objections if each.reason in (Reason.IN_USE, Reason.AGGREGATED)]


def explain(obj: Obj, cluster: Cluster, policy: Policy) -> Explanation:
    policy = replace(policy, kinds=kinds.COLLECTED, owners=())
    evidence = Evidence(cluster, policy)
    findings = {finding.obj.ref: finding for finding in judge(cluster, policy)}
    ownership = rules.trace(obj, evidence, every_rule=True)
    case = examine(obj, ownership, evidence)
    objections = objections_to(case, {ref for ref, each in findings.items() if each.deletable})
    finding = findings.get(obj.ref)
    if finding:
        message, changes = finding.message, _changes(finding)
    elif kinds.BY_NAME[obj.kind] not in kinds.COLLECTED:
        message, changes = f"olm-gc never deletes a {obj.kind}.", []
    else:
        message = f"It is no leftover: {rules.why_unlisted(obj, ownership)}."
        present = dict.fromkeys(str(c.owner) for c in ownership.claims if c.presence is Presence.PRESENT)
        collectable = not (obj.terminating or marks.has_valid_reference(obj))
        changes = (
            [f"It is judged as a leftover once {' and '.join(present)} goes."]
            if present and collectable
            else []
        )
    guarded = [each for each in objections if each.reason not in DOUBTS]
    return Explanation(
        obj, _marks(obj, policy), ownership.claims, guarded, case.unchecked, finding, message, changes
    )


def _marks(obj: Obj, policy: Policy) -> list[str]:
    return [
        *(f"label {key}={value or ''}" for key, value in obj.labels.items() if guards.is_mark(key, policy)),
        *(
            f"annotation {k}={value or ''}"
            for k, value in obj.annotations.items()
            if guards.is_mark(k, policy)
        ),
        *(f"ownerReference {reference.kind} {reference.name}" for reference in obj.references),
    ]


def _changes(finding: Finding) -> list[str]:
    if finding.deletable:
        return [f"It stays if its owner returns, something uses it, or it is labelled {guards.KEEP}=true."]
    if finding.problems:
        return [f"It can be judged once this is fixed: {problem.message}." for problem in finding.problems]
    changes = [
        f"It stays until {_REMEDIES[each.reason].format(**each._asdict())}." for each in finding.objections
    ]
    if finding.reason != Reason.PROTECTED:
        changes.append("A reviewer can overrule that, with sweep --interactive or a plan for apply.")
    return changes
