"""Ends a pod whose host is gone, as Kubernetes' own pod collector does once a Node is deleted."""

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.notices import Notice, Outcome, subject_of, timestamp
from deadreckon.cluster.client.api import PODS, STRATEGIC_PATCH
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.launches import PodAbandon

_REASON = "HostReleased"


async def abandon(calls: Calls, order: PodAbandon) -> Outcome | None:
    pod = await calls.get(PODS, order.namespace, order.name, order.uid)
    note = f"An operator released the host {order.node}, so no VM runs for this pod"
    released = Outcome(notices=[Notice("Pod", subject_of(order), _REASON, "Releasing", note, warning=True)])
    is_owed = calls.may_have_written
    if pod is None:
        return released if is_owed else None
    is_unfinished = pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    if is_unfinished:
        # A Job's failure policy reads DisruptionTarget, and waits for a final phase before it replaces the pod.
        change = {"reason": _REASON, "message": note, "lastTransitionTime": timestamp(calls.command.time)}
        conditions = [
            {"type": "DisruptionTarget", "status": "True", **change},
            {"type": "Ready", "status": "False", **change},
        ]
        status: Json = {"phase": "Failed", "reason": _REASON, "message": note, "conditions": conditions}
        # Or kubectl would show them as ready for good. 137 is the kubelet's code for an end that it did not see.
        ended = {"ready": False, "started": False, "state": {"terminated": {"exitCode": 137, "reason": _REASON}}}
        status["containerStatuses"] = [
            each if "terminated" in each.get("state", {}) else each | ended
            for each in pod.get("status", {}).get("containerStatuses", ())
        ]
        await calls.patch(PODS, pod, {"status": status}, "status", STRATEGIC_PATCH)
    if pod["metadata"].get("deletionTimestamp"):
        await calls.delete(PODS, order.namespace, order.name, order.uid, at_once=True)
    return released if is_unfinished or is_owed else None
