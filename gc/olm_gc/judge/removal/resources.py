"""A package's CRDs and their resources, and which of those an uninstall deletes."""

from collections.abc import Iterator, Sequence

from olm_gc.judge import marks, writers
from olm_gc.judge.guards.definitions import instance_kind, instances
from olm_gc.judge.impact.walk import Going, Step, Walk
from olm_gc.judge.managers import Who, managers
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.removal.choices import Choices, Fate
from olm_gc.judge.removal.installs import Install, owning_installs
from olm_gc.judge.removal.plan import Resource
from olm_gc.judge.scene import Scene
from olm_gc.model import kinds
from olm_gc.model.backends import Crd
from olm_gc.model.manager_marks import HELM_RELEASE
from olm_gc.model.objects import Obj


def resources_of(crd: Crd, evidence: Evidence) -> list[Obj]:
    """A dump may lack a CRD's spec, and then shows none."""
    if evidence.cluster.from_dump and instance_kind(crd, evidence) is None:
        return []
    return instances(crd, evidence)


def crds_of(install: Install, scene: Scene) -> list[Crd]:
    """Includes CRDs that would be deleted as dependents of its resources, with their own resources."""
    crds, walk = list(install.crds), Walk(scene)
    for crd in crds:
        walk.take(Going(obj, Step.RESOURCES, install.package) for obj in resources_of(crd, scene.evidence))
        crds += [other for other in scene.of_kind(kinds.CRD) if other in walk and other not in crds]
    return crds


def crds_it_may_have_made(install: Install, programs: Sequence[str], evidence: Evidence) -> list[Crd]:
    """CRDs that no install owns, and that its program wrote. A guess, so it only ever keeps something."""
    groups = {crd.group for crd in install.crds}
    return [
        crd
        for crd in evidence.complete_list(kinds.CRD)
        if crd.name not in owning_installs(evidence)
        and any(
            crd.group in groups or not writers.is_generic(name)
            for name in {*crd.field_managers, crd.labels.get(marks.MANAGED_BY)}.intersection(programs)
            if name
        )
    ]


def other_owner(crd: Crd, leaving: Sequence[Install], evidence: Evidence) -> str:
    """Whoever else owns the CRD, and so may need its resources."""
    for manager in managers(crd, evidence, Who.PLATFORM, Who.TOOL):
        if manager.who is Who.PLATFORM:
            return "the platform"
        if manager.by == HELM_RELEASE:
            return f"the Helm release {crd.mark(HELM_RELEASE)}"
    return next(
        (str(other) for other in owning_installs(evidence).get(crd.name, ()) if other not in leaving), ""
    )


def with_fates(
    crds: Sequence[Crd], leaving: Sequence[Install], choices: Choices, scene: Scene
) -> Iterator[Resource]:
    for crd in crds:
        shared = other_owner(crd, leaving, scene.evidence)
        for obj in resources_of(crd, scene.evidence):
            if shared:
                yield Resource(obj, crd, f"{shared} also owns its CRD", shared)
            elif choices.operands is not Fate.DELETE:
                yield Resource(obj, crd, "--operands keep was given")
            else:
                yield Resource(obj, crd, "--keep names it" if choices.keeps(obj, scene) else "")


def kept_crds(crds: Sequence[Crd], choices: Choices, scene: Scene) -> list[Crd]:
    """Those that the options keep even if they are empty."""

    def is_named(crd: Crd) -> bool:
        kind = instance_kind(crd, scene.evidence)
        by_kind = kind and any(not at.name and at.names_kind(kind, scene) for at in choices.keep)
        return bool(by_kind) or choices.keeps(crd, scene)

    return [crd for crd in crds if choices.operands is Fate.KEEP or is_named(crd)]
