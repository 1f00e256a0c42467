"""The workloads that a pod belongs to. No controller is watched, so a workload is known only by its pods."""

from collections.abc import Mapping
from typing import Any

from deadreckon.core.explain.answer import WORKLOAD_KINDS, Subject


def workloads_of(pod: Mapping[str, Any]) -> tuple[Subject, ...]:
    """Of a pod's fact: its controller, after the Deployment behind that."""
    owner = pod.get("owner")
    if owner is None or (kind := owner[0].lower()) not in WORKLOAD_KINDS:
        return ()
    controller = Subject(kind, pod["namespace"], owner[1])
    # A Deployment names each ReplicaSet after itself and the template's hash, which it also puts on the pods.
    deployment, _, suffix = controller.name.rpartition("-")
    if kind == "replicaset" and deployment and suffix == pod.get("labels", {}).get("pod-template-hash"):
        return Subject("deployment", controller.namespace, deployment), controller
    return (controller,)
