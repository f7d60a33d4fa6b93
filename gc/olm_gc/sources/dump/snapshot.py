"""A snapshot: a List of just what the judge reads, with a header that says how complete it is."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from olm_gc.judge.explanation import explaining
from olm_gc.judge.packages.bundles import catalog_scopes
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.reads.keys import TRIMMED, mark_keys
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem, Resources, StoredState
from olm_gc.model.errors import InputError
from olm_gc.model.ledger import Entries, Programs
from olm_gc.model.manager_marks import ManagerMark, matches
from olm_gc.model.objects import LAST_APPLIED, Obj, Struct
from olm_gc.model.olm import is_copy
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.policy import Policy
from olm_gc.model.request import Timing
from olm_gc.sources.base import Source, read_cluster, read_into

HEADER_KEY = "olmGcSnapshot"
FORMAT_VERSION = 1


class Header(Struct):
    format: int
    # Each is Kind.group.
    read: list[str] = []
    unread: dict[str, Problem] = {}
    # The namespaces in which there was no right to list a kind, with "" for cluster-wide.
    denied: dict[str, list[str]] = {}
    groups: list[str] = []
    groups_problem: Problem | None = None
    entries: Entries = {}
    programs: Programs = {}
    ledger_problem: Problem | None = None
    ledger_lost_at: float | None = None
    excludes: list[str] = []
    protect: list[ManagerMark] = []
    resources: dict[str, dict[str, bool] | None] | None = None


def resources(headers: Sequence[Header]) -> Resources | None:
    return next((header.resources for header in headers if header.resources), None)


def stored_state(headers: Sequence[Header]) -> StoredState:
    entries: Entries = {}
    for uid, entry in (item for header in headers for item in header.entries.items()):
        entries[uid] = entries.get(uid, entry).merged(entry)
    return StoredState(
        entries,
        {package: program for header in headers for package, program in header.programs.items()},
        next((header.ledger_problem for header in headers if header.ledger_problem), None),
        lost_at=max((header.ledger_lost_at for header in headers if header.ledger_lost_at), default=None),
        excludes=[pattern for header in headers for pattern in header.excludes],
        protect=[mark for header in headers for mark in header.protect],
    )


def key_of(kind: kinds.AnyKind) -> str:
    return f"{kind.name}.{kind.group}"


def _entries_stored_apart(value: dict[str, Any]) -> Entries:
    """A header may hold each of the ledger's facts in a key of its own, and no `entries`."""
    keys = {"ledger": "installers", "madeWith": "madeWith", "shipments": "shipments"}
    entries = {uid: {"created": True} for uid in msgspec.convert(value.get("created", []), list[str])}
    for key, fact in (keys | {"installerAccounts": "installations"}).items():
        for uid, stored in msgspec.convert(value.get(key, {}), dict[str, Any]).items():
            entries.setdefault(uid, {})[fact] = stored
    return msgspec.convert({uid: facts | {"kind": ""} for uid, facts in entries.items()}, Entries)


def parse_header(value: Any, name: str) -> Header:
    if isinstance(value, dict) and isinstance(value.get("format"), int) and value["format"] > FORMAT_VERSION:
        raise InputError(f"{name}: was written by a later olm-gc; upgrade this one")
    try:
        header = msgspec.convert(value, Header)
        header.entries = header.entries or _entries_stored_apart(value)
        for text in header.excludes:
            parse_pattern(text)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{name}: its {HEADER_KEY} is damaged: {error}; take the snapshot again") from None
    return header


def _plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def item(obj: Obj, keys: Sequence[str]) -> Any:
    """With only the annotations that `keys` match. Others can hold anything, secrets too."""
    plain = _plain(obj)
    kept = {
        key: value for key, value in obj.annotations.items() if any(matches(wanted, key) for wanted in keys)
    }
    plain["metadata"].pop("annotations", None)
    plain["metadata"] |= {"annotations": kept} if kept else {}
    return {"apiVersion": obj.api_version, "kind": obj.kind} | plain


def annotation_keys(policy: Policy, protect: Sequence[ManagerMark] = ()) -> list[str]:
    """Those that the judge reads. `protect` is what the worker's settings add."""
    return [*mark_keys(policy), *(mark.key for mark in protect), LAST_APPLIED, TRIMMED]


async def read(source: Source, policy: Policy, timing: Timing) -> Cluster:
    """All that any command may ask of the snapshot, which cannot say that it holds only part of a kind."""
    request = replace(explaining(policy, timing), of_installed=True)
    cluster = await read_cluster(source, request, every_workload=True)
    await read_into(cluster, source, [kind for kind in kinds.JUDGED if kind != kinds.BUNDLE])
    with suppress(UncheckedError):
        cluster.listings[kinds.BUNDLE] = await source.read(
            kinds.BUNDLE, catalog_scopes(Evidence(cluster, request))
        )
    return cluster


def render(cluster: Cluster, policy: Policy) -> dict[str, Any]:
    groups, listings = cluster.groups, cluster.listings.items()
    keys = annotation_keys(policy, cluster.ledger.protect)
    header = Header(
        FORMAT_VERSION,
        read=[
            key_of(kind)
            for kind, listing in listings
            if listing.served and not (listing.problem or listing.denied)
        ],
        unread={key_of(kind): listing.problem for kind, listing in listings if listing.problem},
        # Hardly any dump has Secrets, so the lack of tokens is a warning however it came about.
        denied={
            key_of(kind): sorted(listing.denied)
            for kind, listing in listings
            if listing.denied and kind.view_of != kinds.SECRET
        },
        groups=[] if isinstance(groups, Problem) else sorted(groups),
        groups_problem=groups if isinstance(groups, Problem) else None,
        entries=cluster.ledger.entries,
        programs=cluster.ledger.programs,
        ledger_problem=cluster.ledger.problem,
        ledger_lost_at=cluster.ledger.lost_at,
        excludes=list(cluster.ledger.excludes),
        protect=list(cluster.ledger.protect),
        resources=_plain(cluster.resources),
    )
    items = [
        item(obj if kind in kinds.JUDGED else Obj(obj.metadata, obj.api_version, obj.kind), keys)
        for kind, listing in listings
        # The search of other kinds keeps only some objects of each, which would look like a complete list.
        for obj in (listing.items if kind != kinds.ALL_OTHER_KINDS else ())
        if not is_copy(obj)
    ]
    # As in kubectl's output, `kind` comes last, so that a YAML file which is cut off cannot pass for whole.
    return {"apiVersion": "v1", HEADER_KEY: _plain(header), "items": items, "kind": "List"}
