"""Gives planned pods the space that was kept for them, as their nodes join."""

from collections.abc import Iterator
from itertools import islice

from deadreckon.core.buying.purchases import ON_ITS_WAY, Purchases
from deadreckon.core.buying.reservations import PlannedSpace, Reservations, is_spread_strictly
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Context
from deadreckon.core.placement.placer import Diagnosis
from deadreckon.core.placement.rules.resources import ResourceFit

_MOST_NODES_TRIED = 8
# Any change to a node wakes such a line.
_AWAITS_NODE = Diagnosis("Unschedulable", "")


class Arrivals:
    """Only the head of a line is ever tried, so it may take the space of any pod like it."""

    def __init__(self, context: Context, purchases: Purchases, reservations: Reservations) -> None:
        self._state, self._assumptions = context.state, context.assumptions
        self._purchases, self._reservations = purchases, reservations

    def turns_away(self, pod: PodInfo) -> bool:
        """Makes the pod's own space one that it can use now, if its line has any."""
        profile, line = pod.profile, self._reservations.line_of(pod.profile)
        if not line or pod.charged_node:
            return False
        for launch in islice(self._joined(pod, sorted(line)), _MOST_NODES_TRIED):
            if space := self._fitting_space(pod, launch):
                if space.pod is not pod:
                    self._reservations.swap(pod, space)
                return False
        if pod.uid in self._reservations.spaces and (self._is_anchor(pod) or self._awaits_domain(profile)):
            self._assumptions.move(pod, "stuck")
            self._state.queue.sleep(profile, _AWAITS_NODE)
            return True
        return False

    def _joined(self, pod: PodInfo, launches: list[str]) -> Iterator[str]:
        """Those whose nodes are open to the pod, its own first."""
        ledger, rows = self._state.ledger, self._purchases.rows
        slots = ledger.grid.slots
        joined = [each for each in launches if rows[each].node in slots and rows[each].node not in ledger.closed]
        if joined and (allowed := self._open_to(pod.profile)) is not None:
            own = self._reservations.launch_of(pod.uid)
            yield from (
                each for each in sorted(joined, key=lambda each: each != own) if allowed[slots[rows[each].node]]
            )

    def _open_to(self, profile: Profile) -> Mask | None:
        placer = self._state.placer
        # The space of such pods counts for nothing but resources, so no other rule mistakes it for a neighbour.
        return (
            placer.fitting_apart_from(profile, ResourceFit) if is_spread_strictly(profile) else placer.allowed(profile)
        )

    def _fitting_space(self, pod: PodInfo, launch: str) -> PlannedSpace | None:
        state, reservations, node = self._state, self._reservations, self._purchases.rows[launch].node
        self._shed_excess(launch, node)
        if not (uids := reservations.line_of(pod.profile).get(launch)):
            return None
        space = reservations.spaces[pod.uid if pod.uid in uids else min(uids)]
        with state.ledger.trial(without=[space]):
            return space if state.placer.fits(pod.profile, node, was_kept=True) else None

    def _shed_excess(self, launch: str, node: str) -> None:
        """A node with less free than was planned takes what it can. Its last pod stays, to be judged by."""
        state, purchase = self._state, self._purchases.rows[launch]
        ledger, has = state.ledger, state.nodes[node]["allocatable"]
        while len(purchase.pods) > 1 and (short := {each for each in has if ledger.free_on(node, each) < 0}):
            pods = [state.pods[uid] for uid in purchase.pods]
            if not (needy := [pod for pod in pods if not short.isdisjoint(dict(pod.profile.needs))]):
                return
            self._reservations.release(min(needy, key=lambda pod: (pod.profile.priority, pod.uid)).uid)

    def _is_anchor(self, pod: PodInfo) -> bool:
        """If it took free space elsewhere, the nodes of those who must be near it or far from it would be wasted."""
        stage = self._purchases.rows[self._reservations.spaces[pod.uid].launch].stage
        return stage in ("drafted", *ON_ITS_WAY) and self._reservations.dependants.rest_on(pod.profile)

    def _awaits_domain(self, profile: Profile) -> bool:
        """Until its planned zone has a node, a pod could lawfully crowd into the zones that have."""
        if not is_spread_strictly(profile):
            return False
        grid, rows = self._state.ledger.grid, self._purchases.rows
        coming = [rows[each] for each in self._reservations.line_of(profile)]
        coming = [each for each in coming if not each.node and each.stage in ("drafted", "requested")]
        for key in {spread["topologyKey"] for spread in profile.shape["spread"] if spread["hard"]}:
            values = {each.expected["labels"][key] for each in coming if key in each.expected["labels"]}
            if any(not grid.matching(((key, "In", (value,)),)).any() for value in values):
                return True
        return False
