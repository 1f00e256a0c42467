"""Whether a node can be emptied, and where its pods would go."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadreckon.core.concerns.consolidation.moves import KeptSpace
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names

# Closes a node during a trial of emptying it.
LEAVING = Reason("Leaving", "node(s) were being emptied", "the node that it leaves")

_NODE_MARKED = Reason("DoNotDisrupt", f"the node is marked {names.DO_NOT_DISRUPT}", names.DO_NOT_DISRUPT)
_POD_MARKED = Reason("DoNotDisrupt", f"{{pod}} is marked {names.DO_NOT_DISRUPT}", names.DO_NOT_DISRUPT)
_SPACE_KEPT = Reason("SpaceReserved", "room is reserved here for a displaced pod", "reserved space")
_RESERVED = Reason("SpaceReserved", "{pod} has reserved room here", "reserved space")
_ASSUMED = Reason("PodAssumed", "{pod} is assumed here", "a pod that is not yet seen bound")
_NO_CONTROLLER = Reason("NoController", "{pod} has no controller", "a pod has no controller")
_FITS_NOWHERE = Reason("FitsNowhere", "{pod} fits on no other node", "a pod fits on no other node")


class Plan(NamedTuple):
    # pod uid: node
    targets: dict[str, str]
    # Why it cannot be done, if it cannot.
    obstacle: Reason | None = None
    placements: int = 0
    # The pod that found no node, if that is why.
    unplaced: PodInfo | None = None


class Planner:
    def __init__(self, context: Context) -> None:
        self._state, self._concerns = context.state, context.concerns

    def movable(self, node: str) -> list[PodInfo]:
        """Largest first, since those are the hardest to place."""
        pods = [pod for pod in self._state.pods.on(node) if not (pod.resident or pod.terminating)]
        return sorted(pods, key=_largest_first)

    def blockers(self, node: str) -> list[Reason]:
        """What forbids touching the node, wherever its pods might fit."""
        state = self._state
        of_node = (
            _NODE_MARKED if state.nodes[node]["protected"] else None,
            self._concerns.ask(Concern.drain_blocker, node),
        )
        owners = state.ledger.usage(node).loads
        of_pods = {self._pod_blocker(owner) if isinstance(owner, PodInfo) else _SPACE_KEPT for owner in owners}
        return [*filter(None, of_node), *sorted(filter(None, of_pods), key=str)]

    def _pod_blocker(self, pod: PodInfo) -> Reason | None:
        concerns = self._concerns
        if pod.scheduling:
            return (_ASSUMED if pod.scheduling.stage == "assumed" else _RESERVED).about(pod=pod.full_name)
        if pod.resident or pod.terminating:
            return None
        manager = concerns.who(Concern.manages, pod)
        if manager is None and pod.profile.owner is None:
            return _NO_CONTROLLER.about(pod=pod.full_name)
        return (
            concerns.ask(Concern.eviction_blocker, pod)
            or (manager.move_blocker(pod) if manager else None)
            or concerns.ask(Concern.move_blocker, pod)
            or (_POD_MARKED.about(pod=pod.full_name) if "protected" in pod.fact else None)
        )

    def plan(self, node: str, budgets: Budgets) -> Plan:
        if blockers := self.blockers(node):
            return Plan({}, blockers[0])
        return self.place(node, self.movable(node), budgets, {})

    def place(self, node: str, pods: Sequence[PodInfo], budgets: Budgets | None, kept: Mapping[str, str]) -> Plan:
        """Find space for `pods` with the scheduler's own code, keeping targets that still fit. Changes nothing."""
        placer = self._state.placer
        if budgets:
            for pod, refusal in zip(pods, budgets.refusals(pod.profile for pod in pods), strict=True):
                if refusal:
                    return Plan({}, refusal.about(pod=pod.full_name))
        targets: dict[str, str] = {}
        # Lifting every charge is slow, and matters only if the pods can be in each other's way.
        is_entangled = any(map(placer.rules.is_entangled, [pod.profile for pod in pods]))
        with self._state.ledger.trial(without=pods if is_entangled else ()) as trial:
            trial.set_closed(node, LEAVING, True)
            for pod in pods:
                target = kept.get(pod.uid)
                if target is None or not placer.fits(pod.profile, target):
                    target = placer.best(pod.profile, "gather")
                if target is None:
                    return Plan({}, _FITS_NOWHERE.about(pod=pod.full_name), len(targets) + 1, pod)
                trial.charge(KeptSpace(pod.fact), pod.profile, target)
                targets[pod.uid] = target
        return Plan(targets, None, len(targets))


def _largest_first(pod: PodInfo) -> tuple[tuple[int, int, int], str, str]:
    return pod.profile.size_order, pod.fact["name"], pod.uid
