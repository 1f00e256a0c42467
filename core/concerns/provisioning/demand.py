"""The pending pods that a node would be bought for, a bounded number at a time."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from deadreckon.core.buying.market import Market
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.schemas.pools.plans import LineOrder

MOST_LINES = 256
MOST_PODS = 5000


class Gathered(NamedTuple):
    pods: list[PodInfo]
    last: LineOrder | None
    has_more_pods: bool
    has_more_lines: bool
    looked_at: int


class Demand:
    def __init__(self, context: Context, market: Market) -> None:
        self._state, self._market = context.state, market

    def is_waiting(self, pod: PodInfo) -> bool:
        """It fits nowhere, by our word or its own scheduler's, and no node is coming for it."""
        if pod.uid in self._market.reservations.spaces:
            return False
        if pod.scheduling:
            # A gang buys for all of its members at once.
            return pod.scheduling.stage == "stuck" and not pod.profile.gang
        return "unschedulable" in pod.fact and pod.awaits_node and pod.fact["scheduler"] in self.other_schedulers()

    def other_schedulers(self) -> set[str]:
        rows = self._market.pools.rows.values()
        return {name for row in rows if not row.deleted for name in row.declared.get("buysFor", ())}

    def gather(self, after: LineOrder | None) -> Gathered:
        lines: list[tuple[LineOrder, list[PodInfo]]] = []
        looked_at, has_more_lines = 0, False
        queue, others = self._state.queue, self._lines_of_others()
        ahead = [*((-priority, key, "") for key, priority in queue.lines()), *others]
        ahead = [order for order in ahead if order > after] if after else ahead
        heapq.heapify(ahead)
        while ahead:
            if has_more_lines := len(lines) == MOST_LINES:
                break
            order = heapq.heappop(ahead)
            pods = sorted(others[order], key=_oldest_first) if order in others else queue.members(order[1])
            looked_at += len(pods)
            if (waiting := list(filter(self.is_waiting, pods))) and not self._market.planner.hold_reason(waiting[0]):
                lines.append((order, waiting))
        shares = list(_shares_of(lines))
        taken = [pod for pods in shares for pod in pods]
        has_more_pods = len(taken) < sum(len(pods) for _, pods in lines[: len(shares)])
        last = lines[len(shares) - 1][0] if shares else None
        return Gathered(taken, last, has_more_pods, has_more_lines or len(shares) < len(lines), looked_at)

    def _lines_of_others(self) -> dict[LineOrder, list[PodInfo]]:
        others: dict[LineOrder, list[PodInfo]] = {}
        for pod in self._state.pods.off_node.values() if self.other_schedulers() else ():
            if "unschedulable" in pod.fact and not pod.scheduling:
                others.setdefault((-pod.profile.priority, pod.profile.line_key, pod.profile.scheduler), []).append(pod)
        return others


def _shares_of(lines: list[tuple[LineOrder, list[PodInfo]]]) -> Iterator[list[PodInfo]]:
    """Higher priorities whole. Of one priority each line gives the same share, so that shapes mix as in the whole."""
    left = MOST_PODS
    for _, equals in groupby(lines, key=lambda line: line[0][0]):
        members = [pods for _, pods in equals]
        total = sum(map(len, members))
        for pods in members if left > 0 else ():
            yield pods[: -(-len(pods) * left // total)]
        left -= total


def _oldest_first(pod: PodInfo) -> tuple[int, str, str]:
    return pod.fact.get("created", 0), pod.full_name, pod.uid
