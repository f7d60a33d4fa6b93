"""A volume needs its CSI driver's Pods to be mounted and unmounted, not only the CSIDriver object."""

from collections.abc import Collection, Iterator

from olm_gc.judge.impact.in_use import Survivors
from olm_gc.judge.impact.objections import Cause, Objection
from olm_gc.judge.impact.walk import Step, Walk
from olm_gc.model import kept_data, kinds, storage
from olm_gc.model.collectables import csi_driver
from olm_gc.model.objects import Obj, Ref


def _users(driver: str, walk: Walk, survivors: Survivors) -> list[Ref]:
    """Claims and workloads that stay, then the volumes that stay with no claim."""
    claimed = {claim.bound_to for claim in walk.scene.of_kind(storage.CLAIM)}
    unclaimed = (
        volume.ref
        for volume in walk.scene.of_kind(storage.VOLUME)
        if driver in volume.drivers() and volume.name not in claimed and survivors.stays(volume)
        # Skip volumes that an earlier run retained: they are part of this uninstall.
        if kept_data.PACKAGE not in volume.annotations
    )
    return [*survivors.naming(Ref(csi_driver.KIND.name, "", driver)), *unclaimed]


def objections(walk: Walk, survivors: Survivors, known: Collection[Obj]) -> Iterator[Objection]:
    workloads = [g for g in walk if kinds.of(g.obj) in kinds.TOP_LEVEL and not g.underway]
    drivers = {
        *(driver.name for driver in known),
        *(g.obj.name for g in walk if kinds.of(g.obj) == csi_driver.KIND),
        *(name for going in workloads for name in walk.scene.details(going.obj).drivers),
    }
    for driver in sorted(drivers):
        if not (using := _users(driver, walk, survivors)):
            continue
        # A driver's controller has no hostPath mount to identify it, so any operand may be part of the
        # driver.
        plugins = [going for going in workloads if driver in walk.scene.details(going.obj).drivers]
        operands = [going for going in workloads if going.step is not Step.INSTALL]
        for going in dict.fromkeys([*plugins, *operands]) or workloads:
            clause = f"{using[0]} needs the CSI driver {driver}, which it may be part of"
            root = going.root.obj.ref if going.parent else None
            yield Objection(Cause.IN_USE, going.obj, str(using[0]), clause, root)
