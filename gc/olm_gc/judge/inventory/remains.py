"""What else OLM left, which a sweep never deletes."""

import re

from olm_gc.judge import marks, risk
from olm_gc.judge.guards import dependents
from olm_gc.judge.guards.definitions import has_finalizer, has_instances, instances, sharers
from olm_gc.judge.impact.walk import foreign_finalizers
from olm_gc.judge.inventory.advice import delete_command, kubectl, purge_command
from olm_gc.judge.inventory.finder import Advise, finder, may_have_living_owner, search_if
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, indexed
from olm_gc.judge.rules import claims, ownership, references
from olm_gc.judge.step_flags import FINALIZERS, NAMESPACES, OPERANDS
from olm_gc.judge.whose.attribution import attribute
from olm_gc.model import kinds
from olm_gc.model.findings import Advice, Level, Owner, Presence, Reason, Risk, Rule, Verdict
from olm_gc.model.ledger import InstalledExtension
from olm_gc.model.objects import Binding, Obj
from olm_gc.model.olm import Revision
from olm_gc.model.text import counted, series

_RBAC = (*kinds.ROLES, *kinds.BINDINGS)
_REVISION_NAMES = {kind.name for kind in kinds.REVISIONS}
_OLD_GROUP_ROLE = re.compile(r"(?P<group>.+)-(?P<level>admin|edit|view)")
_INSTALLS = Reads(kinds.INSTALLS)


def _remains(
    candidate: Candidate, reason: Reason, clause: str, advise: Advise, level: Risk | None = None
) -> Entry:
    return Entry(
        Verdict.REMAINS, reason, clause, level or risk.assess(candidate.obj, candidate.evidence), advise
    )


def purge_takes_it(candidate: Candidate) -> Advice:
    return Advice(f"{purge_command(candidate)} deletes it, unless something still uses it.")


def _is_uninstalled(package: str, evidence: Evidence) -> bool:
    """For a package that OLM v0 installed."""
    if packages(evidence).installs(package):
        return False
    evidence.prove_absence(kinds.CSV)
    return True


def _uninstalled_packages(candidate: Candidate) -> list[str]:
    crd, evidence = candidate.obj, candidate.evidence
    if references.is_collected_by_kubernetes(crd, evidence):
        return []
    if labelled := sorted(
        label for label in marks.packages_in_labels(crd) if marks.EXTENSION_NAME not in crd.labels
    ):
        return [package for package in labelled if _is_uninstalled(package, evidence)]
    known = {claim.owner for claim in candidate.claims}
    candidate.claims += (
        claims.claim(Rule.OLM_LABELS, owner, evidence)
        for owner in marks.csvs_alongside(crd)
        if owner not in known
    )
    found = attribute(candidate) if candidate.installs and not may_have_living_owner(candidate) else None
    return [found.package] if found and not packages(evidence).installs(found.package) else []


def crd_advice(candidate: Candidate) -> Advice:
    crd, evidence, purge = candidate.obj, candidate.evidence, purge_command(candidate)
    try:
        found = instances(crd, evidence)
    except UncheckedError:
        found = None
    if found is None or (evidence.cluster.from_dump and not found):
        look = kubectl("get", crd.name, "--all-namespaces", destroys="nothing")
        why = (
            "Its resources could not be counted"
            if found is None
            else "A dump does not show whether it is empty"
        )
        return Advice(f"{why}. If it is empty, {purge} deletes it.", [look])
    if not found:
        return Advice(f"{purge} deletes it, unless something still needs it.", instances=0)
    held = counted(len(found), "custom resource")
    flags = [] if all(obj.terminating for obj in found) else [OPERANDS]
    flags += [FINALIZERS] if any(map(foreign_finalizers, found)) else []
    step = f"If nobody needs its {held}, run {purge_command(candidate, *flags)}. That saves them first."
    return Advice(step, instances=len(found), answers_use=True)


@finder((kinds.CRD,), lambda crd, _: marks.is_olms_crd(crd), RECORDS, _INSTALLS)
def _crd(candidate: Candidate) -> Entry | None:
    if not (gone := _uninstalled_packages(candidate)):
        return None
    level = risk.assess(candidate.obj, candidate.evidence)
    if level.level is Level.LOW:
        level = Risk(Level.LOW, "it accepts resources that no operator acts on")
    clause = f"package {series(gone, 3)} is uninstalled, and OLM never deletes a CRD"
    return Entry(Verdict.REMAINS, Reason.CRD_LEFT, clause, level, crd_advice, despite=[has_instances])


def other_carriers(operator: Obj, evidence: Evidence) -> list[Obj]:
    """What has an Operator object's label, and is neither a leftover nor protected."""
    return [
        carrier
        for carrier in dependents.carriers(operator, evidence)
        if not _is_listed(carrier, evidence) and not manager_of(carrier, evidence, Who.ADMIN, Who.TOOL)
    ]


def _operator_advice(candidate: Candidate) -> Advice:
    if not other_carriers(candidate.obj, candidate.evidence):
        return Advice(f"{purge_command(candidate)} deletes it, once nothing carries its label.")
    purge = purge_command(candidate, NAMESPACES)
    return Advice(
        f"{purge} removes its label from the objects that stay, and then deletes it.", answers_use=True
    )


def _is_listed(obj: Obj, evidence: Evidence) -> bool:
    """Whether it is a leftover itself, for which its label is evidence."""
    if obj.kind == kinds.CRD.name:
        return not (any(sharers(obj, evidence)) or manager_of(obj, evidence, Who.PLATFORM, Who.TOOL))
    return obj.kind in kinds.WAVE and ownership.leftover(obj, evidence) is not None


@finder((kinds.OPERATOR,), lambda *_: True, RECORDS, _INSTALLS)
def _operator(candidate: Candidate) -> Entry | None:
    package, namespace = marks.split_operator_name(candidate.obj.name)
    # A name with no namespace was cut, so it may be only the start of an installed package's.
    whole = [
        known for known in packages(candidate.evidence).known if not namespace and known.startswith(package)
    ]
    if not all(_is_uninstalled(name, candidate.evidence) for name in (package, *whole)):
        return None
    return _remains(
        candidate,
        Reason.OPERATOR_LEFT,
        f"package {package} is uninstalled, and OLM never deletes this",
        _operator_advice,
    )


def _revision_advice(candidate: Candidate) -> Advice:
    delete = delete_command(candidate, "the revision")
    step = "Create the ClusterExtension again to keep the operator, or else delete the revision."
    return Advice(step, [delete], destructive=True)


@finder(
    kinds.REVISIONS,
    lambda obj, _: obj.labels.get(marks.EXTENSION_NAME),
    Reads((kinds.EXTENSION,)),
    search_if(),
)
def _revision(candidate: Candidate) -> Entry | None:
    name = candidate.obj.labels[marks.EXTENSION_NAME] or ""
    if candidate.evidence.partial_by_name(kinds.EXTENSION, name):
        return None
    candidate.evidence.prove_absence(kinds.EXTENSION)
    level = Risk(Level.MEDIUM, "it keeps an operator and its RBAC in place, with nothing to upgrade them")
    clause = f"ClusterExtension {name} is gone, but not this revision"
    return Entry(
        Verdict.REMAINS,
        Reason.REVISION_LEFT,
        clause,
        level,
        _revision_advice,
        despite=[has_finalizer, dependents.owns_secrets],
    )


@indexed
def _archived(evidence: Evidence) -> dict[str | None, Revision]:
    return {
        revision.uid: revision for revision in evidence.complete_list(*kinds.REVISIONS) if revision.archived
    }


def _owned_by_revisions(obj: Obj, _: Evidence) -> bool:
    return bool(obj.references) and all(reference.kind in _REVISION_NAMES for reference in obj.references)


def _by_hand(step: str) -> Advise:
    return lambda _: Advice(step, destructive=True)


@finder(_RBAC, _owned_by_revisions, Reads(kinds.REVISIONS))
def _archived_grant(candidate: Candidate) -> Entry | None:
    if not all(reference.uid in _archived(candidate.evidence) for reference in candidate.obj.references):
        return None
    names = series(str(reference.name) for reference in candidate.obj.references)
    advice = _by_hand(
        "Let the extension's installer delete RBAC, so that OLM can finish archiving, or delete it by hand.",
    )
    return _remains(candidate, Reason.ARCHIVED_GRANT, f"only the archived revision {names} owns it", advice)


def _named_as_old_group_role(role: Obj, _: Evidence) -> bool:
    owner, match = marks.full_owner(role), _OLD_GROUP_ROLE.fullmatch(role.name)
    return bool(owner and match and (owner.kind, owner.name) == (kinds.OPERATOR_GROUP, match["group"]))


@finder((kinds.CLUSTER_ROLE,), _named_as_old_group_role)
def _abandoned_role(candidate: Candidate) -> Entry | None:
    owner = marks.full_owner(candidate.obj)
    successor = "olm.og.{}.{}-".format(*candidate.obj.name.rsplit("-", 1))
    roles = candidate.evidence.complete_list(kinds.CLUSTER_ROLE)
    newer = next(
        (role for role in roles if role.name.startswith(successor) and marks.full_owner(role) == owner), None
    )
    if newer is None:
        return None
    advice = _by_hand(
        f"Move any binding of it to {newer.ref}, then delete it.",
    )
    return _remains(
        candidate,
        Reason.ABANDONED_ROLE,
        f"OLM replaced it with {newer.ref}, and no longer updates it",
        advice,
    )


def _has_owner_labels(obj: Obj, evidence: Evidence) -> bool:
    return any(marks.labelled_owners(obj)) and not references.is_collected_by_kubernetes(obj, evidence)


@finder((kinds.SERVICE,), _has_owner_labels, *bundles.READS)
def _service(candidate: Candidate) -> Entry | None:
    if may_have_living_owner(candidate):
        return None
    return _remains(
        candidate, Reason.SERVICE_LEFT, f"{candidate.owners[0]} is gone, but not this Service", purge_takes_it
    )


def _installations(obj: Obj, evidence: Evidence) -> list[InstalledExtension]:
    """The extensions that installed as this account, or as every subject of this binding."""
    ledger = evidence.cluster.ledger
    if not (ledger.entries and isinstance(obj, Binding)):
        return list(ledger.entry(obj).installations)
    accounts = [evidence.get(kinds.SERVICE_ACCOUNT, account) for account in obj.accounts]
    found = [
        ledger.entry(service_account).installations if service_account else () for service_account in accounts
    ]
    return [one for installation in found for one in installation] if all(found) and not obj.people else []


@finder(
    (kinds.SERVICE_ACCOUNT, *kinds.BINDINGS), _installations, _INSTALLS, Reads(kinds.REVISIONS), *risk.READS
)
def _installer(candidate: Candidate) -> Entry | None:
    evidence, found = candidate.evidence, _installations(candidate.obj, candidate.evidence)
    if references.is_collected_by_kubernetes(candidate.obj, evidence) or may_have_living_owner(candidate):
        return None
    owners = [Owner(kinds.EXTENSION, "", installation.extension) for installation in found]
    claimed = [claims.claim(Rule.EXTENSION_LABELS, owner, evidence) for owner in owners]
    if any(claim.presence is not Presence.ABSENT for claim in claimed):
        return None
    candidate.claims += claimed
    what = (
        "it was the installer"
        if candidate.kind == kinds.SERVICE_ACCOUNT
        else "it gives rights to the installer"
    )
    return _remains(candidate, Reason.INSTALLER_LEFT, f"{what} of {owners[0]}, which is gone", purge_takes_it)


FINDERS = (_crd, _operator, _revision, _archived_grant, _abandoned_role, _service, _installer)
