"""`status`: what the worker is doing, read from the state namespace."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

from olm_gc.cli import fleet, terminal
from olm_gc.cli.options import JUDGING, examples, load, options
from olm_gc.doctor import admission
from olm_gc.kube.api import Api
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.findings import INVENTORY
from olm_gc.model.objects import Ref
from olm_gc.model.settings import Settings, readable_duration
from olm_gc.model.text import counted, series
from olm_gc.reports import lines
from olm_gc.reports.words import stamp
from olm_gc.state import breaker, status
from olm_gc.state.configmaps import ConfigMaps
from olm_gc.worker.lease import lock_in

Data = dict[str, Any]
# The Lease's renewal is stamped by the leader's clock, which may differ from ours by this many seconds.
_CLOCK_SKEW = 30
_MOST_ROWS = 50


@click.command(
    "status",
    epilog=examples(
        "olm-gc status",
        "olm-gc status -o json | jq .waiting",
        "olm-gc status --all-contexts",
        then="It exits 1 if no worker has run in the state namespace, and 3 if there is no leader now.",
    ),
)
@options("output", "all_contexts", hidden=JUDGING)
def command(**_: object) -> Exit:
    """Show what the worker is doing.

    It shows the leader, version, mode and settings, the last pass, the circuit breaker, the admission policy,
    and each object that is waiting for its grace period to end.
    """
    return terminal.run(lambda: fleet.answer(load(), _status))


def _leader(lease: Data) -> str | None:
    """The Lease's holder, unless it has stopped renewing."""
    if not (lease.get("holderIdentity") and lease.get("renewTime")):
        return None
    silent = (datetime.now(UTC) - datetime.fromisoformat(lease["renewTime"])).total_seconds()
    return lease["holderIdentity"] if silent < lease.get("leaseDurationSeconds", 0) + _CLOCK_SKEW else None


async def _read(api: Api, namespace: str) -> Data:
    configmaps = ConfigMaps(api, namespace)
    stored, state = await configmaps.get(status.NAME), await breaker.BreakerStore(configmaps).read()
    lease = (await lock_in(api, namespace).read() or {}).get("spec") or {}
    if not (stored or lease or state.tripped):
        raise UserError(f"no worker has run in namespace {namespace}; pass the worker's --state-namespace")
    leader, trip = _leader(lease), state.tripped
    published, settings = status.parse(stored) if stored else (status.Status("", "", False), None)
    warnings = (
        [] if leader else ["no worker is the leader, so nothing is being deleted; check the worker's Pods"]
    )
    if stored is None:
        warnings.append("no status is published; the worker is starting, or cannot write to its namespace")
    elif leader != published.leader:
        warnings.append(f"only the leader and the breaker are current; {published.leader} wrote the rest")

    def items(found: list[status.Item]) -> list[Data]:
        return [msgspec.to_builtins(item) | {"namespace": item.namespace or None} for item in found]

    checked = {"complete": not published.problems, "problems": published.problems}
    return {
        "schema": 1,
        "stateNamespace": namespace,
        "leader": leader,
        "renewedAt": lease.get("renewTime"),
        "version": published.version or None,
        "mode": stored and ("dry-run" if published.dry_run else "reap"),
        "dryRun": stored and published.dry_run,
        "settings": settings,
        "lastPass": published.last_pass and msgspec.to_builtins(published.last_pass) | checked,
        "breaker": {
            "tripped": trip is not None,
            "cause": trip and str(trip.cause),
            "message": trip and trip.message,
            "at": stamp(datetime.fromtimestamp(trip.at, UTC)) if trip and trip.at else None,
        },
        "admissionPolicy": str(await admission.enforcement(api, namespace)),
        "uninstalling": sorted(owner for owner, until in state.uninstalls.items() if until > time.time()),
        "leftovers": published.leftovers | published.inventory,
        "waiting": items(published.waiting),
        "waitingTotal": published.waiting_total,
        "setAside": items(published.set_aside),
        "setAsideTotal": published.set_aside_total,
        "notDeleted": published.not_deleted,
        "notDeletedTotal": published.not_deleted_total,
        "warnings": warnings,
    }


def _when(moment: str) -> str:
    seconds = round((datetime.fromisoformat(moment) - datetime.now(UTC)).total_seconds())
    return (
        f"{moment} (in {readable_duration(seconds)})"
        if seconds > 0
        else f"{moment} ({readable_duration(-seconds)} ago)"
    )


def _facts(data: Data) -> Iterator[tuple[str, str]]:
    yield "Leader", data["leader"] or "none"
    if data["version"]:
        yield "Version", data["version"]
        yield "Mode", "dry-run: it only reports" if data["dryRun"] else "reap: it deletes orphans"
    if last := data["lastPass"]:
        how = "complete" if last["complete"] else "incomplete"
        yield "Last pass", f"{_when(last['at'])}, {how}, took {last['seconds']}s, id {last['id']}"
        yield from (("Problem", problem) for problem in last["problems"])
        counts = data["leftovers"]
        findings = [f"{count} {verdict}" for verdict, count in counts.items() if verdict not in INVENTORY]
        yield "Findings", ", ".join(findings) or "none"
        others = ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in INVENTORY)
        yield "Also", f"{others} at the last full pass. For every leftover now: olm-gc operators"
    if (breaker := data["breaker"])["tripped"]:
        at = f" at {_when(breaker['at'])}" if breaker["at"] else ""
        yield "Breaker", f"tripped{at}: {breaker['message']}. Nothing is deleted until olm-gc resume."
    else:
        yield "Breaker", "not tripped"
    if data["uninstalling"]:
        yield "Waiting", f"it deletes nothing while olm-gc uninstall removes {series(data['uninstalling'])}"
    policy = admission.Enforcement(data["admissionPolicy"])
    fix = admission.FIX.get(policy, "") if data["mode"] == "reap" else ""
    yield "Admission", f"the policy is {admission.MEANING[policy]}. {fix}".strip()
    if settings := data["settings"]:
        shown = {key: value for key, value in settings.items() if value != []}
        words = (v if isinstance(v, str) else msgspec.json.encode(v).decode() for v in shown.values())
        yield "Settings", " ".join(f"{key}={word}" for key, word in zip(shown, words, strict=True))


def _objects(title: str, items: list[Data], total: int) -> Iterator[str]:
    yield from ("", *lines.heading(f"{title}: {counted(total, 'object')}"))
    for obj in items[:_MOST_ROWS]:
        ref = Ref(obj["kind"], obj["namespace"] or "", obj["name"])
        yield from lines.wrapped(f"{_when(obj['due'])}  {ref}, of {obj['owner']}", "  ", "    ")
    if more := total - len(items[:_MOST_ROWS]):
        yield from lines.wrapped(f"and {more} more; -o json lists up to {len(items)}", "  ")


def _table(data: Data) -> Iterator[str]:
    yield from lines.gaps((), data["warnings"])
    for label, text in _facts(data):
        yield from lines.wrapped(text, f"{label:11}", " " * 11)
    if data["notDeleted"]:
        title = f"Due, but could not be deleted: {counted(data['notDeletedTotal'], 'object')}"
        yield from ("", *lines.heading(title))
        for failure in data["notDeleted"]:
            yield from lines.wrapped(failure, "  ", "    ")
    yield from _objects("Waiting for the grace period to end", data["waiting"], data["waitingTotal"])
    if data["setAside"]:
        yield from _objects("Set aside, until", data["setAside"], data["setAsideTotal"])
        why = "These names keep coming back, or their namespace is past its own limit on deletions."
        yield from lines.wrapped(f"{why} Stop what creates them. A sweep can delete them now.", "  ")


async def _status(api: Api, settings: Settings) -> fleet.Answer:
    data = await _read(api, settings.state_namespace)
    table = [*lines.place(api.context, api.server), *_table(data)]
    return fleet.Answer(data, table, Exit.COMPLETE if data["leader"] else Exit.INCOMPLETE)
