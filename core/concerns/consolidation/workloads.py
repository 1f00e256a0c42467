"""Which pods are replicas of each other."""

from collections import defaultdict
from collections.abc import Collection

from typing_extensions import override

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.kinds.pod import PodFact

_FINISHED = ("Succeeded", "Failed")


def workload_of(fact: PodFact) -> str:
    """Its controller, or nothing. The ReplicaSets of one Deployment are one workload."""
    if (owner := fact.get("owner")) is None:
        return ""
    kind, name, uid = owner
    if kind == "ReplicaSet" and (template := fact.get("labels", {}).get("pod-template-hash")):
        return f"{fact['namespace']}/Deployment/{name.removesuffix(f'-{template}')}"
    return uid


def _is_same_replica(fact: PodFact, before: PodFact) -> bool:
    """Facts of one profile share these values, so most changes need no more than this."""
    return (
        fact.get("owner") is before.get("owner")
        and fact.get("labels") is before.get("labels")
        and ("resident" in fact) == ("resident" in before)
        and fact["phase"] not in _FINISHED
        and before["phase"] not in _FINISHED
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
            self._remove(pod, before)
        if not (pod.finished or pod.resident) and (workload := workload_of(pod.fact)):
            self._replicas[workload].add(pod)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._remove(pod, pod.fact)

    def _remove(self, pod: PodInfo, fact: PodFact) -> None:
        if pods := self._replicas.get(workload := workload_of(fact)):
            pods.discard(pod)
            if not pods:
                del self._replicas[workload]
