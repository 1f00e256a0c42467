"""The smallest changes that would let a pod fit: one to the pod, one to the cluster, and one new node.

Each is drafted for the nodes that come closest, and counts only if the scheduler's own filter then passes the pod.
A trial changes the ledger, which is no row, and puts it back.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from deadreckon.core.explain import words
from deadreckon.core.explain.obstacles import Obstacles
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.inventory.profile import PODS, VM_SLOT
from deadreckon.core.inventory.selectors import frozen, matches
from deadreckon.core.model import Model
from deadreckon.core.placement import neighbours, placer
from deadreckon.core.placement.neighbours import Obstacle
from deadreckon.core.placement.volumes import Refusal
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.quantity import format_quantity

_NODES_TRIED = 32
_MOST_SKEW_ADDED = 16
# What a step weighs. A lower request weighs the percentage given up.
_REMOVAL, _RULE, _NEW_NODE = 40, 60, 90
_NEW = "a new node"
_CORDON = "node.kubernetes.io/unschedulable"
_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


@dataclass
class _Change:
    pod: PodFact
    node: NodeFact
    steps: list[str] = field(default_factory=list)
    weight: int = 0
    removed: list[str] = field(default_factory=list)
    reopened: bool = False

    def step(self, text: str, weight: int = _RULE) -> None:
        if text not in self.steps:
            self.steps.append(text)
            self.weight += weight


class Remedies:
    def __init__(self, model: Model, pod: Pod, obstacles: Obstacles) -> None:
        self._state, self._ledger = model.state, model.state.ledger
        self._pod = pod
        self._obstacles = obstacles
        self._all = [obstacle for group in self._state.placer.obstacles(pod.profile) for obstacle in group]

    def find(self) -> list[Json]:
        """The smallest first."""
        ledger, profile = self._ledger, self._pod.profile
        if (usable := self._state.placer.allowed(profile)) is None:
            return []
        allowed = self._nearest(usable)
        anywhere, large_enough = self._nearest(ledger.grid.present), self._nearest(ledger.could_hold(profile))
        searches = {
            "pod": map(self._change_pod, anywhere),
            "cluster": map(self._change_cluster, large_enough),
            "new node": map(self._add_node, dict.fromkeys(allowed[:4] + large_enough[:4] + anywhere[:4])),
        }
        found = []
        for kind, search in searches.items():
            drafts = sorted(filter(None, search), key=lambda draft: (draft.weight, self._displaced(draft)))
            if draft := next(filter(self._works, drafts), None):
                found.append((draft.weight, {"change": kind, "node": draft.node["name"], "steps": draft.steps}))
        return [remedy for _, remedy in sorted(found, key=lambda pair: pair[0])]

    def _displaced(self, draft: _Change) -> int:
        """What the removed pods hold, in thousandths of what this one needs."""
        held = [dict(self._ledger.loads[key][0].needs) for key in draft.removed]
        return sum(1000 * each.get(name, 0) // amount for each in held for name, amount in self._pod.profile.needs)

    def _nearest(self, among: Mask) -> list[str]:
        """By the rules that they fail, then by how much of its requests they lack."""
        ledger, grid = self._ledger, self._ledger.grid
        distance = np.zeros(grid.size, np.int64)
        for obstacle in self._all:
            if obstacle.reason not in self._obstacles.short_of:
                distance += obstacle.nodes * _RULE
        for resource, amount in self._pod.profile.needs:
            distance += -(-np.maximum(amount - ledger.free()[ledger.row(resource)], 0) * 100 // amount)
        order = np.lexsort((grid.name_order(), distance))
        return [grid.names[slot] for slot in order[among[order]][:_NODES_TRIED].tolist()]

    def _against(self, node: str) -> Iterator[Obstacle]:
        return (obstacle for obstacle in self._all if obstacle.nodes[self._ledger.grid.slots[node]])

    def _draft(self, node: str) -> _Change:
        return _Change(deepcopy(self._pod.fact), deepcopy(self._state.nodes[node]))

    def _works(self, draft: _Change) -> bool:
        ledger, name = self._ledger, draft.node["name"]
        with ExitStack() as undo:
            undo.enter_context(ledger.without(draft.removed))
            if (before := self._state.nodes.get(name)) != draft.node:
                undo.callback(ledger.put_node, before) if before else undo.callback(ledger.remove_node, name)
                ledger.put_node(draft.node)
            for reason in sorted(ledger.closed.get(name, ())) if draft.reopened else ():
                undo.callback(ledger.set_closed, name, reason, True)
                ledger.set_closed(name, reason, False)
            return self._state.placer.fits(self._state.pods.profiles.of(deepcopy(draft.pod)), name)

    def _change_pod(self, node: str) -> _Change | None:
        draft = self._draft(node)
        shape, skewed = draft.pod["shape"], False
        for obstacle in self._against(node):
            resource = self._obstacles.short_of.get(obstacle.reason)
            if resource in shape["requests"] and (free := self._ledger.free_on(node, resource)) > 0:
                wanted = shape["requests"][resource]
                shape["requests"][resource] = free = free >> 20 << 20 if free >> 24 and resource != "cpu" else free
                change = f"from {format_quantity(resource, wanted)} to {format_quantity(resource, free)}"
                draft.step(f"lower its {resource} request {change}", -(-(wanted - free) * 100 // wanted))
            elif obstacle.reason == placer.TAINTED and draft.node["ready"]:
                for key, value, effect in self._obstacles.untolerated(node):
                    shape.setdefault("tolerations", []).append((key, "Equal", value, effect))
                    draft.step(f"tolerate {words.taint((key, value, effect))}")
            elif obstacle.reason == placer.NOT_SELECTED:
                unmet = self._obstacles.unmet(node)
                shape["nodeSelector"] = [each for each in frozen(shape.get("nodeSelector", ())) if each not in unmet]
                for term in shape.get("nodeAffinity", ()):
                    term[:] = [each for each in frozen(term) if each not in unmet]
                for wanted_label in unmet:
                    draft.step(f"stop requiring {words.requirement(wanted_label)}")
            elif obstacle.reason == neighbours.SPREAD:
                skewed = True
            elif obstacle.reason in _DROPPED:
                shape.pop(_DROPPED[obstacle.reason][0], None)  # type: ignore[misc]
                draft.step(_DROPPED[obstacle.reason][1])
            else:
                return None
        return self._allow_skew(draft) if skewed and "spread" in shape else draft

    def _allow_skew(self, draft: _Change) -> _Change | None:
        for added in range(1, _MOST_SKEW_ADDED + 1):
            for spread in draft.pod["shape"]["spread"]:
                spread["maxSkew"] += 1
            if self._works(draft):
                draft.step(f"raise maxSkew by {added}", _REMOVAL + added)
                return draft
        return None

    def _change_cluster(self, node: str) -> _Change | None:
        draft = self._draft(node)
        for obstacle in self._against(node):
            if obstacle.reason == placer.CORDONED:
                self._uncordon(draft)
            elif obstacle.reason in self._ledger.closed.get(node, ()):
                draft.reopened = True
                draft.step(f"put {node} back in service")
            elif obstacle.reason == placer.TAINTED:
                self._untaint(draft)
            elif obstacle.reason == placer.NOT_SELECTED:
                for key, value in self._label(draft, node):
                    draft.step(f"label {node} {key}={value}")
            elif obstacle.reason in (neighbours.PORTS, neighbours.ANTI_AFFINITY, neighbours.REPELLED):
                draft.removed += self._obstacles.neighbours_in_the_way(obstacle, node)
            elif obstacle.reason not in self._obstacles.short_of:
                return None
        draft.removed = list(dict.fromkeys(draft.removed))
        self._free_space(draft, node)
        if removed := [self._obstacles.name_of(key) for key in draft.removed]:
            draft.step(f"remove or move {words.listed(removed, most=8)}", _REMOVAL * len(removed))
        return draft

    def _uncordon(self, draft: _Change) -> None:
        draft.node["unschedulable"] = False
        draft.node["taints"] = [taint for taint in draft.node["taints"] if taint[0] != _CORDON]
        draft.step(f"uncordon {draft.node['name']}", _REMOVAL)

    def _untaint(self, draft: _Change) -> None:
        name = draft.node["name"]
        for taint in self._obstacles.untolerated(name):
            draft.node["taints"] = [each for each in draft.node["taints"] if tuple(each) != taint]
            if taint[0] in _NOT_READY:
                draft.node["ready"] = True
                draft.step(f"get {name} ready again")
            elif taint[0] == _CORDON:
                self._uncordon(draft)
            elif taint[0] != names.DISRUPTED:
                draft.step(f"remove the taint {words.taint(taint)} from {name}")

    def _label(self, draft: _Change, like: str) -> list[tuple[str, str]]:
        """Give the draft's node those of the wanted labels that can be named."""
        rules = self._state.placer.rules(self._pod.profile)
        # A label does not bring a volume within reach of a node that exists.
        volumes = () if isinstance(rules, Refusal) or draft.node["name"] != _NEW else rules.volumes
        reach = [wanted for terms in volumes for term in terms[:1] for wanted in term]
        lacked = [wanted for wanted in reach if not matches([wanted], draft.node["labels"])]
        unmet = [*self._obstacles.unmet(like), *lacked]
        named = [(key, values[0]) for key, operator, values in unmet if operator == "In" and values]
        labels = [(key, value) for key, value in named if key not in (NODE_NAME, names.HOSTNAME)]
        draft.node["labels"].update(labels)
        return labels

    def _free_space(self, draft: _Change, node: str) -> None:
        """Take whichever pod covers most of what is lacking, and of equals the smallest, until nothing is."""
        ledger, pods = self._ledger, self._state.pods
        loads = {key: dict(profile.needs) for key, profile in ledger.usage(node).loads.items()}
        lacking = {resource: amount - ledger.free_on(node, resource) for resource, amount in self._pod.profile.needs}
        for key in draft.removed:
            lacking = _less(lacking, loads.pop(key, {}))
        loads = {key: needs for key, needs in loads.items() if not (key in pods and pods[key].resident)}

        def merit(key: str) -> tuple[int, int, str, str]:
            shares = [1000 * loads[key].get(resource, 0) // amount for resource, amount in lacking.items()]
            return -sum(min(share, 1000) for share in shares), sum(shares), self._obstacles.name_of(key), key

        while loads and (lacking := _less(lacking, {})):
            draft.removed.append(min(loads, key=merit))
            lacking = _less(lacking, loads.pop(draft.removed[-1]))

    def _add_node(self, like: str) -> _Change | None:
        draft, untolerated = self._draft(like), self._obstacles.untolerated(like)
        node = draft.node
        node["name"] = node["labels"][names.HOSTNAME] = _NEW
        node["unschedulable"], node["ready"] = False, True
        node["taints"] = [taint for taint in node["taints"] if tuple(taint) not in untolerated]
        differences = [f"the label {key}={value}" for key, value in self._label(draft, like)]
        passing = (_CORDON, names.DISRUPTED, *_NOT_READY)
        differences += [f"no taint {words.taint(taint)}" for taint in untolerated if taint[0] not in passing]
        # A node of another sort is a larger change than a bigger one of a sort that the pod may use.
        weight = _NEW_NODE + _REMOVAL * len(differences)
        for resource, amount in self._pod.profile.needs:
            if resource != VM_SLOT and node["allocatable"].get(resource, 0) < amount:
                node["allocatable"][resource] = amount
                differences += [] if resource == PODS else [f"{resource} {format_quantity(resource, amount)}"]
        but = f", but with {' and '.join(differences)}" if differences else ""
        draft.step(f"add a node like {like}{but}", weight + len(differences))
        return draft


_DROPPED = {
    neighbours.PORTS: ("ports", "give up its host ports"),
    neighbours.AFFINITY: ("affinity", "drop its required pod affinity"),
    neighbours.ANTI_AFFINITY: ("antiAffinity", "drop its required pod anti-affinity"),
    neighbours.SPREAD_LABEL: ("spread", "drop its topology spread constraints"),
}


def _less(lacking: dict[str, int], freed: dict[str, int]) -> dict[str, int]:
    return {resource: rest for resource, amount in lacking.items() if (rest := amount - freed.get(resource, 0)) > 0}
