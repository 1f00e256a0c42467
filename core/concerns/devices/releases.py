"""Clears what kube-controller-manager leaves: reservations for our pods that have no node, and idle allocations."""

from deadreckon.core.concerns.devices.allocations import consumers_json
from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.devices.holdings import CLAIM, reach_of
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.core.scheduling.writes import Write, Writes, guard
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import ClaimRelease
from deadreckon.schemas.kinds.resource_claim import CLAIM_FINALIZER

# Keyed by claim. The first is for a pod that fits nowhere; the second gives nodes and pods time to be seen.
CLAIM_UNPLACED = Timer("claim_unplaced", 28, live_only=True)
CLAIM_IDLE = Timer("claim_idle", 29, live_only=True)

_IDLE_SECONDS = 60
# In these stages a pod is about to be tried again, and may well use its allocation.
_ABOUT_TO_BE_PLACED = ("queued", "backoff")


class Releases:
    def __init__(self, state: State, stock: DeviceStock, writes: Writes) -> None:
        self._state, self._stock, self._writes = state, stock, writes

    def watch(self, key: str) -> None:
        """Keeps a timer for as long as the claim is allocated and may come to serve nobody."""
        state, claim = self._state, self._stock.holdings.claim(key)
        if claim and "allocation" in claim and (not claim["reservedFor"] or self._unbound(claim)):
            state.timers.no_later_than(CLAIM_IDLE, key, state.now + span(_IDLE_SECONDS))
        else:
            state.timers.cancel(CLAIM_IDLE, key)

    def pod_unplaced(self, pod: PodInfo) -> None:
        for use in uses_of(pod.profile):
            if (claim := self._stock.holdings.claim(use.key)) and "allocation" in claim:
                self._state.schedule_now(CLAIM_UNPLACED, use.key)

    def review_unplaced(self, key: str) -> None:
        self._review(key, is_in_the_way=True)

    def review_idle(self, key: str) -> None:
        self._review(key, is_in_the_way=False)
        self.watch(key)

    def _unbound(self, claim: Json) -> list[PodInfo]:
        """Only our own pods: we alone know that no bind is on its way for them."""
        state = self._state
        pods = filter(None, (state.pods.get(uid) for *_, uid in claim["reservedFor"]))
        return [pod for pod in pods if pod.scheduling]

    def _review(self, key: str, is_in_the_way: bool) -> None:
        state, claim = self._state, self._stock.holdings.claim(key)
        if claim is None or "allocation" not in claim or "unreadable" in claim or self._stock.doubt_about(CLAIM):
            return
        stale = {
            pod.uid
            for pod in self._unbound(claim)
            if pod.scheduling and not pod.charged_node and pod.scheduling.stage not in _ABOUT_TO_BE_PLACED
        }
        staying = [each for each in claim["reservedFor"] if each[3] not in stale]
        # A pod that has a node and is about to reserve it, or that uses it without a reservation.
        holders = state.ledger.holders.get(Thing(CLAIM, key), ())
        if not staying and (
            holders or (CLAIM_FINALIZER not in claim["finalizers"] and not self._is_unreachable(claim))
        ):
            return
        if stale:
            reason = "its pod has no node"
        elif staying:
            return
        elif self._is_unreachable(claim):
            reason = "no node can reach its devices"
        elif is_in_the_way and "nodeTerms" in claim["allocation"]:
            reason = "a pod that needs it fits none of the nodes that reach its devices"
        else:
            return
        release = ClaimRelease(**guard(claim, None), reserved_for=consumers_json(staying), reason=reason)
        self._writes.send(Write(release))

    def _is_unreachable(self, claim: Json) -> bool:
        return not reach_of(claim["allocation"], self._state.ledger.grid).any()
