"""Filters and scores every node for a pod. Scheduling, preemption, consolidation and `why` all ask here."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import PODS, VM_SLOT, NodeRules, Profile, Term
from deadreckon.core.placement import neighbours
from deadreckon.core.placement.cache import Cache
from deadreckon.core.placement.neighbours import Obstacle
from deadreckon.core.placement.node_rules import NodeVerdicts
from deadreckon.core.placement.ranking import NO_FIT, PREFERENCE_UNIT, Ranking, Strategy, base_ranks, with_replicas
from deadreckon.core.placement.volumes import VOLUMES_CHANGED, Refusal, Volumes

CORDONED = "node(s) were unschedulable"
TAINTED = "node(s) had untolerated taint(s)"
NOT_SELECTED = "node(s) didn't match Pod's node affinity/selector"
VOLUME_CONFLICT = "node(s) had volume node affinity conflict"
_SHORTAGES = {PODS: "Too many pods", VM_SLOT: "node(s) had no free VM slot"}


def shortage(resource: str) -> str:
    return _SHORTAGES.get(resource) or f"Insufficient {resource}"


class Diagnosis(NamedTuple):
    code: str
    message: str
    # What could help: room freed on a node that it may use, or a change in the pods with these tags.
    wants_room: bool = False
    tags: tuple[str, ...] = ()


class Placer:
    def __init__(self, ledger: Ledger, volumes: Volumes) -> None:
        self._ledger = ledger
        self._volumes = volumes
        self._epoch = -1
        self._verdicts = Cache[NodeRules, tuple[NodeVerdicts, Numbers]]()
        self._rankings = Cache[tuple[NodeVerdicts, tuple[tuple[str, int], ...], Strategy], Ranking]()

    def rules(self, profile: Profile) -> NodeRules | Refusal:
        if unsupported := profile.shape.get("unsupported"):
            return Refusal("UnsupportedConstraint", f"deadreckon does not implement {', '.join(unsupported)}")
        if "claims" not in profile.shape:
            return profile.node_rules
        volumes = self._volumes.affinity(profile)
        return volumes if isinstance(volumes, Refusal) else profile.node_rules._replace(volumes=volumes)

    def _judge(self, profile: Profile) -> tuple[NodeVerdicts, Numbers] | None:
        rules = self.rules(profile)
        grid = self._ledger.grid
        if isinstance(rules, Refusal) or not grid.slots:
            return None
        if self._epoch != grid.epoch:
            self._epoch = grid.epoch
            self._verdicts.clear()
            self._rankings.clear()
        judged = self._verdicts.find(rules)
        if judged is None:
            verdicts = NodeVerdicts(grid, rules)
            judged = verdicts, base_ranks(self._ledger, verdicts)
            self._verdicts.keep(rules, judged)
        return judged

    def allowed(self, profile: Profile) -> Mask | None:
        """The nodes that it could use if they were empty."""
        judged = self._judge(profile)
        return judged[0].allowed if judged else None

    def ranks(self, profile: Profile, strategy: Strategy) -> Numbers | None:
        """Per slot; see `ranking`. The caller must not change it."""
        ranks = self._ranks_apart_from_replicas(profile, strategy)
        replicas = self._replicas(profile, strategy)
        return ranks if ranks is None or replicas is None else with_replicas(ranks, replicas)

    def best(self, profile: Profile, strategy: Strategy) -> str | None:
        ranks = self._ranks_apart_from_replicas(profile, strategy)
        if ranks is None or ranks[slot := ranks.argmax()] < 0:
            return None
        # Replicas only lower a rank, so a winner without any stays the winner.
        replicas = self._replicas(profile, strategy)
        if replicas is not None and replicas[slot]:
            slot = with_replicas(ranks, replicas).argmax()
        return self._ledger.grid.names[slot]

    def _replicas(self, profile: Profile, strategy: Strategy) -> Numbers | None:
        return self._ledger.census.count(profile.replicas) if profile.replicas and strategy == "spread" else None

    def _ranks_apart_from_replicas(self, profile: Profile, strategy: Strategy) -> Numbers | None:
        if (judged := self._judge(profile)) is None:
            return None
        ledger = self._ledger
        verdicts, base = judged
        key = verdicts, profile.needs, strategy
        ranking = self._rankings.find(key)
        if ranking is None:
            ranking = Ranking(ledger, base, profile.needs, strategy)
            self._rankings.keep(key, ranking)
        ranks = ranking.ranks()
        about = ledger.census.terms_about(profile)
        for obstacle in self._neighbour_obstacles(profile, verdicts, about):
            ranks = np.where(obstacle.nodes, NO_FIT, ranks)
        if profile.preferred_pods or profile.soft_spread or (about and any(term.weight for term in about)):
            ranks = ranks + neighbours.preference(ledger, profile, verdicts, about, ranks >= 0) * PREFERENCE_UNIT
        return ranks

    def fits(self, profile: Profile, node: str) -> bool:
        ledger = self._ledger
        slot = ledger.grid.slots.get(node)
        if slot is None or not ledger.has_space(node, profile) or (judged := self._judge(profile)) is None:
            return False
        found = self._neighbour_obstacles(profile, judged[0], ledger.census.terms_about(profile))
        return bool(judged[0].allowed[slot]) and not any(obstacle.nodes[slot] for obstacle in found)

    def _neighbour_obstacles(self, profile: Profile, verdicts: NodeVerdicts, about: list[Term]) -> list[Obstacle]:
        if not (about or profile.port_rivals or profile.hard_spread or profile.affinity or profile.anti_affinity):
            return []
        ledger = self._ledger
        return [*neighbours.port_obstacles(ledger, profile), *neighbours.obstacles(ledger, profile, verdicts, about)]

    def obstacles(self, profile: Profile) -> Iterator[list[Obstacle]]:
        """Every filter's verdict, in kube-scheduler's order. Shortages come as one group: a node reports them all."""
        if (judged := self._judge(profile)) is None:
            return
        ledger, verdicts = self._ledger, judged[0]
        yield [Obstacle(CORDONED, verdicts.cordoned)]
        for reason, nodes in self._closures():
            yield [Obstacle(reason, nodes)]
        yield [Obstacle(TAINTED, verdicts.tainted)]
        yield [Obstacle(NOT_SELECTED, ~verdicts.selected)]
        yield [Obstacle(VOLUME_CONFLICT, ~verdicts.volumes_reachable)]
        yield from ([obstacle] for obstacle in neighbours.port_obstacles(ledger, profile))
        free = ledger.free()
        yield [Obstacle(shortage(resource), free[ledger.row(resource)] < amount) for resource, amount in profile.needs]
        about = ledger.census.terms_about(profile)
        yield from ([obstacle] for obstacle in neighbours.obstacles(ledger, profile, verdicts, about))

    def _closures(self) -> list[tuple[str, Mask]]:
        grid = self._ledger.grid
        closures: dict[str, Mask] = {}
        for node, reasons in self._ledger.closed.items():
            for reason in reasons if node in grid.slots else ():
                if reason not in closures:
                    closures[reason] = np.zeros(grid.size, np.bool_)
                closures[reason][grid.slots[node]] = True
        return sorted(closures.items(), key=lambda closure: closure[0])

    def ruled_out(self, profile: Profile) -> Iterator[Obstacle]:
        """Each obstacle, narrowed to the nodes that no earlier one had ruled out."""
        remaining = self._ledger.grid.present
        for group in self.obstacles(profile):
            before = remaining
            for obstacle in group:
                nodes = obstacle.nodes & before
                if nodes.any():
                    remaining = remaining & ~nodes
                    yield obstacle._replace(nodes=nodes)

    def diagnose(self, profile: Profile) -> Diagnosis:
        """Why a pod fits nowhere, in kube-scheduler's words."""
        total = len(self._ledger.grid.slots)
        tags = {VOLUMES_CHANGED} if "claims" in profile.shape else set()
        rules = self.rules(profile)
        if isinstance(rules, Refusal):
            return Diagnosis(rules.code, f"0/{total} nodes are available: {rules.message}.", False, tuple(tags))
        counts = Counter[str]()
        for obstacle in self.ruled_out(profile):
            counts[obstacle.reason] += int(np.count_nonzero(obstacle.nodes))
            tags.update(obstacle.tags)
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items())) or "no nodes are known"
        wants_room = any(shortage(resource) in counts for resource, _ in profile.needs)
        return Diagnosis("Unschedulable", f"0/{total} nodes are available: {reasons}.", wants_room, tuple(sorted(tags)))
