"""How long each orphan has been one."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import takewhile

from msgspec.structs import replace

from olm_gc.model import kinds
from olm_gc.model.findings import Finding, Owner
from olm_gc.model.ledger import Entries, Entry
from olm_gc.model.objects import Obj
from olm_gc.model.olm import is_copy
from olm_gc.model.settings import Settings

# Seconds since the epoch. Tests pass their own.
Clock = Callable[[], float]

# Each pass writes events into the ledger, so they need not be kept for a long grace. They are kept for
# longer while no pass runs, as on a standby.
_EVENT_LIFE = 600
_UNWRITTEN_EVENT_LIFE = 3600
_OWNER_KINDS = {kind.name for kind in (*kinds.OWNERS, kinds.CRD)}


class GraceTracker:
    """Keeps each orphan's start in the ledger's entries, so that a restart does not shorten its grace."""

    def __init__(self, entries: Entries, settings: Settings, clock: Clock) -> None:
        self._entries = entries
        self._grace = settings.grace
        self._unseen_token_grace = max(settings.grace, settings.unseen_token_grace)
        # The accounts whose token Secrets could not be listed.
        self._tokens_unseen: set[str] = set()
        self._clock = clock
        self._owners: dict[str, list[Owner]] = {}
        self._named: set[tuple[str, str]] = set()
        # When an owner was last created or deleted: by kind and name, then by namespace. Oldest first.
        self._changed: dict[tuple[str, str], dict[str, float]] = {}

    def created_or_deleted(self, obj: Obj) -> None:
        """An owner can come and go between two passes, so grace also starts over on these events."""
        key, now = (obj.kind, obj.name), self._clock()
        # Tenants can create any number of Services, so other kinds count only if an orphan names them.
        if (obj.kind in _OWNER_KINDS and not is_copy(obj)) or key in self._named:
            self._changed[key] = self._changed.pop(key, {}) | {obj.namespace: now}
            self._forget_events(now, _UNWRITTEN_EVENT_LIFE)

    def _forget_events(self, now: float, life: float) -> None:
        oldest = now - max(self._grace, life)
        for key in list(takewhile(lambda key: max(self._changed[key].values()) <= oldest, self._changed)):
            del self._changed[key]

    def track(self, orphans: Sequence[Finding], now: float) -> None:
        """Start or continue these orphans' grace, and end that of all others."""
        self._owners = {finding.obj.uid: finding.owners for finding in orphans}
        self._tokens_unseen = {finding.obj.uid for finding in orphans if finding.tokens_unseen}
        self._named = {(owner.kind.name, owner.name) for named in self._owners.values() for owner in named}
        self.reset([uid for uid, entry in self._entries.items() if entry.since and uid not in self._owners])
        for finding in orphans:
            uid = finding.obj.uid
            entry = self._entries.get(uid) or Entry(finding.obj.kind)
            self._entries[uid] = replace(entry, since=self.since(uid, now), made_with=finding.made_with)
        self._forget_events(now, _EVENT_LIFE)

    def reset(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if (entry := self._entries.pop(uid, None)) and entry.remembers:
                self._entries[uid] = replace(entry, since=None)

    def since(self, uid: str, now: float) -> float:
        entry = self._entries.get(uid)
        changes = (
            at
            for owner in self._owners.get(uid, ())
            for namespace, at in self._changed.get((owner.kind.name, owner.name), {}).items()
            if owner.namespace in ("", namespace)
        )
        return max(((entry and entry.since) or now, *changes))

    def due(self) -> dict[str, float]:
        """When each orphan's grace ends, by UID."""
        now = self._clock()
        return {uid: self.since(uid, now) + self._length(uid) for uid in self._owners}

    def _length(self, uid: str) -> float:
        return self._unseen_token_grace if uid in self._tokens_unseen else self._grace

    def _ends(self, obj: Obj, length: float) -> datetime | None:
        now = self._clock()
        ends = self.since(obj.uid, now) + length
        return datetime.fromtimestamp(ends, UTC) if length and ends > now else None

    def ends(self, obj: Obj) -> datetime | None:
        return self._ends(obj, self._grace)

    def ends_with_unseen_tokens(self, obj: Obj) -> datetime | None:
        return self._ends(obj, self._unseen_token_grace)

    def young(self, obj: Obj) -> bool:
        return self._ends(obj, self._length(obj.uid)) is not None
