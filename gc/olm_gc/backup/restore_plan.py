"""What restoring a backup would do, and what to warn of first. Nothing here writes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum

import msgspec

from olm_gc.backup.backup_format import Restorable
from olm_gc.files import manifests
from olm_gc.judge.marks import KEEP
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.risk import assess
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError, SilenceError, UnreachableError
from olm_gc.model import kinds
from olm_gc.model.backends import HasBackend
from olm_gc.model.cluster import EVERYWHERE, Problem, Scope, Scopes, StoredState
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.findings import Level
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Binding, Obj, OwnerReference, Ref
from olm_gc.model.patterns import parse_pattern
from olm_gc.model.request import Request
from olm_gc.sources.base import read_all
from olm_gc.sources.live import LiveSource


class Step(StrEnum):
    CREATE = "create"
    EXISTS = "exists"
    RESTORED = "restored"
    FAILED = "failed"


@dataclass
class Restoration:
    item: Restorable
    step: Step = Step.CREATE
    note: str = ""
    warnings: list[str] = field(default_factory=list)
    # The very object of the backup is still there, but its owners are gone, so Kubernetes will delete it.
    doomed: bool = False

    @property
    def endpoint(self) -> Endpoint:
        obj = self.item.obj
        return Endpoint(kinds.BY_NAME[obj.kind], obj.api_version.rpartition("/")[2])

    async def in_cluster(self, api: Api) -> Obj | None:
        """The object that has its name now."""
        found = await api.get(self.endpoint, self.item.obj.namespace, self.item.obj.name)
        return msgspec.convert(found, Obj) if found else None

    def fail(self, error: UserError) -> None:
        """One object's failure spares the others, unless the server itself is lost."""
        self.step, self.note = Step.FAILED, str(error)
        if isinstance(error, ApiError):
            if error.is_absent(self.item.obj.namespace):
                self.note = _no_namespace(self.item.obj)
            if error.code == 401 or isinstance(error, SilenceError | UnreachableError):
                raise error

    def drop_reference(self, reference: OwnerReference) -> None:
        warning = (
            f"its owner {reference.kind} {reference.name} is gone, so that ownerReference is dropped; "
            "with it, Kubernetes would delete the object at once"
        )
        self.warnings = list(dict.fromkeys([*self.warnings, warning]))


def _no_namespace(obj: Obj) -> str:
    return f"its namespace {obj.namespace} is gone or terminating; create it and run this again"


async def from_this_cluster(api: Api, items: Sequence[Restorable]) -> list[Restorable]:
    """One folder holds the backups of every cluster that was swept from a machine."""
    uid = await api.cluster_uid() if any(item.cluster for item in items) else None
    if own := [item for item in items if item.cluster in (None, uid)]:
        return own
    raise UserError(
        f"the backup is from another cluster than {api.server}; pass its --context, "
        "or use kubectl create -f if this cluster replaces it"
    )


def matching(items: Sequence[Restorable], only: Sequence[str]) -> list[Restorable]:
    patterns = list(map(parse_pattern, only))
    for pattern in patterns:
        if not any(pattern.matches(item.obj.ref) for item in items):
            fix = "list its objects with --dry-run and no --only"
            raise InputError(f"--only {pattern.text} matches nothing in the backup; {fix}")
    return [item for item in items if not only or any(each.matches(item.obj.ref) for each in patterns)]


async def owner_uid(api: Api, dependent: Obj, reference: OwnerReference) -> str | None:
    """The UID that a restored object's reference must have, or None if its owner is gone."""
    kind = kinds.kind_of(reference.kind or "", (reference.api_version or "").rpartition("/")[0])
    if kind.namespaced and not dependent.namespace:
        # Kubernetes cannot follow such a reference, so it does no harm.
        return reference.uid
    endpoint = Endpoint.of(kind) if kind.built_in else (await api.discover([kind])).find(kind)
    if isinstance(endpoint, Problem):
        raise UserError(f"its owner {reference.kind} {reference.name} cannot be checked: {endpoint.message}")
    if endpoint is None or not reference.name:
        return None
    metadata = endpoint._replace(kind=replace(endpoint.kind, shape=Obj, selector=""))
    query = Query(dependent.namespace if kind.namespaced else "", name=reference.name)
    for owner in (await api.list(metadata, query)).items:
        # The label shows that an earlier restore created it. Any other namesake is not the same owner.
        same = owner.uid == reference.uid or KEEP in owner.labels
        if same and owner.namespace in ("", dependent.namespace) and not owner.terminating:
            return str(owner.uid)
    return None


def _in_order(items: Iterable[Restorable]) -> list[Restorable]:
    """CRDs first, then the reverse of the order of deletion, but each owner before what it owns."""
    waves = sorted(items, key=lambda item: (item.obj.kind != kinds.CRD.name, -kinds.WAVE[item.obj.kind]))
    by_uid = {item.obj.uid: item for item in waves}
    ordered, seen = [], set()
    for first in waves:
        stack = [(first, False)]
        while stack:
            item, owners_placed = stack.pop()
            if owners_placed:
                ordered.append(item)
            elif item.obj.ref not in seen:
                seen.add(item.obj.ref)
                stack.append((item, True))
                stack += ((by_uid[e.uid], False) for e in item.obj.references if e.uid and e.uid in by_uid)
    return ordered


async def plan_restore(api: Api, items: Iterable[Restorable]) -> list[Restoration]:
    """Of an object that was saved twice, the later copy counts."""
    plan = [Restoration(item) for item in _in_order({item.obj.ref: item for item in items}.values())]
    coming: set[str] = set()
    closed = {name for name in {e.item.obj.namespace for e in plan} if name and await _is_closed(api, name)}
    for each in plan:
        try:
            # Known now, so that a binding's risk does not count on an account that cannot come back.
            if each.item.obj.namespace in closed:
                raise UserError(_no_namespace(each.item.obj))
            await _look(api, each, coming)
        except UserError as error:
            each.fail(error)
        if each.step is Step.CREATE:
            coming.add(each.item.obj.uid)
    await _warn_of_risks(api, [each for each in plan if each.step is Step.CREATE])
    return plan


async def _is_closed(api: Api, namespace: str) -> bool:
    """Whether nothing can be created in it. If it may not be read, creating the object will tell."""
    try:
        found = await api.get(Endpoint.of(kinds.NAMESPACE), "", namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return False
    return not found or msgspec.convert(found, Obj).terminating


async def _look(api: Api, each: Restoration, coming: Collection[str]) -> None:
    current = await each.in_cluster(api)
    if current and current.terminating:
        each.note = "the deleted object is still terminating, and is waited for"
    elif current:
        owners = current.references if current.uid == each.item.obj.uid else ()
        each.doomed = bool(owners) and all([await owner_uid(api, current, e) != e.uid for e in owners])
        if not each.doomed:
            each.step = Step.EXISTS
            if current.uid != each.item.obj.uid and KEEP not in current.labels:
                each.note = "a newer object has this name, and may differ from the backup"
            return
        each.note = "Kubernetes is about to delete it with its owner, and that is waited for"
    for reference in each.item.obj.references:
        if reference.uid not in coming and not await owner_uid(api, each.item.obj, reference):
            each.drop_reference(reference)


async def _warn_of_risks(api: Api, creating: Sequence[Restoration]) -> None:
    """Each object's risk in the cluster as it will be after the restore."""
    objects = [
        manifests.shaped(each.item.document, each.endpoint.kind.shape, "the backup") for each in creating
    ]
    wanted: dict[AnyKind, Scopes] = {}
    if any(isinstance(obj, Binding) for obj in objects):
        wanted |= dict.fromkeys((*kinds.ROLES, kinds.SERVICE_ACCOUNT), (EVERYWHERE,))
    backends = (each for obj in objects if isinstance(obj, HasBackend) for each in obj.backends)
    if scopes := {Scope(each.namespace) for each in backends if each}:
        wanted |= dict.fromkeys((kinds.SERVICE, kinds.ENDPOINT_SLICE, *kinds.WORKLOADS), scopes)
    source = LiveSource(api, _no_state)
    cluster = await source.begin()
    for kind, listing in (await read_all(source, wanted)).items():
        restored = [obj for obj in objects if obj.kind == kind.name]
        live = [obj for obj in listing.items if not obj.terminating]
        cluster.listings[kind] = replace(listing, items=[*live, *restored])
    evidence = Evidence(cluster, Request())
    for each, obj in zip(creating, objects, strict=True):
        risk = assess(obj, evidence)
        if risk.level is not Level.LOW:
            each.warnings.append(f"{risk.level} risk once restored: {risk.message}")
        each.warnings += (
            f"{backend} is newer than it, as after a reinstall. If its caBundle no longer fits that Service, "
            "the requests that it sends there will fail"
            for backend in _newer_backends(obj, evidence)
        )


def _newer_backends(obj: Obj, evidence: Evidence) -> Iterator[Ref]:
    created = obj.metadata.creation_timestamp
    # The console, and not the ConsolePlugin, says which authority to trust.
    if not (created and isinstance(obj, HasBackend)) or obj.kind == "ConsolePlugin":
        return
    with suppress(UncheckedError):
        for backend in dict.fromkeys(filter(None, obj.backends)):
            service = evidence.get(kinds.SERVICE, backend)
            if service and (service.metadata.creation_timestamp or created) > created:
                yield backend


async def _no_state() -> StoredState:
    return StoredState()
