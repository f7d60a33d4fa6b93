"""Which resources are deleted together, and which must wait for others."""

from collections.abc import Collection, Iterator, Sequence

from olm_gc.judge import rbac
from olm_gc.judge.impact.walk import Going, Step
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal import maker
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.ties import identity
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind

# The operator's own objects are deleted in this order, then other kinds, then namespaces. A webhook could
# deny the other deletions, a workload could recreate its Lease, and a namespace must be empty.
_FIRST_MADE = ((*kinds.WEBHOOKS, kinds.API_SERVICE), kinds.WORKLOADS)


def _served_kinds(roots: Sequence[Going], removal: Removal) -> dict[str, set[AnyKind]]:
    """For each resource, the other kinds on which its workloads have rights.

    Those workloads may be the controllers that run the finalizers of those kinds.
    """
    scene, present = removal.scene, {kinds.of(root.obj) for root in roots}
    workloads = (going for going in removal.walk if kinds.of(going.obj) in kinds.TOP_LEVEL and going.parent)
    served = {}
    for key, own in grouped((identity(g.root.obj), g.obj) for g in workloads if len(present) > 1).items():
        rules = [rule for _, granted in maker.grants_of(own, scene) for rule in granted]
        served[key] = {
            kind
            for kind in present - {kinds.of(scene.objects[key])}
            if any(
                rbac.grants(rules, rbac.Right(verb, kind.group, scene.plural(kind)))
                for verb in ("update", "patch", "watch")
            )
        }
    return served


def rounds(removal: Removal, refused: Collection[str] = ()) -> Iterator[list[Going]]:
    """Each round is gone before the next begins. Resources that admission has `refused` come last."""
    left = [going for going in removal.requested(Step.RESOURCES) if not going.underway]
    served = _served_kinds(left, removal)
    owners = {identity(g.obj): {identity(owner) for owner in removal.scene.owners(g.obj)} for g in left}
    defaults = {identity(going.obj) for going in left if removal.is_default(going.obj)}

    def rank(going: Going) -> tuple[int, ...]:
        key = identity(going.obj)
        return (
            key in refused,
            # Its owner would recreate it, or may need it to run a finalizer.
            not owners[key].isdisjoint(waiting),
            len(served.get(key, set()) & waiting_kinds),
            # Default and cluster-scoped resources often configure the controller that finalizes the others.
            key in defaults,
            not going.obj.namespace,
        )

    while left:
        waiting = {identity(going.obj) for going in left}
        waiting_kinds = {kinds.of(going.obj) for going in left if identity(going.obj) not in refused}
        ranked = grouped((rank(going), going) for going in left)
        first = ranked.pop(min(ranked))
        yield first
        left = [going for later in ranked.values() for going in later]


def made_waves(removal: Removal) -> list[list[Going]]:
    def wave(going: Going) -> int:
        kind = kinds.of(going.obj)
        early = (number for number, among in enumerate(_FIRST_MADE) if kind in among)
        return next(early, len(_FIRST_MADE) + (kind == kinds.NAMESPACE))

    waves = grouped((wave(going), going) for going in removal.requested(Step.MADE) if not going.underway)
    return [waves[number] for number in sorted(waves)]
