"""Users of every concern, each a thread on the real API server, and what they would call a broken promise."""

import contextlib
import itertools
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.soak.roles import VM_HOST
from deadreckon.schemas.base import Json
from tests.e2e.deployment import http_request
from tests.e2e.truth import Ledger
from tests.support import manifests
from tests.support.kube_servers import KubeServers
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import fleet_crd
from tests.support.programs import eventually

# Drains follow one another within seconds, also after one that a fault has made us give up.
_HASTY = ("quietSeconds", "intervalSeconds", "recheckSeconds", "newNodeSeconds", "restSeconds", "backoffSeconds")
POLICY = {"consolidation": dict.fromkeys(_HASTY, 1)}

_PODS_A_SECOND = 4
_VM_SLOTS = 2
_MATCHES_A_VERSION = 10
_PATIENCE_SECONDS = 300
_HTTP_SECONDS = 3
_CPUS = {"general": 2, "scarce": 1, "games": 1, "spare": 1, "main": 4}


class Workload:
    def __init__(self, kube: KubeServers, urls: list[str], vm_notes: Path) -> None:
        self._kube, self._urls, self._vm_notes = kube, itertools.cycle(urls), vm_notes
        # When each plain pod was seen bound.
        self.bound_at: list[float] = []
        self.done = Counter[str]()
        self._broken: list[str] = []
        self._ledger = Ledger()
        self._pods: dict[str, Json] = {}
        self._unbound: dict[str, float] = {}
        self._newest_bound = 0.0
        self._finished: list[str] = []
        self._reports = itertools.count(1)
        self._stopping = threading.Event()
        kube.install(fleet_crd())
        kube.create({"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000})
        for pool in ("general", "scarce", "games"):
            self._add_node(pool, pool)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, each user finishes what it has begun, and every pod must have been bound."""
        users = (self._plain_pod, self._preemption, self._checked_pod, self._vm_builds, self._match, self._drain)
        with (
            Kubelet(self._kube, lambda pod: pod["spec"]["nodeName"] != VM_HOST, self._see),
            ThreadPoolExecutor(len(users)) as threads,
        ):
            for user in users:
                threads.submit(self._repeat, user)
            try:
                yield
            finally:
                self._stopping.set()
            self._until(lambda: not self._unbound, "every plain pod is bound")

    def await_a_bind(self, seconds: float) -> None:
        """Of a pod that is created after this call."""
        began = time.time()
        eventually(lambda: self._newest_bound > began, "a new pod is bound", seconds)

    def broken_promises(self) -> Iterator[str]:
        yield from self._broken
        for node, peak in self._ledger.peak.items():
            if node != VM_HOST and peak > 1000 * _CPUS[node.partition("-")[0]]:
                yield f"node {node} was over-committed"
        if (most := max(itertools.accumulate(map(int, self._vm_notes.read_text().split())))) > _VM_SLOTS:
            yield f"{most} VMs ran at once"

    def _repeat(self, user: Callable[[int], None]) -> None:
        name = user.__name__.strip("_").replace("_", " ")
        try:
            while not self._stopping.is_set():
                user(self.done[name])
                self.done[name] += 1
        except Exception as error:
            self._broken.append(f"{name} {self.done[name]}: {error!r}")
            print(self._broken[-1], flush=True)

    def _see(self, change: str, pod: Json) -> None:
        self._ledger(change, pod)
        name = pod["metadata"]["name"]
        if change == "DELETED":
            self._pods.pop(name, None)
            return
        self._pods[name] = pod
        if name in self._unbound and pod["spec"].get("nodeName"):
            self.bound_at.append(time.time())
            self._newest_bound = max(self._newest_bound, self._unbound.pop(name))
            self._finished.append(name)

    def _until(self, probe: Callable[[], object], what: str) -> None:
        eventually(probe, what, _PATIENCE_SECONDS)

    def _phase(self, name: str) -> str:
        """Empty for a pod that is gone, or going."""
        pod = self._pods.get(name)
        return "" if pod is None or "deletionTimestamp" in pod["metadata"] else str(pod["status"]["phase"])

    def _running(self, prefix: str) -> list[str]:
        return [name for name in list(self._pods) if name.startswith(prefix) and self._phase(name) == "Running"]

    def _add_node(self, name: str, pool: str, **labels: str) -> None:
        cpus = _CPUS[name.partition("-")[0]]
        self._kube.create(manifests.node(name, str(cpus), labels={"pool": pool, **labels}))

    def _call(self, method: str, path: str, body: Json, headers: dict[str, str] | None = None) -> Json:
        """As a client behind a load balancer would: until some worker answers."""

        def answer() -> Json | None:
            status, reply = http_request(method, f"{next(self._urls)}{path}", body, headers, _HTTP_SECONDS)
            return {"status": status, **reply} if 200 <= status < 500 else None

        return dict(eventually(answer, f"an answer to {path}", _PATIENCE_SECONDS))

    def _plain_pod(self, number: int) -> None:
        self._unbound[name := f"plain-{number}"] = time.time()
        self._kube.create(manifests.pod(name, "50m", nodeSelector={"pool": "general"}))
        while self._finished:
            self._kube.delete("Pod", self._finished.pop())
        time.sleep(1 / _PODS_A_SECOND)

    def _preemption(self, number: int) -> None:
        there, urgent = {"pool": "scarce"}, f"urgent-{number}"
        if not number:
            self._kube.create(manifests.deployment("batch", 2, "500m", nodeSelector=there))
        self._until(lambda: len(self._running("batch-")) == 2, "the batch pods run")
        self._kube.create(manifests.pod(urgent, "1", nodeSelector=there, priorityClassName="urgent"))
        self._until(lambda: self._running(urgent), f"{urgent} runs")
        self._kube.delete("Pod", urgent)
        self._stopping.wait(5)

    def _checked_pod(self, number: int) -> None:
        name, labels = f"checked-{number}", {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": f"{number}"}
        checks = {"deadreckon.io/checks": "smoke"}
        self._kube.create(
            manifests.pod(name, "50m", nodeSelector={"pool": "general"}, labels=labels, annotations=checks)
        )
        time.sleep(2)
        assert not self._running(name), "it was released without its check"
        verdict = {"workload": "shop", "version": f"{number}", "check": "smoke", "status": "succeeded"}
        self._call("POST", "/checks", verdict)
        self._until(lambda: self._running(name), f"{name} runs")
        self._kube.delete("Pod", name)
        self._stopping.wait(3)

    def _vm_builds(self, number: int) -> None:
        names = [f"build-{number}-{each}" for each in range(_VM_SLOTS + 1)]
        for name in names:
            self._kube.create(manifests.pod(name, nodeName=VM_HOST, restartPolicy="Never"))
        self._until(lambda: all(self._phase(name) in ("Succeeded", "Failed") for name in names), f"{names} end")
        assert {self._phase(name) for name in names} == {"Succeeded"}, [self._pods[name]["status"] for name in names]
        for name in names:
            self._kube.delete("Pod", name)
        self._stopping.wait(5)

    def _match(self, number: int) -> None:
        if number % _MATCHES_A_VERSION == 0:
            fleet = manifests.fleet("arena", 4, f"game:{number}", version=f"v{number}")
            fleet["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "games"}
            self._kube.patch("Fleet", "arena", fleet) if number else self._kube.create(fleet)
        room = eventually(self._allocate, "a room", _PATIENCE_SECONDS)
        self._report(room, "occupied")
        time.sleep(3)
        assert self._phase(room) == "Running", f"{room} was deleted during a match"

    def _allocate(self) -> str | None:
        for room in self._running("arena-"):
            self._report(room, "ready")
        answer = self._call("POST", "/scheduler/arena/rooms/allocate", {}, {"Idempotency-Key": uuid.uuid4().hex})
        if "roomId" not in answer:
            time.sleep(1)
        return answer.get("roomId")

    def _report(self, room: str, status: str) -> None:
        self._call("PUT", f"/scheduler/arena/rooms/{room}/ping", {"status": status, "timestamp": next(self._reports)})

    def _drain(self, number: int) -> None:
        spare, main, web = f"spare-{number}", f"main-{number}", f"web-{number}"
        self._kube.create(manifests.deployment(web, 2, "400m", nodeSelector={"pool": web}))
        self._until(lambda: sum(name.startswith(f"{web}-") for name in list(self._pods)) == 2, f"{web} has pods")
        self._add_node(spare, web, **{"deadreckon.io/consolidate": "true"})
        self._until(lambda: len(self._running(f"{web}-")) == 2, f"{web} runs")
        self._add_node(main, web)
        self._until(lambda: not self._kube.get("Node", spare), f"{spare} is removed")
        self._until(lambda: len(self._running(f"{web}-")) == 2, f"{web} has moved")
        self._kube.delete("Deployment", web)
        for kind in ("ReplicaSet", "Pod"):
            for each in self._kube.items(kind, query=f"labelSelector=app={web}"):
                self._kube.delete(kind, each["metadata"]["name"])
        self._kube.delete("Node", main)
        self._stopping.wait(5)
