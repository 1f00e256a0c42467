"""The writes by which a scheduler has volumes bound and provisioned."""

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.guarded_writes import write
from deadreckon.schemas import names
from deadreckon.schemas.concerns.volumes import VolumeBind, VolumeProvision, VolumeUnselect


async def bind(calls: Calls, order: VolumeBind) -> None:
    claim = {"namespace": order.claim_namespace, "name": order.claim, "uid": order.claim_uid}
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim}
    # With it, the controller frees the volume again if the claim is bound to another.
    metadata = {"annotations": {names.BOUND_BY_CONTROLLER: "yes"}}
    await write(calls, order, {"metadata": metadata, "spec": {"claimRef": reference}})


async def provision(calls: Calls, order: VolumeProvision) -> None:
    await write(calls, order, {"metadata": {"annotations": {names.SELECTED_NODE: order.node}}})


async def unselect(calls: Calls, order: VolumeUnselect) -> None:
    await write(calls, order, {"metadata": {"annotations": {names.SELECTED_NODE: None}}})
