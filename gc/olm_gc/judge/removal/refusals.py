"""Why an uninstall may not begin. Each refusal says what to do instead."""

import shlex
from collections.abc import Iterator, Sequence

from olm_gc.judge import marks
from olm_gc.judge.guards import api_users
from olm_gc.judge.guards.protection import is_marked_to_keep
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.removal import dependencies, owners, survivors
from olm_gc.judge.removal.installs import Install, installs
from olm_gc.judge.removal.plan import Choices, Operands, Removal
from olm_gc.model import kinds
from olm_gc.model.objects import DELETION_FINALIZERS, Obj, Ref, condition
from olm_gc.model.rollouts import Rollout
from olm_gc.model.text import counted, printable, series


def uninstall_command(package: str, namespace: str = "", *flags: str) -> str:
    where = ["-n", namespace] if namespace else []
    return shlex.join(map(printable, ["olm-gc", "uninstall", package, *where, *flags]))


def of_choice(found: Sequence[Install], choices: Choices) -> str:
    """`found` are all of the package's installs."""
    if len(found) > 1 and not choices.namespace:
        namespaces = series((install.namespace for install in found), 5)
        example = uninstall_command(choices.package, found[0].namespace)
        return f"package {choices.package} is installed in {namespaces}; choose one, as in {example}"
    return ""


def of_install(install: Install, evidence: Evidence, leaving: Sequence[Install] = ()) -> Iterator[str]:
    yield from owners.claims_on_install(install, evidence)
    for by, what in dependencies.requirements_on(install, evidence, leaving):
        yield (
            f"{by} requires {what}, so OLM would install {install.package} again; "
            f"first run {uninstall_command(by.package, by.namespace)}"
        )


def why_down(install: Install, deployments: Sequence[Rollout]) -> str:
    """Empty while the operator runs. `deployments` are those in its namespace."""
    running = [obj for obj in (*install.csvs, *install.extensions) if not obj.terminating]
    if not running:
        return "it has no CSV or ClusterExtension"
    declared = {name for csv in install.csvs for name in csv.deployments}
    uids, extensions = {obj.uid for obj in running}, {extension.name for extension in install.extensions}
    own = [
        deployment
        for deployment in deployments
        if deployment.name in declared
        or deployment.labels.get(marks.EXTENSION_NAME) in extensions
        or any(owner.uid in uids for owner in deployment.references)
    ]
    if not own:
        return "it has no Deployment"
    installed = (condition(extension.status, "Installed") for extension in install.extensions)
    olm_says_ready = any(csv.status and csv.status.phase == "Succeeded" for csv in install.csvs) or any(
        state and state.status == "True" for state in installed
    )
    # Any of them may be the one that acts on finalizers.
    down = (found for found in own if not (olm_says_ready if found.ready is None else found.ready))
    return next((f"{found.ref} has no ready Pod" for found in down), "")


def _finalizers(obj: Obj) -> list[str]:
    return [name for name in obj.metadata.finalizers or () if name not in DELETION_FINALIZERS]


def _of_flag(removal: Removal, choices: Choices) -> Iterator[str]:
    install = removal.install
    again = uninstall_command(choices.package, choices.namespace, "--operands", "delete", "--dry-run")
    if install.extensions and choices.operands is Operands.KEEP:
        yield (
            f"deleting {install.extensions[0].ref} deletes its CRDs and all their resources, so they cannot "
            f"be kept; leave it installed, or see what would go with {again}"
        )
    if removal.operands and choices.operands is None:
        names = series((str(operand.obj.ref) for operand in removal.operands), 3)
        keep = "" if install.extensions else " or --operands keep"
        yield (
            f"the CRDs of {install.package} hold {counted(len(removal.operands), 'resource')}: {names}; "
            f"pass --operands delete{keep}. To see the data at stake, run {again}"
        )


def _of_deleting(removal: Removal, evidence: Evidence, down: str) -> Iterator[str]:
    install, deleted = removal.install, [operand.obj for operand in removal.deleted_operands]
    keep = "" if install.extensions else ", or pass --operands keep"
    deleting = {obj.uid for obj in (*removal.objects, *removal.crds)}
    refused = evidence.cluster.listing(kinds.OTHERS).refused if deleted else ()
    for kind in (kind for kind in (kinds.CLAIM, kinds.NAMESPACE) if kind.resource in refused):
        yield f"the data at stake cannot be named without the right to list {kind.resource}; get that right"
    groups = {crd.group for crd in removal.crds}
    kept = {operand.obj.uid for operand in removal.operands if not operand.deleted}
    for obj in (obj for obj in deleted if not obj.terminating):
        if claim := owners.claim_on(obj, evidence):
            yield f"{claim}{keep}"
        for owner in obj.references:
            # An owner of the package's own that is not listed has just been deleted.
            stays = owner.uid in kept or (owner.uid not in deleting and owner.group not in groups)
            if owner.controller and stays:
                yield f"{owner.kind} {owner.name} manages {obj.ref} and would remake it; remove that{keep}"
    for obj in filter(_finalizers, deleted if down else ()):
        yield (
            f"{obj.ref} has the finalizer {_finalizers(obj)[0]}, and the operator is not running to act on "
            f"it: {down}; get it running first{keep}"
        )
    if deleted and not install.objects:
        yield (
            f"package {install.package} is not installed, so something else may use its resources; "
            f"pass --operands keep, and then see what olm-gc operators {install.package} advises"
        )


def _of_cascade(removal: Removal, evidence: Evidence) -> Iterator[str]:
    """Nothing that must stay may go along with something else."""
    removed = {entry.obj.uid: entry for entry in removal.removed}
    for operand in removal.operands:
        if not operand.deleted:
            shared = f"{operand.shared_with} also owns its CRD"
            why = shared if operand.shared_with else "--operands keep was given"
            if removal.install.extensions and operand.crd in removal.install.crds:
                yield (
                    f"deleting {removal.install.extensions[0].ref} would take {operand.obj.ref}, which must "
                    f"stay because {why}; remove that other owner first"
                )
            if entry := removed.get(operand.obj.uid) or removed.get(operand.crd.uid):
                yield (
                    f"{operand.obj.ref} must stay because {why}, but it would go: of {entry.obj.ref}, "
                    f"{entry.why}; remove that ownerReference first"
                )
    counted_crds = {crd.uid for crd in (*removal.crds, *(c for d in removal.dependencies for c in d.crds))}
    crds = [entry.obj for entry in removal.removed if entry.obj.kind == kinds.CRD.name]
    for crd in (crd for crd in crds if crd.uid not in counted_crds):
        yield f"{crd.ref} would go too, with all its resources; remove its ownerReference first"
    leaving = {obj.uid for install in removal.installs for obj in install.objects}
    for obj, _, how in (entry for entry in removal.removed if entry.obj.uid not in leaving):
        if why := owners.kept_by_admin(obj, evidence):
            yield (
                f"{obj.ref} would go, as {how}, but {why}; "
                "remove its ownerReference or its owner labels, or lift that protection"
            )
    for other in (other for other in installs(evidence) if other not in removal.installs):
        for obj in (obj for obj in other.objects if obj.uid in removed):
            yield f"{obj.ref} would go too, as {removed[obj.uid].why}; uninstall {other.package} first"
    for workload, used in survivors.needs(removal, evidence):
        yield (
            f"{used} would go too, but {workload} uses it and stays; "
            f"delete that workload first, or remove the ownerReference from {used}"
        )


def _of_others_resources(removal: Removal, evidence: Evidence) -> Iterator[str]:
    """Resources that are kept by their namespace or CRD, or that another copy of the operator serves."""
    served = {name for csv in removal.install.csvs for name in csv.target_namespaces}
    for namespace in dict.fromkeys(operand.obj.namespace for operand in removal.deleted_operands):
        found = evidence.get(kinds.NAMESPACE, Ref(kinds.NAMESPACE.name, "", namespace)) if namespace else None
        if found and is_marked_to_keep(found):
            yield f"the resources in {found.ref} stay, because it is marked {marks.KEEP}; lift that first"
    for crd, operands in grouped((operand.crd.name, operand) for operand in removal.deleted_operands).items():
        if why := owners.kept_by_admin(operands[0].crd, evidence):
            yield f"the resources of CRD {crd} stay, because {why}; lift that protection first"
        outside = [o.obj for o in operands if served and o.obj.namespace not in ("", *served)]
        bindings = api_users.bindings_for(operands[0].crd, evidence) if outside else ()
        accounts = {account for binding in bindings for account in binding.all_accounts}
        for workload in survivors.workloads(removal, evidence) if accounts else ():
            if not accounts.isdisjoint(workload.uses()):
                yield (
                    f"{outside[0].ref} is outside the namespaces that this install serves, and "
                    f"{workload.ref} has rights on such resources; pass --operands keep"
                )


def of_removal(removal: Removal, choices: Choices, evidence: Evidence, down: str) -> Iterator[str]:
    """`down` says why the operator is not running."""
    yield from _of_flag(removal, choices)
    yield from _of_deleting(removal, evidence, down)
    yield from _of_cascade(removal, evidence)
    yield from _of_others_resources(removal, evidence)
