"""Prepares a backed-up operator so that OLM reinstalls it at the same version."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress

from olm_gc.backup import notes
from olm_gc.backup.backup_format import INTERCEPTING, Restorable
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration
from olm_gc.judge import marks, writers
from olm_gc.judge.kept_data import account_of
from olm_gc.judge.reads.evidence import grouped
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Ref, account

_REVISION = "olm.operatorframework.io/revision"
# The Secrets in which OLM v1 records a release.
_RELEASE_TYPES = ("operatorframework.io/", "olm.operatorframework.io/")


def _package(install: Restorable) -> object:
    path = ("name",) if install.kind == kinds.SUBSCRIPTION else ("source", "catalog", "packageName")
    return notes.field(install.document, "spec", *path)


def defined_kind(crd: Restorable) -> AnyKind:
    spec = crd.document.get("spec")
    return kinds.kind_of(str(notes.field(spec, "names", "kind")), str(notes.field(spec, "group")))


def leave_to_operators(plan: Sequence[Restoration]) -> None:
    """Decide what OLM and the operators that come back make again, and what must wait for them."""
    _find_installs(plan)
    late_kinds: dict[AnyKind, Restoration] = {}
    late_namespaces: dict[str, Restoration] = {}
    remade_accounts: dict[Ref, Restoration] = {}
    for restoration in plan:
        item = restoration.item
        # No keep label: it belongs to an operator again, and the label would block a later uninstall.
        restoration.keep = kinds.is_leftover_kind(item.kind) and not restoration.installs
        if restoration.installs:
            restoration.left_to = _remaker(restoration)
        if item.kind == kinds.CRD and (restoration.left_to or (restoration.installs and _is_converted(item))):
            late_kinds[defined_kind(item)] = restoration
        elif item.kind == kinds.NAMESPACE and restoration.left_to:
            late_namespaces[item.obj.name] = restoration
        elif item.kind == kinds.SERVICE_ACCOUNT and restoration.left_to:
            remade_accounts[item.obj.ref] = restoration
    for restoration in plan:
        obj, kind = restoration.item.obj, restoration.item.kind
        needed = late_kinds.get(kind) or late_namespaces.get(obj.namespace)
        if restoration.item.document.get("type") == kinds.TOKEN_TYPE and kind == kinds.SECRET:
            # Kubernetes deletes a token Secret whose account does not exist.
            needed = needed or remade_accounts.get(account(obj.namespace, account_of(obj) or ""))
        if needed and not restoration.is_install:
            restoration.installs, restoration.after_operator = needed.installs, True
        elif kind in INTERCEPTING and restoration.installs:
            restoration.after_operator = True


def _find_installs(plan: Sequence[Restoration]) -> None:
    """An object belongs to the installs of its package or, if it has none, to those of its uninstall."""
    asking = [entry for entry in plan if entry.item.kind in (kinds.SUBSCRIPTION, kinds.EXTENSION)]
    by_package = grouped((str(_package(entry.item)), entry) for entry in asking)
    by_csv = {(entry.item.obj.namespace, entry.item.note(notes.INSTALLED)): entry for entry in asking}
    installs = list(asking)
    for csv in (entry for entry in plan if entry.item.kind == kinds.CSV):
        obj, package = csv.item.obj, csv.item.note(notes.PACKAGE) or ""
        beside = (
            entry for entry in by_package.get(package, ()) if entry.item.obj.namespace in (obj.namespace, "")
        )
        if subscription := by_csv.get((obj.namespace, obj.name)) or next(beside, None):
            # OLM does not resolve a Subscription beside a CSV of its package that it did not install.
            csv.left_to, csv.installs = "OLM", [subscription]
        else:
            installs.append(csv)
    keys = (
        (key, install)
        for install in installs
        for key in {_package(install.item), *map(install.item.note, (notes.PACKAGE, notes.UNINSTALL))}
    )
    by_key = grouped((key, install) for key, install in keys if isinstance(key, str))
    for restoration in plan:
        key = restoration.item.note(notes.PACKAGE) or restoration.item.note(notes.UNINSTALL) or ""
        restoration.installs = restoration.installs or list(by_key.get(key, ()))


def _is_converted(crd: Restorable) -> bool:
    """Whether reading and writing its resources takes a webhook."""
    spec = crd.document.get("spec")
    return (
        notes.field(spec, "conversion", "strategy") == "Webhook"
        and len(notes.field(spec, "versions") or ()) > 1
    )


def _is_boxcutters(item: Restorable) -> bool:
    owned = any(reference.names(kind.name) for reference in item.obj.references for kind in kinds.REVISIONS)
    return owned or _REVISION in item.obj.labels or _REVISION in item.obj.annotations


def is_installer(manager: str | None) -> bool:
    """Whether OLM writes a bundle's objects as this field manager: v0, Helm's applier, or Boxcutter."""
    return manager in (writers.CATALOG, "operator-controller") or str(manager).startswith(kinds.OLM_V1)


def is_shipped_data(restoration: Restoration) -> bool:
    """Whether OLM will write a bundle's version of this ConfigMap or Secret, and its data may be another."""
    item = restoration.item
    returning = {install.item.kind for install in restoration.installs}
    if item.kind not in (kinds.SECRET, kinds.CONFIG_MAP) or is_installer(item.note(notes.FIELD_MANAGER)):
        return False
    if _is_release(item) or (item.kind == kinds.CONFIG_MAP and item.note(notes.REMADE_BY)):
        return False
    if kinds.EXTENSION in returning and (_is_boxcutters(item) or marks.EXTENSION_NAME in item.obj.labels):
        return True
    of_csv = any(map(marks.names_csv, item.obj.references))
    return kinds.SUBSCRIPTION in returning and of_csv and not restoration.left_to


def _is_release(item: Restorable) -> bool:
    return item.kind == kinds.SECRET and str(item.document.get("type")).startswith(_RELEASE_TYPES)


def _remaker(restoration: Restoration) -> str:
    item, kind = restoration.item, restoration.item.kind
    returning = {install.item.kind for install in restoration.installs}
    if kind in kinds.INSTALLS:
        return restoration.left_to
    # Boxcutter refuses, for ever, an object that it did not create.
    if kinds.EXTENSION in returning and _is_boxcutters(item):
        return "OLM"
    if kind in (kinds.INSTALL_PLAN, *kinds.REVISIONS) or _is_release(item):
        return "OLM"
    if kind == kinds.CRD:
        # OLM reads a CRD's resources before it installs the operator that converts them.
        if _is_converted(item) and returning != {kinds.CSV}:
            return "OLM" if marks.is_olms_crd(item.obj) else "the operator"
        return ""
    maker = item.note(notes.REMADE_BY) or (
        "OLM" if kind in INTERCEPTING and marks.full_owner(item.obj) else ""
    )
    if kind == kinds.SECRET:
        return "OLM" if maker == "OLM" and item.obj.name.endswith("-cert") else ""
    if not maker or kind == kinds.NAMESPACE or restoration.holds_kept_data:
        return ""
    if maker == "operator":
        return "the operator"
    # Accounts, RBAC and the rest of a bundle come from an InstallPlan, which a CSV alone does not have.
    from_csv = kind in (kinds.DEPLOYMENT, *INTERCEPTING) or kind.group == kinds.OLM_V0
    return "OLM" if from_csv or returning != {kinds.CSV} else ""


async def advise(lookup: Lookup, restoration: Restoration, *, group_comes: bool) -> None:
    item = restoration.item
    if item.kind == kinds.SUBSCRIPTION:
        _advise_subscription(restoration)
        with suppress(ApiError):
            if not group_comes and not await lookup.listed(kinds.OPERATOR_GROUP, item.obj.namespace):
                restoration.warn(
                    f"OLM installs nothing until you create an OperatorGroup in {item.obj.namespace}"
                )
    elif item.kind == kinds.EXTENSION:
        _advise_extension(restoration)
    elif item.kind == kinds.CRD and _is_boxcutters(item):
        restoration.warn(
            "OLM's Boxcutter applier refuses a CRD that it did not create. If you mean to install its "
            "ClusterExtension again, restore that with it"
        )


def _advise_subscription(restoration: Restoration) -> None:
    item, namespace = restoration.item, restoration.item.obj.namespace
    installed = item.note(notes.INSTALLED)
    restoration.note = f"OLM installs {installed or 'the version that its channel offers'}"
    # Its approval is the admin's choice, and stays as it was.
    if notes.field(item.document, "spec", "installPlanApproval") == "Manual":
        restoration.note += " once you approve its InstallPlan"
        restoration.follow_ups[f"Find the InstallPlan of {item.obj.ref}, and set its spec.approved"] = (
            shlex.join(["kubectl", "get", "installplans", "-n", namespace])
        )
    elif installed:
        restoration.note += ", and then any upgrade in its channel, since its approval is Automatic"


def _advise_extension(restoration: Restoration) -> None:
    item = restoration.item
    installed = item.note(notes.INSTALLED)
    wanted = notes.field(item.document, "spec", "source", "catalog", "version")
    if installed and installed != wanted:
        restoration.note = f"it is pinned to version {installed}, so that OLM installs the same one"
        patch = json.dumps({"spec": {"source": {"catalog": {"version": wanted}}}})
        restoration.follow_ups[f"Once {item.obj.ref} is installed, let it upgrade as before"] = shlex.join(
            ["kubectl", "patch", f"clusterextension/{item.obj.name}", "--type=merge", "-p", patch]
        )
