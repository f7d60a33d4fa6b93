"""What it takes for OLM to install again, at the same version, an operator that a backup holds."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress

from olm_gc.backup import notes
from olm_gc.backup.backup_format import Restorable
from olm_gc.backup.lookup import Lookup
from olm_gc.backup.restoration import Restoration, Step
from olm_gc.kube.errors import ApiError
from olm_gc.model import kinds


def _package(install: Restorable) -> object:
    path = ("name",) if install.kind == kinds.SUBSCRIPTION else ("source", "catalog", "packageName")
    return notes.field(install.document, "spec", *path)


def leave_to_olm(plan: Sequence[Restoration]) -> None:
    installs = [entry.item for entry in plan if entry.item.kind in (kinds.SUBSCRIPTION, kinds.EXTENSION)]
    packages = list(filter(None, map(_package, installs)))
    subscribed = {(install.obj.namespace, install.note(notes.INSTALLED)) for install in installs}
    for restoration in plan:
        item = restoration.item
        returns = item.note(notes.PACKAGE) in packages
        # The label would keep a later uninstall from removing what is simply part of an operator again.
        restoration.keep = item.kind in kinds.COLLECTED or (kinds.is_leftover_kind(item.kind) and not returns)
        # OLM does not resolve a Subscription beside a CSV of its package that it did not install.
        if item.kind == kinds.CSV and (returns or (item.obj.namespace, item.obj.name) in subscribed):
            restoration.step, restoration.note = Step.SKIPPED, "OLM creates it from its Subscription"


async def advise(lookup: Lookup, restoration: Restoration) -> None:
    item = restoration.item
    if item.kind == kinds.SUBSCRIPTION:
        await _advise_subscription(lookup, restoration)
    elif item.kind == kinds.EXTENSION:
        _advise_extension(restoration)
    elif item.kind == kinds.CRD and any(
        reference.names(kind.name) for reference in item.obj.references for kind in kinds.REVISIONS
    ):
        restoration.warn(
            "OLM's Boxcutter applier may refuse a CRD that it did not create. To avoid that, first restore "
            "with --only 'clusterextension/*', and run this again once the extension is installed"
        )


async def _advise_subscription(lookup: Lookup, restoration: Restoration) -> None:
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
    with suppress(ApiError):
        if not await lookup.listed(kinds.OPERATOR_GROUP, namespace):
            restoration.warn(f"OLM installs nothing until you create an OperatorGroup in {namespace}")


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
