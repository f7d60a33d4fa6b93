"""`doctor`: what is served, what olm-gc may not do, and what is wrong with OLM's own installs."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio

from olm_gc.judge import diagnosis, ownership, permissions
from olm_gc.judge.diagnosis import Check, Severity
from olm_gc.judge.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.permissions import Need
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, StoredState
from olm_gc.model.errors import Exit
from olm_gc.model.settings import Settings
from olm_gc.model.text import sentence, series
from olm_gc.sources.base import read_into
from olm_gc.sweep.report import SCHEMA
from olm_gc.sweep.scan import ReachableSource


@dataclass
class Diagnosis:
    checks: list[Check] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def status(self) -> Exit:
        if self.problems:
            return Exit.INCOMPLETE
        return (
            Exit.FAILED if any(check.severity is Severity.ERROR for check in self.checks) else Exit.COMPLETE
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "complete": not self.problems,
            "findings": [check._asdict() | {"severity": str(check.severity)} for check in self.checks],
            "problems": [problem._asdict() for problem in self.problems],
        }


def _apis(discovery: Discovery, settings: Settings) -> Iterator[Check]:
    served = {kind: found for kind in kinds.OLM if isinstance(found := discovery.find(kind), Endpoint)}
    for kind in kinds.OLM:
        if kind in served:
            yield Check("api", Severity.OK, kind.name, f"Served as {served[kind].api_version}.")
        elif kind not in kinds.REVISIONS and discovery.find(kind) is None:
            yield Check("api", Severity.OK, kind.name, "Not served.")
    if not (served or discovery.error or settings.olm_removed):
        mend = "If OLM was removed on purpose, pass --olm-removed."
        yield Check("api", Severity.WARNING, "OLM", "No OLM API is served, so its owners are unknown.", mend)


def _state(state: StoredState) -> Iterator[Check]:
    for text in (*state.warnings, *([state.problem.message] if state.problem else ())):
        yield Check("state", Severity.WARNING, "State", sentence(text))


async def _needs(source: ReachableSource, evidence: Evidence, settings: Settings) -> list[Need]:
    needs = [
        need
        for need in (permissions.TO_REPORT if settings.dry_run else permissions.TO_REAP)
        if need.in_state_namespace or source.discovery.find(need.kind) is not None
    ]
    marked = ownership.other_owner_kinds(evidence) | {
        rule.kind for rule in evidence.policy.marks if rule.kind
    }
    for kind in sorted(marked.difference(kinds.JUDGED), key=lambda kind: kind.resource):
        if isinstance(found := await source.locate(kind), Endpoint):
            needs.append(Need(found.kind, "list", "follow the configured marks"))
    return needs


async def _permissions(api: Api, needs: Sequence[Need], settings: Settings, result: Diagnosis) -> None:
    allowed: dict[Need, bool] = {}
    limiter = anyio.CapacityLimiter(8)

    async def ask(need: Need) -> None:
        try:
            async with limiter:
                allowed[need] = await api.may(need, settings.state_namespace)
        except ApiError as error:
            result.problems.append(error.problem)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for need in needs:
            group.start_soon(ask, need)
    for kind, lacking in grouped((need.kind, need) for need in needs if allowed.get(need) is False).items():
        verbs, first = [need.verb for need in lacking], lacking[0]
        rule = {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": verbs}
        rule |= {"resourceNames": [first.name]} if first.name else {}
        where = (
            f"a Role in namespace {settings.state_namespace}" if first.in_state_namespace else "a ClusterRole"
        )
        purposes = series(dict.fromkeys(need.purpose for need in lacking))
        message = f"olm-gc lacks {series(verbs)}, which it needs to {purposes}."
        result.checks.append(
            Check("permission", Severity.ERROR, kind.resource, message, f"Add to {where}: {json.dumps(rule)}")
        )
    if len(allowed) == len(needs) and all(allowed.values()):
        purpose = "report" if settings.dry_run else "report and delete"
        result.checks.append(
            Check("permission", Severity.OK, "olm-gc", f"Has every permission to {purpose}.")
        )


async def diagnose(api: Api, settings: Settings) -> Diagnosis:
    source = ReachableSource(api, settings)
    cluster = await source.begin()
    marked = settings.policy.kinds if settings.marks else ()
    await read_into(cluster, source, (*diagnosis.INSTALLS, *kinds.ROLES, *kinds.BINDINGS, kinds.CRD, *marked))
    result = Diagnosis([*_apis(source.discovery, settings), *_state(cluster.ledger)], cluster.problems)
    evidence = Evidence(cluster, settings.policy)
    await _permissions(api, await _needs(source, evidence, settings), settings, result)
    examinations: tuple[Callable[[Evidence], Iterator[Check]], ...] = (
        partial(diagnosis.terminating_owners, now=datetime.now(UTC)),
        diagnosis.weak_installers,
        diagnosis.missing_finalizer_rights,
    )
    for examine in examinations:
        try:
            result.checks += examine(evidence)
        except UncheckedError as gap:
            result.problems.append(gap.problem)
    result.problems = list(dict.fromkeys(result.problems))
    return result
