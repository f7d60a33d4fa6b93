"""Patterns that name objects, as in `--exclude`, `--owner` and `history`."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from olm_gc.model import kinds
from olm_gc.model.errors import InputError, nearest
from olm_gc.model.findings import Owner
from olm_gc.model.kind_names import BUILT_IN, usual_plural
from olm_gc.model.objects import Obj, Ref

_KINDS = kinds.spellings((*(kind for wave in kinds.WAVES for kind in wave), *kinds.OWNERS, kinds.NAMESPACE))
_SPELLINGS = [*_KINDS.items(), *(pair for kind in BUILT_IN for pair in kinds.spellings([kind]).items())]
# A word close to one of these is taken for a typo. Many namespaces are named like "operators".
_TYPO_PRONE = [word for word, kind in _KINDS.items() if kind != kinds.OPERATOR]


class _Reading(NamedTuple):
    kind: str
    namespace: str
    name: str


class Pattern(NamedTuple):
    text: str
    # `services/*` may mean a kind or a namespace. Guessing wrong would protect nothing, so both count.
    readings: tuple[_Reading, ...]

    def matches(self, ref: Ref, *, any_namespace: bool = False) -> bool:
        return any(
            kind in ("*", ref.kind)
            # An exact name matches even when it holds a glob's characters.
            and (ref.name == name or fnmatchcase(ref.name, name))
            and (fnmatchcase(ref.namespace, namespace) or (any_namespace and name != "*"))
            for kind, namespace, name in self.readings
        )

    def matches_owner(self, owner: Owner) -> bool:
        """An owner that is known by name alone may have been in the pattern's namespace."""
        return self.matches(owner.ref, any_namespace=owner.kind.namespaced and not owner.namespace)


def parse_pattern(text: str, other_kinds: Iterable[kinds.AnyKind] = ()) -> Pattern:
    """Read NAME, KIND/NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME, with shell wildcards."""
    *front, name = parts = text.split("/")
    if len(parts) > 3 or not all(parts):
        raise ValueError(f"{text!r} is not a pattern; write [KIND/][NAMESPACE/]NAME, with * for any text")
    first, namespace = [*front, "*", "*"][:2]
    readings = [_Reading("*", first, name)] if len(front) < 2 and first == first.lower() else []
    known = [*_SPELLINGS, *(pair for kind in other_kinds for pair in kinds.spellings([kind]).items())]
    # Kinds of two API groups can share a spelling.
    named = [kind for word, kind in known if word == first.lower()]
    if named and namespace != "*" and not any(kind.namespaced for kind in named):
        raise ValueError(f"a {named[0].name} has no namespace; write {named[0].name}/{name}")
    if kinds.NAMESPACE in named:
        readings.append(_Reading("*", name, "*"))
    if named or first == "*":
        names = dict.fromkeys(kind.name for kind in named) or ["*"]
        readings += (_Reading(kind, namespace, name) for kind in names)
    # A mistyped kind must not be mistaken for a namespace.
    elif len(front) > 1 or first != first.lower() or nearest(first, _TYPO_PRONE, cutoff=0.85):
        near = nearest(first.lower(), dict.fromkeys(kind.name.lower() for _, kind in known))
        fix = f"did you mean {near!r}?" if near else "write it as kubectl does, as in sa/ops/builder"
        raise ValueError(f"{first!r} in {text!r} is not a kind that olm-gc knows; {fix}")
    return Pattern(text, tuple(readings))


def parse_pattern_among(text: str, objects: Iterable[Obj]) -> Pattern:
    """For choosing among these objects, which may be of any kind."""
    scopes = {kinds.of(obj): bool(obj.namespace) for obj in objects}
    others = [
        replace(kind, namespaced=namespaced, plural=plural)
        for kind, namespaced in scopes.items()
        for plural in {kind.plural, f"{kind.name.lower()}s", usual_plural(kind.name)}
    ]
    try:
        return parse_pattern(text, others)
    except ValueError as error:
        raise InputError(str(error)) from None
