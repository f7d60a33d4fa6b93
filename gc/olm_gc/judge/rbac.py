"""What RBAC rules grant, as Kubernetes' authorizer reads them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.objects import Labels, Obj, PolicyRule, Role, Selector


class Right(NamedTuple):
    """One verb on one resource or URL. A `*` stands for itself, so only a wildcard grants it."""

    verb: str
    group: str = ""
    resource: str = ""
    name: str | None = None
    url: str | None = None

    @property
    def target(self) -> str:
        if self.url is not None:
            return self.url
        base, slash, sub = self.resource.partition("/")
        named = "" if self.name is None else f" named {self.name}"
        return f"{base}{'.' if self.group else ''}{self.group}{slash}{sub}{named}"


def _has(values: Sequence[str] | None, wanted: str) -> bool:
    return values is not None and (wanted in values or "*" in values)


def _allows(rule: PolicyRule, right: Right) -> bool:
    if not _has(rule.verbs, right.verb):
        return False
    if (url := right.url) is not None:
        return any(
            pattern == url or (pattern.endswith("*") and url.startswith(pattern.rstrip("*")))
            for pattern in rule.urls or ()
        )
    subresource = right.resource.partition("/")[2]
    return (
        _has(rule.api_groups, right.group)
        and (
            _has(rule.resources, right.resource)
            or bool(subresource and _has(rule.resources, f"*/{subresource}"))
        )
        and (not rule.resource_names or right.name in rule.resource_names)
    )


def grants(rules: Iterable[PolicyRule], right: Right) -> bool:
    return any(_allows(rule, right) for rule in rules)


def _rights(rule: PolicyRule) -> Iterator[Right]:
    names: Sequence[str | None] = rule.resource_names or [None]
    for parts in product(rule.verbs or (), rule.api_groups or (), rule.resources or (), names):
        yield Right(*parts)
    for verb, url in product(rule.verbs or (), rule.urls or ()):
        yield Right(verb, url=url)


def uncovered(old: Iterable[PolicyRule], new: Sequence[PolicyRule]) -> list[Right]:
    """The rights that `old` gives and `new` does not."""
    return [
        right for right in dict.fromkeys(r for rule in old for r in _rights(rule)) if not grants(new, right)
    ]


def describe(rights: Iterable[Right]) -> list[str]:
    """One phrase for each target, such as `get/list secrets`."""
    by_target = grouped((right.target, right.verb) for right in rights)
    return [f"{'/'.join(verbs)} {target}" for target, verbs in by_target.items()]


def selects(selector: Selector, labels: Labels) -> bool:
    def has(key: str, values: Iterable[str]) -> bool:
        return key in labels and (labels[key] or "") in values

    def meets(key: str, operator: str, values: Sequence[str]) -> bool:
        outcomes = {
            "In": has(key, values),
            "NotIn": not has(key, values),
            "Exists": key in labels,
            "DoesNotExist": key not in labels,
        }
        # An operator from a later Kubernetes may select anything.
        return outcomes.get(operator, True)

    return all(has(key, [value or ""]) for key, value in (selector.match_labels or {}).items()) and all(
        meets(requirement.key, requirement.operator, requirement.values or ())
        for requirement in selector.match_expressions or ()
    )


@indexed
def _selecting(evidence: Evidence) -> dict[tuple[str, str] | None, list[Role]]:
    """Aggregating roles, by one label that a selector of theirs needs, or by None if it needs none."""
    return grouped(
        (next(((key, value or "") for key, value in (selector.match_labels or {}).items()), None), role)
        for role in evidence.complete_list(kinds.CLUSTER_ROLE)
        for selector in role.selectors
    )


def aggregators(obj: Obj, evidence: Evidence) -> Iterator[Role]:
    """The ClusterRoles that aggregate a ClusterRole's rules."""
    for label in () if obj.namespace else (None, *((key, value or "") for key, value in obj.labels.items())):
        for role in _selecting(evidence).get(label, ()):
            if role.name != obj.name and any(selects(selector, obj.labels) for selector in role.selectors):
                yield role


def all_aggregators(obj: Obj, evidence: Evidence) -> list[Role]:
    """Its direct and indirect aggregators."""
    found: dict[str, Role] = {}
    queue = [obj]
    while queue:
        new = {role.name: role for role in aggregators(queue.pop(), evidence) if role.name not in found}
        found |= new
        queue += new.values()
    return list(found.values())


def effective_rules(role: Role, evidence: Evidence) -> Sequence[PolicyRule]:
    """A role's rules, including those that Kubernetes has aggregated into it or is about to."""
    parts = evidence.partial_list(kinds.CLUSTER_ROLE) if role.selectors else ()
    selected = (part for part in parts if any(selects(selector, part.labels) for selector in role.selectors))
    return [*role.rules, *(rule for part in selected for rule in part.rules)]
