"""The step between choosing a node and binding: reserve in the model, write, and wait for the evidence.

A rule's `take` names what a pod is given on its node, and the pod's charge holds that. Each concern's `awaits` then
says what is to be written and seen first. It is asked again whenever one of the objects that it named changes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.assumptions import PREPARING
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.writes import WRITE, Writes
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import PendingCode, PodUnschedulable
from deadreckon.schemas.concerns.preparation import PREPARATION, PREPARATIONS, PreparationRow
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM

_SLOW_SECONDS = 60

_NODE_LOST = Reason("NodeLost", "{node} can no longer take the pod")
_SPACE_TAKEN = Reason("SpaceTaken", "{node} no longer has the space for it")
_TIMED_OUT = Reason("PreparationTimedOut", "after {wait} it was still waiting for {what}")
_PEER_LEFT = Reason("PeerLeft", "a pod that was to be bound with it has gone, or lost its node")
_PEER_FAILED = Reason("PeerFailed", "{pod}, which was to be bound with it, was given up: {cause}")


class Seat(NamedTuple):
    pod: PodInfo
    node: str
    # From `placer.takes`.
    holds: tuple[Thing, ...]
    reason: str


class Preparations(Concern):
    schemas = PREPARATION
    gauges = (
        Gauge("preparing", "preparing_pods", "Pods that have a node, and wait for their volumes or devices."),
        Gauge("writes", "unsettled_writes", "Writes to claims and volumes that are not yet seen to have landed."),
    )

    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context
        self.rows = self._state.store.table(PREPARATIONS)
        self.writes = Writes(self._state)
        # group: its pods, and those of them that wait for something of their own
        self._members: dict[str, set[str]] = {}
        self._unready: dict[str, set[str]] = {}
        # KIND/KEY: the pods that await it
        self._awaiting: dict[str, set[str]] = {}
        for uid, row in self.rows.items():
            self._index(uid, row)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {PREPARING: self._review, WRITE: self.writes.repeat}

    def begin(self, seats: Sequence[Seat]) -> None:
        """The pods are bound in one step: now, or once none of them waits for anything."""
        state, assumptions = self._state, self._assumptions
        if state.cluster.shadow or not any(seat.pod.profile.holds for seat in seats):
            for pod, node, holds, reason in seats:
                assumptions.assume(pod, node, reason, holds)
            return
        for pod, node, holds, _ in seats:
            assumptions.move(pod, "preparing", node, holds)
        waits = [self._waits_of(seat.pod) for seat in seats]
        if not any(waits):
            for pod, node, holds, reason in seats:
                assumptions.assume(pod, node, reason, holds)
                state.timers.cancel(PREPARING, pod.uid)
            return
        group = min(seat.pod.uid for seat in seats)
        for seat in seats:
            row = PreparationRow(group, state.now, seat.reason, "its turn")
            self._index(seat.pod.uid, self.rows.put(seat.pod.uid, row))
            state.schedule_now(PREPARING, seat.pod.uid)

    def size_of_group(self, uid: str) -> int:
        """How many pods are to be bound in one step with this one, itself included. Zero unless it waits."""
        return len(self._members[self.rows[uid].group]) if uid in self.rows else 0

    def _waits_of(self, pod: PodInfo) -> list[Awaited]:
        return [wait for waits in self._concerns.gather(Concern.awaits, pod) for wait in waits]

    def _review(self, uid: str) -> None:
        state, row = self._state, self.rows.get(uid)
        if row is None:
            return
        if (pod := self._if_preparing(uid)) is None:
            self._give_up(row.group, None, _PEER_LEFT)
        elif self._has_no_failure(pod, row) and not self._unready[row.group]:
            members = [self._if_preparing(each) for each in sorted(self._members[row.group])]
            # One that has left has a timer of its own due now.
            if pods := [each for each in members if each] if all(members) else []:
                self._bind_if_ready(row.group, pods)
        if uid in self.rows and state.timers.due_at(PREPARING, uid) is None and row.message:
            wait = state.policy.placement.prepare_seconds
            state.timers.set(PREPARING, uid, row.began_at + span(wait if row.has_warned else min(wait, _SLOW_SECONDS)))

    def _if_preparing(self, uid: str) -> PodInfo | None:
        pod = self._state.pods.get(uid)
        return pod if pod and pod.scheduling and pod.scheduling.stage == "preparing" else None

    def _has_no_failure(self, pod: PodInfo, row: PreparationRow) -> bool:
        """Brings its row up to date, and sends what it needs; or gives its group up."""
        state, waits = self._state, self._waits_of(pod)
        what, waited = words.listed([str(wait.reason) for wait in waits]) if waits else "", state.now - row.began_at
        failure = next((wait.reason for wait in waits if wait.has_failed), None)
        if failure is None and not self._may_still_use_node(pod, is_ready=not waits):
            failure = _NODE_LOST.about(node=pod.charged_node)
        if failure is None and not waits and self._has_lost_space(pod):
            failure = _SPACE_TAKEN.about(node=pod.charged_node)
        if failure is None and waits and waited >= span(state.policy.placement.prepare_seconds):
            failure = _TIMED_OUT.about(wait=words.duration(waited), what=what)
        if failure:
            self._give_up(row.group, pod, failure)
            return False
        writes = [write for wait in waits for write in wait.writes]
        for write in writes:
            self.writes.send(write)
        self._unindex(pod.uid, row)
        row.message = what
        row.awaited = sorted({*(each for wait in waits for each in wait.objects), *(each.target for each in writes)})
        self._index(pod.uid, row)
        if waits and not row.has_warned and waited >= span(_SLOW_SECONDS):
            row.has_warned = True
            message = f"It has had its place on {pod.charged_node} for {words.duration(waited)}, and waits for {what}."
            state.warn("Pod", pod.fact, "PreparationSlow", message)
            self._correct_condition(pod, row, message)
        self.rows.touch(pod.uid)
        return True

    def _correct_condition(self, pod: PodInfo, row: PreparationRow, message: str) -> None:
        """What it was told before it had a place is no longer true, and may make an autoscaler add nodes."""
        if pod.scheduling and pod.scheduling.message:
            pod.scheduling.message = message
            self._state.pods.touch(pod)
            is_for_devices = all(each.startswith(f"{RESOURCE_CLAIM.name}/") for each in row.awaited)
            code: PendingCode = "WaitingForDevices" if is_for_devices else "WaitingForVolume"
            self._state.emit(PodUnschedulable, **pod.reference(), message=message, code=code, reason="PreparationSlow")

    def _may_still_use_node(self, pod: PodInfo, is_ready: bool) -> bool:
        """The rules are asked only at the end, since they may refuse a claim that is half bound."""
        state = self._state
        if (slot := state.ledger.grid.slots.get(pod.charged_node)) is None:
            return False
        return not is_ready or ((allowed := state.placer.allowed(pod.profile)) is not None and bool(allowed[slot]))

    def _has_lost_space(self, pod: PodInfo) -> bool:
        """To another scheduler, or a node that shrank. What is kept there for later pods does not count."""
        ledger, node = self._state.ledger, pod.charged_node
        if not (short := [resource for resource, _ in pod.profile.needs if ledger.free_on(node, resource) < 0]):
            return False
        needs = [
            dict(profile.needs)
            for owner, profile in ledger.usage(node).loads.items()
            if isinstance(owner, PodInfo) and (owner.standing != "reserved" or owner.uid in self.rows or owner is pod)
        ]
        return any(sum(each.get(resource, 0) for each in needs) > ledger.capacity(node, resource) for resource in short)

    def _bind_if_ready(self, group: str, pods: list[PodInfo]) -> None:
        """What was ready earlier is checked once more."""
        if len(pods) > 1 and not all(self._has_no_failure(pod, self.rows[pod.uid]) for pod in pods):
            return
        if self._unready[group]:
            for uid in sorted(self._unready[group]):
                self._state.schedule_now(PREPARING, uid)
            return
        for pod in pods:
            self._assumptions.assume(pod, pod.charged_node, self.rows[pod.uid].reason)
            self._drop(pod.uid)
            # One may be left if somebody else served the claim first.
            self.writes.withdraw(pod.uid)
            self._state.queue.victim_appeared(pod.profile, pod.charged_node, pod.holds)

    def _give_up(self, group: str, failed: PodInfo | None, cause: Reason) -> None:
        """No write is undone. One that has not landed is withdrawn, and keeps its things until that is seen."""
        state = self._state
        for uid in sorted(self._members[group]):
            self._drop(uid)
            self.writes.withdraw(uid)
            if (pod := self._if_preparing(uid)) is None:
                continue
            own = _PEER_FAILED.about(pod=failed.full_name, cause=cause) if failed and pod is not failed else cause
            message = f"Its place on {pod.charged_node} was given up, because {own}. It will be placed again."
            self._assumptions.back_off(pod).message = message
            state.emit(PodUnschedulable, **pod.reference(), message=message, code="SchedulerError", reason=own.code)

    def _drop(self, uid: str) -> PreparationRow:
        row = self.rows[uid]
        self._unindex(uid, row)
        self.rows.drop(uid)
        self._state.timers.cancel(PREPARING, uid)
        return row

    def _index(self, uid: str, row: PreparationRow) -> None:
        self._members.setdefault(row.group, set()).add(uid)
        self._unready.setdefault(row.group, set()).update([uid] if row.message else ())
        for target in row.awaited:
            self._awaiting.setdefault(target, set()).add(uid)

    def _unindex(self, uid: str, row: PreparationRow) -> None:
        self._unready[row.group].discard(uid)
        self._members[row.group].remove(uid)
        if not self._members[row.group]:
            del self._members[row.group], self._unready[row.group]
        for target in row.awaited:
            self._awaiting[target].remove(uid)
            if not self._awaiting[target]:
                del self._awaiting[target]

    def _look_again(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._state.schedule_now(PREPARING, uid)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        self.writes.settle(kind, key)
        self._look_again(self._awaiting.get(f"{kind}/{key}", ()))

    @override
    def object_rewritten(self, kind: str, key: str) -> None:
        if self.writes.rows and self.writes.settle(kind, key):
            self._look_again(self._awaiting.get(f"{kind}/{key}", ()))

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if self.rows and name not in self._state.nodes:
            charged = self._state.ledger.usage(name).loads
            self._look_again(each.uid for each in charged if isinstance(each, PodInfo) and each.uid in self.rows)

    @override
    def policy_changed(self) -> None:
        self._look_again(self.rows)

    @override
    def start_over(self) -> None:
        self.writes.resume()

    @override
    def read_gauges(self) -> Mapping[str, int]:
        return {"preparing": len(self.rows), "writes": len(self.writes.rows)}

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if (row := self.rows.get(pod.uid)) is None:
            return
        state, others = self._state, len(self._unready[row.group])
        what = row.message or f"{words.counted(others, 'other pod')} of its group"
        left = words.duration(max(row.began_at + span(state.policy.placement.prepare_seconds) - state.now, 0))
        answer.facts["awaited"], answer.facts["holds"] = row.awaited, [str(thing) for thing in pod.holds]
        headline = f"It has its place on {pod.charged_node}, and waits for {what}."
        answer.conclude("preparing", f"{headline} The place is given up in {left}.")
