"""Manifests for the simulated workload, with the defaults that the API server would fill in."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.store import merged

NAMESPACE = "default"
GRACE_SECONDS = 3
# How long a pod runs before it succeeds. Without this annotation it runs until it is deleted.
RUN_SECONDS = "simulated.deadreckon.io/run-seconds"
# How long a running pod takes to become Ready. Without this annotation it is Ready at once.
READY_SECONDS = "simulated.deadreckon.io/ready-seconds"
OTHER_SCHEDULER = "default-scheduler"

TOLERATES_ALL: Json = {"tolerations": [{"operator": "Exists"}]}
ON_MACS: Json = {
    "nodeSelector": {names.OPERATING_SYSTEM: "darwin"},
    "tolerations": [{"key": "macos", "operator": "Exists"}],
}


def node(name: str, cpu: int, labels: dict[str, str] | None = None) -> Json:
    return {
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {names.HOSTNAME: name, names.OPERATING_SYSTEM: "linux", **(labels or {})},
        },
        "spec": {},
        "status": {
            "allocatable": {"cpu": str(cpu), "memory": f"{2 * cpu}Gi", "pods": "32"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalDNS", "address": f"{name}.invalid"}],
        },
    }


def mac(name: str, launcher: bool) -> Json:
    labels = {names.OPERATING_SYSTEM: "darwin", **({names.LAUNCHER: "true"} if launcher else {})}
    return merged(node(name, 12, labels), {"spec": {"taints": [{"key": "macos", "effect": "NoSchedule"}]}})


def pod_spec(millicores: int, mebibytes: int = 128, ports: list[Json] | None = None) -> Json:
    container: Json = {
        "name": "main",
        "image": "example.invalid/app:1",
        "resources": {"requests": {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}},
    }
    return {
        "schedulerName": names.SCHEDULER,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "containers": [{**container, "ports": ports} if ports else container],
    }


def pod(name: str, spec: Json, **metadata: object) -> Json:
    return {
        "kind": "Pod",
        "metadata": {"namespace": NAMESPACE, "name": name, **metadata},
        "spec": spec,
        "status": {"phase": "Pending"},
    }


def owned_by(kind: str, name: str) -> list[Json]:
    return [{"kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}]


def owned_by_pod(owner: Json) -> list[Json]:
    return [{"kind": "Pod", "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}]


def daemon(name: str, host: str, ready_after: float) -> Json:
    """As the DaemonSet controller makes it: pinned to its node, for the cluster's own scheduler to bind."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    spec = {**pod_spec(100), **TOLERATES_ALL, "schedulerName": OTHER_SCHEDULER, "affinity": pinned}
    annotations = {READY_SECONDS: f"{ready_after:.3f}"}
    return pod(f"{name}-{host}", spec, ownerReferences=owned_by("DaemonSet", name), annotations=annotations)


def daemon_set(name: str, millicores: int, node_selector: dict[str, str]) -> Json:
    spec = {**pod_spec(millicores), **TOLERATES_ALL, "schedulerName": OTHER_SCHEDULER, "nodeSelector": node_selector}
    return {
        "kind": "DaemonSet",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {"template": {"spec": spec}},
        "status": {},
    }


def local_volume(name: str, host: str) -> tuple[Json, Json]:
    """A volume on one node's disk, and the claim of the same name that is bound to it."""
    term = {"matchExpressions": [{"key": names.HOSTNAME, "operator": "In", "values": [host]}]}
    identity, bound = {"namespace": NAMESPACE, "name": name}, {"phase": "Bound"}
    spec = {
        "local": {"path": "/data"},
        "claimRef": identity,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return (
        {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec, "status": bound},
        {"kind": "PersistentVolumeClaim", "metadata": identity, "spec": {"volumeName": name}, "status": bound},
    )


def apart_from(app: str) -> Json:
    term = {"topologyKey": names.HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def budget(app: str, limit: Json) -> Json:
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": NAMESPACE, "name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **limit},
        "status": {},
    }


def fleet(name: str, sizing: Json) -> Json:
    room = pod_spec(250, ports=[{"name": "game", "containerPort": 7777, "protocol": "UDP"}])
    return {
        "apiVersion": "deadreckon.io/v1alpha1",
        "kind": "Fleet",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {"version": "v1", "template": {"spec": room}, **sizing},
        "status": {},
    }
