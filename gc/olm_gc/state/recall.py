"""The worker's state, as a command that is not the worker finds it."""

from dataclasses import replace

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, Recollection
from olm_gc.model.errors import UserError
from olm_gc.model.settings import STATE_NAMESPACE
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger import LedgerStore, recollect, unreadable

_WORKERS = Query(labels="app.kubernetes.io/name=olm-gc")


async def recall(api: Api, namespace: str) -> Recollection:
    try:
        loaded = await LedgerStore(ConfigMaps(api, namespace)).load()
    except UserError as error:
        return Recollection(problem=unreadable(error, namespace))
    problem = None if loaded.found else await _kept_elsewhere(api, namespace)
    if not (loaded.found or problem or namespace == STATE_NAMESPACE):
        loaded.warnings.append(f"no worker has run in namespace {namespace}, so there is no ledger")
    halt = f"the breaker is tripped: {loaded.trip.message}" if loaded.trip else ""
    return replace(
        recollect(loaded.entries, loaded.lost_at, problem),
        warnings=[*loaded.warnings, *filter(None, [halt])],
        halt=halt,
    )


async def _kept_elsewhere(api: Api, namespace: str) -> Problem | None:
    """Such a ledger may show that a leftover is shared. It is not used, since anyone could have made it."""
    try:
        workers = (await api.list(Endpoint.of(kinds.DEPLOYMENT), _WORKERS)).items
    except ApiError as error:
        return error.problem
    for worker in workers:
        if worker.namespace != namespace and await may_hold_state(api, worker.namespace):
            return Problem(
                kinds.CONFIG_MAP.plural,
                f"namespace {namespace} has no ledger, but {worker.ref} is an olm-gc worker; "
                f"pass --state-namespace={worker.namespace} if it is yours, or else remove it",
            )
    return None


async def may_hold_state(api: Api, namespace: str) -> bool:
    """False only where it is certain that no worker has run."""
    try:
        return (await LedgerStore(ConfigMaps(api, namespace)).load()).found
    except UserError:
        return True
