"""Shares pods out over zones and other topology domains before they are packed, as their rules require.

It only proposes. The placer has the last word on each pod, when the plan is filled in.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from deadreckon.core.buying.offer_table import OfferTable
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.kernel.state import State
from deadreckon.core.placement import topology
from deadreckon.core.placement.rules.anti_affinity import AntiAffinity
from deadreckon.core.placement.rules.pod_affinity import RequiredPodAffinity
from deadreckon.core.placement.rules.spread import Balance, HardSpread, SoftSpread
from deadreckon.schemas import names

_MOST_DOMAINS = 8

# A value for each of a pod's topology keys.
Domain = tuple[Hashable, ...]


class DomainRules(NamedTuple):
    """Each is a topology key wider than one node, and the pods that are counted by it."""

    near: tuple[tuple[str, Query], ...]
    apart: tuple[tuple[str, Query], ...]
    balances: tuple[Balance, ...]
    is_hard: bool
    # It must share its very node with another pod.
    needs_node_mate: bool

    @classmethod
    def of(cls, state: State, profile: Profile) -> "DomainRules":
        hard = HardSpread().constraint(profile) or ()
        soft = SoftSpread().constraint(profile) or () if state.policy.provisioning.keep_preferences else ()
        near = [(term.topology_key, term.query) for term in RequiredPodAffinity().constraint(profile) or ()]
        apart = [(term.topology_key, term.query) for term in AntiAffinity().constraint(profile) or ()]
        others = (term for term in state.ledger.census.merged_terms_about(profile) if not term.weight)
        apart += [(term.topology_key, term.carriers) for term in others]
        return cls(
            tuple(each for each in near if each[0] != names.HOSTNAME),
            tuple(each for each in apart if each[0] != names.HOSTNAME),
            tuple(each for each in (*hard, *soft) if each.topology_key != names.HOSTNAME),
            any(each.topology_key != names.HOSTNAME for each in hard),
            any(key == names.HOSTNAME for key, _ in near),
        )

    @property
    def keys(self) -> list[str]:
        return sorted({key for key, _ in (*self.near, *self.apart)} | {each.topology_key for each in self.balances})


class Domains:
    """For one plan: what it has given to a domain counts for the pods that it shares out next."""

    def __init__(self, state: State, table: OfferTable, uses_spare: bool) -> None:
        self._state, self._table, self._uses_spare = state, table, uses_spare
        # By each of its tags, and then by profile: the labels of domains, and how many pods each was given.
        self._given: dict[str, dict[Profile, list[tuple[dict[str, Hashable], int]]]] = {}

    def share(self, profile: Profile, count: int, usable: Mask, rules: DomainRules) -> list[tuple[Mask, int]]:
        """Sets of offers, with how many pods each is to hold. The rest need no node, or are seen to one by one."""
        keys = rules.keys
        if not keys:
            return [(usable, count)]
        if not (offers := self._offers_by_domain(profile, usable, rules)):
            # A preference is no reason to buy nothing.
            return [] if rules.is_hard or rules.near or rules.apart else [(usable, count)]
        selects = self._state.ledger.census.selects
        alone = [keys.index(key) for key, query in rules.apart if selects(query, profile)]
        tallies = [
            (keys.index(each[0]), self._tally(*each[:2], self._counted(profile, each))) for each in rules.balances
        ]
        if not (alone or tallies or rules.near):
            return [(np.logical_or.reduce(list(offers.values())), count)]
        spare = self._spare(profile, keys) if rules.is_hard and self._uses_spare else Counter()
        given, open_domains = Counter[Domain](), list(offers)[:_MOST_DOMAINS]
        for _ in range(count):
            if not open_domains:
                break
            domain = min(
                open_domains, key=lambda each: ([tally[each[at]] for at, tally in tallies], spare[each] <= given[each])
            )
            given[domain] += 1
            for at, tally in tallies:
                tally[domain[at]] += 1
            open_domains = [each for each in open_domains if all(each[at] != domain[at] for at in alone)]
        shares = [(dict(zip(keys, domain, strict=True)), pods) for domain, pods in given.items()]
        for tag in profile.tags:
            self._given.setdefault(tag, {}).setdefault(profile, []).extend(shares)
        return [(offers[domain], pods - spare[domain]) for domain, pods in given.items() if pods > spare[domain]]

    def _offers_by_domain(self, profile: Profile, usable: Mask, rules: DomainRules) -> dict[Domain, Mask]:
        """Of the domains that the pod may enter, the one with the cheapest offer first."""
        keys, selects = rules.keys, self._state.ledger.census.selects
        labels = [self._table.label(key) for key in keys]
        needed = {key for key, _ in rules.near} | {each.topology_key for each in rules.balances}
        taken = [(keys.index(key), self._tally(key, query, None)) for key, query in rules.apart]
        wanted = [(keys.index(key), self._tally(key, query, None)) for key, query in rules.near]
        if not any(tally for _, tally in wanted) and all(selects(query, profile) for _, query in rules.near):
            # The first of a group that wants its own kind may go anywhere.
            wanted = []
        found: dict[Domain, Mask] = {}
        remaining = usable.copy()
        while remaining.any():
            first = int(remaining.argmax())
            offers = np.logical_and.reduce([usable, *(ids == ids[first] for ids, _ in labels)])
            remaining &= ~offers
            domain = tuple(values[ids[first]] for ids, values in labels)
            is_labelled = all(domain[keys.index(key)] is not None for key in needed)
            is_welcome = all(tally[domain[at]] for at, tally in wanted)
            if is_labelled and is_welcome and not any(tally[domain[at]] for at, tally in taken):
                found[domain] = offers
        return found

    def _counted(self, profile: Profile, balance: Balance) -> Mask:
        return balance.counted(self._state.placer.scene(profile), self._state.ledger.grid.present)

    def _tally(self, key: str, query: Query, counted: Mask | None) -> Counter[Hashable]:
        ledger = self._state.ledger
        tally = Counter(topology.per_value(ledger, key, query, counted))
        tagged = {profile: shares for tag in query.tags for profile, shares in self._given.get(tag, {}).items()}
        for profile, shares in tagged.items():
            for labels, pods in shares if ledger.census.selects(query, profile) else ():
                if labels.get(key) is not None:
                    tally[labels[key]] += pods
        return tally

    def _spare(self, profile: Profile, keys: list[str]) -> Counter[Domain]:
        """How many would fit on the nodes that there are, once the other domains have caught up."""
        ledger, spare = self._state.ledger, Counter[Domain]()
        nodes = self._state.placer.fitting_apart_from(profile, HardSpread)
        is_solitary = "antiAffinity" in profile.shape or "ports" in profile.shape
        for name in ledger.grid.names_of(nodes):
            fitting = min(ledger.free_on(name, resource) // amount for resource, amount in profile.needs)
            spare[tuple(map(ledger.grid.facts[name]["labels"].get, keys))] += 1 if is_solitary else fitting
        return spare
