"""The rules of one logic and scheduler name, sorted by what each does, and those that apply to one pod."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm, Query
from deadreckon.core.placement.rule import LoadRule, NodeRule, Objects, Refusal, Rule
from deadreckon.core.placement.rules.replicas import ReplicaSpread
from deadreckon.schemas.kinds.images import image_key
from deadreckon.schemas.scheduler_profiles import Weights
from deadreckon.schemas.stored.versions import Logic

# Each rule with its constraint.
NodeConstraints = tuple[tuple[NodeRule[Any], Any], ...]
LoadConstraints = tuple[tuple[LoadRule[Any], Any], ...]


def _overrides(rule: Rule[Any], method: Any) -> bool:
    return getattr(type(rule), method.__name__, method) is not method


class RuleSet:
    def __init__(
        self,
        rules: Sequence[Rule[Any]],
        logic: Logic,
        plugins: Mapping[str, Sequence[Rule[Any]]] | None = None,
        weights: Weights | None = None,
    ) -> None:
        """`plugins` has the rules of each plug-in, by its name. They come after the built-in `rules`."""
        self.plugins = plugins or {}
        added = [rule for each in self.plugins.values() for rule in each]
        # Set on the placer's own, under a policy that has profiles or plug-ins.
        self.by_scheduler: Mapping[str, RuleSet] = {}
        self.for_foreign_daemons = self
        # For the gates of the placer and the ranking.
        self.logic = logic
        weights = weights or Weights()
        self.image_weight = weights.image_locality if logic.scores_images_and_zones else 0
        self.zone_weight = weights.zone_spread if logic.scores_images_and_zones else 0
        self.in_force = [rule for rule in (*rules, *added) if rule.is_in_force(logic)]
        self.node_rules = [rule for rule in self.in_force if isinstance(rule, NodeRule)]
        self.resolving = {rule for rule in self.node_rules if _overrides(rule, NodeRule.resolve)}
        self.occasional = [rule for rule in self.node_rules if _overrides(rule, NodeRule.bears_on)]
        self.node_rules = [rule for rule in self.node_rules if rule not in self.occasional]
        loads = [rule for rule in self.in_force if isinstance(rule, LoadRule)]
        self.scoring = {rule for rule in loads if _overrides(rule, LoadRule.score)}
        self.crowding = [rule for rule in loads if _overrides(rule, LoadRule.crowding)]
        self.taking = [rule for rule in loads if _overrides(rule, LoadRule.take)]
        self.waking = [rule for rule in loads if _overrides(rule, LoadRule.woken_by)]
        self.refusing = {rule for rule in loads if _overrides(rule, LoadRule.refusal)}
        rejecting = {rule for rule in loads if _overrides(rule, LoadRule.reject) and not rule.is_ranked}
        self.asked_each_time = [rule for rule in loads if rule in rejecting or rule in self.scoring]
        self.preferring = [rule for rule in self.in_force if _overrides(rule, Rule.baseline)]
        self._spanning_plugins = [rule for rule in added if isinstance(rule, LoadRule) and rule.spans_nodes]
        self._preferring_plugins = [rule for rule in added if rule in self.preferring]
        # Whatever the logic, because profiles outlive a change of it.
        self._spanning = [rule for rule in rules if isinstance(rule, LoadRule) and rule.spans_nodes]
        self._stated = [rule for rule in rules if _overrides(rule, Rule.baseline)]
        self._tagging = [rule.tags for rule in rules if _overrides(rule, Rule.tags)]
        self._carrying = [rule.carries for rule in rules if _overrides(rule, Rule.carries)]

    def marks(self, profile: Profile) -> tuple[Iterable[str], tuple[PodTerm, ...]]:
        tags: list[str] = []
        carried: list[PodTerm] = []
        for tags_of in self._tagging:
            tags += tags_of(profile)
        for terms_of in self._carrying:
            carried += terms_of(profile)
        if not carried:
            return tags, ()
        distinct = tuple(dict.fromkeys(carried))
        return [*tags, *(term.carriers.tags[0] for term in distinct)], distinct

    def of(self, profile: Profile) -> "RuleSet":
        """Those of the pod's scheduler name. Another scheduler's daemon goes to its node whatever plug-ins say."""
        return self.by_scheduler.get(profile.scheduler) or (self.for_foreign_daemons if profile.resident else self)

    def applied_to(self, profile: Profile) -> "Applied":
        applied: Applied | None = profile.applied
        rules = self.of(profile) if self.by_scheduler else self
        if applied is None or applied.rules is not rules:
            applied = profile.applied = Applied(rules, profile)
        return applied

    def is_entangled(self, profile: Profile) -> bool:
        """Whether it has a rule by which pods on one node matter to another."""
        if profile.is_entangled is None:
            profile.is_entangled = _any_applies(self._spanning, profile)
        if self.by_scheduler and _any_applies(self.of(profile)._spanning_plugins, profile):
            return True
        return profile.is_entangled

    def has_preferences(self, profile: Profile) -> bool:
        if profile.has_preferences is None:
            profile.has_preferences = _any_applies(self._stated, profile)
        if self.by_scheduler and _any_applies(self.of(profile)._preferring_plugins, profile):
            return True
        return profile.has_preferences

    def tags_woken_by(self, kind: str) -> list[str]:
        every = self.by_scheduler.values() or (self,)
        return [rule.wake_tag for rules in every for rule in rules.node_rules if kind in rule.watches]


def _any_applies(rules: Iterable[Rule[Any]], profile: Profile) -> bool:
    return any(rule.constraint(profile) not in (None, ()) for rule in rules)


def _constraints(rules: Iterable[Any], profile: Profile) -> tuple[tuple[Any, Any], ...]:
    return tuple([(rule, found) for rule in rules if (found := rule.constraint(profile)) is not None])


class Applied:
    __slots__ = (
        "_needs_objects",
        "_occasional",
        "_refusing",
        "crowding",
        "images",
        "node",
        "own_load",
        "replicas",
        "rules",
        "taking",
        "with_terms",
    )

    def __init__(self, rules: RuleSet, profile: Profile) -> None:
        self.rules = rules
        self.node: NodeConstraints = _constraints(rules.node_rules, profile)
        self._occasional: NodeConstraints = _constraints(rules.occasional, profile)
        self._needs_objects = not rules.resolving.isdisjoint(dict(self.node))
        self.crowding: LoadConstraints = _constraints(rules.crowding, profile)
        # Those to spread over zones. The built-in rule comes before those of plug-ins.
        is_replica = self.crowding and isinstance(self.crowding[0][0], ReplicaSpread)
        self.replicas: Query | None = self.crowding[0][1] if rules.zone_weight and is_replica else None
        # Filled in by `image_keys`.
        self.images: tuple[int, ...] | None = None
        self.taking: LoadConstraints = _constraints(rules.taking, profile) if profile.holds else ()
        # Asked at each placement: while a charged pod's term selects the pod, and otherwise.
        self.with_terms: LoadConstraints = _constraints(rules.asked_each_time, profile)
        self.own_load = tuple([each for each in self.with_terms if each[1] or not each[0].answers_terms])
        self._refusing = [each for each in self.own_load if each[0] in rules.refusing] if self.own_load else ()

    def image_keys(self, profile: Profile) -> tuple[int, ...]:
        if self.images is None:
            self.images = (image_key(profile.image), *(profile.other_images or ())) if profile.image else ()
        return self.images

    def resolved(self, profile: Profile, objects: Objects, grid: Grid, ledger: Ledger) -> NodeConstraints | Refusal:
        for refusing, own in self._refusing:
            if refusal := refusing.refusal(own, ledger):
                return refusal
        constraints = self.node
        for each in self._occasional:
            if each[0].bears_on(each[1], grid):
                constraints += (each,)
        if not self._needs_objects:
            return constraints
        found = []
        for rule, constraint in constraints:
            resolved = rule.resolve(constraint, profile, objects)
            if isinstance(resolved, Refusal):
                return resolved
            found.append((rule, resolved))
        return tuple(found)
