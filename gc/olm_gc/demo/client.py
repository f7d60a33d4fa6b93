"""A small blocking client for setting clusters up. It shares no code with what it helps to test."""

import json
import ssl
import time
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote

Document = dict[str, Any]
# The API server closes a connection that has been idle for 90 seconds.
_LONGEST_IDLE = 60


class RequestError(Exception):
    def __init__(self, code: int, detail: str) -> None:
        super().__init__(f"HTTP {code}: {detail}")
        self.code = code


class Client:
    def __init__(self, port: int, authority: Path, token: str) -> None:
        self._connection = HTTPSConnection(
            "127.0.0.1", port, timeout=60, context=ssl.create_default_context(cafile=authority)
        )
        self._used_at = time.monotonic()
        self._token = token
        self._resources: dict[tuple[str, str], tuple[str, bool]] = {}

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: Any = None) -> Any:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content}
        if time.monotonic() - self._used_at > _LONGEST_IDLE:
            self.close()
        self._used_at = time.monotonic()
        try:
            self._connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = self._connection.getresponse()
            data = response.read()
        except OSError:
            self.close()
            raise
        if response.status >= 300:
            raise RequestError(response.status, f"{method} {path}: {data[:600].decode(errors='replace')}")
        return json.loads(data) if data.startswith(b"{") else data.decode()

    def path(self, obj: Document, *, named: bool = True) -> str:
        version, kind, metadata = obj["apiVersion"], obj["kind"], obj.get("metadata", {})
        root = f"/{'apis' if '/' in version else 'api'}/{version}"
        if (version, kind) not in self._resources:
            for resource in self.request("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource["name"], resource["namespaced"]
        if (version, kind) not in self._resources:
            raise RequestError(404, f"{kind} is not served as {version}")
        plural, namespaced = self._resources[version, kind]
        scope = f"/namespaces/{metadata['namespace']}" if namespaced and "namespace" in metadata else ""
        return f"{root}{scope}/{plural}" + (f"/{quote(metadata['name'], safe='')}" if named else "")

    def create(self, obj: Document) -> Any:
        return self.request("POST", self.path(obj, named=False), obj)

    def get(self, obj: Document) -> Any:
        """The stored object with this one's kind and name, or None."""
        try:
            return self.request("GET", self.path(obj))
        except RequestError as error:
            if error.code == 404:
                return None
            raise

    def patch(self, obj: Document, changes: Document) -> Any:
        return self.request("PATCH", self.path(obj), changes)

    def delete(self, obj: Document) -> Any:
        return self.request("DELETE", self.path(obj), {"propagationPolicy": "Background"})
