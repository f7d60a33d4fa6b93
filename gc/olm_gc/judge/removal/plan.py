"""What one uninstall removes before its purge: one list, in which each item says who deletes it and when."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from olm_gc.judge import writers
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.impact.answer import Impact
from olm_gc.judge.impact.walk import Deleter, Going, Step, Walk, foreign_finalizers, is_derived
from olm_gc.judge.removal.authorship import is_default_resource
from olm_gc.judge.removal.choices import Choices
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.removal.maker import Made, Maker
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import identity
from olm_gc.model import kinds, storage
from olm_gc.model.backends import Crd
from olm_gc.model.objects import Obj, Ref
from olm_gc.model.stock import is_stock

_HOLDING_DATA = (storage.CLAIM, storage.VOLUME, kinds.NAMESPACE, kinds.SECRET, kinds.CONFIG_MAP, kinds.CRD)


def can_hold_data(obj: Obj) -> bool:
    return kinds.of(obj) in _HOLDING_DATA or kinds.is_custom(obj) or obj.kind == "VolumeSnapshot"


def is_worth_saving(obj: Obj) -> bool:
    """Objects that Kubernetes recreates by itself need no backup."""
    return not (is_derived(obj) or (is_stock(obj) and not writers.writers(obj)))


def volumes_of(objects: Iterable[Going], scene: Scene) -> Iterator[tuple[Going, Obj]]:
    """Each claim or volume that goes or may go, with its PersistentVolume."""
    for going in objects:
        if kinds.of(going.obj) == storage.VOLUME:
            yield going, going.obj
        elif isinstance(going.obj, storage.Volume) and (
            volume := scene.get(storage.VOLUME, "", going.obj.bound_to)
        ):
            yield going, volume


class Resource(NamedTuple):
    """A custom resource of one of the package's CRDs."""

    obj: Obj
    crd: Crd
    # Why it stays. Empty if it is deleted.
    kept: str = ""
    # Who else owns its CRD, if anyone.
    shared_with: str = ""


class Progress(NamedTuple):
    """What earlier steps and earlier runs have learned, which the cluster no longer shows."""

    # The UIDs of all that was planned to go.
    planned: Collection[str] = ()
    makers: Mapping[str, Maker] = {}
    # The operator's default resources, which are deleted after the operator.
    defaults: Collection[Ref] = ()
    # The dependencies that were to be uninstalled too.
    dependencies: Sequence[str] = ()
    # The UIDs of the claims that its StatefulSets had.
    claims: Collection[str] = ()
    # The API groups of its CRDs, after which its finalizers are named.
    groups: Collection[str] = ()


@dataclass
class Removal:
    choices: Choices
    # The requested install comes first. Each dependency comes after every install that requires it.
    installs: list[Install]
    walk: Walk
    crds: list[Crd] = field(default_factory=list)
    resources: list[Resource] = field(default_factory=list)
    # The API groups of the CRDs that only this package owns, or owned.
    groups: set[str] = field(default_factory=set)
    makers: dict[str, Maker] = field(default_factory=dict)
    # By identity, all that the operators made, whether or not it goes.
    made: dict[str, Made] = field(default_factory=dict)
    # By identity, with the reason: what the options keep, and what should be deleted but cannot be.
    kept: dict[str, str] = field(default_factory=dict)
    staying: dict[str, str] = field(default_factory=dict)
    # The accounts and RBAC of kept operands. They are detached from the CSV, so that they survive it.
    released: list[Obj] = field(default_factory=list)
    # The identities of the claims that Kubernetes made from its StatefulSets' templates.
    claims: set[str] = field(default_factory=set)
    # The identities of objects that are deleted although neither OLM nor the operator created them.
    theirs: set[str] = field(default_factory=set)
    # The dependencies that nothing will require, each with why it stays despite --with-dependencies.
    spared: dict[Install, str] = field(default_factory=dict)
    impact: Impact = field(default_factory=Impact)

    @property
    def scene(self) -> Scene:
        return self.walk.scene

    @property
    def install(self) -> Install:
        return self.installs[0]

    @property
    def deleted_resources(self) -> list[Resource]:
        return [resource for resource in self.resources if not resource.kept]

    @property
    def keeps_resources(self) -> bool:
        return any(resource.kept for resource in self.resources)

    @property
    def has_finalizers(self) -> bool:
        """Whether deleting the resources runs the operator's own clean-up, which may delete anything."""
        return any(foreign_finalizers(resource.obj) for resource in self.deleted_resources)

    def requested(self, *steps: Step) -> list[Going]:
        """What olm-gc itself deletes, in these steps or in any."""
        own = (going for going in self.walk if going.deleter is Deleter.OLM_GC)
        return [going for going in own if not steps or going.step in steps]

    @property
    def expected_gone(self) -> list[Obj]:
        """What the purge is predicted to find gone."""
        return [going.obj for going in self.walk if going.root.certain]

    def programs(self) -> set[str]:
        return {name for maker in self.makers.values() for name in maker.programs}

    def is_default(self, obj: Obj) -> bool:
        return is_default_resource(obj, self.scene, self.programs())

    def is_another_operators(self, obj: Obj) -> bool:
        """Whether it is a resource that another operator acts on: it owns something, or has a finalizer."""
        acted_on = foreign_finalizers(obj) or self.scene.owned_by(obj.uid)
        is_custom = kinds.is_custom(obj) and kinds.of(obj).group not in kinds.OLM_VERSIONS
        return bool(acted_on) and is_custom and not self._is_of_its_crds(obj)

    def _is_of_its_crds(self, obj: Obj) -> bool:
        return any(instance_kind(crd, self.scene.evidence) == kinds.of(obj) for crd in self.crds)

    def keep(self, objects: Iterable[Obj], why: str) -> None:
        for obj in objects:
            self.kept.setdefault(identity(obj), why)
