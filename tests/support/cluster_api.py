"""Cluster API's two resources, and a stand-in for its controllers, the cloud and the kubelets' registration."""

import secrets
import threading

from tests.support import manifests
from tests.support.kube_servers import MERGE_PATCH, path_of

GROUP = "cluster.x-k8s.io"
DEPLOYMENT_NAME = f"{GROUP}/deployment-name"
DELETE_MACHINE = f"{GROUP}/delete-machine"
MIN_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"
PROVIDER = {"clusterApi": {"namespace": "default", "cluster": "games"}}


def install_cluster_api(kube):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("MachineDeployment", "Machine"):
        plural = f"{kind.lower()}s"
        versions = [
            {
                "name": name,
                "served": True,
                "storage": name == "v1beta2",
                "schema": schema,
                "subresources": {"status": {}},
            }
            for name in ("v1beta2", "v1beta1")
        ]
        spec = {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
        kube.install({"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec})


def machine_deployment(name, type_=None, zone="a", pool="main", replicas=0, least=0, most=10, cluster="games"):
    labels = {"deadreckon.io/pool": pool, "node.kubernetes.io/instance-type": type_ or name}
    return {
        "apiVersion": f"{GROUP}/v1beta2",
        "kind": "MachineDeployment",
        "metadata": {"name": name, "labels": labels, "annotations": {MIN_SIZE: str(least), MAX_SIZE: str(most)}},
        "spec": {"clusterName": cluster, "replicas": replicas, "template": {"spec": {"failureDomain": zone}}},
    }


def replicas(kube, name):
    return kube.get("MachineDeployment", name)["spec"]["replicas"]


def _deletion_order(machine):
    """As a MachineSet's: those being deleted, those marked, those without a Node, and then by name."""
    metadata = machine["metadata"]
    has_node = "nodeRef" in machine.get("status", {})
    is_marked = DELETE_MACHINE in metadata.get("annotations", {})
    return "deletionTimestamp" not in metadata, not is_marked, has_node, metadata["name"]


class MachineControllers:
    """Call its steps one by one, or use `with` to have them run in a thread."""

    def __init__(self, kube, cpus=None):
        self._kube = kube
        # By MachineDeployment.
        self._cpus = cpus or {}
        self.made = []
        self.boots = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(0.2):
            self.scale()
            self.finish_deletions()
            if self.boots.is_set():
                self.boot()

    def machines(self):
        return {each["metadata"]["name"]: each for each in self._kube.items("Machine")}

    def settle(self):
        self.scale()
        self.finish_deletions()
        self.scale()
        return sorted(self.machines())

    def scale(self):
        """A Machine that is being deleted still counts."""
        deployments, machines = self._kube.items("MachineDeployment"), self.machines().values()
        for deployment in deployments:
            name, wanted = deployment["metadata"]["name"], deployment["spec"]["replicas"]
            own = [each for each in machines if each["metadata"]["labels"][DEPLOYMENT_NAME] == name]
            for _ in range(wanted - len(own)):
                self.make(name)
            for surplus in sorted(own, key=_deletion_order)[: max(len(own) - wanted, 0)]:
                self._kube.delete("Machine", surplus["metadata"]["name"])

    def make(self, deployment, revision=1):
        machine_set = f"{deployment}-{revision}"
        owner = {"apiVersion": f"{GROUP}/v1beta2", "kind": "MachineSet", "name": machine_set, "uid": machine_set}
        metadata = {
            "name": f"{machine_set}-{len(self.made):03}{secrets.token_hex(2)}",
            "labels": {DEPLOYMENT_NAME: deployment},
            "ownerReferences": [owner],
            "finalizers": [f"machine.{GROUP}"],
        }
        self._kube.create({"apiVersion": f"{GROUP}/v1beta2", "kind": "Machine", "metadata": metadata, "spec": {}})
        self.made.append(metadata["name"])
        return metadata["name"]

    def boot(self):
        """Each Node registers with none of deadreckon's labels."""
        for name, machine in self.machines().items():
            if "nodeRef" in machine.get("status", {}) or "deletionTimestamp" in machine["metadata"]:
                continue
            spec = {"spec": {"providerID": f"test://{name}"}}
            node = manifests.node(name, str(self._cpus.get(machine["metadata"]["labels"][DEPLOYMENT_NAME], 4))) | spec
            node["metadata"]["annotations"] = {f"{GROUP}/machine": name}
            self._kube.patch("Machine", name, spec)
            self._kube.create(node)
            self.report(name, nodeRef={"name": name})

    def report(self, machine, **status):
        self._kube.patch("Machine", machine, {"status": status}, subresource="status")

    def finish_deletions(self):
        for name, machine in self.machines().items():
            if "deletionTimestamp" in machine["metadata"]:
                self._kube.delete("Node", name)
                self._kube.request("PATCH", path_of("Machine", name), {"metadata": {"finalizers": None}}, MERGE_PATCH)
