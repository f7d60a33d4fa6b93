"""Reading the cluster again, live, and judging just the nominees before any is deleted."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from olm_gc.backup.backup_format import Saved
from olm_gc.delete.crd_watch import CrdWatches
from olm_gc.delete.pull_secrets import PullSecrets, saved_pull_secret
from olm_gc.delete.reading import CHANGED, GONE, Dropped, Reading, Route, is_evidence
from olm_gc.delete.recheck import Cached, Recheck
from olm_gc.judge import rbac
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.rules import ownership
from olm_gc.judge.verdicts import judge, judge_evidence
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Problem, Scope, StoredState
from olm_gc.model.findings import INVENTORY, Finding, problems_of
from olm_gc.model.objects import ORPHAN_FINALIZER, Binding, Obj, PolicyRule
from olm_gc.model.policy import Approval, Policy
from olm_gc.model.request import PodReads, Request, Selection, Timing
from olm_gc.sources.base import Source, read_evidence
from olm_gc.sources.head_start import with_head_start
from olm_gc.sources.live import LiveSource, LoadState

# The recheck leaves out the ledger and other records of the past. They are read again after this many
# seconds, or this many times as long as the reading took.
_READING_LIFE = 60.0
_READING_LIFE_READS = 10


class _Judged(Reading):
    def __init__(self, verifier: "Verifier", source: LiveSource, recheck: Recheck, good_until: float) -> None:
        super().__init__(good_until)
        self._source = source
        self._recheck = recheck
        self._crds = verifier.crds
        self._pull_secrets = verifier.pull_secrets
        # By the UID of its account.
        self.pull_secret_of: dict[str, Saved] = {}

    def wave(self, finding: Finding) -> int:
        """A CRD that the operator made is known as its own only through OLM's CRDs, so it goes first."""
        return 2 * kinds.WAVE[finding.obj.kind] + is_evidence(finding)

    async def recheck(
        self, batch: Sequence[Finding], pending: Collection[str], deleted: Collection[str]
    ) -> bool:
        passed = await self._recheck.passes(batch, pending, deleted)
        self.recheck_error = self._recheck.error
        return passed

    def route(self, obj: Obj) -> Route:
        """A CRD's roles go with it. Orphan propagation deletes nothing else, whatever refers to an object."""
        kind = kinds.of(obj)
        endpoint = self._source.discovery.find(kind)
        assert isinstance(endpoint, Endpoint), "it was just listed from there"
        return Route(endpoint, "Background" if kind in kinds.CASCADING else "Orphan")

    async def before_delete(self, obj: Obj) -> None:
        if kinds.of(obj) == kinds.CRD:
            await self._crd_watches.count_and_watch(self.saved[obj.uid][0])
            self._crd_watches.expect_deletion(obj)
        elif self._pull_secrets and obj.uid in self.pull_secret_of:
            self._pull_secrets.expect(obj, self.pull_secret_of[obj.uid])

    async def after_delete(self, obj: Obj, finalizers: Sequence[str]) -> Sequence[str]:
        if kinds.of(obj) == kinds.CRD:
            return await self._crd_watches.wait_until_gone(obj, finalizers)
        if self._pull_secrets:
            await self._pull_secrets.follow(obj.uid)
        return [finalizer for finalizer in finalizers if finalizer != ORPHAN_FINALIZER]

    def after_error(self, obj: Obj, error: ApiError) -> None:
        if kinds.of(obj) == kinds.CRD and not error.may_have_landed:
            self._crd_watches.cancel(obj)

    @property
    def _crd_watches(self) -> CrdWatches:
        assert self._crds, "only a command that watches their resources may delete CRDs"
        return self._crds


def why_not_found(uid: str, kind: kinds.AnyKind, cluster: Cluster, request: Request) -> Dropped:
    """Why an object that was nominated has no finding any more."""
    listing = cluster.listing(kind)
    obj = next((listed for listed in listing.items if listed.uid == uid), None)
    if listing.problem:
        return Dropped(f"it could not be read again: {listing.problem.message}")
    if obj is None or obj.deleted:
        return GONE
    if (request.only or {}).get(uid, Approval()).listed:
        return Dropped("it is no longer left over or broken")
    why = ownership.why_unlisted(ownership.trace(obj, Evidence(cluster, request)))
    return Dropped(why or "it is not selected")


@dataclass
class Verifier:
    api: Api
    policy: Policy
    timing: Timing
    load_state: LoadState
    approvals: Mapping[str, Approval] = field(default_factory=dict)
    # Whether any change to an object cancels its deletion, as it does after a review.
    exact: bool = False
    cached: Cached = lambda _: None
    # The worker has neither, as it deletes no CRD and no Secret.
    crds: CrdWatches | None = None
    pull_secrets: PullSecrets | None = None

    async def verify(self, nominees: Mapping[str, Finding]) -> Reading:
        async def load_state() -> StoredState:
            return (await self.load_state()).with_made_with(
                {uid: finding.made_with for uid, finding in nominees.items()}
            )

        by_kind = _by_kind(finding.obj for finding in nominees.values())
        saved = _by_kind(obj for finding in nominees.values() for obj in (finding.obj, *finding.companions))
        source = LiveSource(
            self.api, load_state, {kind: {obj.uid for obj in found} for kind, found in saved.items()}
        )
        only = {uid: self.approvals.get(uid, Approval()) for uid in nominees}
        request = Request(
            self.policy,
            Selection(kinds=list(by_kind), only=only),
            self.timing,
            inventory=any(finding.verdict in INVENTORY for finding in nominees.values()),
            pods=PodReads.CLUSTER_WIDE,
            search_all_kinds=True,
        )
        began = anyio.current_time()
        places = {kind: {Scope(obj.namespace, obj.name) for obj in found} for kind, found in by_kind.items()}

        async def read_and_judge(via: Source) -> tuple[Cluster, _Judged, list[Finding]]:
            evidence = await read_evidence(via, request, nominees=places)
            took = anyio.current_time() - began
            good_until = began + max(_READING_LIFE, _READING_LIFE_READS * took)
            recheck = Recheck(source, evidence.cluster, request, took, self.cached)
            return evidence.cluster, _Judged(self, source, recheck, good_until), judge_evidence(evidence)

        cluster, reading, judged = await with_head_start(source, read_and_judge)
        # Changed objects stay, so the objects that they need must be judged again.
        while changed := self._changed(nominees, findings := _by_nominee(nominees, judged)):
            for uid in changed:
                del only[uid]
            reading.dropped |= changed
            judged = judge(cluster, request)
        unchecked: list[Problem] = []
        evidence = Evidence(cluster, request)
        for uid in only:
            if uid not in findings:
                kind = kinds.BY_NAME[nominees[uid].obj.kind]
                reading.dropped[uid] = why_not_found(uid, kind, cluster, request)
            elif self.pull_secrets and (why := await self.pull_secrets.why_stranded(findings[uid].obj)):
                reading.dropped[uid] = Dropped(why, rejudged=replace(findings[uid], deletable=False))
            elif findings[uid].deletable:
                reading.confirmed.append(findings[uid])
                reading.saved[uid] = _saved(findings[uid], evidence)
                if self.pull_secrets and (secret := saved_pull_secret(findings[uid], evidence)):
                    reading.saved[uid].append(secret)
                    reading.pull_secret_of[uid] = secret
            else:
                reading.dropped[uid] = Dropped(_why_it_stays(findings[uid]), rejudged=findings[uid])
                unchecked += findings[uid].problems
        if reading.dropped:
            reading.problems = list(dict.fromkeys([*problems_of(cluster, []), *unchecked]))
        return reading

    def _changed(self, before: Mapping[str, Finding], now: Mapping[str, Finding]) -> dict[str, Dropped]:
        return {uid: why for uid, finding in now.items() if (why := self._change(before[uid], finding))}

    def _change(self, before: Finding, now: Finding) -> Dropped | None:
        if not now.deletable:
            return None
        # A purge approves a package, not a version of each object: OLM keeps updating an Operator object.
        purged = self.approvals.get(now.obj.uid, Approval()).package
        if self.exact and not purged and before.obj.version != now.obj.version:
            return CHANGED
        if not {claim.owner for claim in now.claims} <= {claim.owner for claim in before.claims}:
            return Dropped("it now names another owner")
        if not {companion.uid for companion in now.companions} <= {
            companion.uid for companion in before.companions
        }:
            return Dropped("it has gained a role that would be deleted with it")
        return None


def _why_it_stays(finding: Finding) -> str:
    causes = [*(gap.message for gap in finding.problems), *(cause.message for cause in finding.objections)]
    return f"the final check kept it: {causes[0]}" if causes else "the final check kept it"


def _by_kind(objects: Iterable[Obj]) -> dict[kinds.AnyKind, list[Obj]]:
    return grouped((kinds.BY_NAME[obj.kind], obj) for obj in objects)


def _by_nominee(nominees: Mapping[str, Finding], judged: Iterable[Finding]) -> dict[str, Finding]:
    """A CRD can be both left over and broken."""
    return {now.obj.uid: now for now in judged if _is_same_entry(nominees[now.obj.uid], now)}


def _is_same_entry(before: Finding, now: Finding) -> bool:
    return now.verdict is before.verdict or not (now.verdict in INVENTORY or before.verdict in INVENTORY)


def _saved(finding: Finding, evidence: Evidence) -> list[Saved]:
    return [
        Saved(
            replace(finding, obj=obj),
            evidence.cluster.listing(kinds.BY_NAME[obj.kind]).bodies[obj.uid],
            _role_rules(obj, evidence),
            _aggregators(obj, evidence),
        )
        for obj in (finding.obj, *finding.companions)
    ]


def _role_rules(obj: Obj, evidence: Evidence) -> Sequence[PolicyRule] | None:
    """What a binding grants now, by which a restore can tell that it would grant more."""
    with suppress(UncheckedError):
        if isinstance(obj, Binding):
            role = evidence.role(obj.role)
            return rbac.effective_rules(role, evidence) if role else ()
    return None


def _aggregators(obj: Obj, evidence: Evidence) -> list[str] | None:
    with suppress(UncheckedError):
        if kinds.of(obj) == kinds.CLUSTER_ROLE:
            return [role.name for role in rbac.all_aggregators(obj, evidence)]
    return None
