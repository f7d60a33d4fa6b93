"""Forward proxies, such as a company puts between its people and a cluster. Each leads only to loopback."""

import select
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from http.client import parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Gateway(ThreadingTCPServer):
    """Speaks HTTP CONNECT and SOCKS5. Whatever host it is asked for, it connects to the API server."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, plane, login=None, tls=False):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.plane, self.login = plane, login
        self.address = f"127.0.0.1:{self.server_address[1]}"
        # The hosts that clients asked for, and whatever they said about themselves in clear.
        self.asked, self.overheard = set(), set()
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(plane.folder / "server.crt", plane.signing_key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Tunnel(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError, IndexError, ValueError):
            first = self.rfile.read(1)
            if self._socks() if first == b"\x05" else self._http(first):
                with socket.create_connection(("127.0.0.1", self.server.plane.port)) as upstream:
                    ends = {self.connection: upstream, upstream: self.connection}
                    while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                        ends[ready].sendall(data)

    def _http(self, first):
        method, target, _ = (first + self.rfile.readline()).decode().split()
        headers, login = parse_headers(self.rfile), self.server.login
        self.server.overheard |= {name.lower() for name in headers if "authorization" in name.lower()}
        if login and headers["Proxy-Authorization"] != f"Basic {b64encode(login.encode()).decode()}":
            return self._refuse("407 Proxy Authentication Required")
        # Without CONNECT it stands in for a server on plain HTTP, and lets nobody in.
        if method != "CONNECT":
            return self._refuse("401 Unauthorized")
        self.server.asked.add(target.rpartition(":")[0])
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return True

    def _refuse(self, status):
        self.wfile.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        return False

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _socks(self):
        self._counted()
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            accepted = (self._counted() + b":" + self._counted()).decode() == self.server.login
            self.wfile.write(b"\x01\x00" if accepted else b"\x01\x01")
            if not accepted:
                return False
        by_name = self.rfile.read(4)[3] == 3
        self.server.asked.add(self._counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4)))
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return True
