"""Wakes pending pods when devices come free. Each has a claim, and so a line, of its own, and most would wake in vain.

The first few are tried at once. Once the queue has been served, the rest are woken only if something is left for them.
"""

from deadreckon.core.inventory.charges import tag_for
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.devices.asks import Ask
from deadreckon.core.placement.devices.claims import claims_of
from deadreckon.core.placement.devices.holdings import DEVICE
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rule import Refusal
from deadreckon.core.placement.rules.devices import user_tag, uses_of

DEVICES_LEFT = Timer("devices_left", 131)

_AT_ONCE = 16


class Waking:
    def __init__(self, context: Context, stock: DeviceStock) -> None:
        self._state, self._concerns, self._stock = context.state, context.concerns, stock

    def devices_freed(self) -> None:
        queue = self._state.queue
        first = queue.asleep(tag_for(DEVICE), _AT_ONCE)
        for pod in first:
            queue.wake_line(pod.profile)
        if len(first) == _AT_ONCE:
            self._state.schedule_now(DEVICES_LEFT)

    def wake_ahead_of(self, pod: PodInfo) -> bool:
        """The rest cannot wait for the queue's end if this pod might take what a higher priority waits for."""
        state = self._state
        if state.timers.due_at(DEVICES_LEFT) is None or not uses_of(pod.profile):
            return False
        if all(first.profile.priority <= pod.profile.priority for first in state.queue.asleep(tag_for(DEVICE), 1)):
            return False
        state.timers.cancel(DEVICES_LEFT)
        self.wake_rest("")
        return True

    def wake_rest(self, _: str) -> None:
        ledger, queue = self._state.ledger, self._state.queue
        in_use = (each for each in sorted(ledger.priorities) if ledger.census.count(Query((user_tag(each),))).any())
        lowest, is_served = next(in_use, None), dict[Ask, bool]()
        for pod in queue.asleep(tag_for(DEVICE)):
            may_preempt = lowest is not None and lowest < pod.profile.priority
            # Devices that are kept for it look taken.
            has_space = self._concerns.ask(Concern.space_kept_for, pod)
            if may_preempt or has_space or pod.profile.gang or self._may_be_served(pod, is_served):
                queue.wake_line(pod.profile)

    def _may_be_served(self, pod: PodInfo, known: dict[Ask, bool]) -> bool:
        ledger = self._state.ledger
        claims = claims_of(uses_of(pod.profile), ledger)
        if isinstance(claims, Refusal) or not claims.ask:
            return True
        if claims.ask not in known:
            rejected = sum(int(nodes.sum()) for _, nodes in self._stock.rejected(claims.ask))
            known[claims.ask] = rejected < len(ledger.grid.slots)
        return known[claims.ask]
