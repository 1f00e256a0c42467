"""A TCP proxy on loopback whose open connections can go silent, as after a load balancer's fail-over."""

import contextlib
import socket
import socketserver
import threading


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        era = self.server.era
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as upstream:
            back = threading.Thread(target=self._copy, args=(upstream, self.request, era), daemon=True)
            back.start()
            self._copy(self.request, upstream, era)
            back.join()

    def _copy(self, source, sink, era):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if era == self.server.era:
                    sink.sendall(data)
        # Silence hides a hang-up too.
        if era == self.server.era:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)


class SilentProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.era = target, 0
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def go_silent(self):
        """Open connections swallow everything from now on. New ones work."""
        self.era += 1

    def close(self):
        self.shutdown()
        self.server_close()
