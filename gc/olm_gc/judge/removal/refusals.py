"""Why an uninstall may not begin. Each refusal says what to do instead."""

import shlex
from collections.abc import Iterator, Sequence

from olm_gc.judge import marks
from olm_gc.judge.guards import api_users
from olm_gc.judge.guards.definitions import instance_kind
from olm_gc.judge.marks import is_marked_to_keep
from olm_gc.judge.packages import programs
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.judge.removal import collateral, dependencies, owners, survivors
from olm_gc.judge.removal.installs import Install
from olm_gc.judge.removal.plan import Choices, Operands, Removal
from olm_gc.model import kinds
from olm_gc.model.objects import DELETION_FINALIZERS, Obj, Ref, condition
from olm_gc.model.rollouts import Rollout
from olm_gc.model.text import counted, printable, series
from olm_gc.model.workloads import Workload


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
    refused = evidence.cluster.listing(kinds.ALL_OTHER_KINDS).refused if deleted else ()
    for kind in (kind for kind in (kinds.CLAIM, kinds.NAMESPACE) if kind.resource in refused):
        yield f"the data at stake cannot be named without the right to list {kind.resource}; get that right"
    defined = filter(None, (instance_kind(crd, evidence) for crd in removal.crds))
    own_kinds = {(kind.group, kind.name) for kind in defined}
    kept = {operand.obj.uid for operand in removal.operands if not operand.deleted}
    for obj in (obj for obj in deleted if not obj.terminating):
        if claim := owners.claim_on(obj, evidence):
            yield f"{claim}{keep}"
        for owner in obj.references:
            # An owner of the package's own that is not listed has just been deleted.
            is_own = (owner.group, owner.kind) in own_kinds
            stays = owner.uid in kept or not (owner.uid in deleting or is_own)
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


def _is_copy(workload: Workload, removal: Removal, evidence: Evidence) -> bool:
    """Whether someone else deployed the operator's image. One not named after it may be a common sidecar."""
    package = removal.install.package
    names = (name for own in survivors.operator(removal) if own.spec for name in own.spec.pod_aliases)
    telling = {name for name in names if programs.is_named_after(name, package)}
    same = telling.intersection(workload.spec.pod_aliases if workload.spec else ())
    return bool(same) and owners.is_someone_elses(workload, evidence)


def _of_others_resources(removal: Removal, evidence: Evidence) -> Iterator[str]:
    """Resources that are kept by their namespace or CRD, or that another copy of the operator serves."""
    served = {name for csv in removal.install.csvs for name in csv.target_namespaces}
    for namespace in dict.fromkeys(operand.obj.namespace for operand in removal.deleted_operands):
        found = evidence.get(kinds.NAMESPACE, Ref(kinds.NAMESPACE.name, "", namespace)) if namespace else None
        if found and is_marked_to_keep(found):
            yield f"the resources in {found.ref} stay, because it is marked {marks.KEEP}; lift that first"
    staying = survivors.workloads(removal, evidence)
    for crd, operands in grouped((operand.crd.name, operand) for operand in removal.deleted_operands).items():
        if why := owners.kept_by_admin(operands[0].crd, evidence):
            yield f"the resources of CRD {crd} stay, because {why}; lift that protection first"
        outside = [o.obj for o in operands if served and o.obj.namespace not in ("", *served)]
        bindings = api_users.bindings_for(operands[0].crd, evidence)
        accounts = {account for binding in bindings for account in binding.all_accounts}
        for workload in (found for found in staying if not accounts.isdisjoint(found.uses())):
            if outside:
                yield (
                    f"{outside[0].ref} is outside the namespaces that this install serves, and "
                    f"{workload.ref} has rights on such resources; pass --operands keep"
                )
            elif _is_copy(workload, removal, evidence):
                yield (
                    f"{workload.ref} is another copy of the operator, and may serve {operands[0].obj.ref}; "
                    "remove it first, or pass --operands keep"
                )


def of_removal(removal: Removal, choices: Choices, evidence: Evidence, down: str) -> Iterator[str]:
    """`down` says why the operator is not running."""
    yield from _of_flag(removal, choices)
    yield from _of_deleting(removal, evidence, down)
    yield from collateral.refusals(removal, evidence)
    yield from _of_others_resources(removal, evidence)
