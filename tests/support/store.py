"""Puts a control plane's etcd back as it was. That misses no kind, and no finalizer or webhook hinders it."""

import json
from base64 import b64decode, b64encode
from contextlib import closing
from http.client import HTTPConnection

CRDS = "/registry/apiextensions.k8s.io/customresourcedefinitions/"
_API_SERVICES = "/registry/apiregistration.k8s.io/apiservices/"
# The server writes these by itself, at any time.
_SERVERS_OWN = (
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
    "/registry/flowschemas/",
    "/registry/ipaddresses/127.10.0.1/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/prioritylevelconfigurations/",
    "/registry/servicecidrs/",
    "/registry/services/specs/default/kubernetes/",
)


def _encoded(text):
    return b64encode(text.encode()).decode()


class Store:
    def __init__(self, plane):
        self._etcd = HTTPConnection(plane.etcd.removeprefix("http://"), timeout=60)
        with closing(self._etcd):
            self._first = self._entries("/registry/")

    def _ask(self, verb, **body):
        self._etcd.request("POST", f"/v3/kv/{verb}", json.dumps(body))
        response = self._etcd.getresponse()
        assert response.status == 200, response.read()
        return json.load(response)

    def _entries(self, folder, **options):
        found = self._ask("range", key=_encoded(folder), range_end=_encoded(f"{folder[:-1]}0"), **options)
        entries = {b64decode(entry["key"]).decode(): entry for entry in found.get("kvs", ())}
        return {key: entry for key, entry in entries.items() if not f"{key}/".startswith(_SERVERS_OWN)}

    def reset(self, keep=()):
        """All but the keys that begin with `keep`, and the APIServices that the server makes for CRDs."""
        with closing(self._etcd):
            now = self._entries("/registry/", keys_only=True)
            automatic = {
                key
                for key, entry in self._entries(_API_SERVICES).items()
                if b"kube-aggregator.kubernetes.io/automanaged" in b64decode(entry["value"])
            }
            # One at a time, since the server's caches expect each change to have a revision of its own.
            for key in sorted(now.keys() - self._first.keys() - automatic, key=lambda key: CRDS in key):
                if not key.startswith(keep):
                    self._ask("deleterange", key=now[key]["key"])
            for key, entry in self._first.items():
                if key not in automatic and entry["mod_revision"] != now.get(key, {}).get("mod_revision"):
                    written = self._ask("put", key=entry["key"], value=entry["value"])
                    entry["mod_revision"] = written["header"]["revision"]
