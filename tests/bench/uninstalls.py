"""How an uninstall's reads and memory grow with the number of custom resources."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from tests.bench import large_cluster, measure
from tests.support import build
from tests.support.operators.packages import Package
from tests.support.operators.site import Operators
from tests.support.process import OLM_GC

SIZES = (1000, 10_000)


@contextmanager
def _counting(port):
    """A relay in front of the API server. Yields its port, and a list of the sizes of what it sent back."""
    sizes = []

    def pump(source, target, counted):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                counted.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pump, args=(self.request, server, []), daemon=True).start()
                pump(server, self.request, sizes)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 256

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1], sizes
        relay.shutdown()


def _uninstall(bench, package, count):
    """Each tenth resource owns a ConfigMap."""
    cluster = bench.cluster
    things = [package.thing(f"thing-{number}") for number in range(count)]
    large_cluster.create(cluster.plane, things)
    listed = cluster.client.request("GET", cluster.client.path(things[0], named=False))["items"]
    owned = (
        build.obj(
            "v1", "ConfigMap", thing["metadata"]["name"], "shop", ownerReferences=[build.reference(thing)]
        )
        for thing in listed[::10]
    )
    for configmap in owned:
        del configmap["metadata"]["resourceVersion"]
        cluster.client.create(configmap)
    with _counting(cluster.plane.port) as (port, sizes):
        kubeconfig = bench.folder / "relayed"
        kubeconfig.write_text(cluster.kubeconfig.read_text().replace(f":{cluster.plane.port}", f":{port}"))
        flags = ("--operands=delete", "--yes", "--qps=0", f"--max-deletes={count + 100}", "--output=json")
        run = measure.run(
            [OLM_GC, "uninstall", package.name, *flags], bench.env | {"KUBECONFIG": str(kubeconfig)}
        )
    assert sum(operand["action"] == "deleted" for operand in json.loads(run.output)["operands"]) == count
    return run, sum(sizes)


def uninstall(bench):
    packages, operators = [Package("small"), Package("large")], Operators(bench.cluster)
    operators.install(*packages, controller=False)
    try:
        (small, few), (large, many) = (_uninstall(bench, *pair) for pair in zip(packages, SIZES, strict=True))
    finally:
        operators.close()
    read = f"{few / 1e6:.1f} MB and {many / 1e6:.1f} MB"
    bench.results.show("an uninstall at ten times the resources, bytes read", many / few, 11, "x", read)
    bench.results.show(
        "an uninstall of 10,000 resources, memory", large.mebibytes, 200, " MiB", f"{small}; {large}"
    )
