"""What each object could do once it is restored, and whether that is more than before."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from olm_gc.backup import notes
from olm_gc.backup.backup_format import INTERCEPTING, Restorable
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.backup.restore_body import body_of
from olm_gc.files import manifests
from olm_gc.judge import marks, rbac
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.risk import assess
from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.backends import HasBackend
from olm_gc.model.cluster import EVERYWHERE, Scope, StoredState
from olm_gc.model.findings import Level
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, PolicyRule, Ref, Role
from olm_gc.model.request import Request
from olm_gc.model.text import series
from olm_gc.sources.base import read_all
from olm_gc.sources.live import LiveSource


async def weigh(
    api: Api, plan: Sequence[Restoration], saved: Sequence[Restorable], *, operators_came: bool = False
) -> None:
    """Writes each risk into the plan. `saved` is all that the backups hold, whatever --only chose."""
    creating = [
        (restoration, _as_restored(restoration))
        for restoration in plan
        if restoration.step is Step.CREATE
        and kinds.is_leftover_kind(restoration.item.kind)
        and (operators_came or not (restoration.after_operator and restoration.item.kind in INTERCEPTING))
    ]
    # A webhook's backend may come back with it.
    workloads = [
        _as_restored(entry)
        for entry in plan
        if entry.step is Step.CREATE and entry.item.kind in kinds.WORKLOADS
    ]
    evidence = await _after_restore(api, [*(obj for _, obj in creating), *workloads])
    accounts = grouped((item.obj.ref, item) for item in saved if item.kind == kinds.SERVICE_ACCOUNT)
    chosen = {restoration.item.address for restoration, _ in creating}
    copies = grouped(
        (item.obj.ref, item)
        for item in saved
        if item.kind in (*kinds.ROLES, *kinds.BINDINGS) and (not item.changed or item.address in chosen)
    )
    for restoration, obj in creating:
        risk = restoration.risk = assess(obj, evidence)
        if risk.level is Level.HIGH and restoration.item.kind in INTERCEPTING:
            restoration.wider = f"{risk.level} risk once restored: {risk.message}"
        elif risk.level is not Level.LOW:
            restoration.warn(f"{risk.level} risk once restored: {risk.message}")
        for backend in _newer_backends(restoration.item, obj, evidence):
            restoration.warn(
                f"{backend} is newer than it, as after a reinstall. If its caBundle no longer fits that "
                "Service, the requests that it sends there will fail"
            )
        try:
            if isinstance(obj, Binding):
                restoration.wider = _wider_role(restoration.item, obj, copies.get(obj.role, ()), evidence)
                restoration.wider = restoration.wider or _newer_accounts(
                    restoration.item, obj, accounts, evidence
                )
            elif isinstance(obj, Role):
                restoration.wider = _newer_bindings(restoration.item, copies, evidence) or _newer_aggregators(
                    restoration.item, obj, evidence
                )
        except UncheckedError as gap:
            restoration.wider = f"it may grant more than was deleted: {gap.problem.message}"


def _as_restored(restoration: Restoration) -> Obj:
    item = restoration.item
    shape: type[Obj] = item.kind.shape
    return manifests.shaped(body_of(restoration, ()), shape, item.backup)


def _reads(obj: Obj) -> Iterator[tuple[AnyKind, Scope]]:
    if isinstance(obj, Binding):
        yield (kinds.ROLE, Scope(obj.namespace)) if obj.role.namespace else (kinds.CLUSTER_ROLE, EVERYWHERE)
        yield from ((kinds.SERVICE_ACCOUNT, Scope(account.namespace)) for account in obj.all_accounts)
    elif isinstance(obj, Role):
        yield from ((kind, Scope(obj.namespace)) for kind in _binding_kinds(obj))
        yield from () if obj.namespace else [(kinds.CLUSTER_ROLE, EVERYWHERE)]
    elif isinstance(obj, HasBackend):
        for backend in filter(None, obj.backends):
            for kind in (kinds.SERVICE, kinds.ENDPOINT_SLICE, *kinds.WORKLOADS):
                yield kind, Scope(backend.namespace)


def _binding_kinds(role: Obj) -> Sequence[AnyKind]:
    return (kinds.ROLE_BINDING,) if role.namespace else kinds.BINDINGS


async def _no_state() -> StoredState:
    return StoredState()


async def _after_restore(api: Api, restored: Sequence[Obj]) -> Evidence:
    wanted = grouped(dict.fromkeys(read for obj in restored for read in _reads(obj)))
    source = LiveSource(api, _no_state)
    cluster = await source.begin()
    for kind, listing in (await read_all(source, wanted)).items():
        coming = {obj.ref: obj for obj in restored if kinds.of(obj) == kind}
        # What exists is never overwritten, so it is what counts.
        live = {obj.ref: obj for obj in listing.items if not obj.terminating}
        cluster.listings[kind] = replace(listing, items=list((coming | live).values()))
    return Evidence(cluster, Request())


def _is_newer(live: Obj, item: Restorable) -> bool:
    """Whether it was created after the backup or, where that has no date, after the object itself."""
    created, own = live.metadata.creation_timestamp, item.obj.metadata.creation_timestamp
    # Creation times are whole seconds.
    since = item.saved_at - timedelta(seconds=1) if item.saved_at else own
    return bool(created and since and created > since)


def _wider_role(item: Restorable, binding: Binding, copies: Sequence[Restorable], evidence: Evidence) -> str:
    """How the binding's role now grants more than it did. `copies` are that role's, in the backups."""
    if not (role := evidence.role(binding.role)) or not binding.subjects:
        return ""
    noted = item.note(notes.ROLE_RULES)
    known = set((noted or "").split())
    before: Sequence[PolicyRule] | None = None
    for copy in sorted(copies, key=lambda copy: copy.backup != item.backup):
        rules = manifests.shaped(copy.document, Role, copy.backup).rules
        # A copy from another backup may be of a later role of that name.
        if copy.backup == item.backup or noted is None or known.issuperset(map(notes.fingerprint, rules)):
            before = rules
            break
    now = rbac.effective_rules(role, evidence)
    if noted is None and before is None:
        if now and _is_newer(role, item):
            return f"it may grant more than was deleted: {role.ref} is newer, and the old one is in no backup"
        return ""
    unchanged = [rule for rule in now if notes.fingerprint(rule) in known]
    if more := rbac.uncovered(now, [*unchanged, *(before or ())]):
        return f"it would grant more than was deleted: {role.ref} now allows {series(rbac.describe(more), 3)}"
    return ""


def _newer_accounts(
    item: Restorable, binding: Binding, copies: dict[Ref, list[Restorable]], evidence: Evidence
) -> str:
    """Whoever has created an account under the old name would get the binding's rights."""
    newer = []
    for ref in dict.fromkeys(binding.all_accounts):
        account = evidence.get(kinds.SERVICE_ACCOUNT, ref)
        # What this restore is about to create has no creation time.
        if not account or not (created := account.metadata.creation_timestamp):
            continue
        saved = copies.get(ref, [])
        if any(copy.obj.uid in (account.uid, account.mark(marks.RESTORED_FROM)) for copy in saved):
            continue
        since = item.saved_at or item.obj.metadata.creation_timestamp
        if any(copy.backup == item.backup for copy in saved) or (since and created > since):
            newer.append(str(ref))
    return f"it would grant more than was deleted: {series(newer, 3)} has been created since" if newer else ""


def _newer_bindings(role: Restorable, copies: dict[Ref, list[Restorable]], evidence: Evidence) -> str:
    """A binding to a role that is gone grants nothing, until the role is back."""
    newer = []
    for kind in _binding_kinds(role.obj):
        listing = evidence.cluster.listing(kind)
        if listing.problem:
            raise UncheckedError(listing.problem)
        for binding in listing.items:
            if binding.role == role.obj.ref and binding.subjects and _is_newer(binding, role):
                saved = (copy.document.get("subjects") or () for copy in copies.get(binding.ref, ()))
                holders = {(s["kind"], s.get("namespace"), s["name"]) for listed in saved for s in listed}
                if any((s.kind, s.namespace, s.name) not in holders for s in binding.subjects):
                    newer.append(str(binding.ref))
    return f"it would grant more than was deleted: {series(newer, 3)} has named it since" if newer else ""


def _newer_aggregators(item: Restorable, role: Role, evidence: Evidence) -> str:
    """A ClusterRole whose aggregationRule now selects its labels would gain its rules."""
    noted = item.note(notes.AGGREGATORS)
    for aggregator in () if marks.is_api_role(role) else rbac.all_aggregators(role, evidence):
        newer = _is_newer(aggregator, item)
        # A restore marks what it creates. What this one is about to create has no creation time.
        marked = marks.KEEP in aggregator.labels or aggregator.mark(marks.RESTORED_FROM)
        restored = marked and (newer or not aggregator.metadata.creation_timestamp)
        unknown = noted is not None and notes.name_fingerprint(aggregator.name) not in noted.split()
        if (newer or unknown) and not restored:
            return f"it would grant more than was deleted: {aggregator.ref} has come to aggregate it"
    return ""


def _newer_backends(item: Restorable, obj: Obj, evidence: Evidence) -> Iterator[Ref]:
    created = item.obj.metadata.creation_timestamp
    # The console, and not the ConsolePlugin, says which authority to trust.
    if not (created and isinstance(obj, HasBackend)) or obj.kind == kinds.CONSOLE_PLUGIN.name:
        return
    with suppress(UncheckedError):
        for backend in dict.fromkeys(filter(None, obj.backends)):
            service = evidence.get(kinds.SERVICE, backend)
            if service and (service.metadata.creation_timestamp or created) > created:
                yield backend
