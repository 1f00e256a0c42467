"""Whether a node is a good place for a new match."""

from deadreckon.schemas import names
from deadreckon.schemas.fleet_rows import NodeStanding as NodeStanding
from deadreckon.schemas.kinds.node import NodeFact

_UNREACHABLE_TAINTS = frozenset({"node.kubernetes.io/unreachable", "node.kubernetes.io/out-of-service"})
_LEAVING_TAINTS = frozenset({"node.kubernetes.io/unschedulable", names.DISRUPTED, *names.REMOVAL_TAINTS})


def node_standing(node: NodeFact | None) -> NodeStanding:
    """`leaving` is cordoned, or marked for removal by anyone. Nothing is known against a node that is not yet seen."""
    if node is None:
        return "fine"
    taints = {key for key, _, _ in node["taints"]} if node["taints"] else ()
    # The node controller sets the condition first, and the taint a moment later.
    if not node["ready"] or not _UNREACHABLE_TAINTS.isdisjoint(taints):
        return "unreachable"
    if node["unschedulable"] or node["drained"] or "terminating" in node or not _LEAVING_TAINTS.isdisjoint(taints):
        return "leaving"
    return "fine"
