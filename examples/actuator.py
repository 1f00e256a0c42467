"""An actuator that binds pods through kubectl, and prints why the others wait.

DEADRECKON_BROKER=127.0.0.1:9092 python actuator.py
"""

import json
import subprocess
from typing import Any

from deadreckon import api
from deadreckon.api.commands import PodBind, PodUnschedulable


def kubectl(*words: str, body: object = None) -> Any:
    reply = subprocess.check_output(["kubectl", *words], input=json.dumps(body).encode(), timeout=12)
    return json.loads(reply) if reply else None


def pods_version() -> str:
    return str(kubectl("get", "--raw", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"])


actuator = api.CustomActuator(pods_version=pods_version, patience=600)


@actuator.on(PodBind)
def bind(order: PodBind, command: api.Command) -> None:
    # A bind can come twice, or late. After any exception the handler is called again, and so reads the pod afresh.
    pod = kubectl("get", "pod", order.name, "--namespace", order.namespace, "--ignore-not-found", "--output=json")
    if pod is None or pod["metadata"]["uid"] != order.uid:
        raise api.BindRejected("the pod is gone", gone=True)
    if pod["spec"].get("nodeName") == order.node:
        return
    if pod["spec"].get("nodeName") or pod["metadata"].get("deletionTimestamp"):
        raise api.BindRejected("the pod is bound elsewhere, or being deleted")
    binding = {"metadata": {"name": order.name, "uid": order.uid}, "target": {"name": order.node}}
    path = f"/api/v1/namespaces/{order.namespace}/pods/{order.name}/binding"
    kubectl("create", "--raw", path, "--filename=-", body=binding)


@actuator.on(PodUnschedulable)
def report(order: PodUnschedulable, command: api.Command) -> None:
    print(f"{order.namespace}/{order.name} waits: {order.message}", flush=True)


if __name__ == "__main__":
    actuator.run()
