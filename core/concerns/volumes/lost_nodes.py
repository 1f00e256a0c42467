"""A claim's selected node can outlive the node, and no provisioner takes it back. We do, for the claims of our pods."""

from collections.abc import Iterable

from typing_extensions import override

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.volumes.claims import claims_of, look_up, waits_for_consumer
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.core.scheduling.writes import Write, guard
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.volumes import VolumeUnselect
from deadreckon.schemas.kinds.claim import CLAIM

UNSELECT = Timer("unselect", 27, live_only=True)

# A node may register again, and news of a new one may lag behind that of a claim.
_PATIENCE = span(60)


class LostNodes(Listener):
    def __init__(self, context: Context) -> None:
        self._state, self._writes = context.state, context.concerns.get(Preparations).writes

    def _lost_node(self, claim: Json | None) -> str:
        """Without its class, as under a release's old rights, a claim is not ours to write to."""
        if claim is None or "terminating" in claim or not waits_for_consumer(claim, self._state.objects):
            return ""
        node: str = claim.get("selectedNode", "")
        return "" if node in self._state.nodes else node

    @override
    def pod_unplaced(self, pod: PodInfo, is_first_time: bool) -> None:
        self._watch(pod)

    @override
    def gang_unplaced(self, members: Iterable[PodInfo]) -> None:
        for pod in members:
            self._watch(pod)

    def _watch(self, pod: PodInfo) -> None:
        state = self._state
        for key, claim in claims_of(pod.profile, state.objects):
            if self._lost_node(claim):
                state.timers.no_later_than(UNSELECT, key, state.now + _PATIENCE)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        """Another node gets the full patience."""
        claim = look_up(self._state.objects, kind, key) if kind == CLAIM.name else None
        if kind == CLAIM.name and before and before.get("selectedNode") != (claim or {}).get("selectedNode"):
            self._state.timers.cancel(UNSELECT, key)

    def unselect(self, key: str) -> None:
        state, claim = self._state, look_up(self._state.objects, CLAIM.name, key)
        if not (claim and (node := self._lost_node(claim))):
            return
        # The write is void if the claim changes first.
        state.timers.set(UNSELECT, key, state.now + _PATIENCE)
        write = Write(VolumeUnselect(**guard(claim, None), node=node, reason=f"{node} no longer exists"))
        if write.target not in self._writes.rows:
            self._writes.send(write)
            message = f"Its volume was to be provisioned for {node}, which no longer exists. Another node is chosen."
            state.warn(CLAIM.name, claim, "SelectedNodeLost", message)
