"""The few events that the worker's tests need."""

NO_LISTS = {"type": "policy.changed", "data": {"placement": {"requireLists": False}}}


def node(name):
    status = {
        "allocatable": {"cpu": "100000", "memory": "1000Ti", "pods": "100000"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    metadata = {"name": name, "uid": name, "resourceVersion": "1"}
    return {"type": "node.observed", "data": {"metadata": metadata, "status": status}}


def pod(name):
    spec = {"schedulerName": "deadreckon", "containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}
    metadata = {"name": name, "uid": name, "resourceVersion": "2"}
    return {"type": "pod.observed", "data": {"metadata": metadata, "spec": spec}}


def listed(kind, *events):
    checkpoint = {"kind": kind, "list": f"{kind}-list", "resourceVersion": "1"}
    return [{"type": "list.started", "data": checkpoint}, *events, {"type": "list.ended", "data": checkpoint}]
