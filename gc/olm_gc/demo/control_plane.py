"""A real etcd and kube-apiserver. Everything stays on loopback."""

import json
import secrets
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import trustme

from olm_gc.demo.client import Client, RequestError
from olm_gc.model.errors import UserError

_START_TIMEOUT = 120


def free_port() -> int:
    """A port below the range from which the kernel gives out others, so that it stays free."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


class ControlPlane:
    def __init__(self, folder: Path, programs: Path, flags: Sequence[str] = ()) -> None:
        self.folder = folder
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.authority = folder / "ca.crt"
        self.signing_key = folder / "server.key"
        self._programs = programs
        self._flags = flags
        self.etcd = f"http://127.0.0.1:{free_port()}"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        issuer = trustme.CA()
        certificate = issuer.issue_cert("127.0.0.1", "localhost")
        issuer.cert_pem.write_to_path(self.authority)
        certificate.cert_chain_pems[0].write_to_path(folder / "server.crt")
        certificate.private_key_pem.write_to_path(self.signing_key)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig", {"token": self.token})

    def write_kubeconfig(
        self, path: Path, user: dict[str, Any], server: str = "", name: str = "demo"
    ) -> Path:
        cluster = {"server": server or self.server, "certificate-authority": str(self.authority)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        path.write_text(json.dumps(document))
        return path

    def client(self, token: str = "") -> Client:
        return Client(self.port, self.authority, token or self.token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.kill(name)

    def spawn(self, name: str, *flags: str) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            # Its own session keeps Ctrl-C from it, so that it is stopped in order.
            self.processes[name] = subprocess.Popen(
                [self._programs / name, *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start(self) -> None:
        peer = f"http://127.0.0.1:{free_port()}"
        self.spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()

    def start_controller_manager(self, *flags: str) -> None:
        """Kubernetes' garbage collector, and the controller that makes and deletes accounts' tokens."""
        self.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=garbagecollector,serviceaccount-token",
            f"--service-account-private-key-file={self.signing_key}",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        )

    def wait_for_collector(self) -> None:
        """Returns once the garbage collector has deleted an object whose owner does not exist."""
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
        owner = role | {"name": "nobody", "uid": "nobody"}
        canary = role | {"metadata": {"name": "canary", "ownerReferences": [owner]}}
        deadline = time.monotonic() + _START_TIMEOUT
        with closing(self.client()) as client:
            client.create(canary)
            while client.get(canary):
                if time.monotonic() > deadline:
                    raise self._did_not_start("kube-controller-manager")
                time.sleep(0.1)

    def _did_not_start(self, name: str) -> UserError:
        last = (self.folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
        return UserError(f"{name} did not start; it last said: {last[:300]}")

    def start_api_server(self) -> None:
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--tls-cert-file={self.folder / 'server.crt'}",
            f"--tls-private-key-file={self.signing_key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={self.signing_key}",
            f"--service-account-signing-key-file={self.signing_key}",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            # With these, a leftover webhook or APIService is never dialled.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.10.0.0/16",
            "--enable-aggregator-routing=true",
            *self._flags,
        )
        deadline, client = time.monotonic() + _START_TIMEOUT, self.client()
        while time.monotonic() < deadline and all(
            process.poll() is None for process in self.processes.values()
        ):
            with suppress(OSError, RequestError):
                for path in ("/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"):
                    client.request("GET", path)
                client.close()
                return
            time.sleep(0.1)
        name = next(
            (name for name, process in self.processes.items() if process.poll() is not None),
            "kube-apiserver",
        )
        raise self._did_not_start(name)
