"""Reading again, live, just before deleting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import anyio

from olm_gc.judge import rules
from olm_gc.judge.evidence import Evidence, grouped
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.findings import Finding, Owner
from olm_gc.model.objects import Binding, Obj, is_namespace_name
from olm_gc.model.olm import Csv
from olm_gc.model.policy import Approval, Policy
from olm_gc.sources.base import survey
from olm_gc.sources.live import LiveSource, Recall
from olm_gc.state.backup_format import Saved

GONE = "it is already gone"
# A verdict is acted on for this many seconds, or for this many times as long as the reading took.
_SHELF_LIFE = 2.0
_SHELF_READS = 2


@dataclass
class Verified:
    cluster: Cluster
    source: LiveSource
    good_until: float
    confirmed: list[Saved] = field(default_factory=list)
    # Why each of the others stays, by UID, and its new finding if it still has one.
    dropped: dict[str, str] = field(default_factory=dict)
    rejudged: dict[str, Finding] = field(default_factory=dict)
    # Why a last look at the owners failed.
    error: ApiError | None = None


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
    recall: Recall
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    # Whether any change at all to an object voids its nomination, as after a review.
    exact: bool = False
    reaped: list[Binding] = field(default_factory=list)

    async def verify(self, nominees: Mapping[str, Finding]) -> Verified:
        keep = grouped((kinds.BY_NAME[each.obj.kind], uid) for uid, each in nominees.items())
        source = LiveSource(self.api, self.recall, {kind: set(uids) for kind, uids in keep.items()})
        only = {uid: self.approvals.get(uid, Approval()) for uid in nominees}
        policy = replace(self.policy, kinds=list(keep), only=only)
        began = anyio.current_time()
        cluster = await survey(source, policy, self.reaped)
        ended = anyio.current_time()
        verified = Verified(cluster, source, ended + max(_SHELF_LIFE, _SHELF_READS * (ended - began)))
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

    def _change(self, before: Finding, now: Finding) -> str | None:
        if not now.deletable:
            return None
        if self.exact and before.obj.version != now.obj.version:
            return "it has changed since it was reviewed"
        if not {claim.owner for claim in now.claims} <= {claim.owner for claim in before.claims}:
            return "it now names another owner"
        return None


async def owners_still_absent(verified: Verified, findings: Sequence[Finding]) -> bool:
    """A last look, since names come back. False sends the caller to read everything again."""
    source, absent = verified.source, True
    owners = {claim.owner for finding in findings for claim in finding.claims}

    async def look(kind: kinds.AnyKind, query: Query, sought: list[Owner]) -> None:
        nonlocal absent
        endpoint = await source.locate(kind)
        try:
            items = (await source.api.list(endpoint, query)).items if isinstance(endpoint, Endpoint) else []
        except ApiError as error:
            absent, verified.error = False, error
            return
        if any(_is(owner, obj) for owner in sought for obj in items):
            absent = False

    async with anyio.create_task_group() as group:
        for (kind, query), sought in grouped(
            ((owner.kind, _query(owner)), owner) for owner in owners
        ).items():
            group.start_soon(look, kind, query, sought)
    return absent


def _query(owner: Owner) -> Query:
    """A list, since unlike a 404 an empty one cannot be mistaken."""
    if owner.kind.namespaced and is_namespace_name(owner.namespace):
        return Query(owner.namespace, name=owner.name)
    return Query(name=owner.name) if owner.kind in (kinds.EXTENSION, kinds.CRD) else Query()


def _is(owner: Owner, obj: Obj) -> bool:
    if isinstance(obj, Csv) and obj.copied:
        return False
    return obj.uid == owner.uid if owner.uid else owner.is_named_by(obj)
