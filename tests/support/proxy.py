"""A proxy in front of the real API server, through which tests inject faults and act between requests."""

import json
import select
import socket
import ssl
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass
class Request:
    verb: str
    resource: str
    namespace: str
    name: str
    query: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)


def _parse(method, target, body):
    url = urlsplit(target)
    query, parts = dict(parse_qsl(url.query)), [unquote(part) for part in url.path.split("/")[1:]]
    rest = parts[2:] if parts[0] == "api" else parts[3:]
    namespace = ""
    if len(rest) > 2 and rest[0] == "namespaces":
        namespace, rest = rest[1], rest[2:]
    resource, name = [*rest, ""][:2] if rest else ("discovery", "")
    reading = "watch" if "watch" in query else "get" if name or not rest else "list"
    verb = "try" if method == "DELETE" and b'"dryRun"' in body else _VERBS.get(method, reading)
    return Request(verb, resource, namespace, name, query, body)


class Exchange(BaseHTTPRequestHandler):
    """One request. A hook may answer it through these methods, or leave it to be forwarded."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # A test's thread may write to an open watch, and a TLS connection takes one writer at a time.
        self._writing = threading.Lock()
        with suppress(OSError, HTTPException):
            self.connection.do_handshake()
            super().handle()

    def _serve(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.call, self.answered = _parse(self.command, self.path, body), False
        proxy.requests.append(self.call)
        for hook in list(proxy.hooks):
            hook(self)
            if self.answered:
                return
        self.forward()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve  # noqa: N815

    def upstream(self):
        """Send the request to the real server, and return its response unread."""
        return self._send(self.server.proxy.connect(), "close")

    def _send(self, connection, afterwards):
        connection.putrequest(self.command, self.path, skip_accept_encoding=True)
        for key, value in self.headers.items():
            if key.lower() not in ("host", "accept-encoding"):
                connection.putheader(key, value)
        connection.putheader("Connection", afterwards)
        connection.endheaders(self.call.body)
        return connection.getresponse()

    def forward(self):
        if self.call.verb == "watch":
            self._forward_watch()
            return
        with self.server.proxy.kept_connection() as connection:
            response = self._send(connection, "keep-alive")
            body = response.read()
        self.answer(response.status, body, response.getheader("Content-Type", ""))

    def _forward_watch(self):
        with self.upstream() as response:
            content_type = response.getheader("Content-Type", "")
            if response.status != 200:
                self.answer(response.status, response.read(), content_type)
                return
            self.server.proxy.watches.append(self)
            self.begin_stream(content_type)
            while data := response.read1(65536):
                if not self.server.proxy.muted:
                    self.chunk(data)
                else:
                    self.server.proxy.lost += data
            self.chunk(b"")

    def answer(self, code, body, content_type="application/json", length=None, **headers):
        self.answered = True
        self.send_response(code)
        for key, value in {
            "Content-Type": content_type,
            "Content-Length": length or len(body),
            **headers,
        }.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def status(self, code, **headers):
        self.answer(code, json.dumps(status_of(code)).encode(), **headers)

    def begin_stream(self, content_type="application/json"):
        self.answered = True
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def chunk(self, data):
        with self._writing:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def expire(self):
        """End an open watch as the server does when its version is too old."""
        self.chunk(json.dumps({"type": "ERROR", "object": status_of(410)}).encode() + b"\n")
        self.chunk(b"")
        self.reset()

    def reset(self):
        self.answered = self.close_connection = True
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        # The TLS socket's own shutdown would drop its state under the thread that still uses it.
        socket.socket.shutdown(self.connection, socket.SHUT_RDWR)

    def silence(self):
        """Never answer. Returns when the client gives up."""
        self.answered = self.close_connection = True
        self.connection.recv(1)


def status_of(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "code": code}


class _Server(ThreadingHTTPServer):
    """It serves TLS with the API server's own certificate, since no token is sent over plain HTTP."""

    request_queue_size = 128

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), Exchange)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(plane.folder / "server.crt", plane.signing_key)
        # Each connection's own thread shakes hands, so that a stalled client holds up no other.
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class Proxy:
    def __init__(self, plane, folder):
        self.plane = plane
        self.tls = ssl.create_default_context(cafile=plane.authority)
        self.hooks = []
        self.requests = []
        self.watches = []
        # While set, open watches lose their events.
        self.muted = False
        self.lost = b""
        self._idle = []
        self._server = _Server(plane)
        self._server.proxy = self
        port = self._server.server_port
        self.url = f"https://127.0.0.1:{port}"
        self.kubeconfig = plane.write_kubeconfig(folder / f"proxy-{port}", {"token": plane.token}, self.url)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def connect(self):
        return HTTPSConnection("127.0.0.1", self.plane.port, context=self.tls)

    @contextmanager
    def kept_connection(self):
        """One to the real server that is used again, since a handshake costs more than most requests."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.connect()
        if connection.sock:
            closed_by_server = select.poll()
            closed_by_server.register(connection.sock, select.POLLIN)
            if closed_by_server.poll(0):
                connection.close()
        yield connection
        self._idle.append(connection)

    def on(self, act, verb=None, resource=None, times=None, when=lambda request: True):
        """Call `act(exchange)` before matching requests, at most `times`. Returns the list of those hit."""
        hit, lock = [], threading.Lock()

        def hook(exchange):
            request = exchange.call
            with lock:
                wanted = (
                    verb in (None, request.verb) and resource in (None, request.resource) and when(request)
                )
                if not wanted or len(hit) == times:
                    return
                hit.append(request)
            act(exchange)

        self.hooks.append(hook)
        return hit

    def lift(self):
        self.hooks, self.muted = [], False

    def end_watches(self, how=Exchange.reset):
        watches, self.watches = self.watches, []
        for exchange in watches:
            with suppress(OSError, ValueError):
                how(exchange)

    def sent(self, verb, resource=None):
        return [
            request
            for request in self.requests
            if request.verb == verb and resource in (None, request.resource)
        ]

    def close(self):
        self.end_watches()
        self._server.shutdown()
        self._server.server_close()
        for connection in self._idle:
            connection.close()
