"""A SOCKS5 and an HTTP proxy on loopback. Whatever address is asked for, they lead to one port of the test's own."""

import contextlib
import select
import socket
import socketserver
import threading


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        self.server.asked.append(self._socks() if self.rfile.read(1) == b"\x05" else self._http())
        with socket.create_connection(("127.0.0.1", self.server.target)) as upstream, contextlib.suppress(OSError):
            other = {self.request: upstream, upstream: self.request}
            while ready := select.select(list(other), [], [], 60)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _socks(self):
        login = ""
        if 2 in self._counted():
            self.wfile.write(b"\x05\x02")
            self.rfile.read(1)
            login = f"{self._counted().decode()}:{self._counted().decode()}@"
            self.wfile.write(b"\x01\x00")
        else:
            self.wfile.write(b"\x05\x00")
        host = self._counted().decode() if self.rfile.read(4)[3] == 3 else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return f"{login}{host}:{port}"

    def _http(self):
        address = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return address


@contextlib.contextmanager
def proxy_to(port):
    """Yields its own address, and the list of those that it was asked for."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as server:
        server.daemon_threads, server.target, server.asked = True, port, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", server.asked
        finally:
            server.shutdown()
