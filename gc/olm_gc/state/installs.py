"""Finding the olm-gc installs of a cluster, whose ledger or breaker a sweep must not overlook."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from olm_gc.judge.rbac import Right, grants
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Binding, Ref
from olm_gc.model.workloads import Workload
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger import LedgerStore

_LABEL, _NAME = "app.kubernetes.io/name", "olm-gc"
_REAP = Right("delete", kinds.CLUSTER_ROLE_BINDING.group, kinds.CLUSTER_ROLE_BINDING.plural)
_OVERRIDE = "--ignore-other-installs"


class WorkerInstalls(NamedTuple):
    # Whether one runs in the state namespace.
    here: bool = False
    # An install in another namespace that has, or may have, state of its own.
    elsewhere: Problem | None = None
    # Why the search failed.
    failure: Problem | None = None


# A command has one connection, and searches once however often it reads the state.
_SEARCHED = WeakKeyDictionary[Api, dict[tuple[str, bool], WorkerInstalls]]()


async def find_installs(api: Api, namespace: str, *, everywhere: bool) -> WorkerInstalls:
    searched = _SEARCHED.setdefault(api, {})
    if (namespace, everywhere) not in searched:
        searched[namespace, everywhere] = await _search(api, namespace, everywhere)
    return searched[namespace, everywhere]


async def _search(api: Api, namespace: str, everywhere: bool) -> WorkerInstalls:
    query = Query("" if everywhere else namespace, labels=f"{_LABEL}={_NAME}")
    try:
        lists = [await api.list(Endpoint.of(kind), query) for kind in (kinds.DEPLOYMENT, kinds.CRON_JOB)]
        labelled = [workload for listed in lists for workload in listed.items]
        others = await _set_up_by_an_admin(
            api, [install for install in labelled if install.namespace != namespace]
        )
    except ApiError as error:
        return WorkerInstalls(failure=error.problem)
    return WorkerInstalls(
        any(install.namespace == namespace for install in labelled), await _with_state(api, others)
    )


async def _set_up_by_an_admin(api: Api, workloads: Sequence[Workload]) -> list[Ref]:
    """Any tenant can label a Deployment as olm-gc. Only a cluster admin can give it olm-gc's rights."""
    if not workloads:
        return []
    accounts = {ref: workload.ref for workload in workloads for ref in workload.uses()}
    found = []
    for binding in (await api.list(Endpoint.of(kinds.CLUSTER_ROLE_BINDING), Query())).items:
        bound = [accounts[account] for account in binding.all_accounts if account in accounts]
        if bound and await _is_for_olm_gc(api, binding):
            found += bound
    return found


async def _is_for_olm_gc(api: Api, binding: Binding) -> bool:
    """A tenant's account may have some other ClusterRoleBinding, such as one to `view`."""
    if binding.labels.get(_LABEL) == _NAME:
        return True
    roles = await api.list(Endpoint.of(kinds.CLUSTER_ROLE), Query(name=binding.role.name))
    return any(grants(role.rules, _REAP) for role in roles.items)


async def _with_state(api: Api, installs: Sequence[Ref]) -> Problem | None:
    for install in installs:
        try:
            loaded = await LedgerStore(ConfigMaps(api, install.namespace)).load()
            cause = "has state of its own" if loaded.found or loaded.trip else ""
        except UserError:
            cause = "its namespace's ConfigMaps cannot be read"
        if cause:
            what = f"{install} is another olm-gc install, and {cause}"
            fix = (
                f"pass --state-namespace={install.namespace} to use that state, or {_OVERRIDE} to go without"
            )
            return Problem(kinds.CONFIG_MAP.plural, f"{what}; {fix}")
    return None
