"""`pod.bind`, and what its answer proves.

`binding.rejected` frees capacity, so it needs a state that no copy of the bind can overcome: the UID is gone,
terminating or bound elsewhere. Each of these is final. Every other failure is `binding.unknown`.
"""

from deadreckon.cluster.actuator.calls import Calls, Unsettled
from deadreckon.cluster.actuator.notices import Notice, Outcome
from deadreckon.cluster.client.api import PODS
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command

COMMAND = "deadreckon.io/command"


async def bind(calls: Calls) -> Outcome:
    command, data = calls.command, calls.command.data
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": data["name"], "uid": data["uid"], "annotations": {COMMAND: command.id}},
        "target": {"apiVersion": "v1", "kind": "Node", "name": data["node"]},
    }
    reply = await calls.send("POST", PODS.path(data["namespace"], data["name"], "binding"), binding, expect=(404, 409))
    if reply.ok:
        return _bound(command)
    # Admission can answer 404 or 409 too, so only the pod itself is proof.
    pod = await calls.get(PODS, data["namespace"], data["name"], data["uid"])
    if pod is None:
        return _rejected(command, "the pod is gone", gone=True)
    if node := pod["spec"].get("nodeName"):
        return _bound(command) if node == data["node"] else _rejected(command, f"the pod is bound to {node}")
    if pod["metadata"].get("deletionTimestamp"):
        return _rejected(command, "the pod is being deleted")
    raise Unsettled(reply.message, reply)


def unknown(command: Command, problem: str) -> Outcome:
    data = command.data
    note = f"Binding to {data['node']} failed, and will be repeated: {problem}"
    notice = Notice("Pod", data, "FailedScheduling", "Binding", note, warning=True, cause=problem)
    # An admission webhook's message can quote the pod, so the log gets only the status.
    status = problem.partition(" ")[0]
    return Outcome([_answer(command, "unknown", reason=f"HTTP {status}" if status.isdigit() else "no reply")], [notice])


def _bound(command: Command) -> Outcome:
    data = command.data
    note = f"Successfully assigned {data['namespace']}/{data['name']} to {data['node']}"
    return Outcome([_answer(command, "succeeded")], [Notice("Pod", data, "Scheduled", "Binding", note, cause="bound")])


def _rejected(command: Command, reason: str, **details: object) -> Outcome:
    return Outcome([_answer(command, "rejected", reason=reason, **details)])


def _answer(command: Command, result: str, **details: object) -> Json:
    data = {"uid": command.data["uid"], "node": command.data["node"], "command": command.id}
    return {"type": f"binding.{result}", "data": data | details}
