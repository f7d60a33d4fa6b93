"""What an uninstall reads to decide, beyond what its purge does."""

from collections.abc import Collection, Sequence
from functools import cache

from olm_gc.judge import marks
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.guards.dependents import SEARCHED
from olm_gc.judge.marks import is_marked_to_keep
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.resources import named_owners
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.reads.keys import mark_keys
from olm_gc.judge.removal.installs import Install
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Scope
from olm_gc.model.errors import UserError
from olm_gc.model.manager_marks import matches
from olm_gc.model.objects import Obj
from olm_gc.model.policy import Policy
from olm_gc.model.request import Request
from olm_gc.model.rollouts import Rollout
from olm_gc.sources.base import read_into, read_more
from olm_gc.sources.live import LiveSource
from olm_gc.sources.optional import search_other_kinds

_ROLLOUTS = Endpoint.of(kinds.Kind("Deployment", "apps", "deployments", Rollout, namespaced=True))


async def read_installs(source: LiveSource, request: Request) -> Cluster:
    """Enough to tell what is installed, what requires it, and what protects it."""
    cluster = await source.begin()
    await read_into(
        cluster,
        source,
        (*kinds.OLM, kinds.CRD, kinds.CLUSTER_ROLE_BINDING, kinds.CATALOG_SOURCE, kinds.OPERATOR),
    )
    await read_more(cluster, source, {kinds.BUNDLE: bundles.catalog_scopes(Evidence(cluster, request))})
    return cluster


async def read_specs(cluster: Cluster, source: LiveSource, crds: Sequence[Obj]) -> None:
    if crds:
        await read_more(cluster, source, {kinds.CRD_SPEC: {Scope(name=crd.name) for crd in crds}})


async def read_resources(cluster: Cluster, source: LiveSource, request: Request, crds: Sequence[Obj]) -> None:
    await read_specs(cluster, source, crds)
    evidence = Evidence(cluster, request)
    await read_into(cluster, source, list(filter(None, (instance_kind(crd, evidence) for crd in crds))))


async def read_dependents(
    cluster: Cluster, source: LiveSource, policy: Policy, planned: Collection[str]
) -> list[Obj]:
    """Every object that may be deleted along with another. The purge reuses these lists.

    Those with the UIDs in `planned` are among them, unless they are gone.
    """
    await read_into(cluster, source, (*SEARCHED, kinds.NAMESPACE))
    if problem := next(filter(None, (cluster.listing(kind).problem for kind in SEARCHED)), None):
        raise UserError(f"cannot tell what the uninstall would take along: {problem.message}")
    owned_namespaces = {obj.name for obj in cluster.items(kinds.NAMESPACE) if named_owners(obj)}
    keys = [*mark_keys(policy), *(mark.key for mark in cluster.ledger.protect)]

    def may_go_along(obj: Obj) -> bool:
        tied = named_owners(obj) or obj.namespace in owned_namespaces or any(marks.packages_in_labels(obj))
        marked = is_marked_to_keep(obj) or marks.TOKEN_ACCOUNT in obj.annotations
        return bool(tied) or marked or obj.uid in planned

    is_mark = cache(lambda key: any(matches(pattern, key) for pattern in keys))
    others = await search_other_kinds(source.api, source.discovery, may_go_along, is_mark)
    cluster.listings[kinds.ALL_OTHER_KINDS] = others
    searched = (obj for kind in SEARCHED for obj in cluster.items(kind))
    return list({obj.uid: obj for obj in (*others.items, *searched)}.values())


async def read_rollouts(api: Api, install: Install) -> list[Rollout]:
    return (await api.list(_ROLLOUTS, Query(install.namespace))).items if install.objects else []
