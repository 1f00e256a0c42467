"""Like `kubectl proxy` on loopback, but a test decides what becomes of each request."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def proxying(kube, handle):
    """Yields its address. `handle(method, path, send)` returns a status and a body, or None to hang up.

    `send()` passes the request on, at any time, and returns the API server's status and body.
    """
    credentials = {"Authorization": f"Bearer {kube.token_of('deadreckon', 'deadreckon')}"}

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {**credentials, "Content-Type": self.headers.get("Content-Type", "application/json")}

            def send():
                with contextlib.closing(kube.connection()) as upstream:
                    upstream.request(self.command, self.path, body, headers)
                    response = upstream.getresponse()
                    return response.status, response.read()

            if reply := handle(self.command, self.path, send):
                self.send_response(reply[0])
                self.end_headers()
                self.wfile.write(reply[1])

        do_GET = do_POST = do_PATCH = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
