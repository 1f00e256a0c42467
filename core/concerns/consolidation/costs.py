"""What a pod's owner loses when it is moved."""

from collections import Counter
from collections.abc import Iterable, Iterator

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason

_REPLACED_FIRST = Reason("ReplacedFirst", "nothing: it is replaced first")
_RESTART = Reason("Restart", "a restart")
_ONLY_REPLICA = Reason("OnlyReplica", "downtime: no other replica is ready")
_WORK_LOST = Reason("WorkLost", "its work so far")
_SCRATCH_LOST = Reason("ScratchLost", "its {volume} data")
_REATTACH = Reason("Reattach", "a wait for its volumes to follow")


def costs_of(context: Context, pods: Iterable[PodInfo]) -> dict[str, list[Reason]]:
    """By full name. It reads every pod of the cluster once, so it is for explaining and not for deciding."""
    ready = Counter(pod.profile.group for pod in context.state.pods.values() if _is_serving(pod))
    return {
        pod.full_name: [_REPLACED_FIRST] if context.concerns.who(Concern.manages, pod) else list(_losses(pod, ready))
        for pod in pods
    }


def _is_serving(pod: PodInfo) -> bool:
    return "ready" in pod.fact and not (pod.terminating or pod.finished)


def _losses(pod: PodInfo, ready: Counter[str]) -> Iterator[Reason]:
    stated = pod.fact.get("disruption", {})
    yield _RESTART
    if "runsToCompletion" in stated or (pod.profile.owner and pod.profile.owner[0] == "Job"):
        yield _WORK_LOST
    elif _is_serving(pod) and ready[pod.profile.group] == 1:
        yield _ONLY_REPLICA
    yield from (_SCRATCH_LOST.about(volume=volume) for volume in stated.get("scratch", ()))
    if pod.profile.holds:
        yield _REATTACH
