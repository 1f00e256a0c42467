"""Volumes: what is written and awaited before a bind, and what keeps a node or a pod from being drained."""

from collections.abc import Callable, Mapping, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.volumes.explanation import tell_claims
from deadreckon.core.concerns.volumes.failures import PROVISIONER_RETRY, ProvisionerFailures
from deadreckon.core.concerns.volumes.lost_nodes import UNSELECT, LostNodes
from deadreckon.core.concerns.volumes.new_volumes import UNREPORTED_VOLUME, NewVolumes
from deadreckon.core.concerns.volumes.waits import waits_of
from deadreckon.core.concerns.volumes.wakes import StorageWakes
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.volumes.claims import claims_of, class_name, is_bound, look_up, reports_capacity
from deadreckon.core.placement.volumes.disks import UNLIMITED, AttachedDisks
from deadreckon.core.placement.volumes.stock import VolumeStock
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.schemas.concerns.volumes import VOLUME_BINDING
from deadreckon.schemas.kinds.storage import CSI_NODE, STORAGE_CLASS

_AWAITED = Reason("ClaimWaits", "a volume is being provisioned here for the claim {claim}", "a claim waits on it")
_UNBOUND = Reason("ClaimUnbound", "its claim {claim} has no volume yet", "its claim has no volume yet")
_NEEDS_NEW_VOLUME = Reason(
    "EphemeralVolume",
    "the replacement of {pod} needs a new ephemeral volume, which the class {name} may not have",
    "an ephemeral volume",
    is_lasting=True,
)
_SINGLE_POD = Reason(
    "SinglePodClaim",
    "{pod} is replaced before it goes, and its claim {claim} is ReadWriteOncePod",
    "a ReadWriteOncePod claim",
    is_lasting=True,
)


class VolumeBinding(Concern):
    schemas = VOLUME_BINDING
    gauges = (
        Gauge("provisioningClaims", "provisioning_claims", "Unbound claims that have a selected node."),
        Gauge("failingClaims", "failing_claims", "Unbound claims whose provisioner has given up on a node."),
    )

    def __init__(self, context: Context) -> None:
        self._context, self._state = context, context.state
        self._writes = context.concerns.get(Preparations).writes
        self._new_volumes = NewVolumes(context)
        self._failures = ProvisionerFailures(context.state)
        self._lost_nodes = LostNodes(context)
        self.listeners = (self._new_volumes, self._failures, self._lost_nodes, StorageWakes(context.state))

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {
            UNREPORTED_VOLUME: self._new_volumes.forget,
            PROVISIONER_RETRY: self._failures.retry,
            UNSELECT: self._lost_nodes.unselect,
        }

    @override
    def awaits(self, pod: PodInfo) -> Sequence[Awaited]:
        return waits_of(self._state, pod) if self._state.logic.binds_volumes else ()

    @override
    def drain_blocker(self, node: str) -> Reason | None:
        claims = self._new_volumes.awaited_on(node)
        if not claims and self._writes.rows:
            ordered = self._state.ledger.stock(VolumeStock).ordered_for(node)
            claims = sorted(key for key in ordered if f"PersistentVolumeClaim/{key}" in self._writes.rows)
        return _AWAITED.about(claim=claims[0]) if claims else None

    @override
    def move_blocker(self, pod: PodInfo) -> Reason | None:
        state = self._state
        if not (pod.profile.holds and state.logic.binds_volumes):
            return None
        ephemeral = pod.profile.shape["ephemeral"]["claims"] if "ephemeral" in pod.profile.shape else ()
        for key, claim in claims_of(pod.profile, state.objects):
            if claim and claim["name"] in ephemeral and not self._provisions_freely(class_name(claim)):
                return _NEEDS_NEW_VOLUME.about(pod=pod.full_name, name=class_name(claim) or "of its claim")
            if claim and claim["singlePod"] and self._context.concerns.who(Concern.manages, pod):
                return _SINGLE_POD.about(pod=pod.full_name, claim=key)
        return None

    def _provisions_freely(self, name: str) -> bool:
        """A trial moves a pod with the volume that it has, which proves nothing about a scarce new one."""
        found = look_up(self._state.objects, STORAGE_CLASS.name, name)
        return bool(found and found["provisioner"]) and not reports_capacity(self._state.objects, name)

    @override
    def live_hold(self, pod: PodInfo) -> Reason | None:
        claims = claims_of(pod.profile, self._state.objects) if pod.profile.holds else ()
        unbound = (key for key, claim in claims if claim and not is_bound(claim))
        return _UNBOUND.about(claim=key) if self._state.logic.binds_volumes and (key := next(unbound, "")) else None

    @override
    def read_gauges(self) -> Mapping[str, int]:
        provisioning = sum(not row.is_made for row in self._new_volumes.rows.values())
        return {"provisioningClaims": provisioning, "failingClaims": len(self._failures.rows)}

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if "claims" in pod.profile.shape and self._state.logic.binds_volumes:
            tell_claims(answer, self._context, pod)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        ledger, notes = self._state.ledger, []
        slot, csi_node = ledger.grid.slots.get(name), look_up(ledger.objects, CSI_NODE.name, name)
        for driver in sorted(csi_node["limits"]) if csi_node and slot is not None else ():
            disks = ledger.stock(AttachedDisks)
            count, limit = int(disks.counts(driver)[slot]), int(disks.limits(driver)[slot])
            if limit != UNLIMITED:
                answer.facts.setdefault("attachments", {})[driver] = {"count": count, "limit": limit}
                notes.append(f"It has {count} of the {words.counted(limit, 'volume')} that {driver} can attach.")
        if claims := self._new_volumes.awaited_on(name):
            answer.facts["provisioning"] = claims
            notes.append(f"Volumes are being provisioned here for {words.listed(claims)}.")
        if notes:
            answer.add("Volumes", *notes)
