"""The cheap check before each batch, since names come back and workloads start."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import anyio

from olm_gc.delete.verify import Verified
from olm_gc.judge.evidence import grouped
from olm_gc.kube.api import Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.findings import Finding, Owner
from olm_gc.model.objects import AccountConsumer, Binding, Obj, Ref, is_namespace_name
from olm_gc.model.olm import is_copy

# A list to make, and what would be news in it. Unlike a 404, an empty list cannot be mistaken.
_Look = tuple[tuple[kinds.AnyKind, Query], Callable[[Obj], bool]]


def _is(owner: Owner, obj: Obj) -> bool:
    return not is_copy(obj) and (obj.uid == owner.uid if owner.uid else owner.is_named_by(obj))


def _owners(findings: Sequence[Finding]) -> Iterator[_Look]:
    for owner in {claim.owner for finding in findings for claim in finding.claims}:
        if owner.kind.namespaced and is_namespace_name(owner.namespace):
            query = Query(owner.namespace, name=owner.name)
        else:
            query = Query(name=owner.name) if owner.kind in (kinds.EXTENSION, kinds.CRD) else Query()
        yield (owner.kind, query), partial(_is, owner)


def _is_new_user(accounts: set[Ref], known: set[str], obj: Obj) -> bool:
    return obj.uid not in known and isinstance(obj, AccountConsumer) and not accounts.isdisjoint(obj.uses())


def _users(findings: Sequence[Finding], verified: Verified) -> Iterator[_Look]:
    objects = (finding.obj for finding in findings)
    named = (ref for obj in objects for ref in (obj.accounts if isinstance(obj, Binding) else [obj.ref]))
    accounts = {ref for ref in named if ref.kind == kinds.SERVICE_ACCOUNT.name}
    for kind in kinds.WORKLOADS if accounts else ():
        # The judge has seen these, and a reviewer may have overruled them.
        known = {obj.uid for obj in verified.cluster.items(kind) if not accounts.isdisjoint(obj.uses())}
        for namespace in filter(is_namespace_name, {ref.namespace for ref in accounts}):
            yield (kind, Query(namespace)), partial(_is_new_user, accounts, known)


async def nothing_new(verified: Verified, findings: Sequence[Finding]) -> bool:
    """Whether no owner is back and no account has gained a workload. If not, read everything again."""
    source, quiet = verified.source, True

    async def look(kind: kinds.AnyKind, query: Query, tests: list[Callable[[Obj], bool]]) -> None:
        nonlocal quiet
        endpoint = await source.locate(kind)
        if not isinstance(endpoint, Endpoint):
            # Only a kind that the judge, too, knew to be unserved may go unlisted.
            if endpoint or verified.cluster.listing(kind).served:
                quiet = False
                verified.error = endpoint.message if endpoint else f"{kind.resource} are no longer served"
            return
        try:
            items = (await source.api.list(endpoint, query)).items
        except ApiError as error:
            quiet, verified.error = False, str(error)
            return
        if any(is_news(obj) for is_news in tests for obj in items):
            quiet = False

    async with anyio.create_task_group() as group:
        for (kind, query), tests in grouped([*_owners(findings), *_users(findings, verified)]).items():
            group.start_soon(look, kind, query, tests)
    return quiet
