"""Who runs in a heat, and the CPU time that they use."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import psutil

from tests.support.kube_scheduler import kube_scheduler
from tests.support.kube_servers import KubeServers, die_with_parent

PEER, OURS, CEILING = "kube-scheduler", "deadreckon", "blind writes"


@contextlib.contextmanager
def running(contender: str, plane: KubeServers) -> Iterator[psutil.Process]:
    if contender == CEILING:
        yield psutil.Process()
    elif contender == PEER:
        with kube_scheduler(plane) as peer:
            yield psutil.Process(peer.pid)
    else:
        flags = [f"--kubeconfig={plane.kubeconfig}", f"--data-dir={plane.directory}/up", "--listen=127.0.0.1:0"]
        command = [sys.executable, "-m", "deadreckon.console", "up", *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=die_with_parent) as ours:
            try:
                yield psutil.Process(ours.pid)
            finally:
                ours.terminate()


class CpuMeter:
    """CPU seconds since it was made."""

    def __init__(self, contender: str, process: psutil.Process, plane: KubeServers) -> None:
        # The servers are children of the process that writes blindly.
        children = [] if contender == CEILING else process.children(recursive=True)
        self._parts = {
            "own CPU": [process, *children],
            "the broker's part": [each for each in children if each.name() == "java"],
            "API server and etcd": [psutil.Process(each.pid) for each in plane.processes.values()],
        }
        self._start = self._totals()

    def _totals(self) -> dict[str, float]:
        return {name: sum(sum(each.cpu_times()[:2]) for each in part) for name, part in self._parts.items() if part}

    def read(self, unit: str, scale: float) -> dict[str, float]:
        return {f"{name}, {unit}": (seconds - self._start[name]) * scale for name, seconds in self._totals().items()}
