"""Makes the Nodes of a pool's Machines say so, which Cluster API does not do."""

from deadreckon.cluster.actuator.calls import Calls, Unsettled
from deadreckon.cluster.client.api import NODES
from deadreckon.cluster.providers.cluster_api import objects
from deadreckon.cluster.providers.cluster_api.objects import annotations_of, labels_of
from deadreckon.cluster.providers.cluster_api.scaling import DeploymentScaling
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.streams.retrying import Retry

# Beside SCALE_DOWN_DISABLED where we set that, so that we take off only our own.
KEPT_FOR_MIN_SIZE = "deadreckon.io/kept-for-min-size"
# Until then a launch's Node is left to `node.create`, which also knows its taints and its other labels.
_CREATE_LABELS_SECONDS = 600
_RETRY = Retry((Unsettled,), first_pause=0.05, attempts=4)


async def node_of(calls: Calls, machine: Json) -> Json | None:
    name = objects.node_name_of(machine)
    node = await calls.get(NODES, "", name) if name else None
    return node if node and objects.provider_id_of(node) == objects.provider_id_of(machine) else None


async def label_nodes(calls: Calls, pool: str, scalings: list[DeploymentScaling], now: int) -> None:
    """Each MachineDeployment's minimum size is kept from consolidation, which would drain a node that cannot go."""
    reply = await calls.send("GET", NODES.path(), params={"labelSelector": f"{names.POOL}={pool}"})
    labelled = {objects.provider_id_of(each): each for each in reply.body["items"]}
    for scaling in scalings:
        to_keep = scaling.least
        for launch, entry in scaling.current().items():
            machine = scaling.machines.get(entry.machine)
            if not machine or not objects.node_name_of(machine):
                continue
            node = labelled.get(objects.provider_id_of(machine))
            if not node and entry.stage != "found" and now < entry.at + _CREATE_LABELS_SECONDS:
                continue
            is_kept = to_keep > 0 and not (node and names.DRAINED in annotations_of(node))
            to_keep -= is_kept
            own = {names.POOL: pool, names.LAUNCH: launch}
            if not node or _patch(node, own, scaling.offer, is_kept):
                await _label(calls, machine, own, scaling.offer, is_kept)


async def _label(calls: Calls, machine: Json, own: Json, offer: Json, is_kept: bool) -> None:
    async def attempt() -> None:
        if (node := await node_of(calls, machine)) and (patch := _patch(node, own, offer, is_kept)):
            await calls.patch(NODES, node, patch)

    await _RETRY.run(attempt)


def _patch(node: Json, own: Json, offer: Json, is_kept: bool) -> Json | None:
    present, noted = labels_of(node), annotations_of(node)
    # What a kubelet or a cloud says of its own machine stands.
    labels = {key: value for key, value in {**offer, **present, **own}.items() if present.get(key) != value}
    annotations: Json = {}
    if is_kept and names.SCALE_DOWN_DISABLED not in noted:
        annotations = {names.SCALE_DOWN_DISABLED: "true", KEPT_FOR_MIN_SIZE: "true"}
    elif not is_kept and KEPT_FOR_MIN_SIZE in noted:
        annotations = {names.SCALE_DOWN_DISABLED: None, KEPT_FOR_MIN_SIZE: None}
    return {"metadata": {"labels": labels, "annotations": annotations}} if labels or annotations else None
