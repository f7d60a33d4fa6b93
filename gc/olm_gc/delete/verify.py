"""Reading the cluster again, live, and judging just the nominees before any is deleted."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from olm_gc.backup.backup_format import Saved
from olm_gc.delete.recheck import Cached, Recheck
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.rules import ownership
from olm_gc.judge.verdicts import judge
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem, Scope, StoredState
from olm_gc.model.findings import INVENTORY, Finding, problems_of
from olm_gc.model.objects import ORPHAN_FINALIZER, Obj
from olm_gc.model.policy import Approval, Policy
from olm_gc.model.request import PodReads, Request, Selection, Timing
from olm_gc.sources.base import read_cluster
from olm_gc.sources.live import LiveSource, LoadState

GONE = "it is already gone"
# The recheck leaves out the ledger and other records of the past. They are read again after this many
# seconds, or this many times as long as the reading took.
_READING_LIFE = 60.0
_READING_LIFE_READS = 10
_CRD_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"
_CRD_WAIT = 10


@dataclass
class Verified:
    """One reading's verdicts on the nominees, and the requests that act on them."""

    source: LiveSource
    recheck: Recheck
    good_until: float
    confirmed: list[Finding] = field(default_factory=list)
    # What must be in a backup before each is deleted, by UID.
    saved: dict[str, list[Saved]] = field(default_factory=dict)
    # Why each of the others stays, by UID, and its new finding if it still has one.
    dropped: dict[str, str] = field(default_factory=dict)
    rejudged: dict[str, Finding] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    async def delete(self, obj: Obj) -> Sequence[str]:
        """Returns the finalizers that keep it, but for those that Kubernetes removes by itself."""
        kind, api = kinds.BY_NAME[obj.kind], self.source.api
        endpoint = self.source.discovery.find(kind)
        assert isinstance(endpoint, Endpoint), "it was just listed from there"
        # Orphan propagation deletes nothing else, whatever refers to the object. See `kinds.CASCADING`.
        finalizers = await api.delete(endpoint, obj, "Background" if kind in kinds.CASCADING else "Orphan")
        if _CRD_FINALIZER in finalizers and await self._disappears(endpoint, obj):
            return []
        return [each for each in finalizers if each != ORPHAN_FINALIZER]

    async def _disappears(self, endpoint: Endpoint, crd: Obj) -> bool:
        """The API server removes a CRD a moment later, once it has found no resource to delete."""
        with anyio.move_on_after(_CRD_WAIT), suppress(ApiError):
            while (await self.source.api.list(endpoint, Query(name=crd.name))).items:  # noqa: ASYNC110
                await anyio.sleep(0.05)
            return True
        return False


def why_not_found(uid: str, kind: kinds.AnyKind, cluster: Cluster, request: Request) -> str:
    """Why an object that was nominated has no finding any more."""
    listing = cluster.listing(kind)
    obj = next((each for each in listing.items if each.uid == uid), None)
    if listing.problem:
        return f"it could not be read again: {listing.problem.message}"
    if obj is None or obj.deleted:
        return GONE
    why = ownership.why_unlisted(ownership.trace(obj, Evidence(cluster, request)))
    if (request.only or {}).get(uid, Approval()).listed:
        return "it is no longer left over or broken"
    return why or "it is not selected"


@dataclass
class Verifier:
    api: Api
    policy: Policy
    timing: Timing
    load_state: LoadState
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    # Whether any change at all to an object voids its nomination, as after a review.
    exact: bool = False
    cached: Cached = lambda _: None

    async def verify(self, nominees: Mapping[str, Finding]) -> Verified:
        async def load_state() -> StoredState:
            return (await self.load_state()).with_made_with({uid: e.made_with for uid, e in nominees.items()})

        by_kind = _by_kind(each.obj for each in nominees.values())
        saved = _by_kind(obj for each in nominees.values() for obj in (each.obj, *each.companions))
        source = LiveSource(
            self.api, load_state, {kind: {e.uid for e in found} for kind, found in saved.items()}
        )
        only = {uid: self.approvals.get(uid, Approval()) for uid in nominees}
        request = Request(
            self.policy,
            Selection(kinds=list(by_kind), only=only),
            self.timing,
            inventory=any(each.verdict in INVENTORY for each in nominees.values()),
            pods=PodReads.CLUSTER_WIDE,
            search_all_kinds=True,
        )
        began = anyio.current_time()
        places = {kind: {Scope(obj.namespace, obj.name) for obj in found} for kind, found in by_kind.items()}
        cluster = await read_cluster(source, request, nominees=places)
        took = anyio.current_time() - began
        good_until = began + max(_READING_LIFE, _READING_LIFE_READS * took)
        verified = Verified(source, Recheck(source, cluster, request, took, self.cached), good_until)
        findings = self._judge_unchanged(nominees, cluster, request, only, verified)
        for uid in only:
            if uid not in findings:
                verified.dropped[uid] = why_not_found(
                    uid, kinds.BY_NAME[nominees[uid].obj.kind], cluster, request
                )
            elif findings[uid].deletable:
                verified.confirmed.append(findings[uid])
                verified.saved[uid] = _saved(findings[uid], cluster)
            else:
                verified.dropped[uid] = "judged again, it stays"
                verified.rejudged[uid] = findings[uid]
        if verified.dropped:
            unchecked = (problem for each in verified.rejudged.values() for problem in each.problems)
            verified.problems = list(dict.fromkeys([*problems_of(cluster, []), *unchecked]))
        return verified

    def _judge_unchanged(
        self,
        nominees: Mapping[str, Finding],
        cluster: Cluster,
        request: Request,
        only: dict[str, Approval],
        verified: Verified,
    ) -> dict[str, Finding]:
        """Take what has changed out of `only`. It stays, so what it holds must be judged again."""
        while True:
            # A CRD can be both left over and broken.
            findings = {
                e.obj.uid: e for e in judge(cluster, request) if _is_same_entry(nominees[e.obj.uid], e)
            }
            changed = {uid: why for uid, now in findings.items() if (why := self._change(nominees[uid], now))}
            if not changed:
                return findings
            for uid in changed:
                del only[uid]
            verified.dropped |= changed

    def _change(self, before: Finding, now: Finding) -> str | None:
        if not now.deletable:
            return None
        # A purge approves a package, not a version of each object: OLM keeps updating an Operator object.
        purged = self.approvals.get(now.obj.uid, Approval()).package
        if self.exact and not purged and before.obj.version != now.obj.version:
            return "it has changed since it was reviewed"
        if not {claim.owner for claim in now.claims} <= {claim.owner for claim in before.claims}:
            return "it now names another owner"
        if not {each.uid for each in now.companions} <= {each.uid for each in before.companions}:
            return "it has gained a role that would be deleted with it"
        return None


def _by_kind(objects: Iterable[Obj]) -> dict[kinds.AnyKind, list[Obj]]:
    return grouped((kinds.BY_NAME[obj.kind], obj) for obj in objects)


def _is_same_entry(before: Finding, now: Finding) -> bool:
    return now.verdict is before.verdict or not (now.verdict in INVENTORY or before.verdict in INVENTORY)


def _saved(finding: Finding, cluster: Cluster) -> list[Saved]:
    return [
        Saved(replace(finding, obj=obj), cluster.listing(kinds.BY_NAME[obj.kind]).bodies[obj.uid])
        for obj in (finding.obj, *finding.companions)
    ]
