"""`doctor`: what is served, what olm-gc may not do, and what is wrong with OLM's own installs."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio

from olm_gc.doctor import admission, checks, failed_installs, olm_v0, olm_v1
from olm_gc.doctor.checks import Check, Severity
from olm_gc.judge.needs import permissions
from olm_gc.judge.needs.permissions import Need
from olm_gc.judge.packages.bundles import catalog_scopes
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, grouped
from olm_gc.judge.rules import ownership
from olm_gc.kube.api import Api
from olm_gc.kube.discovery import Discovery, Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.cluster import Problem, StoredState
from olm_gc.model.errors import Exit, UserError
from olm_gc.model.kinds import AnyKind
from olm_gc.model.request import Request
from olm_gc.model.settings import Settings
from olm_gc.model.text import sentence, series
from olm_gc.reports.schema import SCHEMA
from olm_gc.sources.base import read_into, read_more
from olm_gc.sources.reachable import ReachableSource
from olm_gc.state import status
from olm_gc.state.configmaps import ConfigMaps

EXAMINED: tuple[AnyKind, ...] = (*kinds.OLM, kinds.API_SERVICE, *olm_v1.SHIPPED)

# A need, and the namespace in which it applies, or "" for cluster-wide.
_Right = tuple[Need, str]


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
            "findings": [check.to_json() for check in self.checks],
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
        fix = "If OLM was removed on purpose, pass --olm-removed."
        yield Check("api", Severity.WARNING, "OLM", "No OLM API is served, so its owners are unknown.", fix)


def _state(state: StoredState) -> Iterator[Check]:
    for text in (*state.warnings, *([state.problem.message] if state.problem else ())):
        yield Check("state", Severity.WARNING, "State", sentence(text))


async def _admission_policy(api: Api, namespace: str) -> Check:
    """A missing admission policy is a warning only if a worker is deleting."""
    found, reaps = await admission.enforcement(api, namespace), False
    with suppress(UserError):
        stored = await ConfigMaps(api, namespace).get(status.NAME)
        reaps = stored is not None and not status.parse(stored)[0].dry_run
    fix = admission.FIX.get(found, "") if reaps else ""
    message = sentence(f"it is {admission.MEANING[found]}")
    if not (reaps or found is admission.Enforcement.IN_FORCE):
        message += f" No worker is known to reap from namespace {namespace}."
    return Check(
        "admission-policy", Severity.WARNING if fix else Severity.OK, "Admission policy", message, fix
    )


async def _rights(source: ReachableSource, evidence: Evidence, settings: Settings) -> list[_Right]:
    """The rights to ask about, leaving out those on kinds that the cluster does not serve."""
    policy = evidence.policy
    rights = [
        (need, settings.state_namespace if need.in_state_namespace else "")
        for need in (*permissions.needs(policy, reap=not settings.dry_run), permissions.FOR_TOKENS)
        if need.in_state_namespace or source.discovery.find(need.kind) is not None
    ]
    catalogs = {catalog.namespace for catalog in evidence.partial_list(kinds.CATALOG_SOURCE)}
    rights += [
        (permissions.FOR_BUNDLES, namespace)
        for namespace in policy.catalog_namespaces
        if namespace in catalogs
    ]
    marked = ownership.other_owner_kinds(evidence) | {rule.kind for rule in policy.marks if rule.kind}
    for kind in sorted(marked.difference(_listed(rights)), key=lambda kind: kind.resource):
        if isinstance(found := await source.locate(kind), Endpoint):
            rights.append((Need(found.kind, "list", "follow the configured marks"), ""))
    return rights


def _listed(rights: Sequence[_Right]) -> set[AnyKind]:
    return {need.kind for need, where in rights if need.verb == "list" and not (need.optional or where)}


def _lack(needs: Sequence[Need], namespace: str) -> Check:
    """One finding for the missing verbs on one kind."""
    first, verbs = needs[0], [need.verb for need in needs]
    rule = {"apiGroups": [first.kind.group], "resources": [first.kind.plural], "verbs": verbs}
    rule |= {"resourceNames": [first.name]} if first.name else {}
    fix = f"Add to {f'a Role in namespace {namespace}' if namespace else 'a ClusterRole'}: {json.dumps(rule)}"
    lacks, purposes = series(verbs), series(dict.fromkeys(need.purpose for need in needs))
    subject = first.kind.resource
    if not first.optional:
        return Check(
            "permission", Severity.ERROR, subject, f"olm-gc lacks {lacks}, which it needs to {purposes}.", fix
        )
    message = f"olm-gc lacks {lacks}, which is optional. It would use it to {purposes}."
    # These show every Secret or ConfigMap, so going without them is a sound choice.
    if first in (permissions.FOR_TOKENS, permissions.FOR_BUNDLES):
        exposed = f"all {subject} in {f'namespace {namespace}' if namespace else 'the cluster'}"
        return Check(
            "optional-permission", Severity.OK, subject, f"{message} That permission exposes {exposed}."
        )
    return Check("optional-permission", Severity.WARNING, subject, message, fix)


async def _permissions(api: Api, rights: Sequence[_Right], settings: Settings, result: Diagnosis) -> None:
    allowed: dict[_Right, bool] = {}
    limiter = anyio.CapacityLimiter(8)

    async def ask(right: _Right) -> None:
        try:
            async with limiter:
                allowed[right] = await api.may(*right)
        except ApiError as error:
            result.problems.append(error.problem)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for right in rights:
            group.start_soon(ask, right)
    if all(allowed.get(right) for right in rights if not right[0].optional):
        purpose = "report" if settings.dry_run else "report and delete"
        result.checks.append(
            Check("permission", Severity.OK, "olm-gc", f"Has every permission to {purpose}.")
        )
    lacking = grouped(
        ((need.kind, namespace, need.optional), need)
        for need, namespace in rights
        if allowed.get((need, namespace)) is False
    )
    result.checks += (_lack(needs, namespace) for (_, namespace, _), needs in lacking.items())


def examinations(now: datetime) -> tuple[Callable[[Evidence], Iterator[Check]], ...]:
    return (
        partial(checks.terminating_owners, now=now),
        partial(checks.unavailable_api_services, now=now),
        olm_v0.blocked_subscriptions,
        failed_installs.failed_unpacks,
        failed_installs.failed_plans,
        failed_installs.too_many_groups,
        olm_v0.pending_without_account,
        olm_v0.missing_finalizer_rights,
        olm_v1.stuck_extensions,
        partial(olm_v1.stuck_revisions, now=now),
    )


async def diagnose(api: Api, settings: Settings) -> Diagnosis:
    source, policy = ReachableSource(api, settings), settings.policy
    cluster = await source.begin()
    await read_into(
        cluster, source, (*EXAMINED, kinds.CATALOG_SOURCE, *(policy.kinds if policy.marks else ()))
    )
    result = Diagnosis([*_apis(source.discovery, settings), *_state(cluster.ledger)])
    evidence = Evidence(cluster, Request(policy))
    with suppress(UncheckedError):
        if any(failed_installs.unpack_failures(evidence)):
            await read_more(cluster, source, {kinds.JOB: catalog_scopes(evidence)})
    rights = await _rights(source, evidence, settings)
    await _permissions(api, rights, settings, result)
    result.checks.append(await _admission_policy(api, settings.state_namespace))
    for examine in examinations(datetime.now(UTC)):
        # What could not be read is reported below. The findings made before that gap still hold.
        with suppress(UncheckedError):
            for check in examine(evidence):
                result.checks.append(check)
    needed = _listed(rights)
    for kind, listing in cluster.listings.items():
        if not listing.problem or listing.problem in result.problems:
            continue
        if kind in needed:
            result.problems.append(listing.problem)
        elif kind in EXAMINED:
            message = (
                f"Not checked, and a sweep with these --kinds does not read it: {listing.problem.message}"
            )
            result.checks.append(Check("skipped", Severity.WARNING, kind.resource, message))
    return result
