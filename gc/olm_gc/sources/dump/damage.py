"""Which kinds a file may hold, judged from its text because it does not parse."""

import re

_KIND = re.compile(
    rb"""(?:^([ \t-]*+)["']?|[{,][ \t]*+["']?)kind["']?[ \t]*:[ \t]*["']?(\w++)(?!\Z)""", re.MULTILINE
)
_METADATA = re.compile(rb"""^([ \t-]*+)["']?metadata["']?[ \t]*:""", re.MULTILINE)
_OBJECT_FIELD = re.compile(rb'\b(apiVersion|resourceVersion|creationTimestamp)\b|"kind"')
_JSON_LIST = re.compile(rb'\A\s*\[|"items"\s*:')


def kinds_in(data: bytes, path: str) -> set[str] | None:
    """The names of the kinds that it holds, or None if it may hold any."""
    # A key's column is -1 where it does not start its line, as in JSON that is all on one.
    mentions = {(-1 if m[1] is None else len(m[1]), m[2].decode()) for m in _KIND.finditer(data)}
    if not (mentions or _OBJECT_FIELD.search(data)):
        return set()
    # An object's kind is beside its metadata. Deeper ones are in ownerReferences, subjects and the like.
    columns = {len(match[1]) for match in _METADATA.finditer(data)}
    columns |= {-1, min((column for column, _ in mentions), default=-1)}
    names = {name for column, name in mentions if column in columns}
    held = {name.removesuffix("List") for name in names} - {""}
    # What is missing from a List may be of any kind, unless its type or its file's name tells.
    of_one_kind = len(held) == 1 and any(
        f"{name}List" in names or name.lower() in path.lower() for name in held
    )
    return held if held and (of_one_kind or not is_cut_list(data)) else None


def is_cut_list(data: bytes) -> bool:
    if data.lstrip()[:1] in (b"{", b"["):
        return _JSON_LIST.search(data) is not None and data.count(b"[") > data.count(b"]")
    # kubectl prints a List's kind after its items.
    return b"\nitems:" in b"\n" + data and b"\nkind:" not in data.rpartition(b"items:\n-")[2]
