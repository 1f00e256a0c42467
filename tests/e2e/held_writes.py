"""A proxy on loopback between the actuator and the API server, which leaves some writes unanswered."""

import contextlib
import threading

from tests.e2e.api_proxy import proxying


@contextlib.contextmanager
def swallowing_writes(kube, kind_of):
    """No PATCH whose path has a `kind_of` is answered, and only the first of each kind lands.

    Yields its address, and a function for each write that it has kept back, which sends it and returns the status.
    """
    landed, kept, closing = {}, {}, threading.Event()

    def handle(method, path, send):
        if method != "PATCH" or not (kind := kind_of(path)):
            return send()
        if landed.setdefault(kind, path) == path:
            send()
        else:
            kept[path] = lambda: send()[0]
        closing.wait()
        return None

    with proxying(kube, handle) as address:
        try:
            yield address, kept
        finally:
            closing.set()
