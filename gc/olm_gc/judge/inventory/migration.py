"""What a move from OLM v0 to OLM v1 leaves beside the operator, which goes on running."""

from collections.abc import Iterator

from olm_gc.judge import marks
from olm_gc.judge.inventory.finder import listed_only
from olm_gc.judge.inventory.vacancies import NEVER_UNUSED
from olm_gc.judge.packages.index import packages
from olm_gc.judge.reads.candidate import Candidate
from olm_gc.judge.reads.evidence import Evidence
from olm_gc.model import kinds
from olm_gc.model.findings import Attribution, Level, Reason, Risk
from olm_gc.model.objects import Obj
from olm_gc.model.olm import Extension

_MIGRATED = "olm.operatorframework.io/migrated-from-subscription"


def _left_by(extension: Extension, evidence: Evidence) -> Iterator[tuple[Obj, bool, str, str]]:
    """Each object, whether it is certainly the package's, what it is, and what to do."""
    v0_installs: list[Obj] = evidence.complete_list(kinds.CSV, kinds.SUBSCRIPTION)
    evidence.prove_absence(kinds.CSV)
    vacated = set()
    for operator in evidence.partial_list(kinds.OPERATOR):
        package, namespace = marks.split_operator_name(operator.name)
        installs = packages(evidence).installs(package, namespace) if package == extension.package else None
        if installs is not None and all(install.kind == kinds.EXTENSION.name for install in installs):
            vacated.add(namespace)
            step = (
                f"OLM v0 recreates it while anything has the label {marks.PACKAGE_PREFIX}{operator.name}. "
                "Remove that label, and then delete it."
            )
            yield operator, True, "OLM v0 named it after that package", step
    if _MIGRATED not in extension.annotations:
        return
    vacated.add(marks.install_namespace(extension))
    vacated -= {install.namespace for install in v0_installs}
    for group in evidence.partial_list(kinds.OPERATOR_GROUP):
        if group.namespace in vacated and group.namespace not in NEVER_UNUSED:
            step = "OLM v1 does not use it. Delete it, unless OLM v0 is to install an operator there."
            yield group, False, "that package was installed in its namespace", step
    for revision in evidence.complete_list(*kinds.REVISIONS):
        named = revision.labels.get(marks.EXTENSION_NAME) or revision.name.removesuffix("-1")
        if named == extension.name and revision.archived and not revision.references:
            step = "It is archived and has no owner. If it owns only its own Secrets, delete it with them."
            yield revision, True, f"it is the first revision of {extension.ref}", step


def left(evidence: Evidence) -> Iterator[Candidate]:
    for extension in evidence.complete_list(kinds.EXTENSION):
        for obj, proven, why, step in _left_by(extension, evidence) if extension.package else ():
            yield listed_only(
                Candidate(obj, evidence),
                Attribution(extension.package or "", proven, why),
                Reason.MIGRATION_LEFT,
                f"package {extension.package} has moved to {extension.ref}, which does not use this",
                step,
                Risk(Level.LOW, "it grants no rights"),
            )
