"""What a pod's owner loses when it is moved."""

from collections.abc import Iterable, Iterator
from functools import partial

from deadreckon.core.concerns.consolidation.workloads import Workloads, serves, workload_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason

_REPLACED_FIRST = Reason("ReplacedFirst", "nothing: it is replaced first")
_RESTART = Reason("Restart", "a restart")
_ONLY_REPLICA = Reason("OnlyReplica", "downtime: no other replica is ready")
_WORK_LOST = Reason("WorkLost", "its work so far")
_SCRATCH_LOST = Reason("ScratchLost", "its {volume} data")
_REATTACH = Reason("Reattach", "a wait for its volumes to follow")


def costs_of(context: Context, workloads: Workloads, pods: Iterable[PodInfo]) -> dict[str, list[Reason]]:
    """By full name."""
    is_managed = partial(context.concerns.who, Concern.manages)
    return {pod.full_name: [_REPLACED_FIRST] if is_managed(pod) else list(_losses(pod, workloads)) for pod in pods}


def _losses(pod: PodInfo, workloads: Workloads) -> Iterator[Reason]:
    stated = pod.fact.get("disruption", {})
    yield _RESTART
    if "runsToCompletion" in stated or (pod.profile.owner and pod.profile.owner[0] == "Job"):
        yield _WORK_LOST
    elif serves(pod) and not any(
        serves(other) for other in workloads.replicas(workload_of(pod.fact)) if other is not pod
    ):
        yield _ONLY_REPLICA
    yield from (_SCRATCH_LOST.about(volume=volume) for volume in stated.get("scratch", ()))
    if len(pod.profile.shape.get("claims", ())) > ("ephemeral" in stated.get("scratch", ())):
        yield _REATTACH
