"""Every offer as a column, so that the scheduler's own node rules judge them all at once."""

from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction

import numpy as np
from cachetools import LRUCache

from deadreckon.core.buying.devices import DEVICES_OF, declared_amount, device_needs, serving_together
from deadreckon.core.buying.offers import Offer, OfferKey, with_driver_zones
from deadreckon.core.buying.supply import Allowance
from deadreckon.core.inventory.grid import CACHED, Grid, Mask, Numbers
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.placer import NodeVerdicts
from deadreckon.core.placement.ranking import PREFERENCE_UNIT
from deadreckon.core.placement.rule import Obstacle, Refusal
from deadreckon.core.placement.rule_set import NodeConstraints
from deadreckon.schemas.kinds.node import vm_slots_of
from deadreckon.schemas.quantity import LARGEST


class OfferTable:
    """An offer's index is its place in `offers`, which are cheapest first. Masks and numbers are by index."""

    def __init__(self, state: State, offers: Mapping[OfferKey, Offer]) -> None:
        self._state, self.source, self.logic = state, offers, state.logic
        self.offers = list(offers.values())
        self.index = {key: index for index, key in enumerate(offers)}
        self.prices = np.array([offer.price for offer in self.offers], np.int64)
        self.grid = Grid()
        for index, offer in enumerate(self.offers):
            self.grid.put(with_driver_zones(offer.expected(str(index)), self.logic))
        self._slots = np.array([self.grid.slots[name] for name in self.grid.facts], np.intp)
        self._verdicts: LRUCache[NodeConstraints, NodeVerdicts] = LRUCache(CACHED)
        self._uses: LRUCache[Hashable, Numbers] = LRUCache(CACHED)
        self._free: LRUCache[str, Numbers] = LRUCache(CACHED)
        self._holding: LRUCache[Hashable, Mask] = LRUCache(2 * CACHED)
        self._rates: LRUCache[str, Fraction] = LRUCache(CACHED)
        self.daemons: Mapping[str, Profile] = {}
        self.daemon_masks: dict[str, Mask] = {}
        self._pools = self._numbered(offer.key.pool for offer in self.offers)
        self._types = self._numbered((offer.key._replace(zone=""), offer.price) for offer in self.offers)
        # Equal for offers with the same DaemonSets; and for those that differ in nothing but their zones.
        self.daemon_group = np.zeros(len(self.offers), np.int64)
        self.twin_group = self._types[0]

    @staticmethod
    def _numbered(values: Iterable[Hashable]) -> tuple[Numbers, dict[Hashable, int]]:
        number_of: dict[Hashable, int] = {}
        return np.array([number_of.setdefault(value, len(number_of)) for value in values], np.int64), number_of

    def follow(self, daemons: Mapping[str, Profile]) -> None:
        self.daemons = daemons
        self.daemon_masks = {key: self.allowed(profile) for key, profile in daemons.items()}
        self._free.clear()
        self._holding.clear()
        self._rates.clear()
        self.daemon_group = grouped(np.zeros(len(self.offers), np.int64), self.daemon_masks.values())
        self.twin_group = grouped(self._types[0], self.daemon_masks.values())

    def daemons_on(self, index: int) -> list[str]:
        return [key for key, mask in self.daemon_masks.items() if mask[index]]

    def verdicts(self, profile: Profile) -> NodeVerdicts | Refusal:
        state = self._state
        constraints = state.placer.rules.applied_to(profile).resolved(profile, state.objects, self.grid, state.ledger)
        if isinstance(constraints, Refusal):
            return constraints
        if (found := self._verdicts.get(constraints)) is None:
            found = self._verdicts[constraints] = NodeVerdicts(self.grid, constraints)
        return found

    def of_slots(self, nodes: Mask) -> Mask:
        return nodes[self._slots]

    def allowed(self, profile: Profile) -> Mask:
        """The offers whose labels and taints suit the pod, and where its claims can be served."""
        verdicts = self.verdicts(profile)
        if isinstance(verdicts, Refusal):
            return np.zeros(len(self.offers), np.bool_)
        allowed = verdicts.allowed
        for obstacle in self._state.placer.offer_obstacles(profile, self.grid):
            allowed = allowed & ~obstacle.nodes
        return allowed[self._slots]

    def obstacles(self, profile: Profile, verdicts: NodeVerdicts) -> list[Obstacle]:
        """All that `allowed` has against offers."""
        of_nodes = [rejection.obstacle for rejection in verdicts.rejections.values()]
        return of_nodes + self._state.placer.offer_obstacles(profile, self.grid)

    def preferred(self, profile: Profile, among: Mask) -> Mask:
        """Those of these that best meet what the pod prefers of a node."""
        scores = self._scores(profile)
        best: Mask = among & (scores == scores.max(where=among, initial=-1))
        return best

    def no_worse(self, profile: Profile, offer: int) -> Mask:
        scores = self._scores(profile)
        as_good: Mask = scores >= scores[offer]
        return as_good

    def _scores(self, profile: Profile) -> Numbers:
        verdicts = self.verdicts(profile)
        if isinstance(verdicts, Refusal):
            return np.zeros(len(self.offers), np.int64)
        return verdicts.base_ranks[self._slots] // PREFERENCE_UNIT

    def least_price(self, resource: str, amount: int) -> int:
        """Of so much of it, if nodes could be bought in fractions."""
        if (rate := self._rates.get(resource)) is None:
            pairs = set(zip(self.prices.tolist(), self.free(resource).tolist(), strict=True))
            rate = self._rates[resource] = min((Fraction(*pair) for pair in pairs if pair[1]), default=Fraction(0))
        return int(rate * amount)

    def free(self, resource: str) -> Numbers:
        """What is left for other pods once the DaemonSets have theirs."""
        if (free := self._free.get(resource)) is None:
            free = np.array([self._allocatable(offer, resource) for offer in self.offers], np.int64)
            for key, mask in self.daemon_masks.items():
                free = np.maximum(free - mask * dict(self.daemons[key].needs).get(resource, 0), 0)
            self._free[resource] = free
        return free

    def _allocatable(self, offer: Offer, resource: str) -> int:
        if resource.startswith(DEVICES_OF):
            return declared_amount(offer.devices, resource)
        if resource != VM_SLOT:
            return offer.allocatable.get(resource, 0)
        slots = vm_slots_of(offer.labels, self._state.policy.launches.darwin_slots)
        return LARGEST if slots is None else slots

    def needs_of(self, profile: Profile) -> tuple[tuple[str, int], ...]:
        if "deviceClaims" not in profile.shape:
            return profile.needs
        return *profile.needs, *device_needs(profile, self._state.ledger, self.grid)

    def serving_claims(self, profiles: Iterable[Profile]) -> Mask:
        """The offers that have devices for all of these pods at once."""
        return self.of_slots(serving_together(profiles, self._state.ledger, self.grid))

    def holding(self, needs: Iterable[tuple[str, int]]) -> Mask:
        large_enough = np.ones(len(self.offers), np.bool_)
        for resource, amount in needs:
            large_enough &= self.free(resource) >= amount
        return large_enough

    def holding_one(self, profile: Profile) -> Mask:
        """The caller must not change it."""
        if (found := self._holding.get(profile.needs)) is None:
            found = self._holding[profile.needs] = self.holding(profile.needs)
        return found

    def in_pools(self, pools: Iterable[str]) -> Mask:
        numbers, number_of = self._pools
        wanted = np.zeros(len(number_of), np.bool_)
        wanted[[number_of[pool] for pool in pools if pool in number_of]] = True
        return wanted[numbers]

    def label(self, key: str) -> tuple[Numbers, list[Hashable]]:
        """Each offer's value as a number, and the values by their numbers. Zero is absence."""
        column = self.grid.column(key)
        return column.ids[self._slots], list(column.id_of)

    def uses(self, allowance: Allowance) -> Numbers:
        key = allowance.pool, allowance.measure, allowance.only
        if (uses := self._uses.get(key)) is None:
            uses = self._uses[key] = np.array([allowance.use(offer) for offer in self.offers], np.int64)
        return uses


def grouped(groups: Numbers, masks: Iterable[Mask]) -> Numbers:
    """Splits the groups so that each lies wholly inside or outside every mask."""
    for count, mask in enumerate(masks, 1):
        groups = groups * 2 + mask
        if count % 32 == 0:
            groups = np.unique(groups, return_inverse=True)[1]
    return groups
