"""The real kube-scheduler, as a peer to compare with."""

import contextlib
import json
import subprocess
import threading
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.kube_servers import KubeServers, die_with_parent
from tests.support.programs import program


@contextlib.contextmanager
def kube_scheduler(plane: KubeServers, **settings: object) -> Iterator[subprocess.Popen[bytes]]:
    """With its client's rate limit out of the way."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        **settings,
    }
    path = plane.directory / "scheduler.json"
    path.write_text(json.dumps(config))
    command = [program("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    with (plane.directory / "kube-scheduler.log").open("ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=die_with_parent)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def feasible_nodes(plane: KubeServers, permitted: Mapping[str, str]) -> Iterator[dict[str, set[str]]]:
    """Runs it with an extender, which is told all the nodes that pass its filters, by the pod's name.

    A pod that fits none is left out. The extender then rejects every node but the one `permitted` to the pod, so
    nothing else in the cluster changes.
    """
    found: dict[str, set[str]] = {}

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name, nodes = asked["Pod"]["metadata"]["name"], asked["NodeNames"]
            found.setdefault(name, set(nodes))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"NodeNames": [node for node in nodes if node == permitted.get(name)]}).encode()
            )

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        extender = {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}
        settings = {
            "extenders": [{**extender, "nodeCacheCapable": True, "httpTimeout": "60s"}],
            "percentageOfNodesToScore": 100,
            "parallelism": 1,
            "podInitialBackoffSeconds": 600,
            "podMaxBackoffSeconds": 600,
            # It would evict pods, and clear the allocations of claims.
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        }
        try:
            with kube_scheduler(plane, **settings):
                yield found
        finally:
            server.shutdown()
