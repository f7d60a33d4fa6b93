"""Guards for what Pods and outside systems run under: accounts, their tokens, and priority classes."""

import re
from collections.abc import Iterator

from olm_gc.judge import marks
from olm_gc.judge.guards.protection import is_marked_to_keep
from olm_gc.judge.reads.candidate import Candidate, Causes, Reads, guard, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.judge.rules.succession import READS as SUCCESSION_READS
from olm_gc.judge.rules.succession import succession
from olm_gc.judge.users import CONSUMERS, users
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.findings import Reason
from olm_gc.model.objects import Binding, Obj, PriorityClass, Ref, account

# Kubernetes cuts a generated name's prefix to this length.
_LONGEST_PREFIX = 58
_OPENSHIFT_MADE = "openshift.io/create-dockercfg-secrets"


def _accounts(it: Candidate) -> list[Ref]:
    return it.obj.accounts if isinstance(it.obj, Binding) else [it.obj.ref]


def account_scopes(it: Candidate) -> list[Scope]:
    return in_namespaces(each.namespace for each in _accounts(it))


@guard(Reason.IN_USE, Reads(CONSUMERS, account_scopes))
def account_used(it: Candidate) -> Causes:
    for user in users(it.evidence).get(it.obj.ref, ()):
        yield user, f"{user} uses it"


@guard(Reason.IN_USE, Reads(CONSUMERS))
def class_used(it: Candidate) -> Causes:
    if isinstance(it.obj, PriorityClass) and it.obj.global_default:
        yield "globalDefault", "it is the default for every Pod that names no other"
    yield from account_used.check(it)


@indexed
def _tokens(evidence: Evidence) -> dict[Ref, list[Obj]]:
    listed = evidence.readable(kinds.TOKEN)
    return grouped(
        (account(each.namespace, each.annotations.get(marks.TOKEN_ACCOUNT) or ""), each) for each in listed
    )


@indexed
def _secrets_used(evidence: Evidence) -> dict[str, list[Ref]]:
    return grouped((used.namespace, used) for used in users(evidence) if used.kind == kinds.SECRET.name)


def _token_prefix(owner: Ref) -> str:
    return f"{owner.name}-token-"[:_LONGEST_PREFIX]


def _is_generated(token: Obj, owner: Ref, evidence: Evidence) -> bool:
    """Whether Kubernetes (before 1.24) or OpenShift made it along with the account."""
    prefix = re.escape(_token_prefix(owner))
    found = evidence.get(kinds.SERVICE_ACCOUNT, owner)
    listed = any(each.name == token.name for each in (found and found.secrets) or ())
    by_openshift = token.annotations.get(marks.TOKEN_MAKER) == _OPENSHIFT_MADE
    return bool(re.fullmatch(f"{prefix}[a-z0-9]{{5}}", token.name)) and (listed or by_openshift)


def _token_uses(owner: Ref, evidence: Evidence) -> Iterator[tuple[Ref, str]]:
    for token in _tokens(evidence).get(owner, ()):
        secret, last_used = Ref(kinds.SECRET.name, *token.ref[1:]), token.labels.get(marks.TOKEN_LAST_USED)
        for user in users(evidence).get(secret, ()):
            yield user, f"{user} uses {secret}, a token of {owner}"
        if is_marked_to_keep(token):
            yield secret, f"{secret}, a token of {owner}, is marked {marks.KEEP}=true"
        elif last_used and last_used >= evidence.request.timing.tokens_idle_since:
            yield secret, f"{secret}, a token of {owner}, was used on {last_used}"
        elif not _is_generated(token, owner, evidence):
            yield secret, f"{secret} is a token that someone made by hand for {owner}"
    # This needs no right to list Secrets, and also covers a token that is yet to be created.
    listed = {token.name for token in _tokens(evidence).get(owner, ())}
    for secret in _secrets_used(evidence).get(owner.namespace, ()):
        if secret.name not in listed and f"{secret.name}-".startswith(_token_prefix(owner)):
            for user in users(evidence)[secret]:
                yield user, f"{user} uses {secret}, which is named like a token of {owner}"


@guard(
    Reason.IN_USE, Reads((kinds.TOKEN, kinds.SERVICE_ACCOUNT, *CONSUMERS), account_scopes), *SUCCESSION_READS
)
def token_used(it: Candidate) -> Causes:
    """Kubernetes deletes an account's token Secrets with it, and no backup can bring a token back."""
    heir = succession(it)
    for each in () if heir and not heir.lost else _accounts(it):
        yield from _token_uses(each, it.evidence)
