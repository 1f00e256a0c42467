"""Pods that are not bound yet: saying why, and lifting our gate."""

from deadreckon.cluster.actuator.calls import Calls, Unsettled
from deadreckon.cluster.actuator.notices import Notice, Outcome, timestamp, write_notice
from deadreckon.cluster.client.api import JSON_PATCH, PODS, STRATEGIC_PATCH
from deadreckon.schemas import names
from deadreckon.schemas.base import Json


async def explain(calls: Calls) -> None:
    """`pod.unschedulable`, `pod.wait` and `pod.reject`: the PodScheduled condition, and an Event."""
    command, data = calls.command, calls.command.data
    pod = await calls.get(PODS, data["namespace"], data["name"], data["uid"])
    if pod is None or pod["spec"].get("nodeName"):
        return
    if not data.get("gated"):
        await _write_condition(calls, pod)
    elif names.CHECKS not in _gates(pod):
        return
    reason = "FailedScheduling" if command.type == "pod.unschedulable" else data["code"]
    await write_notice(calls, Notice("Pod", data, reason, "Scheduling", data["message"], command.type != "pod.wait"))


async def _write_condition(calls: Calls, pod: Json) -> None:
    data, status = calls.command.data, pod.get("status") or {}
    current: Json = next((each for each in status.get("conditions") or () if each["type"] == "PodScheduled"), {})
    wanted = {"type": "PodScheduled", "status": "False", "reason": data["code"], "message": data["message"]}
    if wanted.items() <= current.items() and status.get("nominatedNodeName") == data.get("nominated"):
        return
    if current.get("status") != "False":
        wanted["lastTransitionTime"] = timestamp(calls.command.time)
    patch = {"status": {"conditions": [wanted], "nominatedNodeName": data.get("nominated")}}
    # A bind since the read changes the resourceVersion, so this cannot land on a bound pod.
    await calls.patch(PODS, pod, patch, "status", STRATEGIC_PATCH)


async def ungate(calls: Calls) -> Outcome | None:
    data = calls.command.data
    pod = await calls.get(PODS, data["namespace"], data["name"], data["uid"])
    if pod is None or names.CHECKS not in _gates(pod):
        return None
    gate = f"/spec/schedulingGates/{_gates(pod).index(names.CHECKS)}"
    # Gates are removed by position, which shifts when another controller removes its own.
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": data["uid"]},
        {"op": "test", "path": f"{gate}/name", "value": names.CHECKS},
        {"op": "remove", "path": gate},
    ]
    path = PODS.path(data["namespace"], data["name"])
    reply = await calls.send("PATCH", path, patch, content_type=JSON_PATCH, expect=(404, 422))
    if not reply.ok:
        raise Unsettled(reply.message, reply)
    note = f"Removed the scheduling gate {names.CHECKS}: {data['reason']}"
    return Outcome(notices=[Notice("Pod", data, "ChecksPassed", "Scheduling", note, cause="ungated")])


def _gates(pod: Json) -> list[str]:
    return [gate["name"] for gate in pod["spec"].get("schedulingGates") or ()]
