"""A real etcd, kube-apiserver and controller manager on loopback. Benchmarks use it too, so it needs no pytest run."""

import contextlib
import ctypes
import http.client
import json
import secrets
import select
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from tests.support.programs import free_port, program

Json = dict[str, Any]

CONTROLLERS = ("replicaset", "deployment", "disruption", "serviceaccount")
MERGE_PATCH = "application/merge-patch+json"

# In the order that cleaning takes: owners before what they would create again.
_RESOURCES = {
    "Fleet": ("/apis/deadreckon.io/v1alpha1", "fleets"),
    "NodePool": ("/apis/deadreckon.io/v1alpha1", "nodepools"),
    "Room": ("/apis/deadreckon.io/v1alpha1", "rooms"),
    "KeptnWorkloadVersion": ("/apis/lifecycle.keptn.sh/v1", "keptnworkloadversions"),
    "MachineDeployment": ("/apis/cluster.x-k8s.io/v1beta2", "machinedeployments"),
    "Machine": ("/apis/cluster.x-k8s.io/v1beta2", "machines"),
    "Job": ("/apis/batch/v1", "jobs"),
    "Deployment": ("/apis/apps/v1", "deployments"),
    "StatefulSet": ("/apis/apps/v1", "statefulsets"),
    "DaemonSet": ("/apis/apps/v1", "daemonsets"),
    "ReplicaSet": ("/apis/apps/v1", "replicasets"),
    "ControllerRevision": ("/apis/apps/v1", "controllerrevisions"),
    "PodDisruptionBudget": ("/apis/policy/v1", "poddisruptionbudgets"),
    "Pod": ("/api/v1", "pods"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "PersistentVolume": ("/api/v1", "persistentvolumes"),
    "StorageClass": ("/apis/storage.k8s.io/v1", "storageclasses"),
    "ResourceClaim": ("/apis/resource.k8s.io/v1", "resourceclaims"),
    "ResourceClaimTemplate": ("/apis/resource.k8s.io/v1", "resourceclaimtemplates"),
    "ResourceSlice": ("/apis/resource.k8s.io/v1", "resourceslices"),
    "DeviceClass": ("/apis/resource.k8s.io/v1", "deviceclasses"),
    "Node": ("/api/v1", "nodes"),
    "Event": ("/api/v1", "events"),
    "Lease": ("/apis/coordination.k8s.io/v1", "leases"),
    "Secret": ("/api/v1", "secrets"),
    "ConfigMap": ("/api/v1", "configmaps"),
    "Namespace": ("/api/v1", "namespaces"),
    "ServiceAccount": ("/api/v1", "serviceaccounts"),
    "PriorityClass": ("/apis/scheduling.k8s.io/v1", "priorityclasses"),
    "CustomResourceDefinition": ("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions"),
}
_CLUSTER_WIDE = {"PersistentVolume", "Node", "NodePool", "Namespace", "PriorityClass", "CustomResourceDefinition"}
_CLUSTER_WIDE |= {"StorageClass"}
_CLUSTER_WIDE |= {"ResourceSlice", "DeviceClass"}
_CLEANED = list(_RESOURCES)[: list(_RESOURCES).index("Lease")]
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent() -> None:
    """For `preexec_fn`: a test run that is killed leaves no server behind."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def path_of(kind: str, name: str = "", namespace: str = "default") -> str:
    """An empty namespace means all of them."""
    prefix, plural = _RESOURCES[kind]
    scope = "" if kind in _CLUSTER_WIDE or not namespace else f"/namespaces/{namespace}"
    return f"{prefix}{scope}/{plural}/{name}".rstrip("/")


class KubeServers:
    """`with KubeServers() as plane:` starts it. Requests are made as system:masters, from any thread."""

    def __init__(self, controllers: Sequence[str] = CONTROLLERS, api_server_flags: Sequence[str] = ()) -> None:
        self._programs = {name: program(name) for name in ("etcd", "kube-apiserver", "kube-controller-manager")}
        self._controllers = controllers
        self._flags = api_server_flags
        self._local = threading.local()
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)

    def __enter__(self) -> Self:
        self.directory = Path(tempfile.mkdtemp(prefix="control-plane-"))
        self.certificate = self.directory / "apiserver.crt"
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self._kill(name)
        shutil.rmtree(self.directory, ignore_errors=True)

    def _start(self) -> None:
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self.start_api_server()
        self.namespace("default")

    def _start_controllers(self) -> None:
        if self._controllers:
            self._spawn("kube-controller-manager", *self._manager_flags(self._controllers))

    def _manager_flags(self, controllers: Sequence[str]) -> list[str]:
        return [
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            f"--controllers={','.join(controllers)}",
        ]

    @contextlib.contextmanager
    def also_running(self, controllers: Sequence[str]) -> Iterator[None]:
        """For one test: controllers that would get in the way of others."""
        self._programs["more-controllers"] = self._programs["kube-controller-manager"]
        self._spawn("more-controllers", *self._manager_flags(controllers))
        try:
            yield
        finally:
            self._kill("more-controllers")

    def _spawn(self, name: str, *flags: str) -> None:
        with (self.directory / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [self._programs[name], *flags], stdout=log, stderr=log, preexec_fn=die_with_parent
            )

    def _kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_api_server(self) -> None:
        """Start it on the same port and data as before, and wait until it is ready."""
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={self.directory}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.directory}/apiserver.key",
            f"--service-account-signing-key-file={self.directory}/apiserver.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=TaintNodesByCondition",
            *self._flags,
        )
        deadline = time.monotonic() + 180
        while True:
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.request("GET", "/readyz")[0] == 200:
                    return self._start_controllers()
            for name, process in self.processes.items():
                if process.poll() is not None or (name == "kube-apiserver" and time.monotonic() > deadline):
                    raise RuntimeError(f"{name} did not start:\n{(self.directory / f'{name}.log').read_text()[-2000:]}")
            time.sleep(0.2)

    def stop_api_server(self) -> None:
        self._kill("kube-apiserver")
        # Left running, the controllers would back off for up to half a minute after it returns.
        if self._controllers:
            self._kill("kube-controller-manager")

    def write_kubeconfig(self, name: str, token: str, server: str = "") -> Path:
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        path = self.directory / f"{name}.kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        }
        path.write_text(json.dumps(config))
        return path

    def token_of(self, service_account: str, namespace: str = "default") -> str:
        path = path_of("ServiceAccount", service_account, namespace) + "/token"
        return str(self.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def connection(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=90)

    def request(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> tuple[int, Any]:
        """The status and the decoded body."""
        connection, self._local.kept = getattr(self._local, "kept", None), None
        # An idle connection has something to read only when the server has closed it.
        if connection is None or connection.sock is None or select.select([connection.sock], [], [], 0)[0]:
            connection = self.connection()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        self._local.kept = connection
        return response.status, json.loads(content) if content.startswith(b"{") else content.decode()

    def call(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Json:
        """A request that must succeed."""
        status, reply = self.request(method, path, body, content_type)
        assert status < 300, f"{method} {path}: {status} {reply}"
        return dict(reply)

    def create(self, manifest: Json) -> Json:
        namespace = manifest["metadata"].get("namespace", "default")
        return self.call("POST", path_of(manifest["kind"], namespace=namespace), manifest)

    def get(self, kind: str, name: str, namespace: str = "default") -> Json | None:
        status, reply = self.request("GET", path_of(kind, name, namespace))
        assert status in (200, 404), reply
        return reply if status == 200 else None

    def items(self, kind: str, namespace: str = "default", query: str = "") -> list[Json]:
        return list(self.call("GET", f"{path_of(kind, namespace=namespace)}?{query}")["items"])

    def patch(self, kind: str, name: str, patch: Json, namespace: str = "default", subresource: str = "") -> Json:
        return self.call("PATCH", f"{path_of(kind, name, namespace)}/{subresource}".rstrip("/"), patch, MERGE_PATCH)

    def delete(self, kind: str, name: str, namespace: str = "default", grace: int | None = 0) -> None:
        status, reply = self.request("DELETE", path_of(kind, name, namespace), {"gracePeriodSeconds": grace})
        assert status < 300 or status == 404, reply

    def events(self, name: str, namespace: str = "default") -> list[Json]:
        """The Events of the object with this name."""
        return self.items("Event", namespace, f"fieldSelector=involvedObject.name={name}")

    def namespace(self, name: str, labels: Json | None = None) -> str:
        """Make sure that it exists, with the ServiceAccount that pods need."""
        for kind, metadata in (
            ("Namespace", {"name": name, "labels": labels}),
            ("ServiceAccount", {"name": "default"}),
        ):
            status, reply = self.request("POST", path_of(kind, namespace=name), {"metadata": metadata})
            assert status in (201, 409), reply
        return name

    def kubectl(self, *args: object, stdin: str | None = None, check: bool = True) -> str:
        """Its standard output; with `check=False`, followed by its standard error."""
        command = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory}/cache"]
        done = subprocess.run([*command, *map(str, args)], input=stdin, capture_output=True, text=True, timeout=120)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout if check else done.stdout + done.stderr

    def install(self, crd: Json) -> None:
        """Create the CRD unless it is there, and wait until its kind is served."""
        status, reply = self.request("POST", path_of("CustomResourceDefinition"), crd)
        assert status in (201, 409), reply
        self._wait_for(path_of(crd["spec"]["names"]["kind"]), 200)

    def uninstall(self, crd: Json) -> None:
        self.delete("CustomResourceDefinition", crd["metadata"]["name"])
        self._wait_for(path_of("CustomResourceDefinition", crd["metadata"]["name"]), 404)
        self._wait_for(path_of(crd["spec"]["names"]["kind"]), 404)

    def _wait_for(self, path: str, status: int) -> None:
        deadline = time.monotonic() + 90
        while self.request("GET", path)[0] != status:
            assert time.monotonic() < deadline, f"{path} never answered {status}"
            time.sleep(0.1)

    def clean(self) -> None:
        """Delete every workload, node and Event. Namespaces, CRDs, priority classes and RBAC stay."""
        for _ in range(50):
            # A controller may create a pod just as its owner goes, so go round until nothing is found.
            if not sum([self._delete_all(kind) for kind in _CLEANED]):
                return
        raise RuntimeError("something keeps creating objects")

    def _delete_all(self, kind: str) -> int:
        status, found = self.request("GET", path_of(kind, namespace=""))
        items = [item["metadata"] for item in found["items"]] if status == 200 else []
        for namespace in {each.get("namespace", "") for each in items}:
            self.request("DELETE", path_of(kind, namespace=namespace), {"gracePeriodSeconds": 0})
        for each in items:
            if each.get("finalizers"):
                path = path_of(kind, each["name"], each.get("namespace", ""))
                self.request("PATCH", path, {"metadata": {"finalizers": None}}, MERGE_PATCH)
        return len(items)
