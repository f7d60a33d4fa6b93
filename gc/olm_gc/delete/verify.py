"""Reading again, live, just before deleting."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import anyio

from olm_gc.judge import rules
from olm_gc.judge.evidence import Evidence, grouped
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, StoredState
from olm_gc.model.findings import Finding
from olm_gc.model.policy import Approval, Policy
from olm_gc.sources.base import read_cluster
from olm_gc.sources.live import LiveSource, LoadState
from olm_gc.state.backup_format import Saved

GONE = "it is already gone"
# A verdict is acted on for this many seconds, or this many times as long as the fastest reading took.
_SHELF_LIFE = 2.0
_SHELF_READS = 1.5
# A longer reading is stale by the time it ends. It counts only once another shows that it is the norm.
_SLOW_READING = 5.0


@dataclass
class Verified:
    cluster: Cluster
    source: LiveSource
    good_until: float
    confirmed: list[Saved] = field(default_factory=list)
    # Why each of the others stays, by UID, and its new finding if it still has one.
    dropped: dict[str, str] = field(default_factory=dict)
    rejudged: dict[str, Finding] = field(default_factory=dict)
    # Why a last look failed.
    error: str = ""


def why_not_found(uid: str, kind: kinds.AnyKind, cluster: Cluster, policy: Policy) -> str:
    """Why an object that was nominated has no finding any more."""
    listing = cluster.listing(kind)
    obj = next((each for each in listing.items if each.uid == uid), None)
    if obj is None:
        return f"it could not be read again: {listing.problem.message}" if listing.problem else GONE
    return rules.why_unlisted(obj, rules.trace(obj, Evidence(cluster, policy))) or "it is not selected"


@dataclass
class Verifier:
    api: Api
    policy: Policy
    load_state: LoadState
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    # Whether any change at all to an object voids its nomination, as after a review.
    exact: bool = False
    _fastest: float | None = None

    async def verify(self, nominees: Mapping[str, Finding]) -> Verified:
        keep = grouped((kinds.BY_NAME[each.obj.kind], uid) for uid, each in nominees.items())

        async def load_state() -> StoredState:
            made_with = {uid: each.made_with for uid, each in nominees.items()}
            return replace(await self.load_state(), made_with=made_with)

        source = LiveSource(self.api, load_state, {kind: set(uids) for kind, uids in keep.items()})
        only = {uid: self.approvals.get(uid, Approval()) for uid in nominees}
        policy = replace(self.policy, kinds=list(keep), only=only)
        began = anyio.current_time()
        cluster = await read_cluster(source, policy)
        verified = Verified(cluster, source, self._good_until(began, anyio.current_time()))
        while True:
            findings = {finding.obj.uid: finding for finding in judge(cluster, policy)}
            changed = {uid: why for uid, now in findings.items() if (why := self._change(nominees[uid], now))}
            if not changed:
                break
            # What changed stays, so what it holds must be judged again.
            for uid in changed:
                del only[uid]
            verified.dropped |= changed
        for uid in only:
            kind = kinds.BY_NAME[nominees[uid].obj.kind]
            if uid not in findings:
                verified.dropped[uid] = why_not_found(uid, kind, cluster, policy)
            elif findings[uid].deletable:
                verified.confirmed.append(Saved(findings[uid], cluster.listing(kind).bodies[uid]))
            else:
                verified.dropped[uid] = "judged again, it stays"
                verified.rejudged[uid] = findings[uid]
        return verified

    def _good_until(self, began: float, ended: float) -> float:
        took, usual = ended - began, self._fastest
        self._fastest = min(took, usual or took)
        if took > max(_SLOW_READING, 2 * (usual or 0)):
            return began
        return ended + max(_SHELF_LIFE, _SHELF_READS * self._fastest)

    def _change(self, before: Finding, now: Finding) -> str | None:
        if not now.deletable:
            return None
        if self.exact and before.obj.version != now.obj.version:
            return "it has changed since it was reviewed"
        if not {claim.owner for claim in now.claims} <= {claim.owner for claim in before.claims}:
            return "it now names another owner"
        return None
