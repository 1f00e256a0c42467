"""Our evictions, by drains and by preemption alike, from the command until the workload has recovered."""

from collections.abc import Callable, Iterator

from typing_extensions import override

from deadreckon.core.concerns.consolidation.workloads import Workloads, workload_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.volumes.members import set_member
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.consolidation import EVICTIONS, EvictionRow
from deadreckon.schemas.kinds.pod import PodFact

# After DRAIN, so that a drain whose last ready replica is held times out before the hold lapses.
EVICTION = Timer("eviction", 165)


def has_arrived(pod: PodInfo, before: PodFact | None) -> bool:
    return bool(pod.home) and (before is None or "node" not in before)


class Evictions(Listener):
    """Keyed by the UID of the evicted pod."""

    def __init__(self, state: State, workloads: Workloads) -> None:
        self._state = state
        self._workloads = workloads
        self.rows = state.store.table(EVICTIONS)
        # Is told of each eviction that its workload has recovered from.
        self.on_recovery: Callable[[EvictionRow], None] = lambda _: None
        self._by_workload: dict[str, set[str]] = {}
        self._by_replacement: dict[str, set[str]] = {}
        for uid, row in self.rows.items():
            self._by_workload.setdefault(workload_of(row.fact), set()).add(uid)
            if row.replacement:
                self._by_replacement.setdefault(row.replacement, set()).add(uid)

    def of_workload(self, workload: str) -> list[EvictionRow]:
        """Oldest first."""
        return sorted((self.rows[uid] for uid in self._by_workload.get(workload, ())), key=_age)

    def _involving(self, uid: str, workload: str) -> list[EvictionRow]:
        """Those of the pod, and those that it replaces. Oldest first."""
        uids = {uid, *self._by_replacement.get(uid, ())} & self._by_workload.get(workload, set())
        return sorted((self.rows[each] for each in uids), key=_age)

    def _set_replacement(self, row: EvictionRow, replacement: str) -> None:
        if row.replacement:
            set_member(self._by_replacement, row.replacement, row.fact["uid"], False)
        if replacement:
            set_member(self._by_replacement, replacement, row.fact["uid"], True)
        row.replacement = replacement

    def _is_running(self, uid: str) -> bool:
        pod = self._state.pods.get(uid)
        return pod is not None and not (pod.terminating or pod.finished)

    def unreported(self, with_running_victims: bool = True) -> Iterator[Profile]:
        """The pods that their budget's status may still count as healthy."""
        for uid, row in self.rows.items():
            is_running = self._is_running(uid)
            is_wanted = with_running_victims or not (row.preempted and is_running)
            if row.budgets and (is_running or not row.reported) and is_wanted:
                yield self._state.pods.profiles.of(row.fact)

    def note(self, pod: PodInfo, budgets: Budgets, preempted: bool = False) -> None:
        """The pod is told to go, for the first time or again."""
        state, commands = self._state, self._state.policy.commands
        if pod.uid not in self.rows:
            self.rows.put(pod.uid, EvictionRow(pod.fact, state.now, budgets.spent_by(pod), preempted))
            self._by_workload.setdefault(workload_of(pod.fact), set()).add(pod.uid)
        seen_by = state.repeat_at
        if state.logic.outwaits_stuck_watch:
            seen_by = max(seen_by, state.now + state.liveness.longest_blindness())
        state.timers.set(EVICTION, pod.uid, seen_by + span(commands.expiry_seconds))

    @override
    def pod_preempted(self, pod: PodInfo) -> None:
        if self._state.logic.drains_with_care and not pod.terminating:
            self.note(pod, Budgets(self._state, ()), preempted=True)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        """The Eviction API takes one off `disruptionsAllowed` for each eviction that it grants."""
        if kind == "PodDisruptionBudget" and before and (budget := self._state.objects[kind].get(key)):
            granted = max(before["allowed"] - budget.fact["allowed"], 0)
            unreported = (row for row in self.rows.values() if key in row.budgets and not row.reported)
            for row in sorted(unreported, key=_age)[:granted]:
                row.reported = True
                self.rows.touch(row.fact["uid"])

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if not self.rows:
            return
        if pod.finished:
            self.pod_ended(pod)
            return
        if not (workload := workload_of(pod.fact)):
            return
        if has_arrived(pod, before) and pod.uid not in self.rows:
            unreplaced = [row for row in self.of_workload(workload) if not row.replacement]
            if row := min(unreplaced, key=lambda row: row.fact["name"] != pod.fact["name"], default=None):
                self._set_replacement(row, pod.uid)
                self.rows.touch(row.fact["uid"])
        for row in self._involving(pod.uid, workload):
            self._end_if_replaced(row)

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_ended(self, pod: PodInfo) -> None:
        for row in self._involving(pod.uid, workload_of(pod.fact)) if self.rows else ():
            if row.replacement == pod.uid:
                self._set_replacement(row, "")
                self._await_replacement(row)
            elif row.fact["uid"] == pod.uid and row.gone_at is None:
                row.gone_at = self._state.now
                self._await_replacement(row)
                self._end_if_replaced(row)

    def _await_replacement(self, row: EvictionRow) -> None:
        state, uid = self._state, row.fact["uid"]
        self.rows.touch(uid)
        state.timers.set(EVICTION, uid, state.now + span(state.policy.consolidation.replacement_seconds))

    def _end_if_replaced(self, row: EvictionRow) -> None:
        replacement = self._state.pods.get(row.replacement)
        # The replacement of a pod that was crashing need not do better.
        is_as_good = replacement and ("ready" in replacement.fact or "ready" not in row.fact)
        if is_as_good and not self._is_running(row.fact["uid"]):
            self._recover(row)

    def lapse(self, uid: str) -> None:
        """The command has expired, or no replacement has come."""
        state, row = self._state, self.rows[uid]
        if self._is_running(uid) or row.preempted:
            self._drop(row)
        elif row.gone_at is not None and not row.replacement:
            live = [pod for pod in self._workloads.replicas(workload_of(row.fact)) if not pod.terminating]
            # A workload that was scaled down looks like one whose new pods are refused, so its last pod is spared.
            spared_until = row.gone_at + span(state.policy.consolidation.timeout_seconds)
            if any(not pod.node for pod in live):
                self._await_replacement(row)
            elif sum("ready" in pod.fact for pod in live) == 1 and state.now < spared_until:
                state.timers.set(EVICTION, uid, spared_until)
            else:
                self._recover(row)

    def _recover(self, row: EvictionRow) -> None:
        self._drop(row)
        self.on_recovery(row)

    def _drop(self, row: EvictionRow) -> None:
        uid = row.fact["uid"]
        self.rows.drop(uid)
        set_member(self._by_workload, workload_of(row.fact), uid, False)
        if row.replacement:
            set_member(self._by_replacement, row.replacement, uid, False)
        self._state.timers.cancel(EVICTION, uid)
        self._state.revise()


def _age(row: EvictionRow) -> tuple[int, str]:
    return row.sent_at, row.fact["uid"]
