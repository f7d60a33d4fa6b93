"""Guards for accounts, which Pods and outside systems run under, and for their tokens and pull Secrets."""

from collections.abc import Iterator

import msgspec

from olm_gc.judge import marks, users
from olm_gc.judge.managers import Who, manager_of
from olm_gc.judge.marks import is_marked_to_keep
from olm_gc.judge.reads.candidate import Candidate, Causes, Holder, Reads, guard, in_namespaces, own_scope
from olm_gc.judge.reads.evidence import Evidence, RefusedError, grouped, indexed
from olm_gc.judge.rules import succession
from olm_gc.model import kinds, openshift
from olm_gc.model.cluster import Problem, Scope
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Binding, Obj, Ref, account
from olm_gc.model.stock import is_stock

_OPENSHIFT_MADE = "openshift.io/create-dockercfg-secrets"


def accounts_or_itself(candidate: Candidate) -> list[Ref]:
    """A binding's ServiceAccounts, or the object itself. An account in use needs its bindings."""
    return candidate.obj.accounts if isinstance(candidate.obj, Binding) else [candidate.obj.ref]


def account_scopes(candidate: Candidate) -> list[Scope]:
    return in_namespaces(ref.namespace for ref in accounts_or_itself(candidate))


@guard(Reason.IN_USE, Reads(users.CONSUMERS, account_scopes))
def account_used(candidate: Candidate) -> Causes:
    for user in users.users_of(candidate.obj.ref, candidate.evidence):
        yield user, f"{user} uses it"


@indexed
def _tokens(evidence: Evidence) -> dict[Ref, list[Obj]]:
    return grouped(
        (account(token.namespace, token.annotations.get(marks.TOKEN_ACCOUNT) or ""), token)
        for token in evidence.partial_list_or_raise(kinds.TOKEN)
    )


def _is_generated(token: Obj, owner: Ref, evidence: Evidence) -> bool:
    """Whether Kubernetes (before 1.24) or OpenShift made it along with the account."""
    found = evidence.get(kinds.SERVICE_ACCOUNT, owner)
    listed = any(secret.name == token.name for secret in (found and found.secrets) or ())
    by_openshift = token.annotations.get(marks.TOKEN_MAKER) == _OPENSHIFT_MADE
    return openshift.is_generated_for(owner.name, token.name) and (listed or by_openshift)


@indexed
def _pulling_accounts(evidence: Evidence) -> dict[str, list[tuple[str, Ref]]]:
    """By namespace, each pull Secret that an account lists besides its own, and that account."""
    return grouped(
        (found.namespace, (secret.name, found.ref))
        for found in evidence.partial_list_or_raise(kinds.SERVICE_ACCOUNT)
        # `oc secrets link` adds to `secrets` by default.
        for secret in (*(found.image_pull_secrets or ()), *(found.secrets or ()))
        if secret.name and not openshift.is_generated_for(found.name, secret.name)
    )


@indexed
def _kept_pull_secrets(evidence: Evidence) -> dict[str, list[str]]:
    kept = filter(is_marked_to_keep, evidence.partial_list_or_raise(kinds.PULL_SECRET))
    return grouped((secret.namespace, secret.name) for secret in kept)


def _pull_secret_scopes(candidate: Candidate) -> list[Scope]:
    """Only OpenShift generates them, so other clusters are spared the lists."""
    accounts = (candidate.evidence.get(kinds.SERVICE_ACCOUNT, ref) for ref in accounts_or_itself(candidate))
    return in_namespaces(
        found.namespace
        for found in filter(None, accounts)
        if found.image_pull_secrets or marks.PULL_SECRET in found.annotations
    )


def _pull_secret_uses(owner: Ref, evidence: Evidence) -> Iterator[tuple[Ref, str]]:
    pull_secrets = openshift.pull_secret_prefixes(owner.name)
    for name in _kept_pull_secrets(evidence).get(owner.namespace, ()):
        if name.startswith(pull_secrets):
            secret = Ref(kinds.SECRET.name, owner.namespace, name)
            yield secret, f"{secret}, the pull Secret of {owner}, is marked {marks.KEEP}"
    for name, other in _pulling_accounts(evidence).get(owner.namespace, ()):
        if name.startswith(pull_secrets):
            yield other, f"{other} is linked to Secret {name}, the pull Secret of {owner}"


def pull_secret_to_delete(owner: Obj, evidence: Evidence) -> Obj | None:
    """The account's generated pull Secret, if only the account owns it and nobody protects it."""
    name = owner.annotations.get(marks.PULL_SECRET)
    if not name or kinds.of(owner) != kinds.SERVICE_ACCOUNT:
        return None
    for listed in evidence.partial_by_name(kinds.PULL_SECRET, name):
        secret = msgspec.structs.replace(listed, api_version="v1", kind=kinds.SECRET.name)
        if secret.namespace == owner.namespace and {ref.uid for ref in secret.references} == {owner.uid}:
            return None if manager_of(secret, evidence, Who.ADMIN, Who.TOOL) else secret
    return None


def _secret_uses(owner: Ref, evidence: Evidence) -> Iterator[tuple[Ref, str]]:
    tokens = {token.name: token for token in _tokens(evidence).get(owner, ())}
    for token in tokens.values():
        secret, last_used = Ref(kinds.SECRET.name, *token.ref[1:]), token.labels.get(marks.TOKEN_LAST_USED)
        if is_marked_to_keep(token):
            yield secret, f"{secret}, a token of {owner}, is marked {marks.KEEP}"
        elif last_used and last_used >= evidence.request.timing.tokens_idle_since:
            yield secret, f"{secret}, a token of {owner}, was used on {last_used}"
        elif not _is_generated(token, owner, evidence):
            yield secret, f"{secret} is a token that someone made by hand for {owner}"
    pull_secrets = openshift.pull_secret_prefixes(owner.name)
    yield from _pull_secret_uses(owner, evidence)
    # Going by names needs no right to list Secrets, and also covers a token that is yet to be created.
    for secret, user in users.secret_users(owner.namespace, evidence):
        if secret.name in tokens:
            yield user, f"{user} uses {secret}, a token of {owner}"
        elif f"{secret.name}-".startswith(openshift.token_prefixes(owner.name)):
            yield user, f"{user} uses {secret}, which is named like a token of {owner}"
        elif secret.name.startswith(pull_secrets):
            yield user, f"{user} uses {secret}, the pull Secret of {owner}"


_TOKENS = Reads((kinds.TOKEN, kinds.SERVICE_ACCOUNT, *users.CONSUMERS), account_scopes)


def _made_by_operator(workload: Obj, evidence: Evidence) -> bool:
    """Whether OLM made it, or it belongs to a resource of an API that OLM installed."""
    if marks.OWNER in workload.labels or marks.EXTENSION_NAME in workload.labels:
        return True
    return any(
        owner.group == kinds.OLM_V0 or any(map(marks.is_olms_crd, evidence.crds_in(owner.group)))
        for owner in workload.references
        if "." in owner.group
    )


@indexed
def _admins_secrets(evidence: Evidence) -> dict[str, list[tuple[Ref, Ref]]]:
    """By namespace, each (Secret, workload that uses it) of the workloads that no operator made."""
    workloads = {workload.ref: workload for workload in evidence.partial_list_or_raise(*kinds.WORKLOADS)}

    def with_controllers(workload: Obj) -> Iterator[Obj]:
        # The longest chains are those of a Pod: ReplicaSet and Deployment, or Job and CronJob.
        for _ in range(3):
            yield workload
            workload = workloads.get(users.shown_as(workload), workload)

    return grouped(
        (workload.namespace, (used, users.shown_as(workload)))
        for workload in workloads.values()
        for used in workload.uses()
        if used.kind == kinds.SECRET.name
        and not any(_made_by_operator(obj, evidence) for obj in with_controllers(workload))
    )


def _require_tokens_if_mounted(owner: Ref, evidence: Evidence) -> None:
    """A token can have any name. If tokens may not be listed, any Secret that an admin mounts may be one."""
    refused = evidence.cluster.listing(kinds.TOKEN).refuses(Scope(owner.namespace))
    if not (refused and evidence.exists(owner)):
        return
    for secret, user in sorted(_admins_secrets(evidence).get(owner.namespace, ())):
        if not _is_generated_for_an_account(secret, evidence):
            message = (
                f"{user} uses {secret}, which could be a token of {owner}, "
                f"and there is no permission to list secrets in {owner.namespace}"
            )
            raise RefusedError(Problem(kinds.TOKEN.plural, message))


def _is_generated_for_an_account(secret: Ref, evidence: Evidence) -> bool:
    """The name of such a Secret says whose it is."""
    return any(
        other.namespace == secret.namespace and openshift.is_generated_for(other.name, secret.name)
        for other in evidence.partial_list(kinds.SERVICE_ACCOUNT)
    )


@guard(
    Reason.IN_USE,
    _TOKENS,
    Reads((kinds.PULL_SECRET,), _pull_secret_scopes),
    Reads((kinds.CRD,), recheck=False),
    *succession.READS,
)
def secrets_used(candidate: Candidate) -> Causes:
    """An account's tokens and pull Secret are deleted with it, and are useless without its bindings."""
    heir = succession.succession(candidate)
    if heir and not heir.lost:
        return
    for owner in accounts_or_itself(candidate):
        yield from _secret_uses(owner, candidate.evidence)
    for owner in accounts_or_itself(candidate):
        _require_tokens_if_mounted(owner, candidate.evidence)


@guard(Reason.IN_USE, Reads((kinds.TOKEN,), own_scope))
def tokens_seen(candidate: Candidate) -> Causes:
    """No backup can bring a token back. A binding can be restored, so only the account waits for this."""
    candidate.evidence.require(kinds.TOKEN, scope=Scope(candidate.obj.namespace))
    yield from ()


@guard(Reason.NOT_SEEN, Reads(kinds.BINDINGS, recheck=False))
def group_rights_remain(candidate: Candidate) -> Causes:
    """The worker's long grace period exposes a token in use only if the token loses its permissions."""
    namespace, evidence = candidate.obj.namespace, candidate.evidence
    if evidence.request.by_worker and evidence.cluster.listing(kinds.TOKEN).refuses(Scope(namespace)):
        group = Ref("Group", "", f"system:serviceaccounts:{namespace}")
        for binding in (binding for binding in evidence.bindings.get(group, ()) if not is_stock(binding)):
            yield (
                Holder(binding.ref),
                f"there is no permission to list secrets, and {binding.ref} grants to it",
            )


@guard(Reason.NOT_SEEN)
def pull_secret_stranded(candidate: Candidate) -> Causes:
    """The worker may not delete that Secret by name, nor see what else a cascade would take."""
    name = candidate.obj.annotations.get(marks.PULL_SECRET)
    if name and candidate.evidence.request.by_worker:
        secret = Ref(kinds.SECRET.name, candidate.obj.namespace, name)
        yield secret, f"the worker would leave behind its pull {secret}; olm-gc sweep deletes both"


@indexed
def _sccs_naming(evidence: Evidence) -> dict[Ref, list[Ref]]:
    return grouped((named, scc.ref) for scc in evidence.complete_list(kinds.SCC) for named in scc.accounts())


@guard(Reason.IN_USE, Reads((kinds.SCC,)))
def named_by_scc(candidate: Candidate) -> Causes:
    """The SCC would go on granting to whoever next creates an account of this name."""
    for scc in _sccs_naming(candidate.evidence).get(candidate.obj.ref, ()):
        yield Holder(scc), f"{scc} names it"
