"""The findings as they were last judged, and which of them to judge next. It does no I/O."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from olm_gc.judge.reads.evidence import grouped
from olm_gc.model.findings import Finding, Reason, Verdict
from olm_gc.model.objects import Binding

# Workloads are not watched, so a newly held object is judged again after 1, 2, 4... seconds. This lasts
# long enough for an uninstalled operator's Pods to terminate. After that it waits for each resync.
_HELD_RETRIES_END = 60
_FIRST_RETRY = 1
_BY_WORKLOADS = (Reason.IN_USE, Reason.WORKLOAD_RUNNING)


def _summary(finding: Finding | None) -> tuple[object, ...]:
    return (finding.verdict, finding.reason, finding.message) if finding else ()


def _links(finding: Finding) -> Iterator[object]:
    """What it shares with the findings that can hold it, or that it can hold."""
    obj = finding.obj
    yield from (obj.ref, finding.group) if finding.claims else (obj.ref,)
    if isinstance(obj, Binding):
        yield from (obj.role, *obj.all_accounts)


class Backlog:
    """Its dictionaries and sets are keyed by each object's UID."""

    def __init__(self) -> None:
        self.findings: dict[str, Finding] = {}
        # Orphans that were not deleted although they were due, and why.
        self.failed: dict[str, str] = {}
        self._nominees: dict[str, Finding] = {}
        self._deleted: set[str] = set()
        self._judged_at: dict[str, float] = {}
        self._changed_at: dict[str, float] = {}
        self._retries: set[str] = set()
        self._retry_at = math.inf

    def nominate(self, from_cache: Iterable[Finding]) -> list[Finding]:
        """Take the cache's findings, and return those that are new, different or gone since the last call."""
        found = {finding.obj.uid: finding for finding in from_cache}
        # The cache still shows what we have just deleted, until its watch catches up.
        self._deleted &= found.keys()
        old, self._nominees = self._nominees, {u: f for u, f in found.items() if u not in self._deleted}
        self._forget(old.keys() - found.keys())
        new, both = self._nominees, old | self._nominees
        return [finding for uid, finding in both.items() if _summary(old.get(uid)) != _summary(new.get(uid))]

    def deleted(self, uids: Collection[str]) -> None:
        self._deleted.update(uids)
        self._nominees = {uid: finding for uid, finding in self._nominees.items() if uid not in self._deleted}
        self._forget(uids)

    def _forget(self, uids: Iterable[str]) -> None:
        for uid in uids:
            for by_uid in (self.findings, self._judged_at, self._changed_at):
                by_uid.pop(uid, None)

    def with_related(self, findings: Sequence[Finding]) -> set[str]:
        """These findings, and all that must be judged together with them."""
        known = self.findings | self._nominees
        by_link = grouped((link, finding) for finding in known.values() for link in _links(finding))
        # A role that is no leftover, such as `view`, does not tie together the bindings that name it.
        ties = {link for finding in known.values() for link in (finding.obj.ref, finding.group)}
        scope, queue = set(), list(findings)
        while queue:
            scope.add((finding := queue.pop()).obj.uid)
            queue += (entry for link in _links(finding) if link in ties for entry in by_link.pop(link, ()))
        return scope & known.keys()

    def record(self, judged: Sequence[Finding], scope: Collection[str] | None, now: float) -> list[Finding]:
        """Replace the findings in a scope, or all. Returns those whose verdict or reason is new."""
        new = {finding.obj.uid: finding for finding in judged}
        self._forget(set(self.findings if scope is None else scope) - new.keys())
        changed = [
            finding
            for uid, finding in new.items()
            if _summary(self.findings.get(uid))[:2] != _summary(finding)[:2]
        ]
        self.findings |= new
        self.failed = {u: why for u, why in self.failed.items() if u in self.findings and u not in new}
        self._judged_at |= dict.fromkeys(new, now)
        self._changed_at |= {finding.obj.uid: now for finding in changed}
        if scope is None:
            self._deleted.clear()
        return changed

    def _pending(self, times: Mapping[str, float]) -> dict[str, float]:
        return {uid: at for uid, at in times.items() if at > self._judged_at.get(uid, math.inf)}

    def take_due(self, times: Mapping[str, float], now: float) -> list[Finding]:
        """The findings to retry now, and those whose time in `times` has come since they were judged."""
        due = {uid for uid, at in self._pending(times).items() if at <= now}
        if now >= self._retry_at:
            due, self._retry_at = due | self._retries, math.inf
        return [self.findings[uid] for uid in due if uid in self.findings]

    def next_due(self, times: Mapping[str, float], now: float) -> float:
        """All retries share one timer. It waits as long as the newest has been failing or held."""
        self._retries = (self.failed.keys() & self.findings.keys()) | {
            uid
            for uid, finding in self.findings.items()
            if finding.verdict is Verdict.HELD and finding.reason in _BY_WORKLOADS and not finding.waiting
            if self._judged_at[uid] - self._changed_at[uid] < _HELD_RETRIES_END
        }
        newest = max((self._changed_at[uid] for uid in self._retries), default=None)
        retry_at = math.inf if newest is None else min(self._retry_at, now + max(_FIRST_RETRY, now - newest))
        self._retry_at = retry_at
        return min([retry_at, *self._pending(times).values()])
