"""Which finalizers are an uninstalled package's, and what may still act on them."""

from collections.abc import Iterator
from functools import cached_property

from olm_gc.judge import marks, rbac, writers
from olm_gc.judge.guards import api_users
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.in_use import Survivors
from olm_gc.judge.impact.walk import Going, foreign_finalizers, is_derived
from olm_gc.judge.inventory.left_on_others import dead_finalizers
from olm_gc.judge.packages import resources
from olm_gc.judge.removal import maker
from olm_gc.judge.rules import ownership
from olm_gc.judge.scene import Scene
from olm_gc.judge.whose import domains, made, programs
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj
from olm_gc.model.workloads import Workload


class Finalizers:
    def __init__(self, scene: Scene, survivors: Survivors) -> None:
        self._scene = scene
        self._survivors = survivors

    @cached_property
    def _crds(self) -> dict[AnyKind | None, Crd]:
        return {instance_kind(crd, self._scene.evidence): crd for crd in self._scene.of_kind(kinds.CRD)}

    def crd_of(self, obj: Obj) -> Crd | None:
        return self._crds.get(kinds.of(obj))

    def _is_the_packages(self, going: Going) -> bool:
        obj, evidence = going.obj, self._scene.evidence
        if crd := self.crd_of(obj):
            whose = made.left_by(crd, evidence)
            return going.package in (*resources.packages_of(crd, evidence), whose and whose.package)
        return kinds.of(obj) in kinds.COLLECTED and bool(ownership.trace(obj, evidence).claims)

    def _unclaimed(self, going: Going) -> list[str]:
        """On the package's own object, one that is in nobody's domain is taken for its operator's."""
        evidence = self._scene.evidence
        names = [name for name in foreign_finalizers(going.obj) if not domains.claimants(name, evidence)]
        return names if names and self._is_the_packages(going) else []

    def of_the_package(self, going: Going) -> list[str]:
        if not foreign_finalizers(going.obj):
            return []
        dead = {*dead_finalizers(going.obj, self._scene.evidence), *self._unclaimed(going)}
        return [name for name in foreign_finalizers(going.obj) if name in dead]

    @cached_property
    def _running(self) -> list[tuple[Workload, maker.Grants]]:
        """With their rights."""
        evidence, running = self._scene.evidence, []
        for workload in filter(self._survivors.stays, self._scene.of_kind(*kinds.WORKLOADS)):
            if is_derived(workload):
                continue
            roles = (
                (binding.namespace, evidence.role(binding.role))
                for binding in api_users.operators_bindings(workload, evidence)
            )
            grants = tuple((at, tuple(rbac.effective_rules(role, evidence))) for at, role in roles if role)
            running.append((workload, grants))
        return running

    def _may_change(self, obj: Obj) -> Iterator[Workload]:
        for workload, grants in self._running:
            if any(maker.may(grants, verb, obj, self._scene) for verb in ("update", "patch")):
                yield workload

    def _is_installed_by_olm(self, workload: Workload) -> bool:
        extension = workload.labels.get(marks.EXTENSION_NAME)
        return bool(extension and self._scene.get(kinds.EXTENSION, "", extension)) or any(
            marks.names_csv(owner) and owner.uid in self._scene.objects for owner in workload.references
        )

    def other_copies(self, going: Going) -> Iterator[Workload]:
        """Workloads that may change it, and run the package's image or a program that has written to it.

        A common name such as `manager` counts too, unless the workload is known to be another operator.
        """
        written = writers.writers(going.obj)
        telling = {name for name in written if not writers.is_generic(name)}
        if not going.obj.metadata.managed_fields:
            # Nothing shows who wrote it, so whatever is named like an operator may have.
            written = frozenset(writers.SCAFFOLDED)
        for workload in self._may_change(going.obj):
            runs = workload.spec.pod_aliases if workload.spec else ()
            wrote = telling if self._is_installed_by_olm(workload) else written
            if any(name in wrote or programs.is_named_after(name, going.package) for name in runs):
                yield workload

    def actors(self, going: Going) -> Iterator[Workload]:
        """Rights on everything count only where the finalizer's name does not say whose it is."""
        obj, evidence = going.obj, self._scene.evidence
        if any(not domains.claimants(name, evidence) for name in self.of_the_package(going)):
            yield from self._may_change(obj)
            return
        yield from self.other_copies(going)
        groups = {
            crd.group
            for crd in self._scene.of_kind(kinds.CRD)
            if going.package in resources.packages_of(crd, evidence)
        }
        grants_of = {workload.ref: grants for workload, grants in self._running}
        for workload in self._may_change(obj):
            rules = (rule for _, granted in grants_of[workload.ref] for rule in granted)
            if any(not groups.isdisjoint(rule.api_groups or ()) for rule in rules):
                yield workload
