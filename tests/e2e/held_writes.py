"""A proxy on loopback between the actuator and the API server, which leaves some writes unanswered."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def swallowing_writes(kube, kind_of):
    """No PATCH whose path has a `kind_of` is answered, and only the first of each kind lands.

    Yields its address, and a function for each write that it has kept back, which sends it and returns the status.
    """
    credentials = {"Authorization": f"Bearer {kube.token_of('deadreckon', 'deadreckon')}"}
    landed, kept, closing = {}, {}, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {**credentials, "Content-Type": self.headers.get("Content-Type", "application/json")}

            def send():
                with contextlib.closing(kube.connection()) as upstream:
                    upstream.request(self.command, self.path, body, headers)
                    response = upstream.getresponse()
                    return response.status, response.read()

            if self.command == "PATCH" and (kind := kind_of(self.path)):
                if landed.setdefault(kind, self.path) == self.path:
                    send()
                else:
                    kept[self.path] = lambda: send()[0]
                closing.wait()
                return
            status, content = send()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", kept
        finally:
            closing.set()
            proxy.shutdown()
