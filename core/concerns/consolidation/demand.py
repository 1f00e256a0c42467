"""Pending pods that have no node to go to but one that would be removed. Nothing would add another for them."""

import heapq
from collections.abc import Callable, Iterable

from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names

_NEEDED = Reason("NeededByPending", "{pod} is pending, and fits on no other node", "a pending pod needs it")
_MOST_SHAPES_TRIED = 200


def needed_by_pending(
    context: Context, name: str, kept: Iterable[ChargeOwner] = (), drained_from: int | None = None
) -> Reason | None:
    """The space `kept` for replacements counts as free, since it is soon claimed or given back.

    `drained_from` is when a drain that has already evicted began, on the journal's clock.
    """
    state = context.state
    ledger, placer = state.ledger, state.placer

    def counts(pod: PodInfo) -> bool:
        """Some pods may not take the space. Each drain would then evict, and be called off for them again."""
        is_parked = state.logic.tends_pool_nodes and pod.scheduling and pod.scheduling.stage == "parked"
        if not (pod.profile.gang or is_parked):
            return True
        if drained_from is not None and (not pod.scheduling or pod.scheduling.since <= drained_from):
            return False
        # A pool buys for the pod once it can start.
        return not (
            names.POOL in state.nodes[name]["labels"] and (is_parked or context.concerns.ask(Concern.cannot_start, pod))
        )

    if not (state.logic.drains_with_care and (pods := _pending_with_space_on(state, name, counts))):
        return None
    with ledger.trial(without=kept) as trial:
        trial.set_closed(name, _NEEDED, True)
        if not (homeless := [pod for pod in pods if placer.best(pod.profile, "gather") is None]):
            return None
        for reason in list(ledger.closed[name]):
            trial.set_closed(name, reason, False)
        node = state.nodes[name].copy()
        node["taints"] = [taint for taint in node["taints"] if taint[0] != names.DISRUPTED]
        if node != state.nodes[name]:
            trial.put_node(node)
        return next((_NEEDED.about(pod=pod.full_name) for pod in homeless if placer.fits(pod.profile, name)), None)


def _pending_with_space_on(state: State, name: str, counts: Callable[[PodInfo], bool]) -> list[PodInfo]:
    """One of each shape, the highest priority first."""
    first: dict[Profile, PodInfo] = {}
    for pod in state.pods.off_node.values():
        is_placeable = pod.awaits_node and not (pod.resident or "gates" in pod.fact) and counts(pod)
        if is_placeable and pod not in state.ledger.loads and pod.full_name <= first.get(pod.profile, pod).full_name:
            first[pod.profile] = pod
    free_on = state.ledger.free_on
    fitting = (
        pod for pod in first.values() if all(amount <= free_on(name, each) for each, amount in pod.profile.needs)
    )
    return heapq.nsmallest(_MOST_SHAPES_TRIED, fitting, key=lambda pod: (-pod.profile.priority, pod.full_name))
