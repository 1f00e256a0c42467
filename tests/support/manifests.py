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


def fleet(name: str, replicas: int, image: str = "game:1", env: Json | None = None, **spec: Any) -> Json:
    """Here further keyword arguments go into the Fleet's spec."""
    room = template()
    del room["spec"]["schedulerName"]
    room["spec"]["containers"][0] |= {
        "image": f"example.invalid/{image}",
        "ports": [{"name": "game", "containerPort": 7777, "protocol": "UDP"}],
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
    }
    return {
        "apiVersion": "deadreckon.io/v1alpha1",
        "kind": "Fleet",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "template": room, **spec},
    }


def keptn_crd() -> Json:
    """Only the name and the status subresource of Keptn's own."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "keptnworkloadversions.lifecycle.keptn.sh"},
        "spec": {
            "group": "lifecycle.keptn.sh",
            "scope": "Namespaced",
            "names": {"kind": "KeptnWorkloadVersion", "plural": "keptnworkloadversions"},
            "versions": [version],
        },
    }


def keptn_version(app: str, workload: str, version: str, **spec: Any) -> Json:
    return {
        "apiVersion": "lifecycle.keptn.sh/v1",
        "kind": "KeptnWorkloadVersion",
        "metadata": {"name": f"{app}-{workload}-{version}"},
        "spec": {"app": app, "workloadName": f"{app}-{workload}", "version": version, **spec},
    }
