"""The ledger as it is stored: checksummed shards, each a ConfigMap."""

import hashlib
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from olm_gc.judge import marks
from olm_gc.judge.packages import bundles, plans
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Installation, Installer, Problem, Shipment, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.objects import ConfigMap, Obj, Ref, Struct
from olm_gc.state import breaker
from olm_gc.state.configmaps import FORMAT, ROLE_LABEL, ConfigMaps, refuse_later_format

ROLE = "ledger"
FORMAT_VERSION = 1
# Well under a ConfigMap's 1 MiB, so that one change rewrites little.
SHARD_BYTES = 256 * 1024
_MOST_SHARDS = 1024
_LOSS = "what only it knew will be suspect and stay"


class Entry(Struct):
    kind: str
    installers: tuple[Installer, ...] = ()
    # When it was first seen orphaned, in seconds since the epoch.
    since: float | None = None
    made_with: tuple[Ref, ...] = ()
    # The unpacked bundles that ship it, and whether an InstallPlan created it rather than found it.
    shipments: tuple[Shipment, ...] = ()
    created: bool = False
    # For an account: the ClusterExtensions that installed as it.
    installations: tuple[Installation, ...] = ()

    @property
    def remembers(self) -> bool:
        """Whether it holds anything but a grace clock."""
        return bool(self.installers or self.made_with or self.shipments or self.installations)


Entries = dict[str, Entry]


@dataclass
class Loaded:
    entries: Entries = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    lost_at: float | None = None
    # Whether any worker has stored anything here.
    found: bool = False
    trip: breaker.Trip | None = None


def merge_installers(*lists: tuple[Installer, ...]) -> tuple[Installer, ...]:
    found: dict[tuple[str, str], set[str]] = {}
    for each in (installer for installers in lists for installer in installers):
        found.setdefault((each.namespace, each.name), set()).update(each.packages)
    return tuple(Installer(*csv, tuple(sorted(names))) for csv, names in sorted(found.items()))


def installers_in(entries: Mapping[str, Entry]) -> dict[str, tuple[Installer, ...]]:
    return {uid: entry.installers for uid, entry in entries.items() if entry.installers}


def merge(first: Entry, second: Entry) -> Entry:
    """All that either knows. The grace clock is the second's, if it has one."""
    return Entry(
        first.kind,
        merge_installers(first.installers, second.installers),
        second.since or first.since,
        second.made_with or first.made_with,
        tuple(sorted({*first.shipments, *second.shipments})),
        first.created or second.created,
        tuple(sorted({*first.installations, *second.installations})),
    )


def stored_state(entries: Entries, lost_at: float | None, problem: Problem | None) -> StoredState:
    return StoredState(
        installers_in(entries),
        problem,
        made_with={uid: entry.made_with for uid, entry in entries.items() if entry.made_with},
        lost_at=lost_at,
        shipments={uid: entry.shipments for uid, entry in entries.items() if entry.shipments},
        created={uid for uid, entry in entries.items() if entry.created},
        installer_accounts={uid: e.installations for uid, e in entries.items() if e.installations},
    )


def learn(entries: Entries, evidence: Evidence) -> Entries:
    """The entries to add or replace, for what the cluster shows now."""
    learned: Entries = {}
    for obj in filter(marks.is_managed, (obj for kind in kinds.COLLECTED for obj in evidence.seen(kind))):
        old = entries.get(obj.uid) or Entry(obj.kind)
        if (entry := _with_bundles(_with_plans(old, obj, evidence), obj, evidence)) != old:
            learned[obj.uid] = entry
    with suppress(UncheckedError):
        for extension in evidence.seen(kinds.EXTENSION):
            for account in filter(
                None, (evidence.get(kinds.SERVICE_ACCOUNT, ref) for ref in extension.uses())
            ):
                seen = Entry(
                    account.kind, installations=(Installation(extension.name, extension.package or ""),)
                )
                learned[account.uid] = merge(
                    learned.get(account.uid) or entries.get(account.uid) or seen, seen
                )
    return learned


def _with_plans(entry: Entry, obj: Obj, evidence: Evidence) -> Entry:
    try:
        listed = [each for each in plans.steps(evidence).get(obj.ref, ()) if each.step.resolving]
    except UncheckedError:
        return entry
    if not listed:
        return entry
    ran = {each.installer for each in listed if each.ran}
    # The first release recorded steps that never ran.
    never_ran = {each.installer for each in listed if each.plan.finished} - ran
    kept = tuple(each for each in entry.installers if Installer(*each[:2]) not in never_ran)
    seen = tuple(each._replace(packages=_packages(each.name, evidence)) for each in ran)
    created = entry.created or plans.was_created(obj, evidence)
    return replace(entry, installers=merge_installers(kept, seen), created=created)


def _with_bundles(entry: Entry, obj: Obj, evidence: Evidence) -> Entry:
    with suppress(UncheckedError):
        if bundles.could_prove(obj) and (found := [e for e in bundles.unpacked(obj, evidence) if e.trusted]):
            return merge(entry, Entry(obj.kind, shipments=tuple(found)))
    return entry


def _packages(csv: str, evidence: Evidence) -> tuple[str, ...]:
    """Not knowing them is no reason to forget the install."""
    with suppress(UncheckedError):
        return tuple(packages(evidence).recorded(csv))
    return ()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _shards(entries: Entries, count: int) -> list[str]:
    parts: list[Entries] = [{} for _ in range(count)]
    for uid, entry in sorted(entries.items()):
        parts[zlib.crc32(uid.encode()) % count][uid] = entry
    texts = [msgspec.json.encode(part).decode() for part in parts]
    fits = all(len(text) <= SHARD_BYTES for text in texts)
    return texts if fits or count >= _MOST_SHARDS else _shards(entries, count * 2)


def _name(index: int) -> str:
    return f"olm-gc-ledger-{index}"


class LedgerStore:
    def __init__(self, configmaps: ConfigMaps) -> None:
        self._configmaps = configmaps
        self._stored: dict[str, ConfigMap] = {}
        self._count = 1

    async def load(self) -> Loaded:
        """Damage loses entries and gives a warning. Only a ledger that cannot be read raises."""
        found = await self._configmaps.with_role(ROLE, breaker.ROLE)
        shards = {each.name: each for each in found if each.labels.get(ROLE_LABEL) == ROLE}
        state = breaker.among(found)
        # A breaker with no census was written by `pause`, not by a worker.
        loaded, count = Loaded(found=bool(shards or state.owners), trip=state.tripped), 1
        for name, shard in sorted(shards.items()):
            refuse_later_format(shard, FORMAT_VERSION)
            data = shard.data or {}
            try:
                if data[FORMAT] != str(FORMAT_VERSION) or data["sha256"] != _digest(data["entries"]):
                    raise ValueError
                entries = msgspec.json.decode(data["entries"], type=Entries)
                count = max(count, min(int(data["shards"]), _MOST_SHARDS))
                loaded.lost_at = max(float(data.get("lostAt", 0)), loaded.lost_at or 0) or None
            except (KeyError, ValueError, msgspec.DecodeError):
                loaded.warnings.append(f"the ledger {name} is damaged and was ignored; {_LOSS}")
                continue
            for uid, entry in entries.items():
                # An entry stands twice if a split was interrupted. Its grace then starts over.
                if twin := loaded.entries.get(uid):
                    entry = replace(merge(entry, twin), since=None)
                loaded.entries[uid] = entry
        if loaded.found and (lost := [_name(index) for index in range(count) if _name(index) not in shards]):
            loaded.warnings.append(f"the ledger {', '.join(lost)} is missing; {_LOSS}")
        if loaded.warnings:
            loaded.lost_at = time.time()
        self._stored, self._count = shards, max(count, self._count)
        return loaded

    async def save(self, entries: Entries, lost_at: float | None = None) -> None:
        """Write the shards that changed. New ones go first, so that a split never drops an entry."""
        texts = _shards(entries, self._count)
        self._count = len(texts)
        for index, text in reversed(list(enumerate(texts))):
            name = _name(index)
            data = {
                FORMAT: str(FORMAT_VERSION),
                "shards": str(len(texts)),
                "sha256": _digest(text),
                "entries": text,
            } | ({"lostAt": str(lost_at)} if lost_at else {})
            if name in self._stored and self._stored[name].data == data:
                continue
            try:
                await self._put(name, self._stored.get(name), data)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                await self._put(name, await self._configmaps.get(name), data)

    async def _put(self, name: str, old: ConfigMap | None, data: dict[str, str]) -> None:
        if old:
            refuse_later_format(old, FORMAT_VERSION)
        self._stored[name] = await self._configmaps.put(name, ROLE, old.version if old else "", data=data)


def unreadable(error: UserError, namespace: str) -> Problem:
    return Problem("configmaps", f"the ledger in namespace {namespace} cannot be read: {error}")
