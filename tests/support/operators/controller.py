"""A real operator, written with kopf: `python -m tests.support.operators.controller PORT CA PACKAGE...`.

For each Thing it makes a database and cluster-scoped RBAC, which only its finalizer removes. For each
Site, which is cluster-scoped, it makes a role that the Site owns. It writes as the field manager PACKAGE.
"""

import logging
import os
import sys
from contextlib import closing, suppress
from pathlib import Path

import kopf

from olm_gc.demo.client import Client, RequestError
from tests.support import build
from tests.support.operators.packages import FINALIZER, HOLD, made_for


def connect():
    return closing(Client(int(sys.argv[1]), Path(sys.argv[2]), os.environ["OPERATOR_TOKEN"]))


@kopf.on.login()
def login(**_):
    server = f"https://127.0.0.1:{sys.argv[1]}"
    return kopf.ConnectionInfo(server=server, ca_path=sys.argv[2], token=os.environ["OPERATOR_TOKEN"])


@kopf.on.startup()
def configure(settings, **_):
    settings.persistence.finalizer = FINALIZER
    settings.posting.enabled = False


def package_of(body):
    return body["apiVersion"].partition(".")[0]


def create(body, **_):
    with connect() as client:
        for made in made_for(body):
            for key in ("uid", "resourceVersion", "creationTimestamp"):
                del made["metadata"][key]
            try:
                client.request(
                    "POST", f"{client.path(made, named=False)}?fieldManager={package_of(body)}", made
                )
            except RequestError as error:
                if error.code != 409:
                    raise kopf.TemporaryError(str(error), delay=0.2) from None


def finalize(body, annotations, **_):
    with connect() as client:
        # No kubelet runs here to stop the operator with its Deployment.
        deployments = client.request("GET", "/apis/apps/v1/deployments")["items"]
        names = {deployment["metadata"]["name"] for deployment in deployments}
        if HOLD in annotations or f"{package_of(body)}-controller" not in names:
            raise kopf.TemporaryError("not yet", delay=0.5)
        for made in made_for(body):
            if "ownerReferences" not in made["metadata"] and made["apiVersion"].startswith(build.RBAC):
                with suppress(RequestError):
                    client.delete(made)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    for name in sys.argv[3:]:
        for plural in ("things", "sites"):
            kopf.on.create(f"{name}.example.com", "v1", plural, id=f"create-{name}-{plural}")(create)
            kopf.on.delete(f"{name}.example.com", "v1", plural, id=f"finalize-{name}-{plural}")(finalize)
    kopf.run(standalone=True, clusterwide=True)
