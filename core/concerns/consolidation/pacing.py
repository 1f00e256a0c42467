"""Which of a draining node's pods may go now, and what the others wait for."""

from collections.abc import Collection, Sequence

from deadreckon.core.concerns.consolidation.evictions import Evictions
from deadreckon.core.concerns.consolidation.workloads import Workloads, serves, workload_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas.concerns.consolidation import EvictionRow

_AFTER_SIBLING = Reason("AwaitingReplacement", "{pod} waits until the replacement of {sibling} is ready")
_LAST_READY = Reason("LastReadyReplica", "{pod} is the last ready replica while {sibling} is not ready")
_SINGLE = Reason("SingleReplicaGoesLast", "{pod} is a single replica, and waits until the other pods have left")


class EvictionPacing:
    def __init__(self, context: Context, workloads: Workloads, evictions: Evictions) -> None:
        self._state, self._concerns = context.state, context.concerns
        self._workloads = workloads
        self._evictions = evictions

    def budgets(self) -> Budgets:
        """Less what is already evicted."""
        return Budgets(self._state, self._evictions.unreported())

    def waits(self, pods: Sequence[PodInfo], leaving: Collection[str]) -> dict[PodInfo, Reason | None]:
        """For each pod of a node that is not yet `leaving`, why it must wait, if those that need not go now."""
        budgets = self.budgets()
        singles = {pod for pod in pods if self._is_single(pod, budgets)}
        waits: dict[PodInfo, Reason | None] = {}
        going: dict[str, PodInfo] = {}
        # Those that are not ready go first: it costs least, and their replacements may free the rest.
        for pod in sorted((pod for pod in pods if pod.uid not in leaving), key=lambda pod: "ready" in pod.fact):
            if not self._goes_one_by_one(pod, budgets):
                waits[pod] = budgets.refusal(pod)
                if not waits[pod] and budgets.spent_by(pod):
                    budgets.spend([pod.profile])
            elif sibling := going.get(workload := workload_of(pod.fact)):
                waits[pod] = _AFTER_SIBLING.about(pod=pod.full_name, sibling=sibling.full_name)
            elif wait := self._awaited_replacement(pod, self._state.now) or self._last_ready(pod):
                waits[pod] = wait
            elif pod in singles and len(singles) < len(pods):
                waits[pod] = _SINGLE.about(pod=pod.full_name)
            else:
                waits[pod], going[workload] = None, pod
        return waits

    def may_repeat(self, pod: PodInfo, budgets: Budgets) -> bool:
        """A sibling may have failed since an eviction that took no effect. A budget is checked by the Eviction API."""
        return not (self._goes_one_by_one(pod, budgets) and self._last_ready(pod))

    def reason_not_to_begin(self, pods: Sequence[PodInfo], budgets: Budgets) -> Reason | None:
        """A workload is in trouble that the drain would not end, so the node would be cordoned in vain."""
        overdue = self._state.now - span(self._state.policy.consolidation.timeout_seconds)
        waits = (
            self._awaited_replacement(pod, overdue) or self._last_ready(pod, apart_from=pod.node)
            for pod in pods
            if self._goes_one_by_one(pod, budgets)
        )
        return next(filter(None, waits), None)

    def nodes_with_singles(self) -> set[str]:
        budgets = Budgets(self._state, ())
        return {pod.node for pod in self._workloads.singles() if self._goes_one_by_one(pod, budgets)}

    def is_only_replica(self, pod: PodInfo) -> bool:
        """With no budget to speak for it, and no sibling that we evicted and whose replacement is still to come."""
        has_lost_sibling = any(self._evictions.of_workload(workload_of(pod.fact)))
        return not has_lost_sibling and self._is_single(pod, Budgets(self._state, ()))

    def wait_on(self, pods: Sequence[PodInfo], eviction: EvictionRow, budgets: Budgets) -> bool:
        """Whether one of the pods takes turns with the evicted one."""
        workload, keys = workload_of(eviction.fact), set(eviction.budgets)
        return any(workload_of(pod.fact) == workload or keys.intersection(budgets.spent_by(pod)) for pod in pods)

    def _goes_one_by_one(self, pod: PodInfo, budgets: Budgets) -> bool:
        return not budgets.covering(pod.profile) and not self._concerns.ask(Concern.manages, pod)

    def _is_single(self, pod: PodInfo, budgets: Budgets) -> bool:
        return len(self._workloads.replicas(workload_of(pod.fact))) == 1 and self._goes_one_by_one(pod, budgets)

    def _awaited_replacement(self, pod: PodInfo, sent_by: int) -> Reason | None:
        for eviction in self._evictions.of_workload(workload_of(pod.fact)):
            if eviction.sent_at <= sent_by and eviction.fact["uid"] != pod.uid:
                sibling = f"{eviction.fact['namespace']}/{eviction.fact['name']}"
                return _AFTER_SIBLING.about(pod=pod.full_name, sibling=sibling)
        return None

    def _last_ready(self, pod: PodInfo, apart_from: str | None = None) -> Reason | None:
        """Siblings on the node `apart_from` are no obstacle, since a drain would replace them first."""
        siblings = self._workloads.replicas(workload_of(pod.fact))
        if "ready" not in pod.fact or any(serves(other) for other in siblings if other is not pod):
            return None
        unready = [other.full_name for other in siblings if other is not pod and other.node != apart_from]
        return _LAST_READY.about(pod=pod.full_name, sibling=min(unready)) if unready else None
