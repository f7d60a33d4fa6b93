"""A saved report as a plan. Whatever in it we do not understand may be a veto, so it is refused."""

import hashlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET, inspect, json, to_builtins

from olm_gc.files import documents
from olm_gc.model import kinds
from olm_gc.model.collectable import UNKNOWABLE
from olm_gc.model.errors import InputError, UserError, nearest
from olm_gc.model.findings import Action, Reason, Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.policy import Approval
from olm_gc.reports import formats, lines, schema
from olm_gc.reports.schema import Document, Entry, Fleet

# These belong to an extension or an OperatorGroup that still exists.
NEVER_PURGED = (Reason.ARCHIVED_GRANT, Reason.ABANDONED_ROLE)

_MAKE_ONE = "save one with olm-gc plan plan.json"
_VETO = 'to keep an object, put "approved": false beside its "uid", once'
# Stands in a parsed JSON object for a key that it gives twice.
_REPEATED = "\0repeated"


class Wanted(NamedTuple):
    entry: Entry
    approval: Approval


@dataclass
class Part:
    """What a plan asks of one cluster."""

    document: Document
    # By UID.
    wanted: dict[str, Wanted] = field(default_factory=dict)
    # What a reviewer keeps, in any way.
    kept: list[Ref] = field(default_factory=list)
    # By UID: those of them with `"approved": false`, which `apply` labels.
    vetoes: dict[str, Entry] = field(default_factory=dict)

    @property
    def cluster_uid(self) -> str | None:
        return self.document.cluster.uid if self.document.cluster else None


class Plan(NamedTuple):
    parts: list[Part]
    is_fleet: bool
    # Of the plan as it was read, with every edit.
    digest: str

    @property
    def contexts(self) -> list[str]:
        """One for each cluster, though several may lead to it."""
        firsts = {part.cluster_uid or part.document.context: part for part in reversed(self.parts)}
        return [part.document.context for part in self.parts if any(part is one for one in firsts.values())]

    def part_for(self, context: str, cluster_uid: str) -> Part:
        """By its context, or else by its cluster, which has another name in a colleague's kubeconfig."""
        named = [part for part in self.parts if part.document.context == context]
        if matching := named or [part for part in self.parts if part.cluster_uid == cluster_uid]:
            return matching[0]
        raise UserError("the plan does not cover this cluster; leave out its --context, or make a new plan")

    @property
    def defaults(self) -> dict[str, object]:
        """The settings that it was judged under, which hold unless others are given."""
        scopes = [part.document.settings for part in self.parts]
        return _shared_settings(scopes[0]) | {
            "exclude": [pattern for scope in scopes for pattern in scope.exclude],
            "protect": [protection for scope in scopes for protection in scope.protect],
        }


def _shared_settings(scope: schema.Scope) -> dict[str, object]:
    names = ("grace", "olm_removed", "marks", "kinds", "owner", "operator")
    settings = {name: getattr(scope, name) or None for name in names}
    return settings | {"catalog_namespaces": scope.catalog_namespaces}


def read_plan(path: str) -> Plan:
    return parse_plan(documents.read_text(path), documents.display_name(path))


def parse_plan(text: str, name: str) -> Plan:
    report, digest = _parse_report(text, name)
    parts = [_part(document, name) for document in schema.clusters_of(report)]
    if not any(part.cluster_uid for part in parts):
        raise UserError(
            f"{name}: does not name its cluster; with permission to get namespace kube-system, {_MAKE_ONE}"
        )
    settings = [_shared_settings(part.document.settings) for part in parts]
    if any(own != settings[0] for own in settings):
        raise InputError(f"{name}: its clusters differ in their settings; make a plan for each --context")
    _share_vetoes(parts)
    return Plan(parts, isinstance(report, Fleet), digest)


def _parse_report(text: str, name: str) -> tuple[Document | Fleet, str]:
    """The report, and its digest."""
    try:
        parsed = documents.parse(text, name, _noting_repeats)
    except InputError as error:
        raise InputError(f"{error}; {_VETO}") from None
    data = documents.only_mapping(parsed, name, "a plan")
    if data.get("command") == "uninstall":
        raise UserError(
            f"{name}: is the plan of an uninstall, which apply cannot carry out; run olm-gc uninstall"
        )
    if "preview" in data:
        raise UserError(f"{name}: is a preview, which olm-gc verify takes; for a plan, {_MAKE_ONE}")
    # A plan that a script has cut down may lack `complete`, which says nothing about what to delete.
    report = schema.parse(data and {"complete": False} | data, name, "plan", f"{_MAKE_ONE}; {_VETO}")
    if unknown := next(_not_understood(data, inspect.type_info(type(report)), "$"), None):
        raise InputError(f"{name}: {unknown}; {_VETO}")
    return report, _digest(data)


def _noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            mapping[_REPEATED] = key
        mapping[key] = value
    return mapping


@cache
def _fields(struct: type) -> dict[str, inspect.Type]:
    shape = inspect.type_info(struct)
    assert isinstance(shape, inspect.StructType)
    return {known.encode_name: known.type for known in shape.fields}


def _not_understood(value: object, shape: inspect.Type, place: str) -> Iterator[str]:
    """The keys that the report's schema lacks, or that are given twice. `value` has passed the schema."""
    shapes = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    if isinstance(value, list):
        inner = next((one.item_type for one in shapes if isinstance(one, inspect.ListType)), shape)
        for index, item in enumerate(value):
            yield from _not_understood(item, inner, f"{place}[{index}]")
    elif isinstance(value, dict):
        fields = next((_fields(one.cls) for one in shapes if isinstance(one, inspect.StructType)), None)
        for key, item in value.items():
            if key == _REPEATED:
                yield f"the key {item!r} is given twice at {_place_of(value, place)}"
            elif fields is not None and key not in fields:
                near = nearest(key.lower(), fields, cutoff=0.75)
                guess = f" (did you mean {near!r}?)" if near else ""
                yield f"unknown key {key!r} at {_place_of(value, place)}{guess}"
            elif isinstance(item, list | dict):
                inner = fields[key] if fields else inspect.AnyType()
                yield from _not_understood(item, inner, f"{place}.{key}")


def _place_of(mapping: dict[str, Any], place: str) -> str:
    return f"{place}, {mapping['kind']} {mapping['name']}" if mapping.keys() >= {"kind", "name"} else place


def _part(document: Document, name: str) -> Part:
    if document.source == "dump":
        raise UserError(f"{name}: was made from a dump, so it cannot be applied; {_MAKE_ONE}")
    part, chosen = Part(document), None if document.to_delete is UNSET else set(document.to_delete)
    # An object can be listed twice, as left over and as broken. A veto on either counts.
    declined = {entry.uid for entry in document.entries if entry.approved is False}
    declined |= {
        entry.uid for entry in document.findings if not (entry.approved or _is_proposed(entry, chosen))
    }
    skipped = {listed.ref for listed in document.skipped} if document.dry_run else set()
    uninstalled = {operator.package for operator in document.operators if operator.state == "uninstalled"}
    for entry in document.entries:
        proposed = _is_proposed(entry, chosen)
        if entry.approved is None:
            raise InputError(f'{name}: "approved" of {entry.ref} must be true or false; {_VETO}')
        if entry.comment is not UNSET and entry.approved is UNSET:
            raise InputError(f'{name}: {entry.ref} has a "comment", which decides nothing; {_VETO}')
        if entry.vetoed and (entry.comment or entry.uid not in part.vetoes):
            part.vetoes[entry.uid] = entry
        # A veto on an object that would stay anyway still counts: it also keeps what that object needs.
        if entry.uid in part.wanted or not (proposed or entry.approved is not UNSET):
            continue
        if entry.uid in declined or (entry.ref in skipped and not entry.approved):
            part.kept += [] if entry.ref in part.kept else [entry.ref]
            continue
        _check_deletable(entry, name, proposed=proposed)
        # We write neither on what a dry run would delete.
        if document.dry_run and not entry.approved and (entry.note or entry.action is not Action.NONE):
            key = "note" if entry.note else "action"
            raise InputError(f"{name}: the {key!r} of {entry.ref} was edited, which decides nothing; {_VETO}")
        purged = entry.verdict is Verdict.REMAINS or (chosen is not None and entry.package in uninstalled)
        approval = Approval(
            _overruled(entry, document, proposed=proposed),
            Reason(entry.reason) if entry.is_inventory else None,
            entry.package or "" if purged else "",
        )
        part.wanted[entry.uid] = Wanted(entry, approval)
    return part


def _is_proposed(entry: Entry, chosen: set[str] | None) -> bool:
    """Whether the command that wrote the plan meant to delete it. A sweep means its orphans."""
    if chosen is None:
        return entry.verdict is Verdict.ORPHAN
    # Any other verdict comes with objections, unless a reviewer has changed it to keep the object.
    unedited = entry.verdict is Verdict.ORPHAN or entry.is_inventory or bool(entry.objections)
    return entry.uid in chosen and unedited


def _overruled(entry: Entry, document: Document, *, proposed: bool) -> frozenset[tuple[str, str]]:
    """Objections to a CRD cannot be overridden, since deleting it deletes its custom resources."""
    reasons: set[str] = {entry.reason, *(entry.approved_reasons or ())} if entry.approved else set()
    if proposed and document.command == "apply":
        reasons |= {objection.reason for objection in entry.objections}
    elif proposed and entry.verdict is Verdict.SUSPECT:
        # It was chosen with --include-likely, or with --operands delete for naming the package's CSV.
        reasons |= {Reason.NO_OWNER, Reason.UNFOLLOWED_REFERENCE}
    objections = () if entry.kind == kinds.CRD.name else entry.objections
    return frozenset(
        (cause.reason, cause.by)
        for cause in objections
        if cause.reason in reasons or (entry.approved and cause.by == UNKNOWABLE)
    )


def _check_deletable(entry: Entry, name: str, *, proposed: bool) -> None:
    kind = kinds.BY_NAME.get(entry.kind)
    if not (entry.uid and entry.resource_version):
        raise InputError(f"{name}: {entry.ref} lacks its uid or resourceVersion; {_MAKE_ONE}")
    if entry.is_step or (proposed and entry.goes_with):
        return
    if not entry.is_inventory and kind not in kinds.COLLECTED:
        raise InputError(f"{name}: its findings hold {entry.ref}, which a sweep never deletes; remove it")
    known = entry.kind in kinds.WAVE and entry.reason in set(Reason) and entry.reason not in NEVER_PURGED
    approvable = entry.verdict is Verdict.REMAINS or kind in kinds.APPROVABLE or (proposed and entry.package)
    if entry.is_inventory and not (known and approvable):
        raise InputError(
            f"{name}: approves {entry.ref}, which olm-gc never deletes as {entry.verdict}; see its nextStep"
        )


def _share_vetoes(parts: Sequence[Part]) -> None:
    """Two contexts can lead to one cluster. An object then goes only if all their parts say so."""
    for part in parts:
        twins = [other for other in parts if other.cluster_uid == part.cluster_uid]
        for uid in [uid for uid in part.wanted if not all(uid in twin.wanted for twin in twins)]:
            part.kept.append(part.wanted.pop(uid).entry.ref)
        part.vetoes = {uid: veto for twin in twins for uid, veto in twin.vetoes.items()} | part.vetoes


def check_replaceable(path: Path, vetoed_again: Callable[[Entry], bool] = lambda _: False) -> None:
    """A new plan must not erase a reviewer's decision. It may repeat those that `plan --keep` wrote."""
    if not path.is_file() or not path.stat().st_size:
        return
    refusal = f"{path}: is not a plan, or contains a reviewer's decisions; remove it, or name another file"
    try:
        report, digest = _parse_report(documents.read_text(path), str(path))
    except UserError:
        raise InputError(refusal) from None
    clusters = schema.clusters_of(report)
    edited = report.digest != digest if report.digest else any(map(_is_edited, clusters))
    if edited:
        raise InputError(refusal)
    for entry in (entry for document in clusters for entry in document.entries):
        if entry.vetoed and not vetoed_again(entry):
            keep = shlex.quote(lines.pattern_for(entry.ref))
            raise InputError(f"{path}: holds a veto; repeat it with --keep {keep}, or name another file")


def _is_edited(document: Document) -> bool:
    """For a plan that has no digest."""
    struck = set(document.to_delete or ()) - {entry.uid for entry in document.entries}
    return bool(struck) or document.is_reviewed


def _digest(data: dict[str, Any]) -> str:
    """Of the file's values, so that it depends neither on its layout nor on the version that reads it."""
    values = {key: value for key, value in data.items() if key != "digest"}
    return hashlib.sha256(json.encode(values, order="sorted")).hexdigest()


def save_plan(path: Path, report: Document | Fleet) -> None:
    """Also gives the report its digest."""
    report.digest = _digest(to_builtins(report))
    text = formats.render("yaml" if path.suffix.lower() in (".yaml", ".yml") else "json", report)
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; name another file") from None
