"""Which pods are pending in the cluster, for `state` and the page alike."""

from typing import Literal

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.model import Model
from deadreckon.core.summary import PENDING_STAGES

# ours: we have no node for it.          unsent: we have one, but nothing is applied.
# elsewhere: another scheduler's.        gated: another scheduler's, behind our gate.
PendingKind = Literal["ours", "unsent", "elsewhere", "gated"]


def pending_pods(model: Model, is_applied: bool) -> dict[PodInfo, PendingKind]:
    """Unless commands are applied, a pod that we have given a node is as pending as any other."""
    pods: dict[PodInfo, PendingKind] = {}
    for pod in model.state.pods.off_node.values():
        if pod.scheduling and pod.scheduling.stage in PENDING_STAGES:
            pods[pod] = "ours"
        elif pod.awaits_node and not pod.scheduling:
            pods[pod] = "gated" if pod.permit else "elsewhere"
        elif pod.awaits_node and not is_applied:
            pods[pod] = "unsent"
    return pods
