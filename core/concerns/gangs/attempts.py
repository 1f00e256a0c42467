"""Serves a gang when one of its members is next in the queue.

Its waiting members are `grouped`, outside the queue. One of each shape stands in a line, which is woken like any
other, so a gang is tried only after a change that could help, and at its turn among all pods.
"""

from typing import cast

from deadreckon.core import words
from deadreckon.core.concerns.gangs.buying import GangBuying
from deadreckon.core.concerns.gangs.domains import pin
from deadreckon.core.concerns.gangs.holding import Holding
from deadreckon.core.concerns.gangs.keeping import GANG, GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.layout import GangLayout, find_layout
from deadreckon.core.concerns.gangs.preempting import GangPreemption
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.roster import Gang, in_order
from deadreckon.core.concerns.gangs.shortfall import shortfall_of
from deadreckon.core.concerns.gangs.terms import UNKNOWN, GangTerms, Quorum, quorum_of, terms_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.rows import Table
from deadreckon.core.kernel.state import span
from deadreckon.core.placement.placer import Diagnosis
from deadreckon.core.scheduling.preparations import Preparations, Seat
from deadreckon.schemas.commands import PendingCode, PodUnschedulable
from deadreckon.schemas.concerns.gangs import GangRow, GangState

# The pause after a try that failed: for each placement that it cost, and for each gang that waits.
_PAUSE_PER_PLACEMENT, _PAUSE_PER_GANG = span(0.001), span(0.004)
_PERIODS = [span(2**power / 8) for power in range(7)]
# In case a change went unnoticed. Where many members wait, their message is renewed no more often.
_RETRY = span(60)
_ALWAYS_EXPLAINED = 24
_SHAPES_IN_LINES = 16


class GangAttempts:
    def __init__(self, context: Context, rows: Table[GangRow], keeping: Keeping) -> None:
        self._state, self._assumptions, self._concerns = context
        self._rows, self._keeping = rows, keeping
        self._preparations = context.concerns.get(Preparations)
        self.preemption = GangPreemption(context, keeping)
        self.buying = GangBuying(context, rows, keeping)
        self.holding = Holding(context, rows, keeping)

    def serve(self, gang: Gang, row: GangRow) -> int:
        """Takes every member out of the queue. Returns the work done, in placements."""
        state, work = self._state, 1 + len(gang.by_role["queued"]) // 8
        for each in in_order(each for each in gang.by_role["queued"].values() if "checks" in each.fact):
            if holder := self._concerns.who(Concern.placement_hold, each):
                holder.turns_away(each)
        if not gang.waiting:
            return work
        self._rows.touch(gang.key)
        state.schedule_now(GANG, gang.key)
        if isinstance(terms := terms_of(state, gang), Reason):
            is_unknown = terms.code == UNKNOWN
            self._stand_down(gang, row, "unknown" if is_unknown else "refused", str(terms))
        elif row.leaving or state.now < row.starts_at:
            self._stand_down(gang, row, "gathering", "is being stopped, and will start afresh")
            state.timers.no_later_than(GANG_RETRY, gang.key, max(row.starts_at, state.now + span(1)))
        elif gang.by_role["preparing"] and not gang.placed:
            self._leave_queue(gang, row)
        elif (quorum := quorum_of(gang, terms)) is None:
            self._stand_down(gang, row, "gathering", f"needs {_members(terms)}, and waits for the rest of them")
        elif row.state == "checking" and not quorum.is_alone and self._awaits_checks(gang):
            self._leave_queue(gang, row)
        elif state.now < row.retry_at:
            self._leave_queue(gang, row)
            state.timers.no_later_than(GANG_RETRY, gang.key, row.retry_at)
        else:
            work += self._try(self.request(gang, row, terms, quorum))
        return work

    def request(self, gang: Gang, row: GangRow, terms: GangTerms, quorum: Quorum) -> GangRequest:
        request = GangRequest(self._state, gang, row, terms, quorum)
        self.buying.add_kept(request)
        if gang.placed:
            pin(request)
        return request

    def _awaits_checks(self, gang: Gang) -> bool:
        """Some are still held, and none of those in the queue has lost its node or is new."""
        queued = gang.by_role["queued"].values()
        is_intact = all(pod.charged_node in self._state.nodes for pod in queued)
        return bool(gang.by_role["reserved"]) and is_intact and not any(map(self._is_held, queued))

    def _is_held(self, pod: PodInfo) -> bool:
        return bool(self._concerns.ask(Concern.placement_hold, pod))

    def _try(self, request: GangRequest) -> int:
        gang, row = request.gang, request.row
        layout = find_layout(request)
        has_bound = layout is not None and self._take(request, layout)
        has_rest = len(gang.waiting) > len(gang.seated) or gang.by_role["nominated"] or gang.by_role["queued"]
        if layout is None or (has_rest and request.quorum.is_alone and not has_bound):
            self._blocked(self.request(gang, row, request.terms, request.quorum) if layout else request)
            return request.work
        self._unblock(gang, row)
        self._keep_resources(request, layout)
        self._leave_queue(gang, row)
        if has_rest and has_bound:
            # Those that did not fit are now tried by themselves.
            self._state.schedule_now(GANG_RETRY, gang.key)
        return request.work

    def _take(self, request: GangRequest, layout: GangLayout) -> bool:
        """Returns whether any member went on to its bind."""
        gang, row, quorum = request.gang, request.row, request.quorum
        seated = {seat.pod.uid for seat in layout.seats}
        for uid in sorted(gang.seated.keys() - seated) if not quorum.is_alone else ():
            self.preemption.unseat(gang.seated[uid])
        cleared = [seat for seat in layout.seats if not self._is_held(seat.pod)]
        is_ready = quorum.is_met_by(seat.pod for seat in cleared)
        for seat in layout.seats:
            self._claim(gang, seat, is_ready)
        if not is_ready:
            if not quorum.is_alone:
                self._say(gang, row, "checking", "has its places, and waits for the checks of its members")
            return False
        for seats in ([seat] for seat in cleared) if quorum.is_alone else (cleared,):
            self._preparations.begin(seats)
        row.message, row.purchases, row.explained_at = "", 0, 0
        if not quorum.is_alone:
            row.started_at = self._state.now
        pin(request)
        return True

    def _claim(self, gang: Gang, seat: Seat, is_ready: bool) -> None:
        """What was kept for the member is let go. If it is not to be bound yet, it is charged to its place."""
        pod, node, holds, _ = seat
        self.buying.release(pod)
        self.preemption.nominations.placed(pod, node)
        if holder := self._concerns.who(Concern.placement_hold, pod):
            if pod.uid not in gang.by_role["reserved"] or pod.charged_node != node:
                holder.hold(pod, node)
            if pod.scheduling and pod.charged_node == node:
                self._assumptions.move(pod, pod.scheduling.stage, node, holds)
        elif not is_ready:
            self._assumptions.move(pod, "grouped", node, holds)
        elif pod.charged_node:
            self._state.queue.victim_appeared(pod.profile, node, holds)

    def _keep_resources(self, request: GangRequest, layout: GangLayout) -> None:
        state, key = self._state, request.gang.key
        if request.quorum.is_start:
            self._keeping.drop(key)
        if request.quorum.is_start or self._keeping.purpose(key) == "minResources":
            ends_at = state.now + span(state.policy.gangs.reserve_seconds)
            self._keeping.keep(key, "minResources", request.priority, layout.spare, ends_at)
        self._keeping.drop(key, "hold", "places")

    def _blocked(self, request: GangRequest) -> None:
        state, gang, row = self._state, request.gang, request.row
        if row.blocked_at is None:
            row.blocked_at = state.now
            self._keeping.blocked.add(gang.key)
        if not gang.has_begun:
            self._keeping.drop(gang.key, "minResources")
        was_preempting = row.state == "preempting"
        if self.preemption.proceed(request, may_begin=not self.buying.is_real(row)):
            self._say(gang, row, "preempting", "waits for lower-priority pods to leave", "Unschedulable")
        else:
            if was_preempting:
                self._keeping.drop(gang.key, "places")
            is_buying = self.buying.proceed(request)
            self._explain(request, "buying" if is_buying else "blocked")
            if not is_buying:
                self.holding.review(request)
        self._leave_queue(gang, row)
        self._stand_in_lines(request)
        self._concerns.tell(Listener.gang_unplaced, gang.waiting.values())
        pause = request.work * _PAUSE_PER_PLACEMENT + len(self._keeping.blocked) * _PAUSE_PER_GANG
        # Pauses end at whole periods, so that gangs come back together and are served in their order.
        period = max((each for each in _PERIODS if each <= pause), default=0)
        row.retry_at = period and (state.now // period + 1) * period
        state.timers.no_later_than(GANG_RETRY, gang.key, state.now + _RETRY)

    def _explain(self, request: GangRequest, now: GangState) -> None:
        """No count of members is in it, or each that came or fitted would send it to all of them again."""
        state, row, terms = self._state, request.row, request.terms
        is_large = len(request.gang.waiting) * len(self._keeping.blocked) > _ALWAYS_EXPLAINED
        is_told = is_large and row.state == now and row.message and state.now < row.explained_at + _RETRY
        # It takes as long as placing the gang. While resources alone rule that out, nothing else needs watching.
        if is_told and not (row.tags or request.was_laid_out):
            return
        shortfall = shortfall_of(request)
        row.tags = shortfall.tags
        if is_told:
            return
        row.explained_at = state.now
        where = f" in one {terms.required}" if terms.required else ""
        what = "has no room for this member" if request.quorum.is_alone else f"needs room for {_members(terms)} at once"
        coming = " Nodes are being bought for it." if now == "buying" else ""
        self._say(request.gang, row, now, f"{what}{where}. {shortfall.cause}{coming}", shortfall.code)

    def _stand_in_lines(self, request: GangRequest) -> None:
        """The smallest shapes, since space for a larger one is space for those too."""
        diagnosis = Diagnosis("Unschedulable", "", True, tuple(request.row.tags))
        for pod, _ in request.shapes[-_SHAPES_IN_LINES:]:
            if pod.uid in request.gang.waiting and not pod.charged_node:
                self._assumptions.move(pod, "stuck")
                self._state.queue.sleep(pod.profile, diagnosis)

    def _unblock(self, gang: Gang, row: GangRow) -> None:
        row.blocked_at, row.retry_at, row.tags, row.why_not_bought = None, 0, [], ""
        self._keeping.blocked.discard(gang.key)

    def let_go(self, gang: Gang, row: GangRow) -> None:
        """It cannot be placed as it is, or has nobody to place: whatever was kept for that is given up."""
        for _, pod in sorted(gang.seated.items()):
            self.preemption.unseat(pod)
        self.buying.give_up(gang, row)
        self._keeping.drop(gang.key, "hold", "places")
        self._unblock(gang, row)

    def _stand_down(self, gang: Gang, row: GangRow, now: GangState, clause: str) -> None:
        self.let_go(gang, row)
        self._say(gang, row, now, clause, "UnsupportedConstraint" if now == "refused" else "WaitingForGang")
        self._leave_queue(gang, row)

    def _say(self, gang: Gang, row: GangRow, now: GangState, clause: str, code: PendingCode = "WaitingForGang") -> None:
        message = f"Pod group {gang.full_name} {clause}" + ("" if clause.endswith((".", "?")) else ".")
        row.state, row.code = now, code
        if message != row.message:
            row.message = message
            for pod in in_order(gang.waiting.values()):
                self._tell(row, pod)

    def _leave_queue(self, gang: Gang, row: GangRow) -> None:
        for pod in in_order(gang.by_role["queued"].values()):
            self._assumptions.move(
                pod, "nominated" if self.preemption.is_nominated(pod) else "grouped", pod.charged_node
            )
            self._tell(row, pod)

    def _tell(self, row: GangRow, pod: PodInfo) -> None:
        """One that is held by its checks has been told that."""
        scheduling = pod.scheduling
        if scheduling and row.message and scheduling.message != row.message and scheduling.stage != "reserved":
            scheduling.message = row.message
            self._state.pods.touch(pod)
            self._state.emit(
                PodUnschedulable,
                **pod.reference(),
                message=row.message,
                code=cast(PendingCode, row.code),
                nominated=pod.charged_node if scheduling.stage == "nominated" else None,
                reason="its pod group waits",
            )


def _members(terms: GangTerms) -> str:
    tasks = words.listed([f"{count} of {task}" for task, count in sorted(terms.tasks.items())])
    return words.counted(terms.size, "member") + (f" ({tasks})" if tasks else "")
