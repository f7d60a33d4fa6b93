"""Reading the cluster, and deciding what an uninstall removes or why it must refuse. Nothing here writes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from olm_gc.commands import scan
from olm_gc.commands.uninstall import reading
from olm_gc.commands.uninstall.note import Note
from olm_gc.judge import marks
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.evidence import Evidence, UncheckedError
from olm_gc.judge.removal import dependencies, owners, refusals, survivors
from olm_gc.judge.removal.installs import Install, former_install, installs
from olm_gc.judge.removal.plan import Choices, Removal, crds_owned_by_resources, plan_removal
from olm_gc.model import kinds
from olm_gc.model.cluster import Cluster
from olm_gc.model.errors import InputError, UserError
from olm_gc.model.request import Request
from olm_gc.model.text import series
from olm_gc.sources.base import read_more
from olm_gc.sources.live import LiveSource


class Survey(NamedTuple):
    removal: Removal
    cluster: Cluster


@contextmanager
def everything_checked() -> Iterator[None]:
    try:
        yield
    except UncheckedError as gap:
        raise UserError(f"cannot tell whether the uninstall is safe: {gap.problem.message}") from None


def refuse(causes: Iterable[str]) -> None:
    if cause := next(filter(None, causes), None):
        raise UserError(cause)


def _check_trace(choices: Choices, found: Sequence[Install], evidence: Evidence) -> None:
    """With no install to remove, there must be the remains of one."""
    known = sorted(packages(evidence).known)
    if choices.package not in known:
        raise InputError(scan.unknown_package(choices.package, known))
    named = {marks.split_operator_name(obj.name) for obj in evidence.partial_list(kinds.OPERATOR)}
    labelled = f"{marks.PACKAGE_PREFIX}{choices.package}.{choices.namespace}"
    was_there = (choices.package, choices.namespace) in named or any(
        labelled in crd.labels for crd in evidence.complete_list(kinds.CRD)
    )
    if found and not was_there:
        namespaces = series((install.namespace for install in found), 5)
        raise InputError(
            f"package {choices.package} is installed in {namespaces}, not in {choices.namespace}; correct -n"
        )


def _chosen(choices: Choices, evidence: Evidence, note: Note | None) -> Install:
    found = [install for install in installs(evidence) if install.package == choices.package]
    refuse([refusals.of_choice(found, choices)])
    for install in found:
        if choices.namespace in ("", install.namespace):
            return install
    if not (note and choices.namespace in ("", note.namespace)):
        _check_trace(choices, found, evidence)
    return former_install(choices.package, choices.namespace or (note.namespace if note else ""), evidence)


def _begun(choices: Choices, evidence: Evidence, note: Note | None) -> list[Install]:
    """The dependencies that an interrupted run was about to remove. Nothing ties them to the package now."""
    if not (note and choices.with_dependencies):
        return []
    noted = {
        install.package: install for install in installs(evidence) if install.objects[0].uid in note.removed
    }
    return [noted[package] for package in note.dependencies if package in noted]


async def survey(source: LiveSource, request: Request, choices: Choices, note: Note | None) -> Survey:
    """Raises the first refusal."""
    cluster = await reading.read_installs(source, request)
    with everything_checked():
        evidence = Evidence(cluster, request)
        install, begun = _chosen(choices, evidence, note), _begun(choices, evidence, note)
        optional = filter(dependencies.is_dependency, installs(evidence) if choices.with_dependencies else ())
        crds = [
            crd
            for other in (install, *begun, *optional)
            for crd in (*other.crds, *owners.crds_it_may_have_made(other, evidence))
        ]
        await reading.read_resources(cluster, source, request, crds)
        refuse(refusals.of_install(install, Evidence(cluster, request)))
        crds = list(install.crds)
        while more := crds_owned_by_resources(crds, Evidence(cluster, request)):
            await reading.read_resources(cluster, source, request, more)
            crds += more
        planned = set(note.removed if note else ())
        objects = await reading.read_dependents(cluster, source, request.policy, planned)
        gone = planned.difference(obj.uid for obj in objects)
        evidence = Evidence(cluster, request)
        removal = plan_removal(install, choices, objects, evidence, begun, gone)
        await read_more(cluster, source, survivors.lookups(removal, evidence))
        evidence = Evidence(cluster, request)
        down = refusals.why_down(install, await reading.read_rollouts(source.api, install))
        refuse(refusals.of_removal(removal, choices, evidence, down))
    return Survey(removal, cluster)
