"""The life of a pod that is ours to place.

    gated --> queued --> assumed --> seen bound: confirmed, and no longer ours
               ^  |         |
               |  |         +--> backoff     only `binding.rejected` lifts the charge; time never does
               |  +--> stuck                 fits nowhere; waits in its line
               |  +--> grouped               waits with its gang, for which another member stands in a line
               |  +--> nominated             charged to a node whose victims are leaving
               |  +--> preparing             charged while its volumes and devices are written; then assumed
               |  +--> reserved --> parked   charged while its checks run; parked if they fail
               +-- from any of these

A pod is charged to `target` in whatever stage it has one, so a released permit keeps its space while queued.
"""

from collections.abc import Callable, Container

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.state import State, doubled
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import PodBind
from deadreckon.schemas.stored.rows import Scheduling, Stage

BIND = Timer("bind", 20, live_only=True)
PREPARING = Timer("preparing", 22)
BACKOFF = Timer("backoff", 30)
NOMINATION = Timer("nomination", 40)

_TIMERS = {"assumed": BIND, "backoff": BACKOFF, "nominated": NOMINATION}


class Assumptions:
    def __init__(self, state: State) -> None:
        self._state = state
        # node: the preemptors waiting for it
        self.nominees: dict[str, set[str]] = {}
        # Told each time that a gang's member changes its stage or its node.
        self.member_moved: Callable[[PodInfo], None] = lambda _: None
        for pod in state.pods.off_node.values():
            if pod.scheduling and pod.scheduling.stage == "nominated":
                self.nominees.setdefault(pod.scheduling.target, set()).add(pod.uid)

    def is_ours(self, pod: PodInfo) -> bool:
        state = self._state
        # In shadow we show what we would do with any scheduler's pods.
        return state.cluster.shadow or pod.fact["scheduler"] in state.policy.placement.scheduler_names

    def move(self, pod: PodInfo, stage: Stage, target: str = "", holds: tuple[Thing, ...] | None = None) -> Scheduling:
        """Unless told otherwise, it holds what it held for as long as it stays on its node."""
        state = self._state
        if scheduling := pod.scheduling:
            self._leave_stage(pod, scheduling)
        else:
            scheduling = pod.scheduling = Scheduling(stage, pod.fact.get("created", state.cluster.time))
        if target != scheduling.target or stage == "assumed":
            scheduling.victims = []
        if holds is None:
            holds = pod.holds if target == scheduling.target else ()
        if holds != pod.holds:
            state.pods.set_holds(pod, holds)
        scheduling.stage, scheduling.target = stage, target
        if stage == "queued":
            state.queue.push(pod)
        elif stage == "stuck":
            state.queue.join_line(pod)
        elif stage == "nominated":
            self.nominees.setdefault(target, set()).add(pod.uid)
        state.charge(pod, pod.profile, target, holds)
        state.pods.touch(pod)
        if pod.profile.gang:
            self.member_moved(pod)
        return scheduling

    def requeue(self, pod: PodInfo) -> None:
        assert pod.scheduling
        self.move(pod, "queued", pod.scheduling.target)

    def forget(self, pod: PodInfo) -> None:
        """The caller settles its charge."""
        if pod.scheduling:
            self._leave_stage(pod, pod.scheduling)
            pod.scheduling = None
            if pod.holds:
                self._state.pods.set_holds(pod, ())
            if pod.profile.gang:
                self.member_moved(pod)

    def _leave_stage(self, pod: PodInfo, scheduling: Scheduling) -> None:
        if timer := _TIMERS.get(scheduling.stage):
            self._state.timers.cancel(timer, pod.uid)
        if scheduling.stage == "stuck":
            self._state.queue.leave_line(pod)
        elif scheduling.stage == "preparing":
            self._state.schedule_now(PREPARING, pod.uid)
        elif scheduling.stage == "nominated":
            self.nominees[scheduling.target].remove(pod.uid)
            if not self.nominees[scheduling.target]:
                del self.nominees[scheduling.target]

    def review(self, pod: PodInfo) -> None:
        """Bring a pod's stage in line with what was just seen of it, and settle its charge."""
        scheduling = pod.scheduling
        if pod.node or pod.finished:
            self.forget(pod)
        elif scheduling and scheduling.stage == "assumed":
            pass
        elif pod.terminating or not self.is_ours(pod):
            self.forget(pod)
        elif "gates" in pod.fact:
            self.move(pod, "gated")
        elif scheduling is None or scheduling.stage == "gated":
            self.move(pod, "queued")
        self._state.charge(pod, pod.profile, pod.charged_node, pod.holds)

    def start_over(self, keep_assumed: bool, schedulers: Container[str] | None = None) -> None:
        """Decide afresh for every unbound pod, or those of `schedulers`. What was assumed in shadow never counts."""
        pods = self._state.pods
        for uid in sorted(pods.off_node):
            pod = pods[uid]
            if schedulers is not None and pod.fact["scheduler"] not in schedulers:
                continue
            scheduling = pod.scheduling
            if scheduling and scheduling.stage == "assumed" and keep_assumed and not scheduling.shadow:
                self._state.timers.no_later_than(BIND, uid, self._state.repeat_at)
            elif scheduling and scheduling.stage not in ("assumed", "parked"):
                self.move(pod, "gated").message = ""
            elif scheduling and scheduling.stage == "assumed":
                self.forget(pod)
            self.review(pod)
            pods.touch(pod)

    def assume(self, pod: PodInfo, node: str, reason: str, holds: tuple[Thing, ...] | None = None) -> None:
        scheduling = self.move(pod, "assumed", node, holds)
        scheduling.message, scheduling.accepted, scheduling.shadow = "", False, self._state.cluster.shadow
        self._send_bind(pod, scheduling, reason)

    def _send_bind(self, pod: PodInfo, scheduling: Scheduling, reason: str) -> None:
        state = self._state
        scheduling.command = state.emit(PodBind, **pod.reference(), node=scheduling.target, reason=reason).id
        state.timers.set(BIND, pod.uid, state.repeat_at)
        state.pods.touch(pod)

    def repeat_bind(self, uid: str) -> None:
        pod = self._state.pods[uid]
        assert pod.scheduling
        self._send_bind(pod, pod.scheduling, "not yet seen bound")

    def retry(self, uid: str) -> None:
        self.requeue(self._state.pods[uid])

    def _answered(self, data: Json) -> tuple[PodInfo, Scheduling] | None:
        pod = self._state.pods.get(data["uid"])
        if pod and pod.scheduling and pod.scheduling.stage == "assumed" and pod.scheduling.target == data["node"]:
            return pod, pod.scheduling
        return None

    def binding_succeeded(self, data: Json) -> None:
        if answered := self._answered(data):
            answered[1].accepted = True
            self._state.pods.touch(answered[0])

    def binding_rejected(self, data: Json) -> None:
        if (answered := self._answered(data)) is None:
            return
        pod, scheduling = answered
        # A later copy of the bind may still succeed, and will get an answer of its own.
        if scheduling.accepted or data.get("command", scheduling.command) != scheduling.command:
            return
        self.back_off(pod)
        self.review(pod)

    def back_off(self, pod: PodInfo) -> Scheduling:
        state, policy = self._state, self._state.policy.placement
        scheduling = self.move(pod, "backoff")
        wait = doubled(policy.backoff_seconds, scheduling.rejections, policy.max_backoff_seconds)
        state.timers.set(BACKOFF, pod.uid, state.now + wait)
        scheduling.rejections += 1
        return scheduling
