"""Turns the packer's counts into nodes with pods on them, each checked by the placer, and finds places for the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from deadreckon.core.buying.choices import Choices
from deadreckon.core.buying.domains import DomainRules
from deadreckon.core.buying.offers import OfferKey
from deadreckon.core.buying.packing.packer import PackedNode
from deadreckon.core.buying.sizing import holding_offers
from deadreckon.core.buying.sketch import Draft, Sketch
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.placement.rules.resources import ResourceFit
from deadreckon.schemas.pools.plans import StatedProblem

_MOST_PROBES = 8
# In placements. A changed node makes the placer judge every node afresh.
_PROBE_WORK = 12


def drafts_of(
    stated: StatedProblem,
    nodes: Iterable[PackedNode],
    choices: Choices,
    pods: Mapping[str, PodInfo],
    zones: Counter[str],
) -> Iterator[Draft]:
    """Of those that can still be bought. A node that could be in any zone goes to the one with the fewest `zones`."""
    table = choices.table
    firsts = (next((pods[uid] for uid in group.pods if uid in pods), None) for group in stated.groups)
    profiles = [pod.profile if pod else None for pod in firsts]
    for node in nodes:
        wanted = Counter[int]()
        for demand, count in node.pods.items():
            wanted[stated.group_of[demand]] += count
        index, affordable = table.index.get(OfferKey(*stated.offers[node.offer])), choices.affordable()
        if index is None or not affordable[index]:
            continue
        if not any(stated.groups[group].minds_domains for group in wanted):
            twins = affordable & (table.twin_group == table.twin_group[index])
            # Twins differ only in their labels, so one pod stands for all that ask the same of those.
            for profile in {table.verdicts(each): each for group in wanted if (each := profiles[group])}.values():
                twins &= table.allowed(profile) & table.no_worse(profile, index)
            index = min(
                np.flatnonzero(twins).tolist(), key=lambda each: zones[table.offers[each].key.zone], default=index
            )
        zones[table.offers[index].key.zone] += 1
        choices.spend([index])
        yield Draft("", index, [], wanted, is_new=True)


def assign_plain(drafts: Iterable[Draft], group: int, pods: Sequence[PodInfo]) -> list[PodInfo]:
    """The packer has kept every rule that such pods have. Returns those that it left out."""
    taken = 0
    for draft in drafts:
        if count := min(draft.wanted[group], len(pods) - taken):
            draft.pods += pods[taken : taken + count]
            draft.wanted[group] -= count
            taken += count
    return list(pods[taken:])


class Assigner:
    def __init__(self, sketch: Sketch, uses_spare: bool) -> None:
        """With `uses_spare`, a pod may go to a node that exists or is on its way."""
        self._sketch, self._uses_spare = sketch, uses_spare
        self._packed_for: dict[int, Mask] = {}

    def assign(self, pod: PodInfo, group: int) -> bool:
        """To a node that was packed for its group."""
        sketch = self._sketch
        if (among := self._packed_for.get(group)) is None:
            among = sketch.mask_of(name for name, draft in sketch.drafts.items() if draft.wanted[group] > 0)
            self._packed_for[group] = among
        if node := sketch.best(pod.profile, among):
            sketch.give(pod, node)
            wanted = sketch.drafts[node].wanted
            wanted[group] -= 1
            among[sketch.state.ledger.grid.slots[node]] = wanted[group] > 0
            return True
        # It may be the turn of a zone that has space already.
        if self._uses_spare and (node := sketch.best(pod.profile, sketch.outside_drafts(pod.profile))):
            sketch.give(pod, node)
        return node is not None

    def improvise(self, pod: PodInfo) -> bool:
        """For a pod whose rules the packer could not state: free space, or a larger draft, or a new one."""
        sketch, profile = self._sketch, pod.profile
        suitable = sketch.choices.suitable(profile)
        drafts = [name for name, draft in sketch.drafts.items() if suitable[draft.offer]]
        among = sketch.mask_of(drafts)
        node = sketch.best(profile, among | sketch.outside_drafts(profile) if self._uses_spare else among)
        if node := node or self._buy_for(pod):
            sketch.give(pod, node)
        return node is not None

    def _buy_for(self, pod: PodInfo) -> str | None:
        sketch, prices = self._sketch, self._sketch.choices.table.prices
        if not sketch.choices.suitable(pod.profile).any():
            return None
        new = next((index for index in self._cheapest_by_domain(pod.profile) if self._would_fit(pod, index)), None)
        for extra, name, index in sorted(self._enlargements(pod)):
            if new is not None and extra > prices[new]:
                break
            if self._enlarge(pod, name, index):
                return name
        if new is None:
            return None
        sketch.choices.spend([new])
        return sketch.show(Draft(f"new-{len(sketch.drafts)}", new, is_new=True))

    def _cheapest_by_domain(self, profile: Profile) -> Iterator[int]:
        choices, state = self._sketch.choices, self._sketch.state
        labels = [choices.table.label(key)[0] for key in DomainRules.of(state, profile).keys]
        remaining = choices.usable(profile)
        for _ in range(_MOST_PROBES):
            if not remaining.any():
                return
            keeps_preferences = state.policy.provisioning.keep_preferences
            first = int((choices.table.preferred(profile, remaining) if keeps_preferences else remaining).argmax())
            yield first
            # Without a domain to mind, only a plug-in or a daemon can have refused it, and another type may do.
            groups = labels or [choices.table.twin_group]
            remaining &= ~np.logical_and.reduce([ids == ids[first] for ids in groups])

    def _would_fit(self, pod: PodInfo, offer: int) -> bool:
        sketch = self._sketch
        sketch.work += _PROBE_WORK
        with sketch.state.ledger.trial() as trial:
            probe = sketch.nested(trial)
            return sketch.state.placer.fits(pod.profile, probe.show(Draft("probe", offer, is_new=True)))

    def _enlargements(self, pod: PodInfo) -> Iterator[tuple[int, str, int]]:
        """The added price, the node and its new offer, for drafts where only space is lacking."""
        sketch, table = self._sketch, self._sketch.choices.table
        nodes = sketch.state.placer.fitting_apart_from(pod.profile, ResourceFit)
        slots = sketch.state.ledger.grid.slots
        for name in islice((each for each in reversed(sketch.drafts) if nodes[slots[each]]), _MOST_PROBES):
            draft = sketch.drafts[name]
            sketch.work += 1 + len(draft.pods) // 16
            if (offers := holding_offers(sketch.state, sketch.choices, draft.offer, [*draft.pods, pod])).any():
                index = int(offers.argmax())
                yield int(table.prices[index] - table.prices[draft.offer]), name, index

    def _enlarge(self, pod: PodInfo, name: str, offer: int) -> bool:
        sketch, draft = self._sketch, self._sketch.drafts[name]
        offers = sketch.choices.table.offers
        sketch.work += _PROBE_WORK
        sketch.put_node(offers[offer].expected(draft.launch))
        if not sketch.state.placer.fits(pod.profile, name):
            sketch.put_node(offers[draft.offer].expected(draft.launch))
            return False
        sketch.choices.spend([draft.offer], -1)
        sketch.choices.spend([offer])
        draft.offer = offer
        return True
