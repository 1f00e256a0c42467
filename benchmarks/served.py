"""A made-up pod with all that an API server, its admission plug-ins and a kubelet would add."""

import hashlib
import zlib

from deadreckon.schemas.base import SECOND, Json, format_time, parse_time

_START = parse_time("2025-12-01T00:00:00Z")
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_TOKEN = {
    "defaultMode": 420,
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ],
}
_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "restartPolicy": "Always",
    "securityContext": {},
    "serviceAccountName": "default",
    "terminationGracePeriodSeconds": 30,
    "tolerations": [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ],
}


def _managed(value: object) -> Json:
    if isinstance(value, list):
        return {f"k:{position}": _managed(item) for position, item in enumerate(value)}
    return {f"f:{key}": _managed(item) for key, item in value.items()} if isinstance(value, dict) else {}


def _container_status(container: Json, uid: str, time: str) -> Json:
    return {
        **{key: container[key] for key in ("name", "image", "resources")},
        "allocatedResources": container["resources"]["requests"],
        "containerID": f"containerd://{hashlib.sha256(uid.encode()).hexdigest()}",
        "lastState": {},
        "ready": True,
        "restartCount": 0,
        "started": True,
        "state": {"running": {"startedAt": time}},
    }


def as_served(pod: Json) -> Json:
    metadata, spec, status = pod["metadata"], pod["spec"], dict(pod["status"])
    own = zlib.crc32(metadata["uid"].encode())
    time, token = format_time(_START + own % 10**6 * SECOND), f"kube-api-access-{own % 16**5:05x}"
    mount = {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
    containers = [{**each, "imagePullPolicy": "IfNotPresent", "volumeMounts": [mount]} for each in spec["containers"]]
    types = _CONDITIONS if status["phase"] == "Running" else _CONDITIONS[-1:] if spec.get("nodeName") else ()
    status["conditions"] = [{"type": each, "status": "True", "lastTransitionTime": time} for each in types]
    if status["phase"] == "Running":
        status |= {"startTime": time, "podIP": f"10.{own % 256}.{own // 256 % 256}.7", "qosClass": "Burstable"}
        status["containerStatuses"] = [_container_status(each, metadata["uid"], time) for each in containers]
    managers = [{"manager": "kube-controller-manager", "time": time, "fieldsV1": _managed(pod)}]
    volumes = [*spec.get("volumes", ()), {"name": token, "projected": _TOKEN}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, "creationTimestamp": time, "generation": 1, "managedFields": managers},
        "spec": {**_DEFAULTS, **spec, "containers": containers, "volumes": volumes},
        "status": status,
    }
