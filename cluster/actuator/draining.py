"""Cordon, evict, uncordon and remove. The taint's value names the plan, and is the precondition of every step."""

from collections.abc import Awaitable, Callable

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.notices import Notice, Outcome, timestamp
from deadreckon.cluster.client.api import NODES, PODS, STRATEGIC_PATCH
from deadreckon.schemas import names
from deadreckon.schemas.base import Json

# Takes the machine of this Node away, or raises Unsettled.
RemoveHook = Callable[[Json], Awaitable[None]]


def _taints(node: Json) -> list[Json]:
    return list(node.get("spec", {}).get("taints") or ())


def _plan_of(node: Json) -> str | None:
    return next((taint.get("value", "") for taint in _taints(node) if taint["key"] == names.DISRUPTED), None)


def _drained(node: Json) -> str | None:
    return (node["metadata"].get("annotations") or {}).get(names.DRAINED)


async def _node(calls: Calls) -> Json | None:
    return await calls.get(NODES, "", calls.command.data["node"], calls.command.data["uid"])


def _noted(node: Json, reason: str, note: str) -> Outcome:
    return Outcome(notices=[Notice("Node", node["metadata"], reason, "Consolidating", note)])


async def cordon(calls: Calls) -> Outcome | None:
    data = calls.command.data
    node = await _node(calls)
    if node is None or _plan_of(node) is not None:
        return None
    taint = {"key": names.DISRUPTED, "value": data["plan"], "effect": "NoSchedule"}
    await calls.patch(NODES, node, {"spec": {"taints": [*_taints(node), taint]}})
    return _noted(node, "Cordoned", data["reason"])


async def uncordon(calls: Calls) -> Outcome | None:
    data = calls.command.data
    node = await _node(calls)
    if node is None or _plan_of(node) != data["plan"] or _drained(node):
        return None
    others = [taint for taint in _taints(node) if taint["key"] != names.DISRUPTED]
    await calls.patch(NODES, node, {"spec": {"taints": others}})
    return _noted(node, "Uncordoned", data["reason"])


async def evict(calls: Calls) -> Outcome | None:
    data = calls.command.data
    if data.get("plan") is not None:
        node = await calls.get(NODES, "", data["node"])
        if node is None or _plan_of(node) != data["plan"]:
            return None
    if data.get("force"):
        gone = await _delete_victim(calls)
    else:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": data["name"], "namespace": data["namespace"]},
            "deleteOptions": {"preconditions": {"uid": data["uid"]}},
        }
        path = PODS.path(data["namespace"], data["name"], "eviction")
        reply = await calls.send("POST", path, eviction, expect=(404, 409, 429))
        if reply.status == 429:
            # Usually a budget. The model repeats the command for as long as it still wants the pod gone.
            blocked = Notice("Pod", data, "EvictionBlocked", "Evicting", reply.message, True, data.get("plan") or "-")
            return Outcome(notices=[blocked])
        gone = reply.ok
    if not gone:
        return None
    if data.get("preemptor"):
        note = f"Preempted by pod {data['preemptor']} on node {data['node']}"
        return Outcome(notices=[Notice("Pod", data, "Preempted", "Preempting", note, cause="evicted")])
    return Outcome(notices=[Notice("Pod", data, "Evicted", "Evicting", data["reason"], cause="evicted")])


async def _delete_victim(calls: Calls) -> bool:
    data = calls.command.data
    pod = await calls.get(PODS, data["namespace"], data["name"], data["uid"])
    if pod is None or pod["metadata"].get("deletionTimestamp"):
        return False
    # The Eviction API would have set this. A Job's failure policy reads it.
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{names.SCHEDULER}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(calls.command.time),
    }
    await calls.patch(PODS, pod, {"status": {"conditions": [condition]}}, "status", STRATEGIC_PATCH)
    return await calls.delete(PODS, data["namespace"], data["name"], data["uid"])


async def remove(hook: RemoveHook | None, calls: Calls) -> Outcome | None:
    data = calls.command.data
    node = await _node(calls)
    if node is None or _plan_of(node) != data["plan"] or _drained(node) not in (None, "removing"):
        return None
    if staying := await _first_occupant(calls, data["node"]):
        return _noted(node, "RemovalSkipped", f"The node is not empty: {staying} is on it")
    # Its machine may be half gone already, so the only safe way is forward, however late.
    calls.may_expire = _drained(node) is None
    if hook is None:
        await calls.patch(NODES, node, {"metadata": {"annotations": {names.DRAINED: "true"}}})
        return _noted(node, "Drained", "The node is empty and stays cordoned, for someone else to take away")
    if _drained(node) is None:
        # The precondition orders this against an uncordon, which leaves an annotated node alone.
        await calls.patch(NODES, node, {"metadata": {"annotations": {names.DRAINED: "removing"}}})
        calls.may_expire = False
    await hook(node)
    await calls.delete(NODES, "", data["node"], data["uid"])
    return _noted(node, "Removed", data["reason"])


async def _first_occupant(calls: Calls, node: str) -> str:
    pods = await calls.send("GET", PODS.path(), params={"fieldSelector": f"spec.nodeName={node}"})
    for pod in pods.body.get("items") or ():
        metadata = pod["metadata"]
        controllers = [owner["kind"] for owner in metadata.get("ownerReferences") or () if owner.get("controller")]
        resident = names.MIRROR_POD in (metadata.get("annotations") or {}) or controllers in (["DaemonSet"], ["Node"])
        if not resident and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            return f"{metadata['namespace']}/{metadata['name']}"
    return ""
