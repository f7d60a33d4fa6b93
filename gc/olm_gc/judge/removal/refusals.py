"""Objections to an uninstall as a whole, in addition to those that `impact` finds for each object."""

from collections.abc import Iterator, Sequence

from olm_gc.judge import rbac
from olm_gc.judge.guards import api_users, definitions
from olm_gc.judge.impact.answer import protections
from olm_gc.judge.impact.objections import Cause, Objection
from olm_gc.judge.impact.walk import Going, Step, foreign_finalizers, is_derived
from olm_gc.judge.managers import Who, manager_of, managers
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import grouped
from olm_gc.judge.removal import dependencies, maker
from olm_gc.judge.removal.choices import Fate
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.removal.plan import Removal
from olm_gc.judge.scene import Scene
from olm_gc.judge.ties import identity
from olm_gc.judge.whose import programs
from olm_gc.model import kinds, storage
from olm_gc.model.backends import Crd
from olm_gc.model.objects import Obj, condition
from olm_gc.model.text import counted, series
from olm_gc.model.workloads import Workload

_OLM_PACKAGES = ("packageserver",)
_OLM_NAMESPACES = ("openshift-operator-lifecycle-manager",)
_DISABLED = "console.openshift.io/disable-operand-delete"


def _of_its_place(install: Install) -> Iterator[Objection]:
    if (
        install.package in _OLM_PACKAGES
        or install.namespace in _OLM_NAMESPACES
        or any(crd.group in kinds.OLM_VERSIONS for crd in install.crds)
    ):
        yield Objection(Cause.PART_OF_OLM, None, str(install), "it is part of OLM")
    for obj in install.objects:
        for owner in obj.references:
            by = f"{owner.kind} {owner.name}"
            yield Objection(Cause.REMADE_BY_OWNER, obj, by, f"{by} manages {obj.ref}")


def of_install(install: Install, scene: Scene) -> Iterator[Objection]:
    yield from _of_its_place(install)
    for obj in install.objects:
        yield from protections(Going(obj, Step.INSTALL, install.package), scene.evidence)


def why_down(install: Install, scene: Scene) -> str:
    """Why the operator is not running, or "" if it is."""
    if all(obj.terminating for obj in (*install.csvs, *install.extensions)):
        return "it has no CSV or ClusterExtension"
    strategies = (csv.spec and csv.spec.install and csv.spec.install.spec for csv in install.csvs)
    declared = (one for strategy in strategies if strategy for one in strategy.deployments or ())
    idle = {one.name for one in declared if one.spec and one.spec.replicas == 0}
    workloads = maker.operator_workloads(install, scene)
    wanted = [obj for obj in workloads if not (obj.name in idle and obj.scaled_to_zero)] or workloads
    if not wanted:
        return "it has no Deployment"
    installed = (condition(extension.status, "Installed") for extension in install.extensions)
    olm_says_ready = any(csv.status and csv.status.phase == "Succeeded" for csv in install.csvs) or any(
        state and state.status == "True" for state in installed
    )
    # Any of them may be the one that acts on finalizers.
    for deployment in wanted:
        ready = scene.details(deployment).ready
        if (
            deployment.terminating
            or deployment.scaled_to_zero
            or not (olm_says_ready if ready is None else ready)
        ):
            return f"{deployment.ref} has no ready Pod"
    return ""


def _of_what_must_stay(removal: Removal) -> Iterator[Objection]:
    for key, going in removal.walk.going.items():
        root = going.root.obj.ref if going.parent else None
        if going.underway:
            continue
        if not going.root.certain:
            is_claim = kinds.of(going.obj) == storage.CLAIM
            if is_claim and removal.has_finalizers and removal.choices.keeps(going.obj, removal.scene):
                yield Objection(Cause.KEPT_FROM_FINALIZER, going.obj)
            continue
        if key in removal.kept or (going.parent and removal.choices.keeps(going.obj, removal.scene)):
            yield Objection(Cause.KEPT, going.obj, clause=removal.kept.get(key, "--keep names it"), root=root)
        elif key in removal.theirs and removal.choices.operands is not Fate.DELETE:
            yield Objection(Cause.SOMEONE_ELSES, going.obj, root=root)


def _surviving_workloads(removal: Removal) -> list[Workload]:
    staying = (obj for obj in removal.scene.of_kind(*kinds.WORKLOADS) if obj not in removal.walk)
    return [obj for obj in staying if not (obj.finished or obj.terminating or is_derived(obj))]


def _servers(crd: Crd, workloads: Sequence[Workload], scene: Scene) -> Iterator[Workload]:
    """Workloads that may watch its resources, by any role.

    Not OLM or the platform, which watch everything.
    """
    evidence, right = scene.evidence, rbac.Right("watch", crd.group, crd.plural)
    for workload in workloads:
        for binding in api_users.operators_bindings(workload, evidence):
            role = evidence.role(binding.role)
            rules = rbac.effective_rules(role, evidence) if role else ()
            # OLM aggregates a CRD's roles into `admin` and `edit`, but Kubernetes may not have done so yet.
            if binding.role.path in ("cluster-admin", "admin", "edit") or any(
                rbac.grants(rules, right._replace(verb=verb)) for verb in ("watch", "list")
            ):
                yield workload
                break


def _of_other_copies(crd: Crd, resources: Sequence[Obj], removal: Removal) -> Iterator[Objection]:
    scene, install = removal.scene, removal.install
    served = {name for csv in install.csvs for name in csv.target_namespaces}
    outside = [obj for obj in resources if served and obj.namespace not in ("", *served)]
    images = {name for name in removal.programs() if programs.is_named_after(name, install.package)}
    tool = next((m.tool for m in managers(crd, scene.evidence, Who.TOOL) if m.wrote_it), None)
    if install.extensions and tool == "Helm":
        # That is OLM v1's own applier.
        tool = None
    servers = list(_servers(crd, _surviving_workloads(removal), scene))
    copies = [obj for obj in servers if obj.spec and not images.isdisjoint(obj.spec.pod_aliases)]
    for copy in copies[:1]:
        yield Objection(Cause.OTHER_COPY, crd, str(copy.ref), f"{copy.ref} is another copy of the operator")
    if tool and servers and not copies:
        clause = f"{tool} has also installed that CRD, and {servers[0].ref} has rights on its resources"
        yield Objection(Cause.OTHER_COPY, crd, str(servers[0].ref), clause)
    for obj in outside:
        beside = min(servers, key=lambda server: server.namespace != obj.namespace, default=None)
        if beside:
            clause = (
                f"it is outside the namespaces that this install serves, and {beside.ref} has rights on it"
            )
            yield Objection(Cause.OTHER_COPY, obj, str(beside.ref), clause)
        elif finalizers := foreign_finalizers(obj):
            yield Objection(Cause.NOT_SERVED, obj, finalizers[0])


def _of_each_crd(removal: Removal, pending: set[str]) -> Iterator[Objection]:
    evidence = removal.scene.evidence
    waiting = (resource for resource in removal.deleted_resources if identity(resource.obj) in pending)
    for resources in grouped((resource.crd.name, resource) for resource in waiting).values():
        crd, objects = resources[0].crd, [resource.obj for resource in resources]
        if manager := manager_of(crd, evidence, Who.ADMIN):
            yield Objection(
                Cause.PROTECTED, objects[0], manager.by, f"its {crd.ref} is protected: {manager.why}"
            )
        for policy, clause in definitions.policy_parameter.check(Candidate(crd, evidence)):
            yield Objection(Cause.IN_USE, crd, str(policy), clause)
        yield from _of_other_copies(crd, objects, removal)


def _of_each_resource(removal: Removal, pending: set[str]) -> Iterator[Objection]:
    scene = removal.scene
    for obj in (resource.obj for resource in removal.deleted_resources if identity(resource.obj) in pending):
        for reference in (reference for reference in obj.references if reference.controller):
            owner = scene.objects.get(reference.uid or "")
            if owner and owner not in removal.walk and owner not in removal.crds:
                yield Objection(Cause.REMADE_BY_OWNER, obj, str(owner.ref))


def _of_deleting_resources(removal: Removal) -> Iterator[Objection]:
    install, going = removal.install, removal.walk.going
    deleted = [going[identity(resource.obj)] for resource in removal.deleted_resources]
    pending = {identity(one.obj) for one in deleted if not one.underway}
    yield from _of_each_crd(removal, pending)
    yield from _of_each_resource(removal, pending)
    # The annotation guards users' data. A resource that the operator created itself is part of the operator.
    by_users = any(not (one.underway or removal.is_default(one.obj)) for one in deleted)
    for csv in install.csvs:
        if by_users and (csv.annotations.get(_DISABLED) or "").lower() == "true":
            yield Objection(Cause.DELETE_DISABLED, csv, _DISABLED)
    with_operator = [one.obj for one in deleted if one.step is Step.RESOURCES]
    if with_operator and not install.objects:
        yield Objection(Cause.NOT_INSTALLED, None, install.package)
    finalized = [*with_operator, *(one.obj for one in removal.requested(Step.FINALIZED))]
    stuck = next(filter(foreign_finalizers, finalized), None)
    if stuck and (down := why_down(install, removal.scene)):
        yield Objection(Cause.OPERATOR_DOWN, stuck, foreign_finalizers(stuck)[0], down)


def with_those_of_the_uninstall(of_objects: Sequence[Objection], removal: Removal) -> list[Objection]:
    evidence, install = removal.scene.evidence, removal.install
    objections = [objection for one in removal.installs for objection in _of_its_place(one)]
    for by, what in dependencies.requirements_on(install, evidence, removal.installs):
        objections.append(Objection(Cause.REQUIRED, by.objects[0], by.package, f"{by} requires {what}"))
    if removal.resources and removal.choices.operands is None:
        names = series((str(resource.obj.ref) for resource in removal.resources), 3)
        clause = f"the CRDs of {install.package} hold {counted(len(removal.resources), 'resource')}: {names}"
        # The other objections depend on the value of --operands.
        own = [objection for objection in of_objects if objection.obj in install.objects]
        return [Objection(Cause.OPERANDS, None, clause=clause), *objections, *own]
    objections += (*_of_deleting_resources(removal), *_of_what_must_stay(removal), *of_objects)
    return list({(o.cause, o.obj and identity(o.obj), o.by): o for o in objections}.values())
