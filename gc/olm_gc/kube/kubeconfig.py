"""Choosing a context exactly as kubectl would, which the client library does not."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from olm_gc.files.documents import read_mapping
from olm_gc.model.errors import InputError, suggest

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
IN_CLUSTER = "in-cluster"


class _Entry(msgspec.Struct):
    name: str
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None
    context: dict[str, Any] | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


@dataclass(frozen=True)
class Context:
    name: str
    cluster: dict[str, Any] = field(repr=False)
    user: dict[str, Any] = field(repr=False)


class Kubeconfig:
    """Several files merged: the first to set anything wins, `current-context` too."""

    def __init__(self, explicit: str | None) -> None:
        listed = explicit or os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [Path(path).expanduser() for path in listed.split(os.pathsep) if path]
        self._where = ", ".join(map(str, paths))
        self._current = ""
        self._entries: dict[str, dict[str, dict[str, Any]]] = {"cluster": {}, "user": {}, "context": {}}
        for path in paths:
            if explicit or path.exists():
                self._merge(path)

    def _merge(self, path: Path) -> None:
        try:
            file = msgspec.convert(read_mapping(path, "a kubeconfig"), _File)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: not a valid kubeconfig: {error}; fix it") from None
        self._current = self._current or file.current_context or ""
        for section, entries in (
            ("cluster", file.clusters),
            ("user", file.users),
            ("context", file.contexts),
        ):
            for entry in entries or ():
                values = _anchored(getattr(entry, section) or {}, path.absolute().parent)
                self._entries[section].setdefault(entry.name, values)

    @property
    def contexts(self) -> list[str]:
        return list(self._entries["context"])

    def select(self, name: str | None) -> Context:
        name = name or self._current
        if not name and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
            return _in_cluster(host)
        if not self.contexts:
            raise InputError(
                f"no context in {self._where}; pass --kubeconfig, set KUBECONFIG or use --from-file"
            )
        if not name:
            raise InputError(f"no current-context in {self._where}; pass --context")
        if name not in self.contexts:
            raise InputError(f"no context {name!r} in {self._where}; {suggest(name, self.contexts)}")
        context = self._entries["context"][name]
        cluster = self._entries["cluster"].get(str(context.get("cluster")), {})
        # kubectl takes a server without a scheme for plain HTTP.
        scheme, _, address = str(cluster.get("server", "")).rpartition("://")
        if not address or scheme.lower() not in ("https", "http", ""):
            raise InputError(f"context {name!r} in {self._where} has no https:// server; add its cluster")
        cluster = cluster | {"server": f"{scheme.lower() or 'http'}://{address}"}
        return Context(name, cluster, self._entries["user"].get(str(context.get("user")), {}))


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Drop empty values, and resolve paths against the file that holds them."""
    values = {key: value for key, value in values.items() if value not in (None, "")}
    values |= {key: str(folder / str(values[key])) for key in _FILE_KEYS if key in values}
    plugin = values.get("exec")
    if isinstance(plugin, dict) and {"/", os.sep} & set(str(plugin.get("command"))):
        values["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return values


def _in_cluster(host: str) -> Context:
    address = f"[{host}]" if ":" in host else host
    server = f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
    cluster = {"server": server, "certificate-authority": str(_ACCOUNT / "ca.crt")}
    return Context(IN_CLUSTER, cluster, {"tokenFile": str(_ACCOUNT / "token")})
