"""When to plan: once pending pods stop coming, and whenever something more could be bought."""

from itertools import islice

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.planner import by_profile
from deadreckon.core.concerns.provisioning.demand import Demand
from deadreckon.core.concerns.provisioning.rounds import SLICE, Rounds
from deadreckon.core.concerns.provisioning.top_ups import TopUps
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.plans import BATCH, ROUND, BatchRow, RoundRow
from deadreckon.schemas.pools.rows import PurchaseRow

BATCH_CLOSES = Timer("batch", 132)
NEXT_SLICE = Timer("round", 133)

# Pods that nothing was bought for are looked at again this often, in case a change went unnoticed.
_RETRY = 60 * SECOND
# Whatever `quietSeconds` is, a plan does not follow another at once.
_LEAST_PAUSE = SECOND // 10
_MOST_TOLD = 16

_BATCHED = Reason("Batched", "it waits for more pods to come, so that they are planned for together")
_PLANNING = Reason("Planning", "a plan is being made")


class Batches(Listener):
    def __init__(self, context: Context, market: Market) -> None:
        self._state = state = context.state
        self._market = market
        self._batch, self._round = state.store.table(BATCH), state.store.table(ROUND)
        self._demand = Demand(context, market)
        self._rounds = Rounds(state, market, self._demand)
        self.top_ups = TopUps(state, market)
        self._sliced_in = -1

    def _row(self) -> BatchRow:
        return self._batch.put("", self._batch.get("") or BatchRow())

    def status(self, pod: PodInfo) -> Reason | None:
        """Whether a plan is yet to be made for it."""
        if not self._demand.is_waiting(pod):
            return None
        is_open = "" in self._batch and self._batch[""].opened_at is not None
        return _PLANNING if self._round else _BATCHED if is_open else None

    @override
    def pod_unplaced(self, pod: PodInfo, is_first_time: bool) -> None:
        if not self._market.pools.rows:
            return
        if is_first_time:
            self._extend_batch()
        elif "" in self._batch and pod.profile.line_key in self._batch[""].told:
            self._look_again(span(self._state.policy.provisioning.max_batch_seconds))
        else:
            self._look_again()

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        is_news = "unschedulable" in pod.fact and not (before and "unschedulable" in before)
        if is_news and not pod.scheduling and self._demand.is_waiting(pod):
            self._extend_batch()

    @override
    def pool_changed(self, name: str) -> None:
        self._look_again()

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.pods:
            self._look_again()

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == DAEMON_SET.name:
            self._look_again()

    @override
    def policy_changed(self) -> None:
        self._look_again()

    @override
    def start_over(self) -> None:
        if row := self._round.drop(""):
            self._rounds.clear(row)
        self._look_again()

    @override
    def events_applied(self) -> None:
        if self._round:
            self._state.timers.no_later_than(NEXT_SLICE, "", self._state.now + 1)

    def _extend_batch(self) -> None:
        state, policy, batch = self._state, self._state.policy.provisioning, self._row()
        if batch.opened_at is None:
            batch.opened_at = state.now
        closes_at = min(state.now + span(policy.quiet_seconds), batch.opened_at + span(policy.max_batch_seconds))
        if state.timers.due_at(BATCH_CLOSES) != closes_at:
            state.timers.set(BATCH_CLOSES, "", closes_at)

    def _look_again(self, delay: int = 0) -> None:
        state = self._state
        if self._market.pools.rows and not ("" in self._batch and self._batch[""].opened_at is not None):
            delay = max(delay or span(state.policy.provisioning.quiet_seconds), _LEAST_PAUSE)
            state.timers.no_later_than(BATCH_CLOSES, "", state.now + delay)

    def watch_headroom(self) -> None:
        """Nothing else is due. Any change to the cluster may have used some up."""
        state = self._state
        if not any(map(self._market.headroom.wanted, self._market.pools.rows)):
            return
        seen = self._batch[""].headroom_revision if self._batch else 0
        if seen < state.cluster.revision and not self._round:
            self._look_again()

    def close(self, _: str) -> None:
        state = self._state
        if self._round or state.is_relisting:
            state.timers.set(BATCH_CLOSES, "", state.now + _LEAST_PAUSE)
            return
        self._row().opened_at = None
        self._round.put("", RoundRow())
        self.run_slice("")

    def run_slice(self, _: str) -> None:
        state = self._state
        if state.cluster.live and self._sliced_in == state.cluster.offset:
            # One slice for an entry. `events_applied` asks for the next.
            return
        self._sliced_in, work = state.cluster.offset, 0
        while (row := self._round.get("")) and work < SLICE:
            if work > SLICE // 4 and row.stage == "stating":
                # It cannot stop half way, so it gets a slice to itself.
                break
            self._round.touch("")
            work += self._finish(row) if row.stage == "over" else self._rounds.advance(row)
        if self._round:
            state.timers.set(NEXT_SLICE, "", state.now + 1)

    def _finish(self, row: RoundRow) -> int:
        at_home = {uid for uid, _ in row.homes}
        left = [pod for pod in self._rounds.pods() if pod.uid not in at_home]
        told = len(row.told)
        for pods in islice(by_profile(left).values(), _MOST_TOLD - told):
            self._tell(row, pods[0])
        self._rounds.clear(row)
        if left or at_home:
            self._look_again(_RETRY)
        if row.has_more_pods and row.has_progressed:
            self._round.put("", RoundRow(after=row.after, told=row.told))
        elif row.has_more_lines:
            self._round.put("", RoundRow(after=row.last, told=row.told))
        else:
            self._round.drop("")
            work, retry_at = self.top_ups.buy()
            batch = self._row()
            batch.told, batch.headroom_revision = row.told, self._state.cluster.revision
            if retry_at is not None:
                self._look_again(retry_at - self._state.now)
            return work
        return 20 * (len(row.told) - told)

    def _tell(self, row: RoundRow, pod: PodInfo) -> None:
        """One pod of a line is told, once for each cause."""
        key, reason = pod.profile.line_key, self._market.planner.why_not(pod)
        row.told[key] = reason.code if reason else ""
        if reason and self._row().told.get(key) != reason.code:
            self._state.warn("Pod", pod.fact, "NothingToBuy", f"No node can be bought for it: {reason}.")
