"""Cordon, evict, uncordon and remove. The taint's value names the plan, and is the precondition of every step."""

from collections.abc import Awaitable, Callable

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.actuator.notices import Notice, Outcome, subject_of, timestamp
from deadreckon.cluster.client.api import NODES, PODS, STRATEGIC_PATCH
from deadreckon.cluster.messages import printable
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command, PodEvict
from deadreckon.schemas.concerns.consolidation import NodeCordon, NodeRemove, NodeUncordon, OnNode

# Takes the machine of this Node away, or raises Unsettled.
RemoveHook = Callable[[Json], Awaitable[None]]


def _taints(node: Json) -> list[Json]:
    return list(node.get("spec", {}).get("taints") or ())


def _plan_of(node: Json) -> str | None:
    return next((taint.get("value", "") for taint in _taints(node) if taint["key"] == names.DISRUPTED), None)


def _drained(node: Json) -> str | None:
    return (node["metadata"].get("annotations") or {}).get(names.DRAINED)


async def _node(calls: Calls, order: OnNode) -> Json | None:
    return await calls.get(NODES, "", order.node, order.uid)


def _noted(node: Json, reason: str, note: str) -> Outcome:
    return Outcome(notices=[Notice("Node", node["metadata"], reason, "Consolidating", note)])


async def cordon(calls: Calls, order: NodeCordon) -> Outcome | None:
    node = await _node(calls, order)
    if node is None or _plan_of(node) not in (None, order.plan):
        return None
    if _plan_of(node) is None:
        taint = {"key": names.DISRUPTED, "value": order.plan, "effect": "NoSchedule"}
        await calls.patch(NODES, node, {"spec": {"taints": [*_taints(node), taint]}})
    return _noted(node, "Cordoned", order.reason) if calls.may_have_written else None


async def uncordon(calls: Calls, order: NodeUncordon) -> Outcome | None:
    node = await _node(calls, order)
    if node is None or _plan_of(node) not in (None, order.plan) or _drained(node):
        return None
    if _plan_of(node) is not None:
        others = [taint for taint in _taints(node) if taint["key"] != names.DISRUPTED]
        await calls.patch(NODES, node, {"spec": {"taints": others}})
    return _noted(node, "Uncordoned", order.reason) if calls.may_have_written else None


async def evict(calls: Calls, order: PodEvict) -> Outcome | None:
    subject = subject_of(order)
    if order.plan is not None:
        node = await calls.get(NODES, "", order.node)
        if node is None or _plan_of(node) != order.plan:
            return None
    if order.force:
        await _delete_victim(calls, order)
    else:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": order.name, "namespace": order.namespace},
            "deleteOptions": {"preconditions": {"uid": order.uid}},
        }
        path = PODS.path(order.namespace, order.name, "eviction")
        reply = await calls.send("POST", path, eviction, expect=(404, 409, 429))
        if reply.status == 429:
            # Usually a budget. The model repeats the command for as long as it still wants the pod gone.
            blocked = Notice("Pod", subject, "EvictionBlocked", "Evicting", reply.message, True, order.plan or "-")
            return Outcome(notices=[blocked])
    if not calls.may_have_written:
        return None
    if order.preemptor:
        note = f"Preempted by pod {order.preemptor} on node {order.node}"
        return Outcome(notices=[Notice("Pod", subject, "Preempted", "Preempting", note, cause="evicted")])
    return Outcome(notices=[Notice("Pod", subject, "Evicted", "Evicting", order.reason, cause="evicted")])


async def _delete_victim(calls: Calls, order: PodEvict) -> None:
    pod = await calls.get(PODS, order.namespace, order.name, order.uid)
    if pod is None or pod["metadata"].get("deletionTimestamp"):
        return
    # The Eviction API would have set this. A Job's failure policy reads it.
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": f"{names.SCHEDULER}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": timestamp(calls.command.time),
    }
    await calls.patch(PODS, pod, {"status": {"conditions": [condition]}}, "status", STRATEGIC_PATCH)
    await calls.delete(PODS, order.namespace, order.name, order.uid)


async def remove(hook: RemoveHook | None, calls: Calls, order: NodeRemove) -> Outcome | None:
    node = await _node(calls, order)
    if calls.may_have_written and (node is None or _drained(node) == "true"):
        return _removed(order, is_gone=hook is not None)
    if node is None or _plan_of(node) != order.plan or _drained(node) not in (None, "removing"):
        return None
    if staying := await first_occupant(calls, order.node):
        return _noted(node, "RemovalSkipped", f"The node is not empty: {staying} is on it")
    # Its machine may be half gone already, so the only safe way is forward, however late.
    calls.may_expire = _drained(node) is None
    if hook is None:
        await calls.patch(NODES, node, {"metadata": {"annotations": {names.DRAINED: "true"}}})
        return _removed(order, is_gone=False)
    if _drained(node) is None:
        # The precondition orders this against an uncordon, which leaves an annotated node alone.
        await calls.patch(NODES, node, {"metadata": {"annotations": {names.DRAINED: "removing"}}})
        calls.may_expire = False
    await hook(node)
    await calls.delete(NODES, "", order.node, order.uid)
    return _removed(order, is_gone=True)


def _removed(order: NodeRemove, is_gone: bool) -> Outcome:
    node = {"metadata": {"name": order.node, "uid": order.uid}}
    if is_gone:
        return _noted(node, "Removed", order.reason)
    return _noted(node, "Drained", "The node is empty and stays cordoned, for someone else to take away")


def removal_failed(_: Command, order: NodeRemove, failure: CallRefused | Unsettled) -> Outcome:
    node = {"name": order.node, "uid": order.uid}
    notices = [Notice("Node", node, "RemovalFailed", "Consolidating", str(failure), warning=True)]
    if order.pool and order.launch:
        note = f"Node {order.node} is drained, and is not yet removed: {failure}"
        pool = {"name": order.pool}
        notices.append(Notice("NodePool", pool, "ProviderFailed", "Consolidating", note, True, order.launch))
        # The model has no use for it once the launch is over, but `why node` quotes it.
        delayed = {"launch": order.launch, "message": printable(str(failure))}
        return Outcome([{"type": "node.delayed", "data": delayed}], notices)
    return Outcome(notices=notices)


async def first_occupant(calls: Calls, node: str) -> str:
    pods = await calls.send("GET", PODS.path(), params={"fieldSelector": f"spec.nodeName={node}"})
    for pod in pods.body.get("items") or ():
        metadata = pod["metadata"]
        controllers = [owner["kind"] for owner in metadata.get("ownerReferences") or () if owner.get("controller")]
        resident = names.MIRROR_POD in (metadata.get("annotations") or {}) or controllers in (["DaemonSet"], ["Node"])
        if not resident and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            return f"{metadata['namespace']}/{metadata['name']}"
    return ""
