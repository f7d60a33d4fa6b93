"""Copies of Secrets, kept as Secrets in the state namespace, so that their data never reaches a file.

A copy has the original's keys, and one more, named like the copy, for its manifest: the type, labels and
annotations. Annotations can repeat the data, and other controllers act on them, so they are stored as data.
Where the data leaves no room, the manifest is in a second Secret.

No copy is ever replaced. If the data changes during an uninstall, a further copy gets the next number.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from olm_gc.backup.backup_format import creatable
from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.errors import ApiError
from olm_gc.kube.wire import Document
from olm_gc.model import kept_data, kinds
from olm_gc.model.errors import UserError
from olm_gc.model.objects import Obj

SECRETS = Endpoint.of(kinds.SECRET)
_MOST_BYTES = 2**20
_MANIFEST_SUFFIX = "-manifest"


class SavedSecret(NamedTuple):
    # The original, with its data.
    document: Document
    # The Secrets that hold it.
    parts: list[Obj]


def copy_name(secret: Obj, uninstall: str, number: int = 1) -> str:
    """The same in every run of one uninstall. A digest of the data would let a reader of names guess that."""
    digest = hashlib.sha256(f"{uninstall}/{secret.ref.path}".encode()).hexdigest()
    return f"olm-gc-saved-{digest[:32]}" + (f"-{number}" if number > 1 else "")


async def save(api: Api, namespace: str, secret: Obj, package: str, uninstall: str) -> None:
    """Make sure that a copy has the data that it has now."""
    if not (live := await api.get(SECRETS, secret.namespace, secret.name)):
        return
    marks = {
        kept_data.PACKAGE: package,
        kept_data.UNINSTALL: uninstall,
        kept_data.SAVED_FROM: secret.ref.path,
    }
    data, number = live.pop("data", None) or {}, 1
    while True:
        name = copy_name(secret, uninstall, number)
        try:
            copy = await api.get(SECRETS, namespace, name)
            if not copy and await _create(api, namespace, name, live, data, marks):
                return
            # Another run may have just taken the name.
            copy = copy or await api.get(SECRETS, namespace, name)
        except ApiError as error:
            raise _not_saved(secret, namespace, error) from None
        if not copy:
            raise _not_saved(secret, namespace, ApiError("create", "secrets", "", 409))
        held = {key: value for key, value in (copy.get("data") or {}).items() if key != name}
        if held == data and not copy["metadata"].get("deletionTimestamp"):
            return
        number += 1


async def _create(
    api: Api, namespace: str, name: str, original: Document, data: Document, marks: dict[str, str]
) -> bool:
    """Returns False if the name is taken."""
    size = sum(len(b64decode(value)) for value in data.values())
    manifest = msgspec.json.encode(creatable(original))

    async def create(part: str, values: Document, part_size: int) -> bool:
        metadata = {
            "name": part,
            "labels": {kept_data.SAVED_LABEL: "true"},
            "annotations": marks | {kept_data.SIZE: str(part_size)},
        }
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kept_data.SAVED_TYPE}
        try:
            await api.create(SECRETS, namespace, body | {"immutable": True, "data": values})
        except ApiError as error:
            if error.code != 409:
                raise
            return False
        return True

    entry = {name: b64encode(manifest).decode()}
    if size + len(manifest) <= _MOST_BYTES:
        return await create(name, data | entry, size)
    await create(name + _MANIFEST_SUFFIX, entry, len(manifest))
    return await create(name, data, size)


def _not_saved(secret: Obj, namespace: str, error: ApiError) -> UserError:
    """A webhook's refusal can quote the data, so only its status is given."""
    cause = f"HTTP {error.code}" if error.code else error.cause
    return UserError(
        f"cannot save {secret.ref} in namespace {namespace} ({cause}); check your rights, and the quota and "
        "admission policies there, or pass --data delete"
    )


async def all_names(api: Api, namespace: str) -> list[str]:
    listing = await api.list(Endpoint.of(kept_data.SAVED_SECRET), Query(namespace))
    return [copy.name for copy in listing.items]


def copies_among(names: Iterable[str], secret: Obj, uninstall: str) -> list[str]:
    """The earliest first. Any of them may have been restored or purged."""
    first = copy_name(secret, uninstall)
    own = (name for name in names if name.startswith(first) and not name.endswith(_MANIFEST_SUFFIX))
    return sorted(own, key=lambda name: (len(name), name))


async def load(api: Api, namespace: str, secret: Obj, name: str) -> SavedSecret | None:
    if not (copy := await api.get(SECRETS, namespace, name)):
        return None
    data, parts = dict(copy.get("data") or {}), [copy]
    manifest = data.pop(name, None)
    if not manifest and (second := await api.get(SECRETS, namespace, name + _MANIFEST_SUFFIX)):
        manifest = (second.get("data") or {}).get(name)
        parts.append(second)
    try:
        document = msgspec.json.decode(b64decode(manifest or ""), type=Document)
        whole = msgspec.convert(document, Obj).ref.path == secret.ref.path
    except (msgspec.MsgspecError, ValueError):
        whole = False
    if not whole:
        raise UserError(f"its saved copy, Secret {namespace}/{name}, is damaged; copy its keys back by hand")
    return SavedSecret(document | {"data": data}, [msgspec.convert(part, Obj) for part in parts])
