"""Questions about a cluster, answered from indexes.

A question whose answer would rest on something unread raises `UncheckedError`, so that no caller can
mistake a failed read for absence.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from olm_gc.judge import marks
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster, Installer, Problem
from olm_gc.model.findings import Owner
from olm_gc.model.kinds import AnyKind, Kind, T_co
from olm_gc.model.objects import AccountConsumer, Binding, Obj, Ref, Role, Workload
from olm_gc.model.olm import InstallPlan, Subscription, is_copy
from olm_gc.model.policy import Policy

K = TypeVar("K")
V = TypeVar("V")

# OLM installs this CSV itself, with no InstallPlan.
_PACKAGE_SERVER = "packageserver"


class UncheckedError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def _controller(workload: Obj) -> Ref:
    """Pods come and go, so what made one stands for it."""
    for reference in workload.references:
        if reference.controller and reference.kind in kinds.BY_NAME and reference.name:
            return Ref(reference.kind, workload.namespace, reference.name)
    return workload.ref


class Evidence:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.cluster = cluster
        self.policy = policy
        self._names: dict[AnyKind, dict[str, list[Obj]]] = {}
        self._objects: dict[AnyKind, dict[Ref, Obj]] = {}

    def require(self, *needed: AnyKind) -> None:
        for kind in needed:
            if problem := self.cluster.listing(kind).problem:
                raise UncheckedError(problem)

    def all(self, *among: Kind[T_co]) -> list[T_co]:
        """Every object of these kinds. A kind that is not served has none."""
        self.require(*among)
        return [obj for kind in among for obj in self._seen(kind)]

    def _seen(self, kind: Kind[T_co]) -> Sequence[T_co]:
        items = self.cluster.items(kind)
        return [obj for obj in items if not is_copy(obj)]

    def get(self, kind: Kind[T_co], ref: Ref) -> T_co | None:
        if kind not in self._objects:
            self._objects[kind] = {obj.ref: obj for obj in self.all(kind)}
        return self._objects[kind].get(ref)  # type: ignore[return-value]

    def exists(self, ref: Ref) -> bool:
        return self.get(kinds.BY_NAME[ref.kind], ref) is not None

    def role(self, ref: Ref) -> Role | None:
        return self.get(kinds.ROLE if ref.namespace else kinds.CLUSTER_ROLE, ref)

    # Owners

    def owner_exists(self, owner: Owner) -> bool:
        if owner.kind not in self._names:
            self._names[owner.kind] = grouped((obj.name, obj) for obj in self._seen(owner.kind))
        if owner.uid:
            found = owner.uid in self._csv_uids
        else:
            found = any(owner.is_named_by(obj) for obj in self._names[owner.kind].get(owner.name, ()))
        if found or (owner.kind == kinds.EXTENSION and self._has_revision(owner.name)):
            return True
        self.prove_absence(owner.kind)
        return False

    @cached_property
    def _csv_uids(self) -> set[str]:
        return {csv.uid for csv in self._seen(kinds.CSV)}

    def _has_revision(self, extension: str) -> bool:
        return any(each.labels.get(marks.EXTENSION_NAME) == extension for each in self.all(*kinds.REVISIONS))

    def prove_absence(self, kind: AnyKind) -> None:
        """Raise unless an owner's absence from this kind's list means that it is gone."""
        self.require(kind)
        crd = self.get(kinds.CRD, Ref(kinds.CRD.name, "", kind.resource))
        served = self.cluster.listing(kind).served
        if served and not (crd and crd.terminating):
            return
        if crd is None and kind.group in self.policy.removed:
            return
        if crd:
            cause = f"the CRD {kind.resource} is being deleted; wait for that to end"
        elif self.cluster.from_dump:
            cause = f"the dump holds no {kind.name} and not its CRD; add them, or take an olm-gc snapshot"
            cause += "" if kind in kinds.JUDGED else " with the same --marks"
        else:
            cause = f"the cluster does not serve {kind.name}.{kind.group}; install its CRD again"
        if not crd and (version := kinds.OLM_VERSIONS.get(kind.group)):
            cause += f", or pass --olm-removed={version} if OLM {version} was removed on purpose"
        raise UncheckedError(Problem(kind.plural, cause))

    @cached_property
    def declared_services(self) -> set[Ref]:
        return {service for csv in self.all(kinds.CSV) for service in csv.services}

    def serves(self, group: str) -> bool:
        if isinstance(self.cluster.groups, Problem):
            raise UncheckedError(self.cluster.groups)
        return group in self.cluster.groups

    # Installs

    def require_ledger(self) -> None:
        """An unread ledger may tie an object to any install that still exists."""
        problem = self.cluster.ledger.problem
        if problem and any(self.cluster.items(k) for k in (kinds.CSV, kinds.SUBSCRIPTION, kinds.EXTENSION)):
            raise UncheckedError(problem)

    def forgotten_installers(self, obj: Obj) -> list[Ref]:
        """Live CSVs whose InstallPlans are gone, and whose word on this object the ledger may have lost."""
        if not self._predates_loss(obj):
            return []
        return [csv for csv in self._planless if obj.namespace in ("", csv.namespace)]

    def _predates_loss(self, obj: Obj) -> bool:
        lost_at, created = self.cluster.ledger.lost_at, obj.metadata.creation_timestamp
        return lost_at is not None and (created is None or created.timestamp() <= lost_at)

    @cached_property
    def _planless(self) -> list[Ref]:
        plans = self.cluster.items(kinds.INSTALL_PLAN)
        planned = {(plan.namespace, step.resolving) for plan in plans for step in plan.approved_steps}
        return [
            csv.ref
            for csv in filter(self._predates_loss, self._seen(kinds.CSV))
            if (csv.namespace, csv.name) not in planned and csv.name != _PACKAGE_SERVER
        ]

    def _steps(self) -> Iterator[tuple[Ref, InstallPlan, str | None]]:
        for plan in self.all(kinds.INSTALL_PLAN):
            for step in plan.approved_steps:
                resource = step.resource
                if resource and resource.name and resource.kind in kinds.WAVE:
                    namespace = plan.namespace if kinds.BY_NAME[resource.kind].namespaced else ""
                    yield Ref(resource.kind, namespace, resource.name), plan, step.resolving

    @cached_property
    def planned(self) -> dict[Ref, list[Installer]]:
        return grouped((ref, Installer(plan.namespace, csv)) for ref, plan, csv in self._steps() if csv)

    @cached_property
    def unfinished_plans(self) -> dict[Ref, list[Ref]]:
        return grouped((ref, plan.ref) for ref, plan, _ in self._steps() if not plan.finished)

    @cached_property
    def running_restores(self) -> list[Ref]:
        return [restore.ref for restore in self.all(kinds.RESTORE) if restore.running]

    @cached_property
    def subscriptions(self) -> dict[str, list[Subscription]]:
        """By package, and by each CSV that they name."""
        return grouped(
            (name, each)
            for each in self.all(kinds.SUBSCRIPTION)
            for name in {each.package, each.starting, *each.wanted}
            if name
        )

    # Packages

    @cached_property
    def _lasting_packages(self) -> dict[str, list[str]]:
        """By CSV name, from evidence that no sweep deletes."""
        self.require_ledger()
        tied: list[tuple[str, str]] = []
        for csv in self.all(kinds.CSV):
            tied += ((csv.name, package) for package in marks.packages_in_labels(csv))
        for name, subscriptions in self.subscriptions.items():
            tied += ((name, each.package) for each in subscriptions if each.package)
        for installers in self.cluster.ledger.installers.values():
            tied += ((each.name, package) for each in installers for package in each.packages)
        return grouped(set(tied))

    @cached_property
    def _witnessed_packages(self) -> dict[str, list[str]]:
        """By CSV name. OLM labels a CSV's bindings with its package, but not what its bundle ships."""
        return grouped(
            {
                (owner, package)
                for binding in self.all(kinds.CLUSTER_ROLE_BINDING)
                if (owner := binding.labels.get(marks.OWNER))
                for package in marks.packages_in_labels(binding)
            }
        )

    def _own_packages(self, name: str) -> set[str]:
        return {marks.package_in_name(name), *self._lasting_packages.get(name, ())}

    def packages(self, name: str) -> set[str]:
        """Guesses at the package of the CSV or ClusterExtension with this name."""
        return self._own_packages(name).union(self._witnessed_packages.get(name, ()))

    @cached_property
    def naming(self) -> dict[str, list[Obj]]:
        """The objects that name each CSV, among the kinds being read."""
        objects: list[Obj] = self.all(*(kind for kind in kinds.COLLECTED if kind in self.cluster.listings))
        return grouped(
            (name, obj)
            for obj in objects
            for name in (
                obj.labels.get(marks.OWNER),
                *(each.name for each in (*obj.references, *self.planned.get(obj.ref, ()))),
            )
            if name
        )

    @cached_property
    def installed(self) -> dict[str, list[Ref]]:
        """What installs each package."""
        return grouped(
            [
                *(
                    (package, csv.ref)
                    for csv in self.all(kinds.CSV)
                    for package in self._own_packages(csv.name)
                ),
                *((each.package, each.ref) for each in self.all(kinds.EXTENSION) if each.package),
            ]
        )

    # Users

    @cached_property
    def users(self) -> dict[Ref, list[Ref]]:
        """What runs under each ServiceAccount and PriorityClass."""
        owners: list[AccountConsumer] = self.all(*kinds.OWNERS)
        return grouped(
            [
                *((used, _controller(each)) for each in self.all(*kinds.WORKLOADS) for used in each.uses()),
                *((used, each.ref) for each in owners for used in each.uses()),
            ]
        )

    def _marked_owners(self, workload: Workload) -> Iterator[Owner]:
        labels = workload.labels
        # Any part of a mark holds, whole or not.
        if name := labels.get(marks.OWNER):
            yield marks.full_owner(workload) or Owner(
                kinds.CSV, labels.get(marks.OWNER_NAMESPACE) or "", name
            )
        if name := labels.get(marks.EXTENSION_NAME):
            yield Owner(kinds.EXTENSION, "", name)
        for reference in workload.references:
            if marks.names_csv(reference) and reference.name:
                yield Owner(kinds.CSV, workload.namespace, reference.name)
        yield from filter(None, (marks.marked_owner(workload, rule) for rule in self.policy.marks))

    @cached_property
    def _marked_workloads(self) -> dict[tuple[AnyKind, str], list[tuple[str, Ref]]]:
        return grouped(
            ((owner.kind, owner.name), (owner.namespace, _controller(workload)))
            for workload in self.all(*kinds.WORKLOADS)
            for owner in self._marked_owners(workload)
        )

    def workloads_of(self, owner: Owner) -> list[Ref]:
        return [
            workload
            for namespace, workload in self._marked_workloads.get((owner.kind, owner.name), ())
            if not (namespace and owner.namespace) or namespace == owner.namespace
        ]

    @cached_property
    def dependents(self) -> dict[str, list[Ref]]:
        """By UID, what Kubernetes would delete along with an object, as far as olm-gc reads."""
        self.require(kinds.CRD, *kinds.WORKLOADS)
        return grouped(
            (reference.uid, obj.ref)
            for listing in self.cluster.listings.values()
            for obj in listing.items
            for reference in obj.references
            # OLM's roles for an aggregated API are meant to go with its APIService.
            if reference.uid and not (reference.kind == kinds.API_SERVICE.name and marks.is_api_role(obj))
        )

    # RBAC

    @cached_property
    def bindings(self) -> dict[Ref, list[Binding]]:
        """The bindings that name each role and each subject."""
        return grouped(
            (named, binding)
            for binding in self.all(*kinds.BINDINGS)
            for named in {binding.role, *binding.all_accounts, *binding.people}
        )

    @cached_property
    def cluster_bindings_seen(self) -> dict[Ref, list[Binding]]:
        """By ServiceAccount. A failed read only hides candidates here."""
        return grouped(
            (subject, binding)
            for binding in self.cluster.items(kinds.CLUSTER_ROLE_BINDING)
            for subject in binding.accounts
        )

    @cached_property
    def aggregators(self) -> dict[tuple[str, str] | None, list[Role]]:
        """Aggregating roles, by a label that a selector of theirs needs, or None if it needs none."""
        return grouped(
            (next(((key, value or "") for key, value in (each.match_labels or {}).items()), None), role)
            for role in self.all(kinds.CLUSTER_ROLE)
            for each in role.selectors
        )
