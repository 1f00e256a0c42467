"""Whether a node can be emptied, and where its pods would go."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadreckon.core.concerns.consolidation.moves import load_key
from deadreckon.core.concerns.fleets.declarations import Fleets
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.concerns.launches.slots import Launches
from deadreckon.core.concerns.permits.permits import Permits
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.kernel.state import State
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names

_TRIAL = "trial"


class Plan(NamedTuple):
    # pod uid: node
    targets: dict[str, str]
    # Why it cannot be done; empty if it can.
    obstacle: str = ""
    placements: int = 0


class Planner:
    def __init__(self, state: State, launches: Launches, permits: Permits, fleets: Fleets, rooms: Rooms) -> None:
        self._state = state
        self._launches = launches
        self._permits = permits
        self._fleets = fleets
        self._rooms = rooms

    def movable(self, node: str) -> list[Pod]:
        """Largest first, since those are the hardest to place."""
        pods = [pod for pod in self._state.pods.on(node) if not (pod.resident or pod.terminating)]
        return sorted(pods, key=_largest_first)

    def blockers(self, node: str) -> list[str]:
        """What forbids touching the node, wherever its pods might fit."""
        state = self._state
        found = [f"the node is marked {names.DO_NOT_DISRUPT}"] if state.nodes[node]["protected"] else []
        if (host := self._launches.hosts.get(node)) and (host.holders or host.waiting):
            found.append(f"{len(host.holders)} VM(s) hold its slots and {len(host.waiting)} wait")
        pods = []
        for key in state.ledger.usage(node).loads:
            pod = state.pods.get(key)
            if pod is None:
                pods.append("room is reserved here for a displaced pod")
            elif why := self._pod_blocker(pod):
                pods.append(f"{pod.full_name} {why}")
        return found + sorted(set(pods))

    def _pod_blocker(self, pod: Pod) -> str:
        if pod.scheduling:
            return "is assumed here" if pod.scheduling.stage == "assumed" else "has reserved room here"
        if pod.resident or pod.terminating:
            return ""
        if room := self._rooms.of_pod(pod):
            if protection := self._rooms.protection(pod):
                return protection
            if fleet_key(room) not in self._fleets.rows:
                return "is a room of an unknown fleet"
        elif pod.profile.owner is None:
            return "has no controller"
        if not self._permits.is_cleared(pod):
            return "has checks that would hold its replacement"
        return f"is marked {names.DO_NOT_DISRUPT}" if "protected" in pod.fact else ""

    def plan(self, node: str, budgets: Budgets) -> Plan:
        if blockers := self.blockers(node):
            return Plan({}, blockers[0])
        return self.place(node, self.movable(node), budgets, {})

    def place(self, node: str, pods: Sequence[Pod], budgets: Budgets | None, kept: Mapping[str, str]) -> Plan:
        """Find room for `pods` with the scheduler's own code, keeping targets that still fit. Changes nothing."""
        ledger, placer = self._state.ledger, self._state.placer
        if budgets:
            for pod, refusal in zip(pods, budgets.refusals(pod.profile for pod in pods), strict=True):
                if refusal:
                    return Plan({}, f"{pod.full_name} {refusal}")
        targets: dict[str, str] = {}
        ledger.set_closed(node, _TRIAL, True)
        # Lifting every charge is slow, and matters only if the pods can be in each other's way.
        entangled = any(pod.profile.has_neighbour_rules for pod in pods)
        try:
            with ledger.without([pod.uid for pod in pods] if entangled else ()):
                for pod in pods:
                    target = kept.get(pod.uid)
                    if target is None or not placer.fits(pod.profile, target):
                        target = placer.best(pod.profile, "gather")
                    if target is None:
                        return Plan({}, f"{pod.full_name} fits on no other node", len(targets) + 1)
                    ledger.charge(load_key(pod.uid), pod.profile, target)
                    targets[pod.uid] = target
                return Plan(targets, "", len(targets))
        finally:
            for uid in targets:
                ledger.release(load_key(uid))
            ledger.set_closed(node, _TRIAL, False)


def _largest_first(pod: Pod) -> tuple[tuple[int, int, int], str, str]:
    return pod.profile.size_order, pod.fact["name"], pod.uid
