"""Filters and scores every node for a pod. Scheduling, preemption, consolidation and `why` all ask here."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from cachetools import FIFOCache, LRUCache

from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement import zone_spread
from deadreckon.core.placement.ranking import (
    NO_FIT,
    PREFERENCE_UNIT,
    Ranking,
    Strategy,
    base_ranks,
    image_bonus,
    with_crowding,
    with_last_offers,
)
from deadreckon.core.placement.rule import LoadRule, Objects, Obstacle, Refusal, Rule, Scene, SpreadPolicy
from deadreckon.core.placement.rule_set import Applied, NodeConstraints, RuleSet
from deadreckon.schemas.commands import PendingCode

CACHED = 256


class Diagnosis(NamedTuple):
    code: PendingCode
    message: str
    # What could help: space freed on a node that it may use, or a change in the pods with these tags.
    wants_space: bool = False
    tags: tuple[str, ...] = ()


class Rejection(NamedTuple):
    """An obstacle, with the rule and the constraint that can explain it."""

    rule: Rule[Any]
    constraint: Any
    obstacle: Obstacle


class NodeVerdicts:
    """What the node rules make of every node."""

    def __init__(self, grid: Grid, constraints: NodeConstraints) -> None:
        self.allowed: Mask = grid.present.copy()
        self.rejections: dict[Rule[Any], Rejection] = {}
        self.rejected_as: dict[SpreadPolicy, Mask] = {}
        for rule, constraint in constraints:
            if obstacle := rule.reject(constraint, grid):
                self.rejections[rule] = Rejection(rule, constraint, obstacle)
                self.allowed &= ~obstacle.nodes
                if rule.counts_as:
                    self.rejected_as[rule.counts_as] = obstacle.nodes | self.rejected_as.get(rule.counts_as, False)
        preference = np.zeros(grid.size, np.int64)
        for rule, constraint in constraints:
            if (scores := rule.score(constraint, grid, self.allowed)) is not None:
                preference += scores
        self.base_ranks = base_ranks(grid, self.allowed, preference)


class _Caches:
    """They change speed, never a result, and last until a node changes."""

    def __init__(self) -> None:
        self.verdicts: LRUCache[NodeConstraints, NodeVerdicts] = LRUCache(CACHED)
        # Asked at every placement, where keeping an order of use would cost more than it saves.
        self.rankings: FIFOCache[tuple[NodeConstraints, object, Strategy], tuple[NodeVerdicts, Ranking]] = FIFOCache(
            CACHED
        )


class Placer:
    def __init__(self, ledger: Ledger, objects: Objects, rules: RuleSet) -> None:
        self._ledger = ledger
        self._objects = objects
        self.rules = rules

    def node_constraints(self, profile: Profile) -> NodeConstraints | Refusal:
        return self.rules.applied_to(profile).resolved(profile, self._objects, self._ledger.grid, self._ledger)

    def _judge(self, profile: Profile, applied: Applied) -> NodeVerdicts | None:
        constraints, grid = applied.resolved(profile, self._objects, self._ledger.grid, self._ledger), self._ledger.grid
        return None if isinstance(constraints, Refusal) or not grid.slots else self._verdicts(constraints)

    def _verdicts(self, constraints: NodeConstraints) -> NodeVerdicts:
        grid = self._ledger.grid
        cached = grid.derived(_Caches).verdicts
        try:
            return cached[constraints]
        except KeyError:
            verdicts = cached[constraints] = NodeVerdicts(grid, constraints)
            return verdicts

    def allowed(self, profile: Profile) -> Mask | None:
        """The nodes that it could use if they were empty."""
        verdicts = self._judge(profile, self.rules.applied_to(profile))
        return verdicts.allowed if verdicts else None

    def ranks(self, profile: Profile, strategy: Strategy) -> Numbers | None:
        """Per slot; see `ranking`. The caller must not change it."""
        applied = self.rules.applied_to(profile)
        ranks = self._ranks_apart_from_crowding(profile, applied, strategy)
        crowding = self._crowding(applied, strategy)
        if ranks is None or crowding is None:
            return ranks
        if applied.replicas and self._ledger.grid.zones().count > 1:
            return zone_spread.spread_ranks(self._ledger, ranks, crowding, applied.replicas, applied.rules.zone_weight)
        return with_crowding(ranks, crowding)

    def best(self, profile: Profile, strategy: Strategy) -> str | None:
        applied = self.rules.applied_to(profile)
        ranks = self._ranks_apart_from_crowding(profile, applied, strategy)
        if ranks is None:
            return None
        ledger, crowding = self._ledger, self._crowding(applied, strategy)
        if crowding is not None and applied.replicas and ledger.grid.zones().count > 1:
            slot = zone_spread.best_slot(ledger, ranks, crowding, applied.replicas, applied.rules.zone_weight)
        else:
            slot = int(ranks.argmax())
            # Crowding only lowers a rank, so a winner without any stays the winner.
            if crowding is not None and crowding[slot] and ranks[slot] >= 0:
                slot = int(with_crowding(ranks, crowding).argmax())
        return ledger.grid.names[slot] if ranks.item(slot) >= 0 else None

    def image_bonus(self, profile: Profile, strategy: Strategy) -> Numbers | None:
        """Its part of the ranks. Consolidation's `gather` has none."""
        applied, grid = self.rules.applied_to(profile), self._ledger.grid
        if strategy == "gather" or not (weight := applied.rules.image_weight):
            return None
        points = grid.images.points(applied.image_keys(profile), len(grid.slots))
        return None if points is None else image_bonus(points, weight, strategy)

    def crowding(self, profile: Profile, strategy: Strategy) -> tuple[Numbers, Numbers] | None:
        """For `why`: the replicas on each node and in its zone, if zones count."""
        applied = self.rules.applied_to(profile)
        on_node = self._crowding(applied, strategy)
        if on_node is None or not applied.replicas or self._ledger.grid.zones().count <= 1:
            return None
        return on_node, zone_spread.in_zone(self._ledger, applied.replicas)

    def _crowding(self, applied: Applied, strategy: Strategy) -> Numbers | None:
        total = None
        for rule, constraint in applied.crowding if strategy == "spread" else ():
            if (counts := rule.crowding(constraint, self._ledger)) is not None:
                total = counts if total is None else total + counts
        return total

    def _ranks_apart_from_crowding(self, profile: Profile, applied: Applied, strategy: Strategy) -> Numbers | None:
        ledger, of_nodes = self._ledger, applied.resolved(profile, self._objects, self._ledger.grid, self._ledger)
        if isinstance(of_nodes, Refusal) or not ledger.grid.slots:
            return None
        cached, key = ledger.grid.derived(_Caches).rankings, (of_nodes, profile.needs, strategy)
        try:
            verdicts, ranking = cached[key]
        except KeyError:
            verdicts = self._verdicts(of_nodes)
            ranking = Ranking(ledger, verdicts.base_ranks, profile.needs, strategy)
            cached[key] = verdicts, ranking
        ranks = with_last_offers(ranking.ranks(), ledger) if ledger.offered_last else ranking.ranks()
        if ledger.grid.images.known and (bonus := self.image_bonus(profile, strategy)) is not None:
            ranks = ranks + bonus
        if ledger.earmarks and (earmarked := ledger.earmarked_against(profile)) is not None:
            ranks = np.where(earmarked, NO_FIT, ranks)
        terms = ledger.census.terms_about(profile)
        if not (constraints := applied.with_terms if terms else applied.own_load):
            return ranks
        scene = Scene(ledger, profile, terms, verdicts.rejected_as)
        rejected = [obstacle.nodes for rule, each in constraints for obstacle in rule.reject(each, scene)]
        if rejected:
            ranks = np.where(_any_of(rejected), NO_FIT, ranks)
        if scoring := [each for each in constraints if each[0] in applied.rules.scoring]:
            fitting = ranks >= 0
            for rule, constraint in scoring:
                if (scores := rule.score(constraint, scene, fitting)) is not None:
                    ranks = ranks + scores * PREFERENCE_UNIT
        return ranks

    def fits(self, profile: Profile, node: str, was_kept: bool = False) -> bool:
        """Space that `was_kept` for the pod is its own, whatever has been earmarked for a gang since."""
        ledger, applied = self._ledger, self.rules.applied_to(profile)
        slot = ledger.grid.slots.get(node)
        if slot is None or not ledger.has_space(node, profile):
            return False
        earmarked = ledger.earmarked_against(profile) if ledger.earmarks and not was_kept else None
        if earmarked is not None and earmarked[slot]:
            return False
        if (verdicts := self._judge(profile, applied)) is None or not verdicts.allowed[slot]:
            return False
        scene = Scene(ledger, profile, ledger.census.terms_about(profile), verdicts.rejected_as)
        constraints = applied.with_terms if scene.terms_about else applied.own_load
        return not any(obstacle.nodes[slot] for rule, each in constraints for obstacle in rule.reject(each, scene))

    def needs_only_space(self, profile: Profile) -> bool:
        """Whether other pods can keep it off an `allowed` node only by the amounts that they take."""
        ledger, own_load = self._ledger, self.rules.applied_to(profile).own_load
        return not (own_load or profile.holds or ledger.earmarks or ledger.census.terms_about(profile))

    def takes(self, profile: Profile, node: str) -> tuple[Thing, ...]:
        """What the pod is given on a node that it fits. Charge it with these, in a trial too."""
        if not (profile.holds and (taking := self.rules.applied_to(profile).taking)):
            return ()
        scene = self.scene(profile)
        return tuple([thing for rule, constraint in taking for thing in rule.take(constraint, scene, node)])

    def takes_if_fits(self, profile: Profile, node: str) -> tuple[Thing, ...]:
        """For a node that was chosen earlier, and that the pod may no longer fit."""
        is_taking = profile.holds and self.rules.applied_to(profile).taking
        return self.takes(profile, node) if is_taking and self.fits(profile, node) else ()

    def within_eviction(self, profile: Profile) -> Mask | None:
        """The nodes that it could use without the pods that are there."""
        if (nodes := self.allowed(profile)) is not None and profile.holds:
            scene = self.scene(profile)
            for rule, constraint in self.rules.applied_to(profile).own_load:
                for hopeless in rule.beyond_eviction(constraint, scene):
                    nodes = nodes & ~hopeless
        return nodes

    def offer_obstacles(self, profile: Profile, offers: Grid) -> list[Obstacle]:
        """What the load rules have against nodes that could be bought. The node rules must not refuse the pod."""
        if not (profile.holds and offers.slots):
            return []
        scene, constraints = Scene(self._ledger, profile, (), {}), self.rules.applied_to(profile).own_load
        return [each for rule, constraint in constraints for each in rule.reject_offers(constraint, scene, offers)]

    def tags_woken_by(self, thing: Thing) -> Iterator[str]:
        yield from (tag_for(thing.kind), tag_for(thing.kind, thing.name))
        for rule in self.rules.waking:
            yield from rule.woken_by(thing, self._objects)

    def scene(self, profile: Profile) -> Scene:
        verdicts = self._judge(profile, self.rules.applied_to(profile))
        terms = self._ledger.census.terms_about(profile)
        return Scene(self._ledger, profile, terms, verdicts.rejected_as if verdicts else {})

    def plugin_scores(self, profile: Profile, fitting: Mask) -> dict[str, Numbers]:
        """For `why`: each plug-in's part of the preference, if it has any."""
        rules, verdicts = self.rules.of(profile), self._judge(profile, self.rules.applied_to(profile))
        of_nodes = self.node_constraints(profile)
        if not (rules.plugins and verdicts) or isinstance(of_nodes, Refusal):
            return {}
        names = {each[0]: name for name, each in rules.plugins.items()}
        grid, scene, applied = self._ledger.grid, self.scene(profile), self.rules.applied_to(profile)
        of_loads = applied.with_terms if scene.terms_about else applied.own_load
        scores = {names[rule]: rule.score(each, grid, verdicts.allowed) for rule, each in of_nodes if rule in names}
        scores |= {names[rule]: rule.score(each, scene, fitting) for rule, each in of_loads if rule in names}
        return {name: points for name, points in scores.items() if points is not None and points[fitting].any()}

    def rejections(self, profile: Profile) -> Iterator[list[Rejection]]:
        """Every rule's verdict, in order. A node is counted under all that it fails of one group."""
        if (verdicts := self._judge(profile, self.rules.applied_to(profile))) is None:
            return
        scene = Scene(self._ledger, profile, self._ledger.census.terms_about(profile), verdicts.rejected_as)
        for rule in self.rules.of(profile).in_force:
            if rule in verdicts.rejections:
                yield [verdicts.rejections[rule]]
            elif isinstance(rule, LoadRule) and (constraint := rule.constraint(profile)) is not None:
                found = [Rejection(rule, constraint, obstacle) for obstacle in rule.reject(constraint, scene)]
                yield from [found] if rule.reports_all else ([each] for each in found)

    def fitting_apart_from(self, profile: Profile, lifted: type[Rule[Any]]) -> Mask:
        """The nodes that it would fit, were it not for this rule."""
        allowed = self.allowed(profile)
        nodes = np.zeros(self._ledger.grid.size, np.bool_) if allowed is None else allowed
        for group in self.rejections(profile):
            for rule, _, obstacle in group:
                nodes = nodes if isinstance(rule, lifted) else nodes & ~obstacle.nodes
        return nodes

    def ruled_out(self, profile: Profile) -> Iterator[Rejection]:
        """Each rejection, narrowed to the nodes that no earlier one had ruled out."""
        remaining = self._ledger.grid.present
        for group in self.rejections(profile):
            before = remaining
            for rule, constraint, obstacle in group:
                nodes = obstacle.nodes & before
                if nodes.any():
                    remaining = remaining & ~nodes
                    yield Rejection(rule, constraint, obstacle._replace(nodes=nodes))

    def diagnose(self, profile: Profile) -> Diagnosis:
        """Why a pod fits nowhere, in kube-scheduler's words."""
        opening = f"0/{len(self._ledger.grid.slots)} nodes are available"
        tags = {rule.wake_tag for rule, _ in self.rules.applied_to(profile).node if rule.watches}
        for rule, _ in self.rules.applied_to(profile).node if profile.holds else ():
            tags.update(rule.wake_tags(profile, self._objects))
        if isinstance(refusal := self.node_constraints(profile), Refusal):
            return Diagnosis(
                refusal.code, f"{opening}: {refusal.reason}.", False, tuple(sorted({*tags, *refusal.tags}))
            )
        counts, wants_space = Counter[Reason](), False
        for _, _, obstacle in self.ruled_out(profile):
            counts[obstacle.reason] += int(np.count_nonzero(obstacle.nodes))
            tags.update(obstacle.exact_tags() if self.rules.logic.bounds_work else obstacle.tags)
            wants_space |= bool(obstacle.resource)
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items())) or "no nodes are known"
        return Diagnosis("Unschedulable", f"{opening}: {reasons}.", wants_space, tuple(sorted(tags)))


def _any_of(masks: list[Mask]) -> Mask:
    found = masks[0]
    for mask in masks[1:]:
        found = found | mask
    return found
