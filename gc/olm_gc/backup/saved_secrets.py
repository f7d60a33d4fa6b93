"""Copies of Secrets, kept as Secrets in the state namespace, so that their data never reaches a file.

A copy has the original's keys, and one more, named like the copy, for its manifest: the type, labels and
annotations. Annotations can repeat the data, and other controllers act on them, so they are stored as data.
Where the data leaves no room, the manifest is in a second Secret.
"""

import hashlib
from base64 import b64decode, b64encode
from typing import NamedTuple

import msgspec

from olm_gc.backup.backup_format import creatable
from olm_gc.kube.api import Api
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


def copy_name(secret: Obj, uninstall: str) -> str:
    """The same in every run of one uninstall, so that its first copy wins."""
    digest = hashlib.sha256(f"{uninstall}/{secret.ref.path}".encode()).hexdigest()
    return f"olm-gc-saved-{digest[:32]}"


async def save(api: Api, namespace: str, secret: Obj, package: str, uninstall: str) -> None:
    if not (live := await api.get(SECRETS, secret.namespace, secret.name)):
        return
    name, data = copy_name(secret, uninstall), live.pop("data", None) or {}
    size, manifest = (
        sum(len(b64decode(value)) for value in data.values()),
        msgspec.json.encode(creatable(live)),
    )
    marks = {
        kept_data.PACKAGE: package,
        kept_data.UNINSTALL: uninstall,
        kept_data.SAVED_FROM: secret.ref.path,
    }

    async def create(part: str, values: Document, part_size: int) -> None:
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
                raise _not_saved(secret, namespace, error) from None

    entry = {name: b64encode(manifest).decode()}
    if size + len(manifest) <= _MOST_BYTES:
        await create(name, data | entry, size)
    else:
        await create(name + _MANIFEST_SUFFIX, entry, len(manifest))
        await create(name, data, size)


def _not_saved(secret: Obj, namespace: str, error: ApiError) -> UserError:
    """A webhook's refusal can quote the data, so only its status is given."""
    cause = f"HTTP {error.code}" if error.code else error.cause
    return UserError(
        f"cannot save {secret.ref} in namespace {namespace} ({cause}); check your rights, and the quota and "
        "admission policies there, or pass --data delete"
    )


async def load(api: Api, namespace: str, secret: Obj, uninstall: str) -> SavedSecret | None:
    name = copy_name(secret, uninstall)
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
