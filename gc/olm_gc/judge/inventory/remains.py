"""What else OLM left, which a sweep never deletes."""

import re

from olm_gc.judge import marks, risk
from olm_gc.judge.guards.definitions import instances, sharers
from olm_gc.judge.inventory.finder import address, finder, kubectl, may_have_living_owner, purge_command
from olm_gc.judge.packages import bundles
from olm_gc.judge.packages.attribution import attribute
from olm_gc.judge.packages.index import RECORDS, packages
from olm_gc.judge.reads.candidate import Candidate, Entry, Reads
from olm_gc.judge.reads.evidence import Evidence, UncheckedError, indexed
from olm_gc.judge.rules import claims, references
from olm_gc.model import kinds
from olm_gc.model.findings import Advice, Command, Level, Owner, Presence, Reason, Risk, Rule, Verdict
from olm_gc.model.ledger import Installation
from olm_gc.model.objects import Binding, Obj
from olm_gc.model.olm import Revision
from olm_gc.model.text import counted, series

_RBAC = (*kinds.ROLES, *kinds.BINDINGS)
_REVISION_NAMES = {kind.name for kind in kinds.REVISIONS}
_OLD_GROUP_ROLE = re.compile(r"(?P<group>.+)-(?P<level>admin|edit|view)")
_INSTALLS = Reads(kinds.INSTALLS)


def _remains(it: Candidate, reason: Reason, clause: str, advice: Advice, level: Risk | None = None) -> Entry:
    return Entry(Verdict.REMAINS, reason, clause, level or risk.assess(it.obj, it.evidence), advice)


def _purge(it: Candidate) -> str:
    found = attribute(it)
    return purge_command(found and found.package)


def _is_uninstalled(package: str, evidence: Evidence) -> bool:
    """For a package that OLM v0 installed."""
    if packages(evidence).installs(package):
        return False
    evidence.prove_absence(kinds.CSV)
    return True


def _was_installed_by_olm(crd: Obj, _: Evidence) -> bool:
    named = any(marks.packages_in_labels(crd)) or any(marks.labelled_owners(crd)) or marks.csvs_alongside(crd)
    return bool(named) or marks.is_managed(crd)


def _uninstalled_packages(it: Candidate) -> list[str]:
    crd, evidence = it.obj, it.evidence
    if references.is_collected_by_kubernetes(crd, evidence):
        return []
    if labelled := sorted(
        each for each in marks.packages_in_labels(crd) if marks.EXTENSION_NAME not in crd.labels
    ):
        return [package for package in labelled if _is_uninstalled(package, evidence)]
    known = {claim.owner for claim in it.claims}
    it.claims += (
        claims.claim(Rule.OLM_LABELS, e, evidence) for e in marks.csvs_alongside(crd) if e not in known
    )
    found = attribute(it) if it.installs and not may_have_living_owner(it) else None
    return [found.package] if found and not packages(evidence).installs(found.package) else []


def _crd_advice(it: Candidate) -> Advice:
    crd, evidence = it.obj, it.evidence
    try:
        count = len(instances(crd, evidence))
    except UncheckedError:
        look = kubectl("get", crd.name, "--all-namespaces", destroys="nothing")
        return Advice(f"Its resources could not be counted. If it has none, {_purge(it)} deletes it.", [look])
    if any(sharers(crd, evidence)):
        return Advice("Keep it while another operator needs it.", instances=count)
    if not count:
        return Advice(f"{_purge(it)} deletes it, unless something still needs it.", instances=0)
    held = counted(count, "custom resource")
    commands = [
        kubectl("get", crd.name, "--all-namespaces", "--output=yaml", destroys="nothing; save its output"),
        kubectl("delete", crd.name, "--all-namespaces", "--all", destroys=f"{held}, and whatever each owns"),
    ]
    return Advice(
        f"Save and delete its {held} if nobody needs that data; then run {_purge(it)}.", commands, count
    )


@finder((kinds.CRD,), _was_installed_by_olm, RECORDS, _INSTALLS)
def _crd(it: Candidate) -> Entry | None:
    if not (gone := _uninstalled_packages(it)):
        return None
    level = risk.assess(it.obj, it.evidence)
    if level.level is Level.LOW:
        level = Risk(Level.LOW, "it accepts resources that no operator acts on")
    clause = f"package {series(gone, 3)} is uninstalled, and OLM never deletes a CRD"
    return _remains(it, Reason.CRD_LEFT, clause, _crd_advice(it), level)


@finder((kinds.OPERATOR,), lambda *_: True, RECORDS, _INSTALLS)
def _operator(it: Candidate) -> Entry | None:
    package, namespace = marks.split_operator_name(it.obj.name)
    # A name with no namespace was cut, so it may be only the start of an installed package's.
    whole = [each for each in packages(it.evidence).known if not namespace and each.startswith(package)]
    if not all(_is_uninstalled(each, it.evidence) for each in (package, *whole)):
        return None
    advice = Advice(
        f"{purge_command(package)} deletes it, once nothing carries its label. "
        "If that is an InstallPlan of other operators, take the label off."
    )
    return _remains(
        it, Reason.OPERATOR_LEFT, f"package {package} is uninstalled, and OLM never deletes this", advice
    )


@finder(kinds.REVISIONS, lambda obj, _: obj.labels.get(marks.EXTENSION_NAME), Reads((kinds.EXTENSION,)))
def _revision(it: Candidate) -> Entry | None:
    name = it.obj.labels[marks.EXTENSION_NAME] or ""
    if it.evidence.named(kinds.EXTENSION, name):
        return None
    it.evidence.prove_absence(kinds.EXTENSION)
    delete = kubectl(
        "delete",
        *address(it.obj),
        destroys="all that it owns: the operator, its CRDs and every resource of those",
    )
    advice = Advice(
        "Create the ClusterExtension again to keep the operator, or else delete the revision.", [delete]
    )
    level = Risk(Level.MEDIUM, "it keeps an operator and its RBAC in place, with nothing to upgrade them")
    return _remains(
        it, Reason.REVISION_LEFT, f"ClusterExtension {name} is gone, but not this revision", advice, level
    )


@indexed
def _archived(evidence: Evidence) -> dict[str | None, Revision]:
    return {each.uid: each for each in evidence.all(*kinds.REVISIONS) if each.archived}


def _owned_by_revisions(obj: Obj, _: Evidence) -> bool:
    return bool(obj.references) and all(each.kind in _REVISION_NAMES for each in obj.references)


def _delete(obj: Obj, destroys: str) -> list[Command]:
    return [kubectl("delete", *address(obj), "--cascade=orphan", destroys=destroys)]


@finder(_RBAC, _owned_by_revisions, Reads(kinds.REVISIONS))
def _archived_grant(it: Candidate) -> Entry | None:
    if not all(each.uid in _archived(it.evidence) for each in it.obj.references):
        return None
    names = series(str(each.name) for each in it.obj.references)
    advice = Advice(
        "Let the extension's installer delete RBAC, so that OLM can finish archiving, or delete it by hand.",
        _delete(it.obj, "rights that only an earlier version asked for"),
    )
    return _remains(it, Reason.ARCHIVED_GRANT, f"only the archived revision {names} owns it", advice)


def _named_as_old_group_role(role: Obj, _: Evidence) -> bool:
    owner, match = marks.full_owner(role), _OLD_GROUP_ROLE.fullmatch(role.name)
    return bool(owner and match and (owner.kind, owner.name) == (kinds.OPERATOR_GROUP, match["group"]))


@finder((kinds.CLUSTER_ROLE,), _named_as_old_group_role)
def _abandoned_role(it: Candidate) -> Entry | None:
    owner = marks.full_owner(it.obj)
    successor = "olm.og.{}.{}-".format(*it.obj.name.rsplit("-", 1))
    roles = it.evidence.all(kinds.CLUSTER_ROLE)
    newer = next(
        (each for each in roles if each.name.startswith(successor) and marks.full_owner(each) == owner), None
    )
    if newer is None:
        return None
    advice = Advice(
        f"Move any binding of it to {newer.ref}, then delete it.",
        _delete(it.obj, "the rights that its bindings give"),
    )
    return _remains(
        it, Reason.ABANDONED_ROLE, f"OLM replaced it with {newer.ref}, and no longer updates it", advice
    )


def _has_owner_labels(obj: Obj, evidence: Evidence) -> bool:
    return any(marks.labelled_owners(obj)) and not references.is_collected_by_kubernetes(obj, evidence)


@finder((kinds.SERVICE,), _has_owner_labels, *bundles.READS)
def _service(it: Candidate) -> Entry | None:
    if may_have_living_owner(it):
        return None
    advice = Advice(f"{_purge(it)} deletes it, unless something still uses it.")
    return _remains(it, Reason.SERVICE_LEFT, f"{it.owners[0]} is gone, but not this Service", advice)


def _installations(obj: Obj, evidence: Evidence) -> list[Installation]:
    """The extensions that installed as this account, or as every subject of this binding."""
    ledger = evidence.cluster.ledger
    if not (ledger.entries and isinstance(obj, Binding)):
        return list(ledger.entry(obj).installations)
    accounts = [evidence.get(kinds.SERVICE_ACCOUNT, each) for each in obj.accounts]
    found = [ledger.entry(each).installations if each else () for each in accounts]
    return [one for each in found for one in each] if all(found) and not obj.people else []


@finder(
    (kinds.SERVICE_ACCOUNT, *kinds.BINDINGS), _installations, _INSTALLS, Reads(kinds.REVISIONS), *risk.READS
)
def _installer(it: Candidate) -> Entry | None:
    evidence, found = it.evidence, _installations(it.obj, it.evidence)
    if references.is_collected_by_kubernetes(it.obj, evidence) or may_have_living_owner(it):
        return None
    owners = [Owner(kinds.EXTENSION, "", each.extension) for each in found]
    claims = [claims.claim(Rule.EXTENSION_LABELS, owner, evidence) for owner in owners]
    if any(claim.presence is not Presence.ABSENT for claim in claims):
        return None
    it.claims += claims
    what = (
        "it served as the installer"
        if it.kind == kinds.SERVICE_ACCOUNT
        else "it gives rights to the installer"
    )
    advice = Advice(f"{_purge(it)} deletes it, unless something still uses it.")
    return _remains(it, Reason.INSTALLER_LEFT, f"{what} of {owners[0]}, which is gone", advice)


FINDERS = (_crd, _operator, _revision, _archived_grant, _abandoned_role, _service, _installer)
