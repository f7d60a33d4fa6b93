"""The objects that --operands keep and --keep spare, and everything that they need to keep running."""

from collections.abc import Iterator

from olm_gc.judge.impact.walk import (
    Going,
    Step,
    Walk,
)
from olm_gc.judge.removal import resources
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.ties import identity
from olm_gc.model import kinds
from olm_gc.model.objects import Obj
from olm_gc.model.workloads import Workload

_RIGHTS = (kinds.SERVICE_ACCOUNT, *kinds.ROLES, *kinds.BINDINGS)
_NEEDED_BY_KEPT = "a resource that is kept may need it"


def mark(removal: Removal) -> None:
    scene, choices = removal.scene, removal.choices
    kept = [resource for resource in removal.resources if resource.kept]
    for resource in kept:
        removal.keep([resource.obj, resource.crd], resource.kept)
    crds = [*removal.crds, *(m.obj for m in removal.made.values() if kinds.of(m.obj) == kinds.CRD)]
    removal.keep(resources.kept_crds(crds, choices, scene), "the options keep this CRD")  # type: ignore[arg-type]
    for made in removal.made.values():
        if choices.keeps(made.obj, scene):
            removal.keep([made.obj], "--keep names it")
        elif made.by_program and removal.keeps_resources and kinds.of(made.obj) != kinds.LEASE:
            removal.keep([made.obj], _NEEDED_BY_KEPT)
    along = Walk(scene)
    along.take(Going(scene.objects[key], Step.RESOURCES, "") for key in removal.kept if key in scene.objects)
    removal.keep((going.obj for going in along if going.obj not in removal.walk), _NEEDED_BY_KEPT)


def _rights_of_operands(removal: Removal) -> Iterator[Obj]:
    scene = removal.scene
    kept = (scene.objects.get(key) for key in removal.kept)
    for account in {ref for obj in kept if isinstance(obj, Workload) for ref in obj.uses()}:
        bindings = scene.evidence.bindings.get(account, ())
        for ref in (account, *(b.ref for b in bindings), *(b.role for b in bindings)):
            kind = kinds.BY_NAME.get(ref.kind)
            if kind and kind in _RIGHTS and (obj := scene.get(kind, ref.namespace, ref.name)):
                yield obj


def keep_rights(removal: Removal) -> None:
    """Keep the accounts and RBAC of kept operands. Detach those that would be deleted with the install."""
    for key, obj in {identity(obj): obj for obj in _rights_of_operands(removal)}.items():
        going = removal.walk.going.get(key)
        if going and going.root.step is Step.INSTALL:
            removal.released.append(obj)
        elif going:
            continue
        removal.keep([obj], "a kept operand runs with it")
