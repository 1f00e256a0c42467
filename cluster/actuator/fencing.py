"""The taint that keeps other schedulers off a node while we preempt there."""

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.client.api import NODES
from deadreckon.schemas import names
from deadreckon.schemas.concerns.preemption import NodeFence, NodeUnfence


async def fence(calls: Calls, order: NodeFence) -> None:
    if node := await calls.get(NODES, "", order.node, order.uid):
        taints = node.get("spec", {}).get("taints") or []
        ours = {"key": names.PREEMPTING, "value": order.fence, "effect": "NoSchedule"}
        if not any(ours.items() <= taint.items() for taint in taints):
            others = [taint for taint in taints if (taint["key"], taint["effect"]) != (names.PREEMPTING, "NoSchedule")]
            await calls.patch(NODES, node, {"spec": {"taints": [*others, ours]}})


async def unfence(calls: Calls, order: NodeUnfence) -> None:
    if node := await calls.get(NODES, "", order.node, order.uid):
        taints = node.get("spec", {}).get("taints") or []
        ours = (names.PREEMPTING, order.fence, "NoSchedule")
        others = [taint for taint in taints if (taint["key"], taint.get("value", ""), taint["effect"]) != ours]
        if others != taints:
            await calls.patch(NODES, node, {"spec": {"taints": others}})
