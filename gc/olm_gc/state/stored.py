"""The worker's state, as a command that is not the worker finds it."""

from dataclasses import replace

from olm_gc.kube.api import Api
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, StoredState
from olm_gc.model.errors import UserError
from olm_gc.model.settings import STATE_NAMESPACE
from olm_gc.model.text import series
from olm_gc.state import breaker, status
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.state.installs import find_installs
from olm_gc.state.ledger import LedgerStore, Loaded, unreadable


async def load_state(api: Api, namespace: str, *, search: bool = True) -> StoredState:
    """With `search`, it is a problem if the cluster's olm-gc keeps its state in another namespace."""
    configmaps = ConfigMaps(api, namespace)
    try:
        loaded, problem = await LedgerStore(configmaps).load(), None
    except UserError as error:
        loaded, problem = Loaded(), unreadable(error, namespace)
    readable, halt = not problem, _halt(loaded.trip)
    warnings = [*loaded.warnings, *filter(None, [halt])]
    if search or problem:
        installs = await find_installs(api, namespace, everywhere=search)
        # A ledger with no install beside it may be one that a worker left when it moved.
        elsewhere = None if loaded.found and installs.here else installs.elsewhere
        problem = elsewhere or problem or installs.failure
        if problem and any(installs):
            halt = halt or f"olm-gc's breaker could not be checked: {problem.message}"
    if not (loaded.found or problem or namespace == STATE_NAMESPACE):
        warnings.append(f"no worker has run in namespace {namespace}, so there is no ledger")
    state = StoredState(
        loaded.entries, loaded.programs, problem, warnings, loaded.lost_at, halt, loaded.found
    )
    return await _with_protections(state, configmaps) if readable else state


async def _with_protections(state: StoredState, configmaps: ConfigMaps) -> StoredState:
    """A sweep keeps what the worker is set to keep."""
    try:
        worker = status.worker_protections(await configmaps.with_role(status.ROLE))
    except UserError as error:
        cause = f"the worker's excludes cannot be read: {error}"
        problem = state.problem or Problem(kinds.CONFIG_MAP.plural, cause)
        return replace(state, problem=problem, halt=state.halt or cause)
    if not (worker and (worker.exclude or worker.protect)):
        return state
    honoured = series(
        [*worker.exclude, *(f"what {protection.name} manages" for protection in worker.protect)], 10
    )
    return replace(
        state,
        excludes=worker.exclude,
        protect=[protection.manager_mark for protection in worker.protect],
        warnings=[
            *state.warnings,
            f"the excludes of the worker in {configmaps.namespace} apply too: {honoured}",
        ],
    )


async def current_halt(api: Api, namespace: str) -> str:
    """The breaker alone, cheap enough for each batch. It needs the same rights as `load_state`."""
    stored = await ConfigMaps(api, namespace).with_role(breaker.ROLE)
    return _halt(breaker.among(stored).tripped)


def _halt(trip: breaker.Trip | None) -> str:
    return f"the breaker is tripped: {trip.message}; run olm-gc resume" if trip else ""
