"""Finds surviving objects that use what is deleted.

It runs the sweep's own guards on the cluster as it would be after the deletion.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from olm_gc.judge import marks, rbac, users
from olm_gc.judge.guards import GUARDS, accounts, definitions, dependents, grants, operands
from olm_gc.judge.impact.walk import Going, Walk
from olm_gc.judge.managers import has_platform_mark
from olm_gc.judge.reads.candidate import Candidate, Guard, Holder
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.rules import ownership
from olm_gc.judge.scene import without
from olm_gc.judge.ties import identity
from olm_gc.model import kinds, storage, uses
from olm_gc.model.findings import Attribution, Reason
from olm_gc.model.objects import Binding, Obj, Ref, Role, ServiceAccount
from olm_gc.model.olm import Csv
from olm_gc.model.stock import is_stock
from olm_gc.model.workloads import Workload

# Skip these guards: they look for dependents, which the walk either includes or judges separately.
_ANSWERED_BY_THE_WALK = (
    definitions.has_instances,
    dependents.has_dependents,
    operands.operands_run,
    operands.owner_acted_on,
    operands.last_evidence,
)
# These guards only show that something refers to the object. Deleting it takes no right from anyone.
_ONLY_NAMING = (grants.bound, accounts.named_by_scc)


class Need(Enum):
    USED = auto()
    # Others could use it, but nothing shows that they do: a grant to a Group, a default class.
    AVAILABLE = auto()
    # Something that stays would name an account that is gone.
    NAMED = auto()


class Use(NamedTuple):
    need: Need
    by: str
    clause: str


def _is_idle(obj: Obj) -> bool:
    """An old ReplicaSet or a finished Pod needs nothing any more."""
    return isinstance(obj, Workload) and (
        obj.finished or obj.terminating or (obj.scaled_to_zero and users.shown_as(obj) != obj.ref)
    )


class Survivors:
    """The cluster as it would be after the deletion."""

    def __init__(self, walk: Walk, also_gone: Collection[str]) -> None:
        self._scene = scene = walk.scene
        self.before = scene.evidence
        # An object that a finalizer might delete counts as surviving, unless its root is certain to be
        # deleted.
        going = (key for key, going in walk.going.items() if going.certain or going.root.certain)
        idle = (key for key, obj in scene.objects.items() if _is_idle(obj))
        self._gone = {*going, *also_gone, *idle} & scene.objects.keys()
        self._gone_refs = {scene.objects[key].ref for key in self._gone}
        csvs = (going.obj for going in walk if isinstance(going.obj, Csv))
        unconverted = {name for csv in csvs for name in csv.owned_crds}
        cluster = scene.evidence.cluster
        # The guards need an account and its tokens to tell who uses them, so those stay in the evidence.
        listings = {
            kind: without(
                listing, () if kind.view_of or kind == kinds.SERVICE_ACCOUNT else self._gone, unconverted
            )
            for kind, listing in cluster.listings.items()
        }
        self.evidence = Evidence(replace(cluster, listings=listings), scene.evidence.request)

    def stays(self, obj: Obj) -> bool:
        return identity(obj) not in self._gone

    @cached_property
    def _naming(self) -> dict[Ref, list[Ref]]:
        staying = filter(self.stays, self._scene.objects.values())
        return grouped(
            (named, users.shown_as(obj) if isinstance(obj, Workload) else obj.ref)
            for obj in staying
            for named in uses.named_by(obj, self._scene.details(obj), self._scene.get)
        )

    def naming(self, ref: Ref) -> list[Ref]:
        return list(dict.fromkeys(self._naming.get(ref, ())))

    @cached_property
    def _served(self) -> dict[str, list[tuple[Ref, Ref]]]:
        """By workload, each Service that stays and selects it, with something that names that Service."""
        return grouped(
            (identity(workload), (service.ref, user))
            for service in filter(self.stays, self._scene.of_kind(kinds.SERVICE))
            for user in self.naming(service.ref)[:1]
            for workload in users.selected_by(service, self.before)
        )

    def uses_of(self, going: Going) -> Iterator[Use]:
        """Yields each use, then raises if something could not be read."""
        obj, kind = going.obj, kinds.of(going.obj)
        if uses.can_be_named(kind):
            need = Need.AVAILABLE if kind == kinds.CONSOLE_PLUGIN else Need.USED
            yield from (Use(need, str(user), f"{user} uses it") for user in self.naming(obj.ref))
        if kind == storage.CLAIM:
            for stateful_set in filter(self.stays, uses.stateful_sets_of(obj, self._scene.get)):
                yield Use(Need.USED, str(stateful_set.ref), f"{stateful_set.ref} uses it")
        for service, user in self._served.get(identity(obj), ()):
            yield Use(Need.USED, str(user), f"{user} reaches it through {service}")
        if kind not in GUARDS or self._grants_nothing_afterwards(obj):
            return
        if isinstance(obj, Binding):
            # A User subject can be a ServiceAccount's user name, which the guards would mistake for a person.
            for account in obj.all_accounts[len(obj.accounts) :]:
                for user in users.users_of(account, self.evidence):
                    yield Use(Need.USED, str(user), f"{user} uses its subject {account}")
        candidate = ownership.trace(obj, self.evidence)
        if not candidate.claims:
            candidate.made = Attribution(going.package, True, "it goes with that package")
        for guard in GUARDS[kind]:
            if guard.reason in (Reason.IN_USE, Reason.AGGREGATED) and guard not in _ANSWERED_BY_THE_WALK:
                yield from self._ask(guard, candidate)

    def _ask(self, guard: Guard, candidate: Candidate) -> Iterator[Use]:
        for cause, clause in guard.check(candidate):
            by = cause.ref if isinstance(cause, Holder) else cause
            if need := self._need(guard, candidate.obj, by):
                yield Use(need, str(by), clause)

    def _need(self, guard: Guard, obj: Obj, by: Ref | str) -> Need | None:
        """Every exception to the rule that an uninstall keeps whatever a purge would hold as in use."""
        if not isinstance(by, Ref):
            # Such as a default class, or a Service that leads outside the cluster.
            return Need.USED if guard is grants.old_pair_needed else Need.AVAILABLE
        if guard is accounts.secrets_used and by.kind == kinds.SECRET.name:
            return None if self._is_spare_token(by) else Need.USED
        if by in self._gone_refs:
            return None
        if guard is grants.aggregated:
            return Need.USED if self._is_aggregated_for_a_workload(obj) else None
        if guard in _ONLY_NAMING and isinstance(obj, ServiceAccount):
            return Need.NAMED
        if guard is grants.bound:
            binding = self.evidence.get(kinds.BY_NAME[by.kind], by)
            return Need.USED if binding and binding.all_accounts else Need.AVAILABLE
        if guard is grants.subjects_need_it:
            return self._subjects_need(by)
        return Need.USED

    def _subjects_need(self, by: Ref) -> Need:
        # Every namespace has a default account, so its existence is no evidence of use.
        account = self._scene.get(kinds.SERVICE_ACCOUNT, *by[1:]) if by.kind == "ServiceAccount" else None
        idle = (
            account is not None
            and (account.name == "default" or is_stock(account))
            and not marks.is_marked_to_keep(account)
        )
        return Need.AVAILABLE if idle or by.kind in ("User", "Group") else Need.USED

    def _is_spare_token(self, ref: Ref) -> bool:
        """Whether the token is unused, and has an owner or came from a bundle.

        A purge assumes that an admin made any token that Kubernetes did not generate.
        """
        token = self._scene.get(kinds.SECRET, *ref[1:])
        if token is None or self.stays(token) or marks.is_marked_to_keep(token):
            return False
        last_used = token.labels.get(marks.TOKEN_LAST_USED)
        if last_used and last_used >= self.evidence.request.timing.tokens_idle_since:
            return False
        return bool(token.references) or marks.is_managed(token)

    def _is_aggregated_for_a_workload(self, role: Obj) -> bool:
        """`admin`, `edit` and `view` do not count: they aggregate every operator's roles, needed or not."""
        return not marks.is_api_role(role) and any(
            users.is_used(account, self.evidence)
            for aggregator in rbac.all_aggregators(role, self.evidence)
            if not has_platform_mark(aggregator, self.evidence)
            for binding in self.evidence.bindings.get(aggregator.ref, ())
            for account in binding.all_accounts
        )

    @cached_property
    def _gone_groups(self) -> set[str]:
        """The API groups whose APIServices are all deleted."""
        services = self._scene.of_kind(kinds.API_SERVICE)
        staying = {obj.name.partition(".")[2] for obj in services if self.stays(obj)}
        return {obj.name.partition(".")[2] for obj in services} - staying

    def _grants_nothing_afterwards(self, obj: Obj) -> bool:
        """Whether a role or binding concerns only accounts, a namespace or an API that will be deleted."""
        if not isinstance(obj, Binding | Role):
            return False
        if Ref(kinds.NAMESPACE.name, "", obj.namespace) in self._gone_refs:
            return True
        if isinstance(obj, Binding) and not obj.people and self._gone_refs.issuperset(obj.accounts):
            return True
        role = self._scene.evidence.role(obj.role) if isinstance(obj, Binding) else obj
        rules = role.rules if role else ()
        return bool(rules) and all(
            rule.api_groups and self._gone_groups.issuperset(rule.api_groups) for rule in rules
        )
