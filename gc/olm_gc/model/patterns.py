"""The patterns of `--exclude` and `--owner`."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from olm_gc.model import kinds
from olm_gc.model.errors import nearest, suggest
from olm_gc.model.objects import Ref

_KINDS = kinds.spellings((*kinds.COLLECTED, *kinds.OWNERS, kinds.SERVICE, kinds.CRD))


class Pattern(NamedTuple):
    kind: str
    namespace: str
    name: str

    def matches(self, ref: Ref) -> bool:
        return (
            self.kind in ("*", ref.kind)
            # An exact name matches even when it holds a glob's characters.
            and (ref.name == self.name or fnmatchcase(ref.name, self.name))
            and fnmatchcase(ref.namespace, self.namespace)
        )


def parse_pattern(text: str) -> Pattern:
    """Read NAME, KIND/NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME, with shell wildcards."""
    *front, name = parts = text.split("/")
    if len(parts) > 3 or not all(parts):
        raise ValueError(f"{text!r} is not a pattern; write [KIND/][NAMESPACE/]NAME, with * for any text")
    if not front:
        return Pattern("*", "*", name)
    first = front[0].lower()
    if first in _KINDS or first == "*":
        kind = _KINDS.get(first)
        # For a cluster-scoped kind a namespace could never match, so nothing would be excluded.
        if kind and not kind.namespaced and front[1:] not in ([], ["*"]):
            raise ValueError(f"a {kind.name} has no namespace; write {kind.name}/{name}")
        return Pattern(kind.name if kind else "*", front[1] if front[1:] else "*", name)
    # A mistyped kind must not pass for a namespace, for the same reason.
    if front[1:] or first != front[0] or nearest(first, _KINDS, cutoff=0.85):
        names = dict.fromkeys(kind.name.lower() for kind in _KINDS.values())
        raise ValueError(f"{front[0]!r} in {text!r} is not a kind; {suggest(first, names)}")
    return Pattern("*", first, name)
