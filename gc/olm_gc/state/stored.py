"""The worker's state, as a command that is not the worker finds it."""

from dataclasses import replace

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Ref
from olm_gc.model.settings import STATE_NAMESPACE
from olm_gc.state import breaker
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.ledger import LedgerStore, Loaded, stored_state, unreadable

_OURS = Query(labels="app.kubernetes.io/name=olm-gc")


async def load_state(api: Api, namespace: str) -> StoredState:
    loaded, problem = await _load(api, namespace)
    installs, unlisted = await _installs(api)
    problem = problem or unlisted
    halt = _halt(loaded.trip)
    warnings = [*loaded.warnings, *filter(None, [halt])]
    # A ledger with no install beside it may be one that a worker left when it moved.
    if not (loaded.found and namespace in installs):
        others = [install for home, install in installs.items() if home != namespace]
        problem = await _kept_elsewhere(api, others) or problem
    if problem and (installs or unlisted):
        halt = halt or f"olm-gc's breaker could not be checked: {problem.message}"
    if not (loaded.found or problem or namespace == STATE_NAMESPACE):
        warnings.append(f"no worker has run in namespace {namespace}, so there is no ledger")
    state = stored_state(loaded.entries, loaded.lost_at, problem)
    return replace(state, warnings=warnings, halt=halt, found=loaded.found)


async def current_halt(api: Api, namespace: str) -> str:
    """The breaker alone, cheap enough for each batch. It needs the same rights as `load_state`."""
    stored = await ConfigMaps(api, namespace).with_role(breaker.ROLE)
    return _halt(breaker.among(stored).tripped)


def _halt(trip: breaker.Trip | None) -> str:
    return f"the breaker is tripped: {trip.message}; run olm-gc resume" if trip else ""


async def _load(api: Api, namespace: str) -> tuple[Loaded, Problem | None]:
    try:
        return await LedgerStore(ConfigMaps(api, namespace)).load(), None
    except UserError as error:
        return Loaded(), unreadable(error, namespace)


async def _installs(api: Api) -> tuple[dict[str, Ref], Problem | None]:
    """By namespace, a worker or a scheduled sweep that the manifests put there."""
    try:
        lists = [await api.list(Endpoint.of(kind), _OURS) for kind in (kinds.CRON_JOB, kinds.DEPLOYMENT)]
    except ApiError as error:
        return {}, error.problem
    return {obj.namespace: obj.ref for listed in lists for obj in listed.items}, None


async def _kept_elsewhere(api: Api, installs: list[Ref]) -> Problem | None:
    """Such a ledger may show that a leftover is shared. It is not used, since anyone could have made it."""
    for install in installs:
        loaded, problem = await _load(api, install.namespace)
        if problem or loaded.found or loaded.trip:
            cause = (
                "is labelled as olm-gc, and its namespace's ConfigMaps cannot be read"
                if problem
                else "is an olm-gc with state of its own"
            )
            mend = f"pass --state-namespace={install.namespace} if it is yours, or else remove it"
            return Problem(kinds.CONFIG_MAP.plural, f"{install} {cause}; {mend}")
    return None
