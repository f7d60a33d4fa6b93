"""An object's details in words, for the review and `explain`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from olm_gc.judge.details import Details, Grant
from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.objects import Obj, PolicyRule, Ref
from olm_gc.model.text import sentence, series
from olm_gc.reports import words
from olm_gc.reports.schema import Named

_NAMES_OF_A_KIND = 8


def _rule(rule: PolicyRule) -> str:
    targets = ", ".join((*(rule.resources or ()), *(rule.urls or ())))
    groups = [group or "core" for group in rule.api_groups or ()]
    where = f" in {', '.join(groups)}" if groups not in ([], ["core"]) else ""
    named = f", named {series(rule.resource_names)}" if rule.resource_names else ""
    return f"{'/'.join(rule.verbs or ())}: {targets}{where}{named}"


def _grant(grant: Grant, about: Ref) -> str:
    if grant.subject == about:
        return f"{grant.role}, through {grant.binding}"
    missing = " (not found)" if grant.missing else ""
    return f"{grant.subject}{missing}" + ("" if grant.binding == about else f", through {grant.binding}")


def _resource(resource: Obj, now: datetime) -> str:
    owners = series(f"{owner.kind} {owner.name}" for owner in resource.references)
    facts = [
        f"age {words.age(resource.metadata.creation_timestamp, now)}",
        f"owned by {owners}" if owners else "no owner",
        *(["terminating"] if resource.terminating else []),
    ]
    return f"{resource.ref}: {', '.join(facts)}"


def sections(about: Ref, details: Details, now: datetime) -> Iterator[tuple[str, list[str]]]:
    """Each title, with its lines."""
    if details.rules is not None:
        yield "Rules", list(map(_rule, details.rules)) or ["none"]
    if details.grants is not None:
        yield "Bound to", [_grant(grant, about) for grant in details.grants] or ["nothing"]
    if details.resources is not None:
        yield "Resources", [_resource(resource, now) for resource in details.resources] or ["none"]
    if details.contents is not None:
        by_kind = grouped((ref.kind, ref.name) for ref in details.contents).items()
        held = [
            f"{words.of_kind(len(names), kind)}: {series(names, _NAMES_OF_A_KIND)}" for kind, names in by_kind
        ]
        yield "Still in it", held or ["nothing that was seen" if details.unread else "nothing"]
    if details.unread:
        yield "Not seen", list(map(sentence, details.unread))


def as_data(details: Details) -> dict[str, Any]:
    """The fields that apply, for JSON and YAML."""
    fields: dict[str, object] = {
        "rules": details.rules,
        "grants": details.grants and list(map(_grant_data, details.grants)),
        "resources": details.resources and list(map(_resource_data, details.resources)),
        "contents": details.contents and list(map(Named.at, details.contents)),
        "notSeen": details.unread,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _grant_data(grant: Grant) -> dict[str, Any]:
    refs = {"subject": grant.subject, "binding": grant.binding, "role": grant.role}
    return {name: Named.at(ref) for name, ref in refs.items()} | {"missing": grant.missing}


def _resource_data(resource: Obj) -> dict[str, Any]:
    return {
        "kind": resource.kind,
        "namespace": resource.namespace or None,
        "name": resource.name,
        "createdAt": resource.metadata.creation_timestamp,
        "owners": [{"kind": owner.kind, "name": owner.name} for owner in resource.references],
    }
