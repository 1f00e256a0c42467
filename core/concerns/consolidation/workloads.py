"""Which pods are replicas of each other."""

from collections import defaultdict
from collections.abc import Collection

from typing_extensions import override

from deadreckon.core.inventory.pods import FINISHED, PodInfo
from deadreckon.core.inventory.profile import workload_named
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.kinds.pod import PodFact


def workload_of(fact: PodFact) -> str:
    return workload_named(fact["namespace"], fact.get("owner"), fact.get("labels", {}))


def _is_same_replica(fact: PodFact, before: PodFact) -> bool:
    """Facts of one profile share these values, so most changes need no more than this."""
    return (
        fact.get("owner") is before.get("owner")
        and fact.get("labels") is before.get("labels")
        and ("resident" in fact) == ("resident" in before)
        and fact["phase"] not in FINISHED
        and before["phase"] not in FINISHED
    )


def serves(pod: PodInfo) -> bool:
    return "ready" in pod.fact and not pod.terminating


class Workloads(Listener):
    """An index of the pods that have not finished, terminating and pending ones included."""

    def __init__(self, state: State) -> None:
        self._replicas: defaultdict[str, set[PodInfo]] = defaultdict(set)
        for pod in state.pods.values():
            self.pod_changed(pod, None)

    def replicas(self, workload: str) -> Collection[PodInfo]:
        """In no order."""
        return self._replicas.get(workload, ())

    def singles(self) -> list[PodInfo]:
        """The pods that have no sibling, in no order."""
        return [pod for pods in self._replicas.values() if len(pods) == 1 for pod in pods]

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if before:
            if _is_same_replica(pod.fact, before):
                return
            self._remove(pod, workload_of(before))
        if not (pod.finished or pod.resident) and (workload := pod.profile.workload):
            self._replicas[workload].add(pod)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._remove(pod, pod.profile.workload)

    def _remove(self, pod: PodInfo, workload: str) -> None:
        if pods := self._replicas.get(workload):
            pods.discard(pod)
            if not pods:
                del self._replicas[workload]
