"""What rules out each group of nodes for a pod, and which pods are in its way."""

import numpy as np

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.placer import Rejection
from deadreckon.core.placement.rule import Scene
from deadreckon.core.placement.topology import in_the_way
from deadreckon.schemas.base import Json

_NODES_NAMED = 20
# Of each group, the pods in the way are listed for this many nodes, and this many on each.
_NODES_OPENED = 3
_PODS_NAMED = 6


def obstacle_groups(context: Context, profile: Profile) -> list[Json]:
    """Each node is under the first rule that it fails, but under every resource that it is short of.

    The pod's own charge must be lifted.
    """
    placer = context.state.placer
    merged: dict[Reason, list[Rejection]] = {}
    for rejection in placer.ruled_out(profile):
        merged.setdefault(rejection.obstacle.reason, []).append(rejection)
    return [_group(context, placer.scene(profile), rejections) for rejections in merged.values()]


def _group(context: Context, scene: Scene, rejections: list[Rejection]) -> Json:
    ledger, (rule, _, first) = scene.ledger, rejections[0]
    nodes = ledger.grid.names_of(np.logical_or.reduce([each.obstacle.nodes for each in rejections]))
    if resource := first.resource:
        wanted = dict(scene.profile.needs)[resource]
        # Who holds a node that is too small even when empty does not matter. VM capacity is no such size.
        small = {node for node in nodes if resource != VM_SLOT and ledger.capacity(node, resource) < wanted}
        nodes.sort(key=lambda node: (node in small, -ledger.free_on(node, resource)))
        opened = [node for node in nodes[:_NODES_OPENED] if node not in small]
        pods = [holder for node in opened for holder in _holders(context, node, resource)[:_PODS_NAMED]]
    else:
        owners = (
            owner
            for node in nodes[:_NODES_OPENED]
            for each in rejections
            for owner in in_the_way(ledger, each.obstacle, node)[:_PODS_NAMED]
        )
        pods = [{**_charge(ledger, owner), "holds": rule.neighbour_holds} for owner in dict.fromkeys(owners)]
    details = (text for each in rejections for text in each.rule.describe(each.constraint, each.obstacle, scene, nodes))
    return {
        "rule": rule.code,
        "code": first.reason.code,
        "reason": str(first.reason),
        "brief": first.reason.brief,
        "count": len(nodes),
        "nodes": nodes[:_NODES_NAMED],
        "detail": "; ".join(dict.fromkeys(details)),
        "pods": pods,
    }


def _holders(context: Context, node: str, resource: str) -> list[Json]:
    """Unconfirmed charges come first, because kubectl does not show them; then the largest."""
    ledger = context.state.ledger
    taken = ((owner, dict(profile.needs).get(resource)) for owner, profile in ledger.usage(node).loads.items())
    found = [{**_charge(ledger, owner), "resource": resource, "amount": units} for owner, units in taken if units]
    if resource == VM_SLOT and (stopping := context.concerns.ask(Concern.slots_outliving_pods, node)):
        slot = {"node": node, "standing": "VM still stopping", "resource": resource, "amount": 1}
        found += [{"pod": name, **slot} for name in stopping.values()]
    return sorted(found, key=lambda each: (each["standing"] == "confirmed", -each["amount"], each["pod"]))


def _charge(ledger: Ledger, owner: ChargeOwner) -> Json:
    return {"pod": owner.full_name, "node": ledger.loads[owner][1], "standing": owner.standing}


def tell_groups(answer: Answer, title: str, groups: list[Json], with_pods: bool = True) -> None:
    if not groups:
        return
    rows = (
        [words.listed(group["nodes"], group["count"]), ": ".join(filter(None, (group["brief"], group["detail"])))]
        for group in groups
    )
    answer.add(title).table(["Nodes", "Blocker"], rows, len(groups))
    pods = [_pod_row(pod) for group in groups for pod in group["pods"]]
    if pods and with_pods:
        note = f"For the {_NODES_OPENED} nearest nodes of each group, up to {_PODS_NAMED} pods each."
        section = answer.add("Pods in the way", note if len(pods) >= _PODS_NAMED else "")
        section.table(["Pod", "Node", "Standing", "Holds"], pods, len(pods))


def _pod_row(pod: Json) -> list[str]:
    holds = words.amounts({pod["resource"]: pod["amount"]}) if "resource" in pod else pod["holds"]
    return [Link("pod", pod["pod"]), Link("node", pod["node"]), pod["standing"], holds]
