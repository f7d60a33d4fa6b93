"""What a person needs to know of an object to decide about it. No verdict rests on this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from olm_gc.judge.guards.definitions import instances
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.model import kinds
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Role

# To be read whole beforehand.
READS: tuple[kinds.AnyKind, ...] = (*kinds.ROLES, *kinds.BINDINGS, kinds.SERVICE_ACCOUNT)


class Grant(NamedTuple):
    """One subject of one binding."""

    subject: Ref
    binding: Ref
    role: Ref
    # Whether the subject is an account that does not exist.
    missing: bool


@dataclass
class Details:
    """None stands for what does not apply to the kind, or could not be read."""

    # Of a role, or of a binding's role.
    rules: Sequence[PolicyRule] | None = None
    grants: Sequence[Grant] | None = None
    # Of a CRD.
    resources: Sequence[Obj] | None = None
    # Of a namespace.
    contents: Sequence[Ref] | None = None
    # Why any of the above may lack something.
    unread: Sequence[str] = ()


def _grants(bindings: Sequence[Binding], evidence: Evidence) -> list[Grant]:
    return [
        Grant(
            subject, binding.ref, binding.role, subject in binding.accounts and not evidence.exists(subject)
        )
        for binding in bindings
        for subject in (*binding.people, *binding.accounts)
    ]


def details(obj: Obj, evidence: Evidence) -> Details:
    found = Details()
    try:
        if isinstance(obj, Role):
            found.rules = obj.rules
            found.grants = _grants(evidence.bindings.get(obj.ref, ()), evidence)
        elif isinstance(obj, Binding):
            role = evidence.role(obj.role)
            found.rules = role.rules if role else None
            found.unread = [] if role else [f"{obj.role} was not found"]
            found.grants = _grants([obj], evidence)
        elif obj.kind == kinds.SERVICE_ACCOUNT.name:
            bindings = evidence.bindings.get(obj.ref, ())
            found.grants = [Grant(obj.ref, binding.ref, binding.role, False) for binding in bindings]
        elif obj.kind == kinds.CRD.name:
            found.resources = sorted(instances(obj, evidence), key=lambda resource: resource.ref)
    except UncheckedError as gap:
        found.unread = [gap.problem.message]
    return found
