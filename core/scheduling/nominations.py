"""Follows each preemption from its nomination until the preemptor runs, and ends those that lead nowhere.

nominated --fence seen, if it needs one--> victims evicted --> bound: the fence goes --> running
    '--------------------------------------------'--> lapsed, or refilled

It listens like a concern. It is part of scheduling because the scheduler asks it at every turn of a preemption.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import Lingering
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.failures import RETRY, Failures
from deadreckon.core.scheduling.fences import FENCE, Fences
from deadreckon.schemas import names
from deadreckon.schemas.concerns.preemption import ATTEMPTS, OVERDUE_VICTIMS, PREEMPTION, AttemptRow, OverdueRow
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

OVERDUE = Timer("overdue", 42)

# After this long, a victim whose eviction never took effect may be chosen again.
_OVERDUE_SECONDS = 300
# Kubernetes' default, for a VM whose pod has gone.
_USUAL_GRACE_SECONDS = 30

_NODE_LOST = Reason("PreemptionLapsed", "{node} can no longer take the pod")
_NOT_FENCED = Reason("PreemptionLapsed", "{node} was not seen fenced in time")
_VICTIM_OVERDUE = Reason("PreemptionLapsed", "{victim} did not leave {node} in time")
_REFILLED = Reason("PreemptionRefilled", "the space freed on {node} was taken by other pods")
_PREEMPTOR_FAILED = Reason("PreemptorFailed", "the preemptor failed on {node} before it ran")

# It waits on; its fence has come, so victims are to be evicted; or it has no nomination any more.
Progress = Literal["waiting", "fenced", "over"]


class Nominations(Concern):
    schemas = PREEMPTION

    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context
        self.attempts = self._state.store.table(ATTEMPTS)
        self.overdue = self._state.store.table(OVERDUE_VICTIMS)
        self.failures = Failures(self._state)
        self.fences = Fences(self._state, self._fenced_for)
        # node: the UIDs of the pods with an attempt there
        self._by_node: dict[str, set[str]] = {}
        for uid, attempt in self.attempts.items():
            self._by_node.setdefault(attempt.node, set()).add(uid)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {OVERDUE: self._review_overdue, RETRY: self.failures.review, FENCE: self.fences.review}

    def _fenced_for(self, node: str) -> list[str]:
        pods = (self._state.pods[uid] for uid in self._by_node.get(node, ()) if self.attempts[uid].needs_fence)
        return sorted(pod.full_name for pod in pods if pod.scheduling and pod.scheduling.target == node)

    def begin(self, pod: PodInfo, node: str, victims: list[str], leaving: list[str]) -> bool:
        """Returns whether the victims may be evicted now."""
        state, needs_fence = self._state, self.has_foreign([*victims, *leaving])
        attempt = AttemptRow(node, state.now, needs_fence, needs_fence and not self.fences.is_seen(node))
        for uid in (*victims, *leaving):
            attempt.deadlines[uid] = self._deadline(0 if attempt.awaits_fence else self._grace_seconds(uid))
        attempt.evicted = [] if attempt.awaits_fence else sorted(victims)
        self.end(pod.uid)
        self.attempts.put(pod.uid, attempt)
        self._by_node.setdefault(node, set()).add(pod.uid)
        if needs_fence:
            state.schedule_now(FENCE, node)
        return not attempt.awaits_fence

    def has_foreign(self, uids: list[str]) -> bool:
        pods, ours = self._state.pods, self._state.policy.placement.scheduler_names
        return any(pods[uid].fact["scheduler"] not in ours for uid in uids if uid in pods)

    def _grace_seconds(self, uid: str) -> int:
        victim = self._state.pods.get(uid)
        return victim.fact.get("graceSeconds", 0) if victim else _USUAL_GRACE_SECONDS

    def _deadline(self, grace_seconds: int) -> int:
        return self._state.now + span(grace_seconds + self._state.policy.placement.victim_wait_seconds)

    def end(self, uid: str) -> None:
        if attempt := self.attempts.drop(uid):
            self._by_node[attempt.node].remove(uid)
            if not self._by_node[attempt.node]:
                del self._by_node[attempt.node]
            self.fences.review_soon(attempt.node)

    def placed(self, pod: PodInfo, node: str) -> None:
        if (attempt := self.attempts.get(pod.uid)) and attempt.node != node:
            self.end(pod.uid)
        elif attempt:
            # A rejected bind may have cost it the fence meanwhile.
            self.fences.review_soon(node)

    def lingering_for(self, pod: PodInfo, node: str | None) -> Sequence[Lingering]:
        """Only a pod with resource claims has a use for them."""
        return ("deviceClaims" in pod.profile.shape and self._concerns.ask(Concern.lingering, node)) or ()

    def lacks_fence(self, pod: PodInfo) -> bool:
        attempt = self.attempts.get(pod.uid)
        return attempt is not None and attempt.needs_fence and not self.fences.is_seen(attempt.node)

    def next_deadline(self, pod: PodInfo, remaining: Collection[str]) -> int | None:
        deadlines = attempt.deadlines if (attempt := self.attempts.get(pod.uid)) else {}
        return min((deadlines[uid] for uid in remaining if uid in deadlines), default=None)

    def review(self, pod: PodInfo, remaining: Collection[str]) -> Progress:
        """The pod fits nowhere. `remaining` are the UIDs of those that still hold space on its nominated node."""
        state, attempt = self._state, self.attempts.get(pod.uid)
        if attempt is None:
            return "over"
        awaited = sorted(uid for uid in remaining if uid in attempt.deadlines)
        late = [uid for uid in awaited if uid in self.overdue or state.now >= attempt.deadlines[uid]]
        if not (state.policy.placement.preemption and pod.profile.preempts):
            self.end(pod.uid)
        elif not self.is_usable(pod, attempt.node):
            self._fail(pod, attempt, _NODE_LOST)
        elif attempt.awaits_fence and (self.fences.is_seen(attempt.node) or not awaited):
            self.end(pod.uid)
            return "fenced"
        elif late:
            for uid in late:
                self.overdue.put(uid, OverdueRow(attempt.node))
                state.timers.set(OVERDUE, uid, state.now + span(_OVERDUE_SECONDS))
            victim = state.pods[late[0]].full_name if late[0] in state.pods else "a victim's VM"
            if late[0] not in state.pods and any(each.uid == late[0] for each in self.lingering_for(pod, attempt.node)):
                victim = "a victim's resource claim"
            self._fail(pod, attempt, _NOT_FENCED if attempt.awaits_fence else _VICTIM_OVERDUE.about(victim=victim))
        elif awaited or self._await_others(pod, attempt):
            return "waiting"
        elif self._has_cost_pods(attempt):
            self._fail(pod, attempt, _REFILLED, backs_off=True)
        else:
            self.end(pod.uid)
        return "over"

    def _await_others(self, pod: PodInfo, attempt: AttemptRow) -> bool:
        """Its own victims have gone. Returns whether it fits once others have, such as a later preemptor's."""
        state, node = self._state, attempt.node
        if pod.scheduling is None or pod.scheduling.target != node:
            return False
        doomed = {uid for other in self._by_node[node] for uid in self.attempts[other].evicted}
        going = {other.uid for other in state.pods.on(node) if other.terminating or other.uid in doomed}
        stopping = set(self._concerns.ask(Concern.slots_outliving_pods, node) or ())
        lingering = [each for each in self.lingering_for(pod, node) if each.uid not in self.overdue]
        others = sorted(
            (going | stopping | {each.uid for each in lingering}) - self.overdue.keys() - attempt.deadlines.keys()
        )
        with state.ledger.trial(without=[pod, *(state.pods[uid] for uid in going.intersection(others))]) as trial:
            trial.add_vm_slots(node, len(stopping.intersection(others)))
            trial.hold(each.token for each in lingering)
            if not (others and state.placer.fits(pod.profile, node)):
                return False
            holds = state.placer.takes(pod.profile, node)
        if holds != pod.holds:
            self._assumptions.move(pod, pod.scheduling.stage, node, holds)
        attempt.deadlines |= {uid: self._deadline(self._grace_seconds(uid)) for uid in others}
        attempt.needs_fence |= self.has_foreign(others)
        pod.scheduling.victims = others
        self.attempts.touch(pod.uid)
        self.fences.review_soon(node)
        return True

    def is_usable(self, pod: PodInfo, name: str) -> bool:
        state, node = self._state, self._state.nodes.get(name)
        if node is None or not node["ready"] or name in state.ledger.closed:
            return False
        allowed = state.placer.allowed(pod.profile)
        return allowed is not None and bool(allowed[state.ledger.grid.slots[name]])

    def _has_cost_pods(self, attempt: AttemptRow) -> bool:
        victims = map(self._state.pods.get, attempt.evicted)
        return any(victim is None or victim.terminating or victim.finished for victim in victims)

    def _fail(self, pod: PodInfo, attempt: AttemptRow, cause: Reason, backs_off: bool = False) -> None:
        cause = cause.about(node=attempt.node)
        self.end(pod.uid)
        # An eviction that shows no effect counts too: it may only be the watcher that has stopped.
        if attempt.evicted:
            self.failures.record(pod, attempt, cause, cost_pods=self._has_cost_pods(attempt), backs_off=backs_off)
        message = self.failures.hold(pod) or f"Its nomination lapsed, because {cause}."
        self._state.warn("Pod", pod.fact, cause.code, str(message))

    def _review_overdue(self, uid: str) -> None:
        state, pod = self._state, self._state.pods.get(uid)
        slots = self._concerns.ask(Concern.slots_outliving_pods, self.overdue[uid].node) or ()
        lingering = self._concerns.ask(Concern.lingering, self.overdue[uid].node) or ()
        if (pod and pod.terminating) or uid in slots or any(each.uid == uid for each in lingering):
            state.timers.set(OVERDUE, uid, state.now + span(_OVERDUE_SECONDS))
        else:
            self.overdue.drop(uid)
            state.queue.wake_all()

    @override
    @skips_plain_pods(unless=lambda self: self.attempts)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if not self.attempts:
            return
        if attempt := self.attempts.get(pod.uid):
            self._preemptor_changed(pod, attempt)
        if pod.terminating and before and "terminating" not in before:
            # Its grace period starts only now.
            for uid in self._by_node.get(pod.node, ()):
                if pod.uid in (attempt := self.attempts[uid]).deadlines and not attempt.awaits_fence:
                    attempt.deadlines[pod.uid] = self._deadline(self._grace_seconds(pod.uid))
                    self.attempts.touch(uid)

    def _preemptor_changed(self, pod: PodInfo, attempt: AttemptRow) -> None:
        if pod.scheduling:
            return
        if pod.node != attempt.node or pod.terminating or not attempt.evicted:
            self.end(pod.uid)
        elif pod.fact["phase"] == "Failed" and "failure" in pod.fact:
            self._fail(pod, attempt, _PREEMPTOR_FAILED, backs_off=True)
        elif pod.finished or "started" in pod.fact:
            self.end(pod.uid)
            self.failures.forget(pod)
        else:
            self.fences.review_soon(attempt.node)

    @override
    @skips_plain_pods(unless=lambda self: self.attempts)
    def pod_ended(self, pod: PodInfo) -> None:
        if pod.uid in self.attempts:
            self.end(pod.uid)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        """The scheduler looks at the node's nominees again by itself."""
        self.fences.review_soon(name)

    @override
    def policy_changed(self) -> None:
        for uid in sorted(self.attempts):
            pod = self._state.pods[uid]
            if pod.scheduling and pod.scheduling.stage == "nominated":
                self._assumptions.requeue(pod)
            elif not pod.scheduling and not pod.node:
                self.end(uid)

    @override
    def start_over(self) -> None:
        for uid in sorted(self.attempts):
            if not self._state.pods[uid].charged_node:
                self.end(uid)
        for name in sorted(self._state.nodes):
            self.fences.review_soon(name)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        if "fence" in self._state.nodes[name]:
            preemptors = answer.facts["fencedFor"] = self._fenced_for(name)
            note = f"It goes once {words.listed(preemptors)} is bound." if preemptors else "No preemptor needs it."
            answer.add("Fence", f"The taint {names.PREEMPTING} keeps other schedulers out. {note}")
