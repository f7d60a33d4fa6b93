"""Reads and writes a cluster through kubectl, so that the check shares no code with what it checks."""

import json
import subprocess
import time
from typing import NamedTuple


class CheckError(Exception):
    """The check cannot go on."""


class Key(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj):
        meta = obj["metadata"]
        return cls(obj["apiVersion"].rpartition("/")[0], obj["kind"], meta.get("namespace", ""), meta["name"])

    def __str__(self):
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


def uid(obj):
    return obj["metadata"]["uid"]


class Cluster:
    def __init__(self, context, timeout, quiet):
        self.context, self.timeout, self.quiet = context, timeout, quiet

    def kubectl(self, *args, stdin=None, partial=False):
        command = ["kubectl", "--context", self.context, "--request-timeout=60s", *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        if done.returncode and not (partial and done.stdout):
            raise CheckError(f"kubectl {args[0]}: {done.stderr.strip()}")
        return done.stdout

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "-o", "json"))

    def apply(self, obj, namespace):
        """Returns the object as stored. The namespace is for an object that names none."""
        namespace = obj["metadata"].get("namespace", namespace)
        return json.loads(self.kubectl("apply", "-n", namespace, "-f-", "-o", "json", stdin=json.dumps(obj)))

    def retry(self, action, *args):
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return action(*args)
            except CheckError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(2)

    def everything(self):
        """Every stored object of every kind, by key. Views, such as metrics, have no UID."""
        # Discovery fails in part while an APIService has no backend. That APIService is listed itself.
        kinds = self.kubectl("api-resources", "--verbs=list", "-o", "name", partial=True).split()
        items = self.get(",".join(k for k in kinds if k != "events.events.k8s.io"), "-A")["items"]
        return {Key.of(obj): obj for obj in items if obj["metadata"].get("uid")}

    def settled(self):
        """Everything, once two listings some seconds apart hold the same objects, Events aside."""
        deadline, previous = time.monotonic() + self.timeout, None
        while True:
            objects = self.retry(self.everything)
            present = {(key, uid(obj)) for key, obj in objects.items() if key.kind != "Event"}
            if present == previous:
                return objects
            if previous and time.monotonic() > deadline:
                changing = sorted({str(key) for key, _ in present ^ previous})
                raise CheckError(f"The cluster does not get quiet: {', '.join(changing)}")
            previous = present
            time.sleep(self.quiet)
