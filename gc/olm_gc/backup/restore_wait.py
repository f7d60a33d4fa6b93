"""Waiting for OLM to install a restored operator."""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

import anyio
import msgspec

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.lookup import Lookup
from olm_gc.kube.errors import ApiError, without_tokens
from olm_gc.kube.wire import Document
from olm_gc.model import kinds
from olm_gc.model.objects import Condition, Conditions, condition
from olm_gc.model.settings import format_duration
from olm_gc.model.text import printable

# OLM writes a status within moments. Without one after this long, it is not running.
SILENCE_SECONDS = 5.0
# OLM can fail to resolve one Subscription just before it sees the next.
_SETTLE_SECONDS = 2.0
_POLL_SECONDS = 0.25


class State(StrEnum):
    INSTALLED = "installed"
    INSTALLING = "installing"
    NEEDS_APPROVAL = "needs-approval"
    NO_OLM = "no-olm"
    FAILED = "failed"


class Arrival(NamedTuple):
    state: State
    message: str


_NO_OLM = Arrival(State.NO_OLM, "OLM has not acted on it, so it is not waited for; check that OLM is running")
_NEEDS_APPROVAL = Arrival(State.NEEDS_APPROVAL, "it is installed once you approve its InstallPlan")


async def wait_for_operators(
    lookup: Lookup,
    installs: Sequence[Restorable],
    seconds: float,
    show: Callable[[str], None],
    meanwhile: Callable[[], Awaitable[None]],
) -> list[Arrival]:
    """How each install ended. None is still `INSTALLING`."""
    began = anyio.current_time()
    ended: dict[int, Arrival] = {}
    while True:
        for number, install in enumerate(installs):
            if number in ended:
                continue
            waited = anyio.current_time() - began
            arrival = await _look(lookup, install)
            patience = {
                State.INSTALLING: seconds,
                State.NO_OLM: SILENCE_SECONDS,
                State.FAILED: _SETTLE_SECONDS,
            }
            if waited < min(seconds, patience.get(arrival.state, 0)):
                show(f"Waiting for {install.obj.ref}, {format_duration(waited)} so far")
            elif arrival.state is State.INSTALLING:
                ended[number] = Arrival(
                    State.FAILED,
                    f"it is not installed after {format_duration(seconds)}: {arrival.message}. Check it with "
                    "kubectl describe, or run this again with a longer --timeout",
                )
            else:
                ended[number] = arrival
        if len(ended) == len(installs):
            return [ended[number] for number in range(len(installs))]
        await meanwhile()
        await anyio.sleep(_POLL_SECONDS)


async def _look(lookup: Lookup, install: Restorable) -> Arrival:
    try:
        endpoint = await lookup.endpoint(install)
        live = endpoint and await lookup.api.get(endpoint, install.obj.namespace, install.obj.name)
        if not live:
            return Arrival(State.FAILED, "it has been deleted again; find out by whom, and run this again")
        if install.kind == kinds.SUBSCRIPTION:
            return await _of_subscription(lookup, live)
    except ApiError as error:
        return Arrival(State.INSTALLING, str(error))
    if not live.get("status"):
        return _NO_OLM
    return _of_csv(live) if install.kind == kinds.CSV else _of_extension(live)


def _condition(live: Document, name: str) -> Condition:
    return condition(msgspec.convert(live.get("status") or {}, Conditions), name) or Condition()


def _quoted(said: object) -> str:
    return without_tokens(printable(str(said)))[:300]


async def _of_subscription(lookup: Lookup, live: Document) -> Arrival:
    status = live.get("status") or {}
    endpoint, name = await lookup.served(kinds.CSV), status.get("installedCSV")
    if endpoint and name and (csv := await lookup.api.get(endpoint, live["metadata"]["namespace"], name)):
        arrival = _of_csv(csv)
        if arrival.state is State.INSTALLED and await _is_plan_running(lookup, status):
            return Arrival(State.INSTALLING, "its InstallPlan is still running")
        return arrival
    for failure in ("ResolutionFailed", "BundleUnpackFailed", "InstallPlanFailed"):
        failed = _condition(live, failure)
        # That reason means that a catalog could not be reached, which OLM tries again.
        if failed.status == "True" and failed.reason != "ErrorPreventedResolution":
            fix = "If its catalog no longer has that version, change or remove its spec.startingCSV"
            said = f"OLM cannot install it ({failure}: {_quoted(failed.message or failed.reason)})"
            return Arrival(State.FAILED, f"{said}. {fix}" if failure == "ResolutionFailed" else said)
    manual = notes.field(live, "spec", "installPlanApproval") == "Manual"
    if not name and (manual or _condition(live, "InstallPlanPending").reason == "RequiresApproval"):
        return _NEEDS_APPROVAL
    if not status:
        return _NO_OLM
    return Arrival(State.INSTALLING, _quoted(_condition(live, "ResolutionFailed").message or "it has no CSV"))


async def _is_plan_running(lookup: Lookup, subscription_status: Document) -> bool:
    """A CSV can succeed first, and the plan then writes the bundle's objects again."""
    ref, endpoint = subscription_status.get("installPlanRef"), await lookup.served(kinds.INSTALL_PLAN)
    plan = ref and endpoint and await lookup.api.get(endpoint, ref.get("namespace", ""), ref.get("name", ""))
    return bool(notes.field(plan, "status", "phase") == "Installing")


def _of_csv(csv: Document) -> Arrival:
    """OLM retries a Failed CSV, so keep waiting."""
    name, status = csv["metadata"]["name"], csv.get("status") or {}
    if status.get("phase") == "Succeeded":
        return Arrival(State.INSTALLED, f"{name} is installed")
    said = f" ({_quoted(status['message'])})" if status.get("message") else ""
    return Arrival(State.INSTALLING, f"{name} is {_quoted(status.get('phase') or 'Pending')}{said}")


def _of_extension(live: Document) -> Arrival:
    if _condition(live, "Installed").status == "True":
        return Arrival(State.INSTALLED, "it is installed")
    progressing = _condition(live, "Progressing")
    said = _quoted(progressing.message or "OLM gives no reason")
    if "no bundles found" in said:
        fix = "If its catalog no longer has that version, change its spec.source.catalog.version"
        return Arrival(State.FAILED, f"OLM cannot install it ({said}). {fix}")
    if progressing.reason == "Blocked":
        return Arrival(State.FAILED, f"OLM cannot install it ({said})")
    return Arrival(State.INSTALLING, said)
