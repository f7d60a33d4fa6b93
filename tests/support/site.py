"""A cluster as a company runs it: its own authorities, client certificates, and proxies in the way."""

import json
import os
import sys
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import trustme

from olm_gc.demo import programs
from olm_gc.demo.control_plane import ControlPlane, free_port
from tests.support.gateways import Gateway

PLUGIN = Path(__file__).parent / "exec_plugin.py"
# Only the gateways know this name. A client that used it directly would have to ask DNS.
NAME = "api.corp.test"
# A connection to this address stays on loopback, but proxy rules do not count it as loopback.
ADDRESS = "0.0.0.0"
PASSWORD, ESCAPED_PASSWORD = "p@ss word", "p%40ss%20word"


class Site:
    """An API server whose certificate comes from an intermediate authority, and the proxies before it."""

    def __init__(self, folder, stack):
        self.root, self.clients = trustme.CA(), trustme.CA()
        self.intermediate = self.root.create_child_ca()
        self.leaf = self.intermediate.issue_cert("127.0.0.1", ADDRESS, NAME, "internal.corp.test")
        self.clients.cert_pem.write_to_path(folder / "clients.crt")
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
        (folder / "policy.json").write_text(json.dumps(policy))
        files = {
            "client-ca-file": "clients.crt",
            "audit-policy-file": "policy.json",
            "audit-log-path": "audit",
        }
        flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
        self.plane = stack.enter_context(ControlPlane(folder, programs.find(programs.CONTROL_PLANE), flags))
        self.root.cert_pem.write_to_path(self.plane.authority)
        (folder / "server.crt").write_bytes(b"".join(pem.bytes() for pem in self.leaf.cert_chain_pems))
        self.leaf.private_key_pem.write_to_path(self.plane.signing_key)
        self.plane.start()
        (folder / "token").write_text(f"{self.plane.token}\n")
        self.token = {"token": self.plane.token}
        self.gateways = {
            "open": stack.enter_context(Gateway(self.plane)),
            "locked": stack.enter_context(Gateway(self.plane, f"me:{PASSWORD}")),
            "tls": stack.enter_context(Gateway(self.plane, tls=True)),
        }
        self.places = {name: gateway.address for name, gateway in self.gateways.items()} | {
            "port": self.plane.port,
            "dead": f"127.0.0.1:{free_port()}",
            "login": f"me:{ESCAPED_PASSWORD}",
            "folder": folder,
        }

    def certificate(self, user, **options):
        """As a plugin gives it."""
        issued = self.clients.issue_cert(
            user, common_name=user, organization_name="system:masters", **options
        )
        pair = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
        return dict(zip(("clientCertificateData", "clientKeyData"), pair, strict=True))

    def inline_certificate(self, user):
        pair = (b64encode(pem.encode()).decode() for pem in self.certificate(user).values())
        return dict(zip(("client-certificate-data", "client-key-data"), pair, strict=True))

    def plugin(self, *issue, script=(), **settings):
        script = {
            "log": str(self.plane.folder / "plugin.log"),
            "issue": issue or [self.token],
            **dict(script),
        }
        own = {"command": sys.executable, "args": ["-S", str(PLUGIN), json.dumps(script)]}
        usual = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable"}
        return {"exec": usual | own | settings}

    def kubeconfig(self, user, cluster=()):
        path = self.plane.write_kubeconfig(self.plane.folder / "row", user)
        document = json.loads(path.read_text())
        entry = document["clusters"][0]
        entry["cluster"] = {k: v for k, v in (entry["cluster"] | dict(cluster)).items() if v is not None}
        path.write_text(json.dumps(document))
        return path

    @contextmanager
    def observed(self):
        """What the server, the proxies and the plugin saw meanwhile."""
        log, seen = self.plane.folder / "plugin.log", {}
        log.write_text("")
        for gateway in self.gateways.values():
            gateway.asked, gateway.overheard = set(), set()
        with (self.plane.folder / "audit").open() as audit:
            audit.seek(0, os.SEEK_END)
            yield seen
            events = [json.loads(line) for line in audit if line.endswith("\n")]
        ours = [event for event in events if event.get("userAgent", "").startswith(("olm-gc/", "kubectl/"))]
        seen["users"] = {event["user"].get("username") for event in ours} - {None}
        seen["through"] = {(name, host) for name, gateway in self.gateways.items() for host in gateway.asked}
        seen["overheard"] = {header for gateway in self.gateways.values() for header in gateway.overheard}
        seen["plugin"] = [json.loads(line) for line in log.read_text().splitlines()]
