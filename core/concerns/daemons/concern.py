"""A DaemonSet's pending pod counts against the node that it is pinned to, which is the only one that it can use."""

from collections.abc import Callable, Mapping

from typing_extensions import override

from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.concerns.daemons import DAEMONS, PENDING_DAEMONS, PendingDaemonRow
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

# Keyed by node. It fires before the queue is served.
DAEMON = Timer("daemon", 46)


class DaemonSpace(ChargeOwner):
    __slots__ = ("pod",)

    def __init__(self, pod: PodInfo) -> None:
        self.pod = pod

    @property
    @override
    def full_name(self) -> str:
        return self.pod.full_name


def _awaited_node(pod: PodInfo) -> str:
    return pod.pinned_node if pod.awaits_node and "gates" not in pod.fact else ""


class Daemons(Concern):
    schemas = DAEMONS

    def __init__(self, context: Context) -> None:
        self._state, self._assumptions = state, _ = context.state, context.assumptions
        self._rows = state.store.table(PENDING_DAEMONS)
        # node: {pod's UID: its space, charged or not}
        self._waiting: dict[str, dict[str, DaemonSpace]] = {}
        for uid, row in self._rows.items():
            space = self._waiting.setdefault(row.node, {})[uid] = DaemonSpace(state.pods[uid])
            if row.is_charged:
                state.ledger.charge(space, space.pod.profile, row.node)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {DAEMON: self._review}

    @override
    @skips_plain_pods(unless=lambda self: self._rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.uid in self._rows or "resident" in pod.fact:
            self._follow(pod, _awaited_node(pod) if self._state.logic.heeds_daemons_and_kubelets else "")
        if self._waiting:
            self._review_soon(pod.node)

    @override
    @skips_plain_pods(unless=lambda self: self._rows)
    def pod_ended(self, pod: PodInfo) -> None:
        if self._waiting:
            self._follow(pod, "")
            self._review_soon(pod.node)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        self._review_soon(name)

    def _review_soon(self, node: str) -> None:
        if node in self._waiting:
            self._state.schedule_now(DAEMON, node)

    def _follow(self, pod: PodInfo, node: str) -> None:
        row = self._rows.get(pod.uid)
        if row and row.node != node:
            self._charge(pod, False)
            self._rows.drop(pod.uid)
            self._review_soon(row.node)
            del self._waiting[row.node][pod.uid]
            if not self._waiting[row.node]:
                del self._waiting[row.node]
        if node and pod.uid not in self._rows:
            self._rows.put(pod.uid, PendingDaemonRow(node, self._state.now))
            self._waiting.setdefault(node, {})[pod.uid] = DaemonSpace(pod)
        if node:
            # Its requests may have changed.
            self._charge(pod, self._rows[pod.uid].is_charged)
            self._review_soon(node)

    def _charge(self, pod: PodInfo, is_charged: bool) -> None:
        row = self._rows[pod.uid]
        if row.is_charged != is_charged:
            row.is_charged = is_charged
            self._rows.touch(pod.uid)
        self._state.charge(self._waiting[row.node][pod.uid], pod.profile, row.node if is_charged else "")

    def _review(self, node: str) -> None:
        state, spaces = self._state, self._waiting.get(node)
        if not spaces:
            return
        pods = sorted((space.pod for space in spaces.values()), key=lambda pod: (-pod.profile.priority, pod.full_name))
        deserving = self._deserving(node, pods) if node in state.nodes else []
        for pod in pods:
            self._charge(pod, pod in deserving)
            # The queue would not wake it, since it counts the pod's own space as taken.
            if pod in deserving and pod.scheduling and pod.scheduling.stage == "stuck":
                self._assumptions.requeue(pod)
        if node in state.nodes:
            state.timers.set(DAEMON, node, state.repeat_at)

    def _deserving(self, node: str, pods: list[PodInfo]) -> list[PodInfo]:
        """Those that fit; and for a while those that would fit once the pods that can leave have left."""
        state, spaces = self._state, self._waiting[node]
        # One that we have assumed or nominated has a charge of its own.
        pods = [
            pod for pod in pods if not pod.charged_node and not (pod.scheduling and pod.scheduling.stage == "parked")
        ]
        patience = span(state.policy.placement.daemon_wait_seconds)
        recent = [pod for pod in pods if state.now < self._rows[pod.uid].since_at + patience]
        transient = [
            owner
            for owner in state.ledger.usage(node).loads
            if not (isinstance(owner, PodInfo) and owner.resident and not owner.terminating)
        ]
        found: list[PodInfo] = []
        with state.ledger.trial(without=spaces.values()) as trial:
            for reason in list(state.ledger.closed.get(node, ())):
                trial.set_closed(node, reason, False)
            for candidates, lifted in ((pods, []), (recent, transient)):
                for owner in lifted:
                    if not isinstance(owner, DaemonSpace):
                        trial.lift(owner)
                for pod in candidates:
                    if pod not in found and state.placer.fits(pod.profile, node):
                        trial.charge(spaces[pod.uid], pod.profile, node)
                        found.append(pod)
        return found

    @override
    @skips_plain_pods(unless=lambda self: self._rows)
    def space_kept_for(self, pod: PodInfo) -> ChargeOwner | None:
        row = self._rows.get(pod.uid)
        return self._waiting[row.node][pod.uid] if row and row.is_charged else None

    @override
    def space_claimed(self, kept: ChargeOwner) -> None:
        if isinstance(kept, DaemonSpace):
            self._charge(kept.pod, False)

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if (row := self._rows.get(pod.uid)) and not pod.charged_node:
            answer.facts["countsAgainst"] = row.node if row.is_charged else None
            kept = "Space is kept for it there." if row.is_charged else "It does not fit there, so no space is kept."
            answer.add("DaemonSet", f"It is pinned to {row.node}. {kept}")
