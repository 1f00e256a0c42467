"""What forbids emptying a node, wherever its pods might fit."""

from collections.abc import Collection

from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.consolidation.newcomers import Newcomers
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.timed_marks import mark_ends_at
from deadreckon.core.concerns.consolidation.volumes import PinnedVolumes
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.schemas import names
from deadreckon.schemas.base import format_time
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.oversized import is_refused_node
from deadreckon.schemas.limits import PAST_LIMIT

_NODE_MARKED = Reason("DoNotDisrupt", "the node is marked {mark}", "{mark}", is_lasting=True)
_NODE_REFUSED = Reason(
    "Unreadable", "the node is past a limit or cannot be read", "an unreadable node", is_lasting=True
)
_POD_MARKED = Reason("DoNotDisrupt", "{pod} is marked {mark}", "{mark}", is_lasting=True)
_MARKED_UNTIL = Reason("DoNotDisruptYet", "{pod} is marked {mark} until {until}", "{mark}")
_ANOTHER_REMOVES = Reason("RemovedByAnother", "another autoscaler is removing it ({taint})", "another autoscaler")
_ONLY_PLACE = Reason("VolumeOnlyHere", "no other node can reach the volume {volume}", "a volume", is_lasting=True)
_HOST_VOLUME = Reason("VolumeOnlyHere", "{pod} keeps the volume {volume} on its disk", "a volume", is_lasting=True)
_SPACE_KEPT = Reason("SpaceReserved", "room is reserved here for a displaced pod", "reserved space")
_RESERVED = Reason("SpaceReserved", "{pod} has reserved room here", "reserved space")
_ASSUMED = Reason("PodAssumed", "{pod} is assumed here", "a pod that is not yet seen bound")
_NO_CONTROLLER = Reason("NoController", "{pod} has no controller", "a pod has no controller", is_lasting=True)
_UNREADABLE = Reason("Unreadable", "{field} of {pod} cannot be read", "an unreadable pod", is_lasting=True)
_OVER_LIMIT = Reason("OverLimit", "{pod} has {field}", "a pod that is past a limit", is_lasting=True)
_GANG = Reason("GangMember", "{pod} is a member of the gang {gang}", "a gang's member")
_JOB = Reason("RunningJob", "{pod} of the {kind} {owner} has yet to finish", "a running job")
_SCRATCH = Reason("ScratchData", "{pod} would lose its {volumes} data", "scratch data", is_lasting=True)
_ONLY_REPLICA = Reason("SingleReplica", "{pod} is the only replica of {owner}", "a single replica", is_lasting=True)

_REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


class Blockers:
    def __init__(self, context: Context, pacing: EvictionPacing) -> None:
        self._state, self._concerns, self._pacing = context.state, context.concerns, pacing
        self.newcomers = Newcomers(context.state, context.concerns.get(Market).pools)
        self.volumes = PinnedVolumes(context.state)

    def of(self, node: str) -> list[Reason]:
        state = self._state
        of_node = (
            self._mark_on(state.nodes[node]),
            self.stranded_volume(node),
            self._concerns.ask(Concern.drain_blocker, node),
        )
        owners = state.ledger.usage(node).loads
        of_pods = {self._of_pod(owner) if isinstance(owner, PodInfo) else _SPACE_KEPT for owner in owners}
        found = [*filter(None, of_node), *sorted(filter(None, of_pods), key=str)]
        return [*found, young] if (young := self.newcomers.blocker(node)) else found

    def stranded_volume(self, node: str, also_leaving: Collection[str] = ()) -> Reason | None:
        volume = self.volumes.only_on(node, also_leaving)
        return _ONLY_PLACE.about(volume=volume) if volume else None

    def better_evicted(self, node: str, pods: list[PodInfo]) -> list[PodInfo]:
        """Before their machine goes. The others run to its end, but waiting saves no scratch data or single replica."""
        if self._mark_on(self._state.nodes[node]):
            return []
        return [
            pod for pod in pods if not (why := self._of_pod(pod)) or why.code in (_SCRATCH.code, _ONLY_REPLICA.code)
        ]

    def _mark_on(self, node: NodeFact) -> Reason | None:
        if self._state.logic.bounds_work and is_refused_node(node):
            return _NODE_REFUSED
        if node["protected"] or "scaleDownDisabled" in node:
            return _NODE_MARKED.about(mark=names.DO_NOT_DISRUPT if node["protected"] else names.SCALE_DOWN_DISABLED)
        for key, _, _ in node["taints"] if self._state.logic.drains_with_care else ():
            if key in _REMOVAL_TAINTS:
                return _ANOTHER_REMOVES.about(taint=key)
        return None

    def _of_pod(self, pod: PodInfo) -> Reason | None:
        concerns, with_care = self._concerns, self._state.logic.drains_with_care
        if pod.scheduling:
            return (_ASSUMED if pod.scheduling.stage == "assumed" else _RESERVED).about(pod=pod.full_name)
        if pod.terminating:
            return None
        if pod.resident:
            # It is not moved, but it ends with its node.
            return self._mark_of(pod) if with_care else None
        manager = concerns.who(Concern.manages, pod)
        if manager is None and pod.profile.owner is None:
            return _NO_CONTROLLER.about(pod=pod.full_name)
        return (
            concerns.ask(Concern.eviction_blocker, pod)
            or (manager.move_blocker(pod) if manager else None)
            or concerns.ask(Concern.move_blocker, pod)
            or self._mark_of(pod)
            or (self._loss_of(pod) if with_care and manager is None else None)
        )

    def _mark_of(self, pod: PodInfo) -> Reason | None:
        if fields := pod.profile.shape.get("unreadable"):
            is_past_limit = self._state.logic.bounds_work and fields[0].startswith(PAST_LIMIT)
            return (_OVER_LIMIT if is_past_limit else _UNREADABLE).about(pod=pod.full_name, field=fields[0])
        if "protected" in pod.fact:
            return _POD_MARKED.about(pod=pod.full_name, mark=names.DO_NOT_DISRUPT)
        if (stated := pod.fact.get("disruption")) is None:
            return None
        # The cluster autoscaler passes over a daemon's mark, and charts set it on daemons freely.
        if (mark := stated.get("forbiddenBy")) and not (pod.resident and mark.startswith(names.SAFE_TO_EVICT)):
            return _POD_MARKED.about(pod=pod.full_name, mark=mark)
        if "forbiddenFor" in stated and ((ends := mark_ends_at(pod.fact)) is None or self._state.cluster.time < ends):
            until = "a time after its start" if ends is None else format_time(ends)
            return _MARKED_UNTIL.about(pod=pod.full_name, mark=names.DO_NOT_DISRUPT, until=until)
        return None

    def _loss_of(self, pod: PodInfo) -> Reason | None:
        """Work, data or service that a restart elsewhere does not bring back."""
        assert pod.profile.owner
        stated, (kind, owner, _) = pod.fact.get("disruption", {}), pod.profile.owner
        if "gang" in stated:
            return _GANG.about(pod=pod.full_name, gang=stated["gang"])
        if volume := self.volumes.on_host_of(pod):
            return _HOST_VOLUME.about(pod=pod.full_name, volume=volume)
        if "safeToEvict" in stated:
            return None
        if kind == "Job" or "runsToCompletion" in stated:
            return _JOB.about(pod=pod.full_name, kind=kind, owner=owner)
        policy = self._state.policy.consolidation
        if "scratch" in stated and policy.keep_scratch_data:
            return _SCRATCH.about(pod=pod.full_name, volumes=" and ".join(stated["scratch"]))
        if not policy.move_single_replicas and self._pacing.is_only_replica(pod):
            return _ONLY_REPLICA.about(pod=pod.full_name, owner=owner)
        return None
