"""Which labels and annotations the judge reads, and dropping the rest."""

from collections.abc import Sequence
from itertools import islice
from typing import TypeVar

from olm_gc.judge import marks, writers
from olm_gc.model.backends import Service
from olm_gc.model.collectables import COLLECTABLES
from olm_gc.model.manager_marks import ManagerMark, matches
from olm_gc.model.objects import LAST_APPLIED, Obj, ServiceAccount, Struct
from olm_gc.model.olm import COPIED_FROM, OPERATOR_NAMESPACE
from olm_gc.model.policy import Policy

_Reference = TypeVar("_Reference", bound=Struct)

# Stands in for the labels or annotations that `trim` dropped.
TRIMMED = "olm-gc/trimmed"
_MOST_ENTRIES = 32
_MOST_FOR_A_PATTERN = 4
# The API server does not limit the text in a reference. No real one comes near this.
_LONGEST_REFERENCE = 1024
_OWN_KEYS = (
    *(marks.MANAGED, marks.OWNER, marks.OWNER_KIND, marks.OWNER_NAMESPACE),
    *(marks.EXTENSION_KIND, marks.EXTENSION_NAME, marks.EXTENSION_PACKAGE),
    *(marks.SDK_RESOURCE, marks.SDK_TYPE, marks.TOKEN_ACCOUNT, marks.TOKEN_LAST_USED, marks.TOKEN_MAKER),
    *(marks.KEEP, marks.LEFT_BY, marks.PULL_SECRET, marks.ARGO_LABEL, COPIED_FROM, OPERATOR_NAMESPACE),
    *writers.CLOUD_IDENTITIES,
    *(key for collectable in COLLECTABLES for key in collectable.annotations),
    *(f"{prefix}*" for prefix in (*marks.MAKERS, marks.ALONGSIDE)),
)


def mark_keys(policy: Policy) -> list[str]:
    """Every label and annotation that a rule or guard reads. One that ends in `*` is a prefix."""
    configured = (key for rule in policy.marks for key in (rule.name_key, rule.namespace_key))
    protecting = (mark.key for mark in policy.manager_marks)
    return [key for key in (*_OWN_KEYS, *configured, *protecting) if key]


def is_mark(key: str, policy: Policy) -> bool:
    """Whether a label or annotation with this key marks ownership or protection."""
    return any(matches(pattern, key) for pattern in mark_keys(policy))


def _shortened(references: tuple[_Reference, ...]) -> tuple[_Reference, ...]:
    kept = references[:_MOST_ENTRIES]
    for reference in kept:
        for name in reference.__struct_fields__:
            if isinstance(text := getattr(reference, name), str):
                setattr(reference, name, text[:_LONGEST_REFERENCE])
    return kept


def trim(obj: Obj, policy: Policy, protect: Sequence[ManagerMark] = ()) -> None:
    """Bound the memory that an object takes, since any tenant can write 35,000 annotations on one.

    What is dropped can only make the judge keep more. `protect` is what the worker's settings add.
    """
    if not obj.metadata.namespace:
        return

    def only_marks(entries: dict[str, str | None] | None) -> dict[str, str | None] | None:
        if entries is None or len(entries) <= _MOST_ENTRIES:
            return entries
        kept: dict[str, str | None] = {TRIMMED: ""}
        manager_marks = (*(mark for mark in policy.manager_marks if mark.value), *protect)
        valued = ((mark.key, mark.value.lower()) for mark in manager_marks if mark.key)
        for pattern, value in (*((key, "") for key in (*mark_keys(policy), LAST_APPLIED)), *valued):
            prefix = pattern.removesuffix("*")
            named = (
                entries.keys() & {pattern}
                if prefix == pattern
                else (k for k in entries if k.startswith(prefix))
            )
            found = (key for key in named if value in ("", (entries[key] or "").strip().lower()))
            kept |= {key: entries[key] for key in islice(found, _MOST_FOR_A_PATTERN)}
        return kept

    meta = obj.metadata
    meta.labels, meta.annotations = only_marks(meta.labels), only_marks(meta.annotations)
    meta.owner_references = meta.owner_references and _shortened(meta.owner_references)
    meta.finalizers = meta.finalizers and meta.finalizers[:_MOST_ENTRIES]
    if isinstance(obj, ServiceAccount):
        obj.secrets = obj.secrets and _shortened(obj.secrets)
        obj.image_pull_secrets = obj.image_pull_secrets and _shortened(obj.image_pull_secrets)
    elif isinstance(obj, Service) and obj.spec and obj.spec.selector:
        obj.spec.selector = dict(islice(obj.spec.selector.items(), _MOST_ENTRIES))
