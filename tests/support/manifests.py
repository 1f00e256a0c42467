"""Small manifests for a real API server. Further keyword arguments go into the pod's spec."""

from typing import Any

Json = dict[str, Any]


def node(name: str, cpu: str = "4", memory: str = "16Gi", pods: int = 110, labels: Json | None = None) -> Json:
    amounts = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "ExternalDNS", "address": f"{name}.example.invalid"}],
        },
    }


def template(cpu: str = "100m", labels: Json | None = None, annotations: Json | None = None, **spec: Any) -> Json:
    container = {"name": "main", "image": "example.invalid/pause:1", "resources": {"requests": {"cpu": cpu}}}
    return {
        "metadata": {"labels": labels or {}, "annotations": annotations or {}},
        "spec": {"schedulerName": "deadreckon", "containers": [container], **spec},
    }


def pod(name: str, cpu: str = "100m", namespace: str = "default", **rest: Any) -> Json:
    made = template(cpu, **rest)
    made["metadata"] |= {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", **made}


def deployment(name: str, replicas: int, cpu: str = "100m", **rest: Any) -> Json:
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template(cpu, labels, **rest)},
    }


def budget(name: str, **spec: Any) -> Json:
    """For the pods of the Deployment with the same name."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, **spec},
    }
