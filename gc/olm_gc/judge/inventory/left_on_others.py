"""What a gone package left on other people's objects: its finalizers, and its labels and taints on Nodes."""

from olm_gc.judge.inventory.advice import purge_with
from olm_gc.judge.inventory.finder import listed_only
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.judge.step_flags import FINALIZERS
from olm_gc.judge.whose import domains, programs, related
from olm_gc.model.findings import Attribution, Level, Reason, Risk, Verdict
from olm_gc.model.nodes import Node
from olm_gc.model.objects import DELETION_FINALIZERS, Obj
from olm_gc.model.text import plural, series

_KUBERNETES = ("kubernetes", "kubernetes.io", "k8s.io", *DELETION_FINALIZERS)


def _is_kubernetes_own(finalizer: str) -> bool:
    return any(domains.is_within(domains.domain_of(finalizer), domain) for domain in _KUBERNETES)


def _by_program(name: str | None, evidence: Evidence) -> Attribution | None:
    package = programs.package_named(name, evidence) if name else None
    if not (package and packages(evidence).is_uninstalled(package)):
        return None
    return Attribution(package, False, f"that package's operator binary, {name}, wrote to it")


def dead_finalizers(obj: Obj, evidence: Evidence) -> dict[str, Attribution]:
    """Those of its finalizers that are an uninstalled package's."""
    finalizers = obj.metadata.finalizers or ()
    dead = {name: whose for name in finalizers if (whose := domains.left_by(name, evidence))}
    foreign = [name for name in finalizers if not _is_kubernetes_own(name)]
    wrote = related.programs_of(obj)
    # With one program and one finalizer that is in nobody's domain, that program added it.
    unclaimed = len(foreign) == len(wrote) == 1 and not domains.claimants(foreign[0], evidence)
    if unclaimed and (whose := _by_program(min(wrote), evidence)):
        dead[foreign[0]] = whose
    return dead


def _together(attributions: list[Attribution]) -> Attribution:
    first = attributions[0]
    others = {package for whose in attributions for package in whose.packages} - {first.package}
    return first._replace(others=tuple(sorted(others)))


def stuck(obj: Obj, evidence: Evidence) -> Candidate | None:
    if not (obj.terminating and (dead := dead_finalizers(obj, evidence))):
        return None
    whose = _together(list(dead.values()))
    purge = purge_with(whose.package, FINALIZERS)
    blocked = ", and neither can that of its namespace" if obj.namespace else ""
    return listed_only(
        Candidate(obj, evidence),
        whose,
        Reason.STUCK_ON_FINALIZER,
        f"package {series(whose.packages)} is uninstalled, and it waits on the finalizer {series(dead)}",
        f"Install the operator again so that it can clean up, or run {purge}.",
        Risk(Level.MEDIUM, f"its deletion cannot finish{blocked}"),
        Verdict.BROKEN,
    )


def _named(what: str, keys: list[str]) -> list[str]:
    return [f"the {plural(what) if keys[1:] else what} {series(keys, 5)}"] if keys else []


def marked_node(node: Node, evidence: Evidence) -> Candidate | None:
    def left_by(key: str) -> Attribution | None:
        # A key without a slash has no domain.
        in_domain = domains.left_by(key, evidence) if "/" in key else None
        return in_domain or _by_program(node.metadata.label_managers.get(key), evidence)

    left = {key: whose for key in (*node.taint_keys, *sorted(node.labels)) if (whose := left_by(key))}
    if not left:
        return None
    whose, taints = _together(list(left.values())), [key for key in node.taint_keys if key in left]
    what = [*_named("taint", taints), *_named("label", sorted(left.keys() & node.labels.keys()))]
    return listed_only(
        Candidate(node, evidence),
        whose,
        Reason.NODE_MARKED,
        f"package {series(whose.packages)} is uninstalled, and it still has {', and '.join(what)}",
        "If no workload selects or tolerates those, remove them with kubectl label and kubectl taint.",
        Risk(Level.MEDIUM, "a taint keeps Pods away from it")
        if taints
        else Risk(Level.LOW, "Pods may be scheduled by a label that nothing updates"),
    )
