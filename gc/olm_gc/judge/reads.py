"""Which workloads the judge must see, so that a large cluster's Pods need not all be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from olm_gc.judge import marks, rules
from olm_gc.judge.evidence import Evidence
from olm_gc.judge.verdicts import selected
from olm_gc.model import kinds
from olm_gc.model.findings import Claim
from olm_gc.model.objects import Binding, Obj, is_namespace_name
from olm_gc.model.policy import Policy

_LABEL_OF = {kinds.CSV: marks.OWNER, kinds.OPERATOR_GROUP: marks.OWNER, kinds.EXTENSION: marks.EXTENSION_NAME}


def watched_kinds(policy: Policy) -> tuple[kinds.AnyKind, ...]:
    """The kinds that the worker keeps in its cache."""
    return tuple(dict.fromkeys((*kinds.CONTEXT, *policy.kinds)))


@dataclass
class Scopes:
    """Workloads in these namespaces, and anywhere those with one of these label keys. Or all of them."""

    namespaces: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    everywhere: bool = False

    def include(self, obj: Obj, claims: Iterable[Claim], evidence: Evidence) -> None:
        namespaces = {obj.namespace}
        if isinstance(obj, Binding):
            namespaces.update(subject.namespace for subject in obj.accounts)
        self.everywhere |= obj.kind == kinds.PRIORITY_CLASS.name
        configured = {rule.name for rule in evidence.policy.marks}
        for claim in claims:
            namespaces.add(claim.owner.namespace)
            # A configured mark may be an annotation, which no selector finds.
            self.everywhere |= claim.rule in configured
            if label := _LABEL_OF.get(claim.owner.kind):
                self.labels.add(label)
        # A namespace comes from a label or a subject, so it may be any text.
        self.namespaces.update(filter(is_namespace_name, namespaces))


def reach_of(evidence: Evidence) -> Scopes:
    reach = Scopes()
    for obj, ownership in rules.candidates(evidence):
        if selected(obj, ownership.claims, evidence.policy):
            reach.include(obj, ownership.claims, evidence)
    return reach
