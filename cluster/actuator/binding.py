"""`pod.bind`, and what its answer proves.

`binding.rejected` frees capacity, so it needs a state that no copy of the bind can overcome: the UID is gone,
terminating or bound elsewhere. Each of these is final. Every other failure is `binding.unknown`.
"""

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled, may_still_land
from deadreckon.cluster.actuator.notices import Notice, Outcome, subject_of
from deadreckon.cluster.client.api import PODS
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command, PodBind
from deadreckon.schemas.names import BIND_COMMAND


async def bind(calls: Calls, order: PodBind) -> Outcome:
    command = calls.command
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": order.name, "uid": order.uid, "annotations": {BIND_COMMAND: command.id}},
        "target": {"apiVersion": "v1", "kind": "Node", "name": order.node},
    }
    reply = await calls.send("POST", PODS.path(order.namespace, order.name, "binding"), binding, expect=(404, 409))
    if reply.ok:
        return _bound(command, order)
    # Admission can answer 404 or 409 too, so only the pod itself is proof.
    pod = await calls.get(PODS, order.namespace, order.name, order.uid)
    if pod is None:
        return _rejected(command, order, "the pod is gone", gone=True)
    if node := pod["spec"].get("nodeName"):
        if node == order.node:
            return _bound(command, order)
        return _rejected(command, order, f"the pod is bound to {node}")
    if pod["metadata"].get("deletionTimestamp"):
        return _rejected(command, order, "the pod is being deleted")
    raise Unsettled(reply.message, reply)


def failed(command: Command, order: PodBind, failure: CallRefused | Unsettled) -> Outcome:
    problem = str(failure)
    note = f"Binding to {order.node} failed, and will be repeated: {problem}"
    notice = Notice("Pod", subject_of(order), "FailedScheduling", "Binding", note, warning=True, cause=problem)
    # An admission webhook's message can quote the pod, so the log gets only the status.
    status = problem.partition(" ")[0]
    answer = bind_outcome(command, order, "unknown", reason=f"HTTP {status}" if status.isdigit() else "no reply")
    return Outcome([answer], [notice], may_still_land(failure))


def _bound(command: Command, order: PodBind) -> Outcome:
    note = f"Successfully assigned {order.namespace}/{order.name} to {order.node}"
    notice = Notice("Pod", subject_of(order), "Scheduled", "Binding", note, cause="bound")
    return Outcome([bind_outcome(command, order, "succeeded")], [notice])


def _rejected(command: Command, order: PodBind, reason: str, **details: object) -> Outcome:
    return Outcome([bind_outcome(command, order, "rejected", reason=reason, **details)])


def bind_outcome(command: Command, order: PodBind, result: str, **details: object) -> Json:
    data = {"uid": order.uid, "node": order.node, "command": command.id}
    return {"type": f"binding.{result}", "data": data | details}
