"""The ConfigMaps in the state namespace."""

from typing import Any

import msgspec

from olm_gc.kube.api import Api, Query
from olm_gc.kube.discovery import Endpoint
from olm_gc.kube.wire import Document
from olm_gc.model.errors import UserError
from olm_gc.model.kinds import CONFIG_MAP
from olm_gc.model.objects import ConfigMap

ROLE_LABEL = "olm-gc/state"
FORMAT = "format"
ENDPOINT = Endpoint.of(CONFIG_MAP)


def refuse_later_format(stored: ConfigMap, known: int) -> None:
    version = (stored.data or {}).get(FORMAT, "")
    if version.isdecimal() and float(version) > known:
        raise UserError(f"ConfigMap {stored.name} was written by a later olm-gc; upgrade this one")


class ConfigMaps:
    def __init__(self, api: Api, namespace: str) -> None:
        self.api = api
        self.namespace = namespace

    async def with_role(self, *roles: str) -> list[ConfigMap]:
        query = Query(self.namespace, labels=f"{ROLE_LABEL} in ({','.join(roles)})")
        return (await self.api.list(ENDPOINT, query)).items

    async def get(self, name: str) -> ConfigMap | None:
        found = await self.api.get(ENDPOINT, self.namespace, name)
        return msgspec.convert(found, ConfigMap) if found else None

    async def put(self, name: str, role: str, version: str = "", **fields: Any) -> ConfigMap:
        """Create it, or replace exactly this version."""
        metadata: Document = {"name": name, "labels": {ROLE_LABEL: role}, "resourceVersion": version}
        metadata["annotations"] = fields.pop("annotations", {})
        body = {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, **fields}
        return msgspec.convert(await self.api.write(ENDPOINT, self.namespace, body), ConfigMap)
