"""The real kube-scheduler, as a peer to compare with."""

import contextlib
import json
import subprocess
from collections.abc import Iterator

from tests.support.kube_servers import KubeServers, die_with_parent
from tests.support.programs import program


@contextlib.contextmanager
def kube_scheduler(plane: KubeServers) -> Iterator[subprocess.Popen[bytes]]:
    """With its client's rate limit out of the way."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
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
