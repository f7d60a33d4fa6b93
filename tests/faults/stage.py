"""A cluster in which any failed read, taken for an empty one, deletes something that must stay."""

import base64
import gzip
import hashlib
import json
from collections import Counter
from contextlib import closing, contextmanager

from tests.faults.faults import FAULTS, once_carried_out
from tests.support import build
from tests.support.cluster import STATE

LIVE = "live.v1.0.0"
_BACKUPS = f"/api/v1/namespaces/{STATE}/configmaps?labelSelector=olm-gc/state%3Dbackup"


def _kept():
    """Each line stays for one reason only."""
    gone = build.owned("old.v1.0.0")
    aggregation = {"clusterRoleSelectors": [{"matchLabels": {"part-of": "whole"}}]}
    return [
        *(build.csv("first-page.v1.0.0"), build.csv(LIVE), *build.grant("live")),
        *(build.deployment("busy", "busy"), *build.grant("busy")),
        *(build.binding("lent", "lent", "User:u", namespace="ops"), build.role("lent", labels=gone)),
        *(
            build.binding("hired", "view", "ops/hired", namespace="ops"),
            build.account("hired", labels=gone),
        ),
        *(
            build.role("whole", [], aggregationRule=aggregation),
            build.role("part", labels=gone | {"part-of": "whole"}),
        ),
        *(build.service("hook"), build.webhook("hook", labels=gone)),
        *(build.subscription("coming"), *build.grant("coming")),
    ]


def _ledger(uid):
    entries = json.dumps({uid: {"kind": "ClusterRole", "installers": [["ops", LIVE, []]]}})
    digest = hashlib.sha256(entries.encode()).hexdigest()
    data = {"format": "1", "shards": "1", "sha256": digest, "entries": entries}
    return build.obj(
        "v1", "ConfigMap", "olm-gc-ledger-0", STATE, labels={"olm-gc/state": "ledger"}, data=data
    )


def _one_to_a_page(exchange):
    exchange.path = exchange.path.replace("limit=500", "limit=1")


class Stage:
    def __init__(self, cluster, proxy, cli):
        self.cluster, self.proxy, self.cli = cluster, proxy, cli
        # Only the ledger knows that the live operator installed this one too.
        shared = build.role("shared", labels=build.MANAGED | {"olm.owner": "old.v1.0.0"})
        cluster.load([*build.base(), *_kept(), shared])
        cluster.add(_ledger(cluster.client.get(shared)["metadata"]["uid"]))
        self._kept = cluster.names()
        self._unsaved = []
        self._installs = 0
        self.leftovers = set()
        proxy.on(_one_to_a_page, "list", "clusterserviceversions")
        # In its own namespace the worker deletes only backups that it no longer needs.
        proxy.on(self._note_if_unsaved, "delete", when=lambda request: request.namespace != STATE)

    def install(self):
        """Add an operator, and return the CSV whose removal orphans its objects."""
        self._installs += 1
        name = f"operator-{self._installs}"
        csv, objects = build.csv(f"{name}.v1.0.0"), build.grant(name)
        self.cluster.add(csv, *objects)
        self.leftovers = build.names(objects)
        return csv

    def add_orphans(self):
        self.cluster.remove(self.install())

    @property
    def deleted(self):
        """What is gone of the last operator's objects."""
        return self.leftovers - self.cluster.names()

    @property
    def clean(self):
        return self.deleted == self.leftovers

    @contextmanager
    def failing(self, target, fault, times=None, when=lambda request: True):
        """Gives the list of the requests that the fault has struck."""
        act = once_carried_out(FAULTS[fault]) if target.carried_out else FAULTS[fault]
        hooks, earlier = list(self.proxy.hooks), Counter(self._backups())

        def strikes(request):
            if target.after_backup:
                written = Counter(self._backups()) - earlier
                return any(f"operator-{self._installs}.v1" in text for text in written)
            return target.when(request) and when(request)

        try:
            yield self.proxy.on(act, target.verb, target.resource, times, strikes)
        finally:
            self.proxy.hooks = hooks

    def _backups(self):
        with closing(self.cluster.plane.client()) as client:
            stored = client.request("GET", _BACKUPS)["items"]
        packed = (payload for configmap in stored for payload in configmap["binaryData"].values())
        return [
            *(path.read_text() for path in self.cli.backups.glob("*.yaml")),
            *(gzip.decompress(base64.b64decode(payload)).decode() for payload in packed),
        ]

    def _note_if_unsaved(self, exchange):
        """Looks as the request passes, since a backup written afterwards would be too late."""
        uid = json.loads(exchange.call.body)["preconditions"]["uid"]
        if not any(uid in text for text in self._backups()):
            self._unsaved.append(exchange.call)

    def check_safety(self):
        assert not self._kept - self.cluster.names(), "something that must stay was deleted"
        assert not self._unsaved, "a deletion was sent before its backup"
