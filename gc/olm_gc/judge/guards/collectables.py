"""The one guard for the kinds in `model/collectables/`, made from what each says about its use."""

from olm_gc.judge import users
from olm_gc.judge.reads.candidate import Candidate, Causes, Guard, Holder, Reads, guard, in_namespaces
from olm_gc.judge.reads.evidence import Evidence, grouped, indexed
from olm_gc.model import kinds
from olm_gc.model.cluster import Scope
from olm_gc.model.collectable import EVERY, Collectable, Use
from olm_gc.model.findings import Reason
from olm_gc.model.kinds import AnyKind, Kind
from olm_gc.model.objects import Obj


def _kinds_of(use: Use) -> tuple[AnyKind, ...]:
    if isinstance(use.by, Kind):
        return (use.by,)
    return tuple(kind for kind in kinds.JUDGED if issubclass(kind.shape, use.by))


def _guard_against(use: Use) -> Guard:
    among = _kinds_of(use)

    @indexed
    def by_name(evidence: Evidence) -> dict[str | None, list[Obj]]:
        return grouped(
            (name, user) for user in evidence.partial_list_or_raise(*among) for name in set(use.names(user))
        )

    @guard(Reason.IN_USE, Reads(among, rare=True))
    def used(candidate: Candidate) -> Causes:
        found = by_name(candidate.evidence)
        for user in map(users.shown_as, (*found.get(candidate.obj.name, ()), *found.get(EVERY, ()))):
            yield Holder(user) if user.kind in kinds.WAVE else user, f"{user} {use.verb} it"
        candidate.evidence.require(*among)

    return used


def guards_for(collectable: Collectable) -> tuple[Guard, ...]:
    def account_scopes(candidate: Candidate) -> list[Scope]:
        return in_namespaces(account.namespace for account in collectable.serves(candidate.obj))

    @guard(Reason.IN_USE, Reads((kinds.SERVICE_ACCOUNT,), account_scopes, rare=True))
    def own_fields(candidate: Candidate) -> Causes:
        yield from collectable.keeps(candidate.obj)
        for account in filter(candidate.evidence.exists, collectable.serves(candidate.obj)):
            yield Holder(account), f"it names {account}, which exists"

    return own_fields, *map(_guard_against, collectable.used_by)
