"""`doctor`'s checks of OLM v1's extensions and revisions.

What an installer account needs depends on the bundle, the applier and the release: since v1.11 the account
is ignored. So the controller's own conditions decide, and RBAC is examined only where there are none.
"""

import json
import re
import shlex
from collections.abc import Iterator
from datetime import datetime

from olm_gc.doctor.checks import Check, Severity, error_if, quoted, rules_of, terminating
from olm_gc.judge import marks, rbac
from olm_gc.judge.reads.evidence import Evidence, grouped
from olm_gc.model import kinds
from olm_gc.model.kinds import AnyKind
from olm_gc.model.objects import Obj, Ref, condition
from olm_gc.model.olm import Extension, Revision
from olm_gc.model.text import series

# The kinds among which to look for what an extension has installed.
SHIPPED: tuple[AnyKind, ...] = (
    *(kinds.SERVICE_ACCOUNT, kinds.SERVICE, kinds.CRD),
    *(*kinds.ROLES, *kinds.BINDINGS, *kinds.WEBHOOKS),
)
_INSTALLER = "installer-permissions"
# OLM does not try again after this one.
_INVALID = "InvalidConfiguration"
_FAILING = ("Retrying", "Blocked", "Failed", "ProgressDeadlineExceeded", _INVALID)
# The API server's words for a 403, which operator-controller passes on.
_FORBIDDEN = re.compile(
    r'User "([^"]+)" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?'
)
_LISTS_RIGHTS = re.compile(r"pre-authorization failed|RBAC permissions not currently held|is forbidden")
_NO_ACCOUNT = re.compile(r'service ?accounts? "[^"]+" not found')
_COLLISION = re.compile(
    r"cannot be (imported into the current release|managed by operator-controller)|collision"
)


def _failure(obj: Extension | Revision) -> str:
    """What its conditions say is wrong, or "" if nothing is."""
    installed, progressing = (condition(obj.status, name) for name in ("Installed", "Progressing"))
    # When the controller cannot tell what is installed, only that condition gives the cause.
    unknown = installed is not None and installed.status == "Unknown"
    found = (installed, progressing) if unknown else (progressing, installed)
    return next(
        (state.message or str(state.reason) for state in found if state and state.reason in _FAILING), ""
    )


def _grant(failure: str) -> str:
    """How to grant the rights whose lack the failure reports, or "" if it reports none."""
    refused = grouped(
        ((user, namespace, group, resource), verb)
        for user, said, resource, group, namespace in _FORBIDDEN.findall(failure)
        # An informer needs both, but stops at the first that it is refused.
        for verb in (("list", "watch") if said in ("list", "watch") else (said,))
    )
    steps = [
        f"Grant {user}, through {f'a Role in namespace {namespace}' if namespace else 'a ClusterRole'}: "
        + json.dumps({"apiGroups": [group], "resources": [resource], "verbs": sorted(set(verbs))})
        for (user, namespace, group, resource), verbs in refused.items()
    ]
    if not steps and _LISTS_RIGHTS.search(failure):
        return "Grant its installer account the permissions that the message lists."
    return " ".join(steps)


def _next_step(obj: Obj, failure: str) -> str:
    if _COLLISION.search(failure):
        return (
            "Objects of another install are in its way. To see if they are leftovers: olm-gc sweep --dry-run"
        )
    describe = shlex.join(["kubectl", "describe", obj.kind.lower(), obj.name])
    return f"Correct what the message names. To read all of it: {describe}"


def _extension_of(revision: Revision) -> str | None:
    owners = (reference.name for reference in revision.references if reference.kind == kinds.EXTENSION.name)
    return next(owners, None) or revision.labels.get(marks.EXTENSION_NAME)


def _missing_account(extension: Extension, account: Ref, failure: str) -> Check:
    stuck = _NO_ACCOUNT.search(failure) or not condition(extension.status, "Progressing")
    return Check(
        _INSTALLER,
        error_if(stuck),
        str(extension.ref),
        f"Its installer {account} does not exist. Without it, OLM v1 before v1.11 cannot install, "
        "upgrade or repair the extension.",
        "Create the account and its bindings. From v1.11 on, remove spec.serviceAccount instead.",
    )


def _failing(extension: Extension, failure: str) -> Check:
    installed = condition(extension.status, "Installed")
    running = installed is not None and installed.status == "True"
    progressing, grant = condition(extension.status, "Progressing"), _grant(failure)
    invalid = progressing is not None and progressing.reason == _INVALID
    return Check(
        _INSTALLER if grant else "stuck-extension",
        # An installed extension also retries while its catalog is briefly away.
        error_if(grant or invalid or not running),
        str(extension.ref),
        f"{'Installed, but OLM cannot reconcile it' if running else 'Not installed'}: {quoted(failure)}.",
        grant or _next_step(extension, failure),
    )


def _without_status(extension: Extension, account: Ref, evidence: Evidence) -> Iterator[Check]:
    """Early releases hang, before they write any status, on a kind of the bundle that they may not watch."""
    if any(
        _extension_of(revision) == extension.name for revision in evidence.complete_list(*kinds.REVISIONS)
    ):
        return
    installed = [
        kind
        for kind in SHIPPED
        if any(obj.labels.get(marks.EXTENSION_NAME) == extension.name for obj in evidence.partial_list(kind))
    ]
    rules = rules_of(account, evidence)
    needed = (
        rbac.Right(verb, kind.group, kind.plural)
        for kind in (kinds.DEPLOYMENT, *installed)
        for verb in ("list", "watch")
    )
    if lacking := [right for right in needed if not rbac.grants(rules, right)]:
        yield Check(
            _INSTALLER,
            Severity.ERROR,
            str(extension.ref),
            f"It has no status, and its installer {account} lacks cluster-wide "
            f"{series(rbac.describe(lacking))}. Early OLM v1 then can neither install nor delete it.",
            "Grant those through a ClusterRoleBinding, and check that operator-controller runs.",
        )


def stuck_extensions(evidence: Evidence) -> Iterator[Check]:
    for extension in evidence.complete_list(kinds.EXTENSION):
        failure, account = _failure(extension), next(extension.uses(), None)
        missing = account is not None and not evidence.exists(account)
        if account and missing:
            yield _missing_account(extension, account, failure)
        if failure and not (missing and _NO_ACCOUNT.search(failure)):
            yield _failing(extension, failure)
        elif account and not missing and not (extension.status and extension.status.conditions):
            yield from _without_status(extension, account, evidence)


def _ownerless(revision: Revision, extension: str) -> Check:
    delete = shlex.join(["kubectl", "delete", revision.kind.lower(), revision.name])
    if revision.archived:
        state, fix = "It is archived.", f"Delete it: {delete}"
    else:
        state = "It still keeps the operator's objects in place, and nothing upgrades them."
        fix = (
            "Create that ClusterExtension again. To remove the operator, then run olm-gc uninstall, which "
            "names the data at stake: deleting the revision would take its CRDs and all their resources."
        )
    message = f"Its ClusterExtension {extension} is gone. {state}"
    return Check("stuck-revision", Severity.WARNING, str(revision.ref), message, fix)


def stuck_revisions(evidence: Evidence, now: datetime) -> Iterator[Check]:
    for revision in evidence.complete_list(*kinds.REVISIONS):
        failure, name = _failure(revision), _extension_of(revision)
        extension = evidence.get(kinds.EXTENSION, Ref(kinds.EXTENSION.name, "", name or ""))
        if revision.terminating:
            yield terminating("stuck-revision", revision, now)
        elif name and not extension:
            yield _ownerless(revision, name)
        # An extension repeats the failure of the revision that it is rolling out, but not of an old one.
        if failure and (revision.archived or not (extension and _failure(extension))):
            state = (
                "It cannot finish archiving, so the old version's objects and grants stay"
                if revision.archived
                else "OLM cannot reconcile it"
            )
            fix = _grant(failure) or _next_step(revision, failure)
            yield Check(
                "stuck-revision", Severity.ERROR, str(revision.ref), f"{state}: {quoted(failure)}.", fix
            )
