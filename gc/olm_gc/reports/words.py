"""The words in which every command, metric and page counts. Each has one meaning.

leftover     an object that a report lists and that still exists, whatever its verdict;
             what an installed operator made itself is none
finding      a leftover whose verdict is orphan, held, suspect or unknown
orphan       a leftover with that verdict, and no other
deleted      olm-gc's own DELETE removed it; what somebody else removed first is skipped
went along   Kubernetes removed it with a deleted object, as it does a CRD's roles; never counted as deleted
failed       the DELETE was refused, or a finalizer keeps the object
skipped      it was to be deleted, and olm-gc did not, because it had changed or was already gone
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from olm_gc.model import kinds
from olm_gc.model.findings import Verdict
from olm_gc.model.objects import Ref
from olm_gc.model.text import counted, series

_NOUNS = {kinds.CRD.name: "CRD", kinds.OPERATOR.name: "Operator object"}


def of_kind(number: int, kind: str) -> str:
    """As in `2 CRDs`."""
    noun = _NOUNS.get(kind, kind)
    if number != 1 and noun.endswith("s"):
        return f"{number} {noun}{'es' if noun.endswith('ss') else ''}"
    if number != 1 and noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{number} {noun[:-1]}ies"
    return counted(number, noun)


def of_state(number: int, state: str) -> str:
    """As in `2 orphans` or `2 held`."""
    if state == Verdict.ORPHAN:
        return counted(number, state)
    return f"{number} {'remaining' if state == Verdict.REMAINS else state}"


def leftovers(by_verdict: Mapping[str, int]) -> str:
    """As in `5: 1 orphan, 4 remaining`."""
    parts = [of_state(by_verdict[verdict], verdict) for verdict in Verdict if by_verdict.get(verdict)]
    return f"{sum(by_verdict.values())}: {', '.join(parts)}" if parts else "none"


def deleted(number: int, went_along: int) -> str:
    """As in `165 deleted, 212 went along`."""
    return f"{number} deleted" + (f", {went_along} went along" if went_along else "")


def age(created: datetime | None, now: datetime) -> str:
    """As kubectl gives it, such as `3d`."""
    if created is None:
        return "unknown"
    seconds = max(0, int((now - created).total_seconds()))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def kinds_of(refs: Iterable[Ref], most: int | None = None) -> str:
    """As in `2 StatefulSets and 1 Secret`. Only the `most` commonest kinds are named."""
    counts = Counter(ref.kind for ref in refs).most_common()
    named = [of_kind(number, kind) for kind, number in counts[:most]]
    others = sum(number for _, number in counts[len(named) :])
    return series([*named, *([counted(others, "other")] if others else [])])


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
