"""What rules out each group of nodes for a pod, and which pods are in its way."""

import re
from collections.abc import Iterator

import numpy as np

from deadreckon.core.explain import words
from deadreckon.core.explain.answer import Answer, Link
from deadreckon.core.inventory.grid import TAINTS, Mask
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.inventory.selectors import Query, Requirement, satisfies
from deadreckon.core.model import Model
from deadreckon.core.placement import neighbours, placer
from deadreckon.core.placement.neighbours import Obstacle
from deadreckon.core.placement.node_rules import tolerated
from deadreckon.core.placement.volumes import Refusal
from deadreckon.core.summary import standing
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.selectors import NODE_NAME

_NODES_NAMED = 20
# Of each group, the pods in the way are listed for this many nodes, and this many on each.
_NODES_OPENED = 3
_PODS_NAMED = 6
_PRESENT = {"were ": "", "had ": "", "didn't ": "does not ", "may ": "may "}
_REWORDED = re.compile(rf"^node\(s\) ({'|'.join(_PRESENT)})")


class Obstacles:
    """One pod against the model as it is now. The pod's own charge must be lifted while this is used."""

    def __init__(self, model: Model, profile: Profile) -> None:
        self._model = model
        self._ledger = model.state.ledger
        self.profile = profile
        self.short_of = {placer.shortage(resource): resource for resource, _ in profile.needs}

    def name_of(self, key: str) -> str:
        """Of the pod that a charge is for."""
        pod = self._model.state.pods.get(key)
        fact = pod.fact if pod else self._model.parts.moves.rows[key.partition("/")[2]].fact
        return f"{fact['namespace']}/{fact['name']}"

    def untolerated(self, node: str) -> list[tuple[str, str, str]]:
        """With the taint that stands for a node that is not ready."""
        grid = self._ledger.grid
        column = grid.column(TAINTS)
        taints = next(value for value, number in column.id_of.items() if number == column.ids[grid.slots[node]])
        tolerations = self.profile.node_rules.tolerations
        found = taints if isinstance(taints, tuple) else ()
        return [taint for taint in found if taint[2] != "PreferNoSchedule" and not tolerated(taint, tolerations)]

    def unmet(self, node: str) -> list[Requirement]:
        """Of its node selector, and of the term of its node affinity that the node comes closest to."""
        rules, labels = self.profile.node_rules, {**self._ledger.grid.facts[node]["labels"], NODE_NAME: node}
        missed = [
            [wanted for wanted in selector if not satisfies(labels.get(wanted[0]), *wanted[1:])]
            for selector in (rules.selector, *(rules.affinity or ()))
        ]
        return missed[0] + min(missed[1:], key=len, default=[])

    def rules_behind(self, obstacle: Obstacle) -> list[tuple[str, Query]]:
        """The topology key and the pods of each rule that the obstacle comes from."""
        profile = self.profile
        about = (term for term in self._ledger.census.terms_about(profile) if not term.weight)
        rules = {
            neighbours.PORTS: [(NODE_NAME, rivals) for rivals in profile.port_rivals],
            neighbours.SPREAD: [(spread.topology_key, spread.query) for spread in profile.hard_spread],
            neighbours.ANTI_AFFINITY: [(term.topology_key, term.query) for term in profile.anti_affinity],
            neighbours.REPELLED: sorted((term.topology_key, term.carriers) for term in about),
        }
        return [rule for rule in rules.get(obstacle.reason, ()) if rule[1].tags == obstacle.tags]

    def neighbours_in_the_way(self, obstacle: Obstacle, node: str) -> list[str]:
        """The keys of their charges, anywhere in the node's domain."""
        ledger, found = self._ledger, set[str]()
        for topology_key, query in self.rules_behind(obstacle):
            domains = ledger.grid.column(topology_key).ids
            domain = domains[ledger.grid.slots[node]]
            for name in self._names((domains == domain) & (ledger.census.count(query) > 0)) if domain else ():
                loads = ledger.usage(name).loads
                found.update(key for key, profile in loads.items() if ledger.census.selects(query, profile))
        return sorted(found, key=lambda key: (self.name_of(key), key))

    def _names(self, nodes: Mask) -> list[str]:
        return sorted(self._ledger.grid.names[slot] for slot in np.flatnonzero(nodes).tolist())

    def groups(self) -> list[Json]:
        """Each node is under the first filter that it fails, but under every resource that it is short of."""
        merged: dict[str, list[Obstacle]] = {}
        for obstacle in self._model.state.placer.ruled_out(self.profile):
            merged.setdefault(obstacle.reason, []).append(obstacle)
        return [self._group(reason, obstacles) for reason, obstacles in merged.items()]

    def _group(self, reason: str, obstacles: list[Obstacle]) -> Json:
        nodes = self._names(np.logical_or.reduce([obstacle.nodes for obstacle in obstacles]))
        if resource := self.short_of.get(reason):
            ledger, wanted = self._ledger, dict(self.profile.needs)[resource]
            # Who holds a node that is too small even when empty does not matter. VM capacity is no such size.
            small = {node for node in nodes if resource != VM_SLOT and ledger.capacity(node, resource) < wanted}
            nodes.sort(key=lambda node: (node in small, -ledger.free_on(node, resource)))
            detail = self._shortage(resource, wanted, nodes)
            opened = [node for node in nodes[:_NODES_OPENED] if node not in small]
            pods = [holder for node in opened for holder in self._holders(node, resource)[:_PODS_NAMED]]
        else:
            detail = "; ".join(dict.fromkeys(self._details(obstacles, nodes)))
            keys = (
                key
                for node in nodes[:_NODES_OPENED]
                for obstacle in obstacles
                for key in self.neighbours_in_the_way(obstacle, node)[:_PODS_NAMED]
            )
            pods = [self._charge(key) for key in dict.fromkeys(keys)]
        return {"reason": reason, "count": len(nodes), "nodes": nodes[:_NODES_NAMED], "detail": detail, "pods": pods}

    def _shortage(self, resource: str, wanted: int, nodes: list[str]) -> str:
        ledger = self._ledger
        if resource == VM_SLOT:
            return "every slot is held, awaited or promised"
        needs, largest = words.amount(resource, wanted), max(ledger.capacity(node, resource) for node in nodes)
        if largest < wanted:
            return f"it needs {needs}; the largest of them has {words.amount(resource, largest)} in all"
        emptiest = max(nodes, key=lambda node: ledger.free_on(node, resource))
        free = words.amount(resource, max(ledger.free_on(emptiest, resource), 0))
        return f"it needs {needs}; the most free is {free}, on {emptiest}"

    def _holders(self, node: str, resource: str) -> list[Json]:
        """Unconfirmed charges come first, because kubectl does not show them; then the largest."""
        loads = self._ledger.usage(node).loads
        taken = {key: units for key, profile in loads.items() if (units := dict(profile.needs).get(resource))}
        found = [{**self._charge(key), "resource": resource, "amount": units} for key, units in taken.items()]
        if resource == VM_SLOT and (host := self._model.parts.launches.hosts.get(node)):
            slot = {"node": node, "standing": "VM still stopping", "resource": resource, "amount": 1}
            outlived = (holder for uid, holder in host.holders.items() if uid not in loads)
            found += [{"pod": f"{holder.namespace}/{holder.name}", **slot} for holder in outlived]
        return sorted(found, key=lambda each: (each["standing"] == "confirmed", -each["amount"], each["pod"]))

    def _charge(self, key: str) -> Json:
        return {"pod": self.name_of(key), "node": self._ledger.loads[key][1], "standing": standing(self._model, key)}

    def _details(self, obstacles: list[Obstacle], nodes: list[str]) -> Iterator[str]:
        profile, reason, some = self.profile, obstacles[0].reason, nodes[:_NODES_NAMED]
        if reason == placer.TAINTED:
            yield words.listed(sorted({words.taint(taint) for node in some for taint in self.untolerated(node)}))
        elif reason == placer.NOT_SELECTED:
            unmet = sorted({words.requirement(wanted) for node in some for wanted in self.unmet(node)})
            yield f"it wants {words.listed(unmet)}" if unmet else "its node affinity has no term that can match"
        elif reason == placer.VOLUME_CONFLICT:
            rules = self._model.state.placer.rules(profile)
            reach = () if isinstance(rules, Refusal) else rules.volumes
            places = " and ".join(" or ".join(map(words.selector, terms)) for terms in reach)
            yield f"its volumes ({words.listed(profile.shape['claims'])}) can be reached only from {places}"
        elif reason == neighbours.SPREAD_LABEL:
            yield f"they lack {' or '.join(sorted({spread.topology_key for spread in profile.hard_spread}))}"
        elif reason == neighbours.AFFINITY:
            yield from (f"it must share a {t.topology_key} with {words.pods_of(t.query)}" for t in profile.affinity)
        for obstacle in obstacles:
            for key, query in self.rules_behind(obstacle):
                yield self._rule(reason, key, query)

    def _rule(self, reason: str, key: str, query: Query) -> str:
        if reason == neighbours.PORTS:
            protocol, port, _ = self.profile.shape["ports"][self.profile.port_rivals.index(query)]
            return f"host port {port}/{protocol} is taken"
        if reason == neighbours.SPREAD:
            skew = next(each.max_skew for each in self.profile.hard_spread if each[:2] == (key, query))
            return f"{words.pods_of(query)} would exceed maxSkew {skew} over {key}"
        if reason == neighbours.ANTI_AFFINITY:
            return f"it may not share a {key} with {words.pods_of(query)}"
        return f"pods in the same {key} repel it"


def tell_groups(answer: Answer, title: str, groups: list[Json], with_pods: bool = True) -> None:
    if not groups:
        return
    rows = (
        [words.listed(group["nodes"], group["count"]), ": ".join(filter(None, (_short(group), group["detail"])))]
        for group in groups
    )
    answer.add(title).table(["Nodes", "Blocker"], rows, len(groups))
    pods = [_pod_row(group, pod) for group in groups for pod in group["pods"]]
    if pods and with_pods:
        note = f"For the {_NODES_OPENED} nearest nodes of each group, up to {_PODS_NAMED} pods each."
        section = answer.add("Pods in the way", note if len(pods) >= _PODS_NAMED else "")
        section.table(["Pod", "Node", "Standing", "Holds"], pods, len(pods))


def _short(group: Json) -> str:
    """kube-scheduler's words are for a count of nodes in the past."""
    return _REWORDED.sub(lambda found: _PRESENT[found[1]], str(group["reason"]))


def _pod_row(group: Json, pod: Json) -> list[str]:
    holds = words.amounts({pod["resource"]: pod["amount"]}) if "resource" in pod else _HOLDS[group["reason"]]
    return [Link("pod", pod["pod"]), Link("node", pod["node"]), pod["standing"], holds]


_HOLDS = {
    neighbours.PORTS: "the host port",
    neighbours.SPREAD: "a share of the spread",
    neighbours.ANTI_AFFINITY: "a place that this pod avoids",
    neighbours.REPELLED: "an anti-affinity against this pod",
}
