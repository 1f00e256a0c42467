"""What acts on volumes: Kubernetes' controllers, and two CSI drivers. Each pass takes an object one step further."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claim_manifests, claims, manifests, reading
from deadreckon.simulation.cluster.claim_manifests import ON_NODE, STATIC, ZONAL
from deadreckon.simulation.cluster.claims import CLAIM, VOLUME
from deadreckon.simulation.cluster.controllers import ControlLoop
from deadreckon.simulation.cluster.store import Change, key_of, merged
from deadreckon.simulation.cluster.world import World

# How many volumes of the class `on-node` a node has the capacity for.
_VOLUMES_PER_NODE = 2


class VolumeController:
    """It completes a binding that a volume's `claimRef` begins, and reclaims the volume once its claim has gone."""

    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        loop = ControlLoop(world, self._reconcile)
        world.store.observe(VOLUME, loop.wake)
        world.store.observe(CLAIM, loop.wake)

    def _reconcile(self) -> None:
        for volume in self._store.all(VOLUME):
            if claims.class_of(volume) and (reference := volume["spec"].get("claimRef")):
                claim = claims.claim_named(self._store, reference["name"])
                is_its_own = claim is not None and reading.uid(claim) == reference["uid"]
                if claim and is_its_own and claim["spec"].get("volumeName") in (None, reading.name(volume)):
                    self._bind(volume, claim)
                else:
                    self._reclaim(volume)

    def _bind(self, volume: Json, claim: Json) -> None:
        bound = {"status": {"phase": "Bound"}}
        if "volumeName" in claim["spec"]:
            self._store.patch(claim, bound)
            return
        self._store.patch(volume, bound)
        completed = {"annotations": {names.BIND_COMPLETED: "yes"}}
        self._store.patch(claim, {"metadata": completed, "spec": {"volumeName": reading.name(volume)}})

    def _reclaim(self, volume: Json) -> None:
        if reading.phase(volume) != "Released":
            self._store.patch(volume, {"status": {"phase": "Released"}})
        elif claims.class_of(volume) == STATIC:
            self._store.patch(volume, {"spec": {"claimRef": None}, "status": {"phase": "Available"}})
        else:
            self._store.remove(volume)


class EphemeralVolumes:
    """It makes the claims of pods' `ephemeral` volumes, and deletes each after its pod."""

    def __init__(self, world: World) -> None:
        self._store = world.store
        self._loop = ControlLoop(world, self._reconcile)
        world.store.observe("Pod", self._on_pod)

    def _on_pod(self, change: Change) -> None:
        if (change.deleted or change.old is None) and reading.claims(change.new):
            self._loop.wake()

    def _reconcile(self) -> None:
        store = self._store
        pods = {reading.uid(pod): pod for pod in store.all("Pod")}
        for claim in store.all(CLAIM):
            if (owner := reading.controller(claim)) and owner["uid"] not in pods:
                store.remove(claim)
        for pod in filter(reading.active, pods.values()):
            for volume in (each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each):
                name = f"{reading.name(pod)}-{volume['name']}"
                if not claims.claim_named(store, name):
                    of = claims.class_of(volume["ephemeral"]["volumeClaimTemplate"])
                    owned = {"metadata": {"ownerReferences": manifests.owned_by_pod(pod)}}
                    store.create(merged(claim_manifests.claim(name, of), owned))


class SimulatedProvisioner:
    """It gives a claim back when it fails, by removing the selected node. One whose node is gone stays as it is."""

    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        world.store.observe(CLAIM, self._on_claim)

    def _on_claim(self, change: Change) -> None:
        host = reading.selected_node(change.new)
        if host and not change.deleted and host != (change.old and reading.selected_node(change.old)):
            self._world.later(self._world.random.uniform(0.2, 4), self._provision, change.new, host)

    def _provision(self, selected: Json, host: str) -> None:
        store, world = self._store, self._world
        claim, node, name = store.current(selected), store.get("Node", ("", host)), f"pv-{reading.uid(selected)}"
        if not claim or not node or reading.selected_node(claim) != host or store.get(VOLUME, ("", name)):
            return
        of = claims.class_of(claim)
        label = names.ZONE if of == ZONAL else names.HOSTNAME
        is_full = of == ON_NODE and _capacity_left(world, node) <= 0
        if is_full or label not in reading.labels(node) or world.chance(2 * world.mishaps):
            world.tally["failed provisionings"] += 1
            store.patch(claim, {"metadata": {"annotations": {names.SELECTED_NODE: None}}})
            return
        reference = {"namespace": manifests.NAMESPACE, "name": reading.name(claim), "uid": reading.uid(claim)}
        volume = claim_manifests.volume(name, of, label, reading.labels(node)[label])
        store.create(merged(volume, {"spec": {"claimRef": reference}, "status": {"phase": "Pending"}}))


class StorageNodes:
    """The drivers' view of the nodes, which lags: attach limits, capacities and attachments."""

    def __init__(self, world: World, attach_limit: int) -> None:
        self._world, self._store, self._attach_limit = world, world.store, attach_limit
        self._loop = ControlLoop(world, self.reconcile)
        world.store.observe("Node", self._on_arrival_or_removal)
        world.store.observe(VOLUME, self._on_arrival_or_removal)
        world.store.observe("Pod", self._on_pod)

    def _on_arrival_or_removal(self, change: Change) -> None:
        if change.deleted or change.old is None:
            self._loop.wake()

    def _on_pod(self, change: Change) -> None:
        if reading.node_of(change.new) and reading.claims(change.new):
            self._loop.wake()

    def reconcile(self) -> None:
        store, nodes = self._store, self._store.all("Node")
        self._keep("CSINode", [claim_manifests.csi_node(reading.name(node), self._attach_limit) for node in nodes])
        capacities = [claim_manifests.capacity(reading.name(each), _capacity_left(self._world, each)) for each in nodes]
        self._keep("CSIStorageCapacity", capacities)
        attachments = [
            claim_manifests.attachment(reading.name(volume), reading.node_of(pod))
            for pod in claims.placed_pods(store)
            for name in sorted(claims.attached_claims(store, [pod]))
            if (volume := claims.volume_of(store, claims.claim_named(store, name)))
        ]
        self._keep("VolumeAttachment", attachments)

    def _keep(self, kind: str, wanted: list[Json]) -> None:
        by_key = {key_of(each): each for each in wanted}
        for found in self._store.all(kind):
            if key_of(found) not in by_key:
                self._store.remove(found)
        for key, manifest in by_key.items():
            if present := self._store.get(kind, key):
                self._store.patch(present, manifest)
            else:
                self._store.create(manifest)


def _capacity_left(world: World, node: Json) -> int:
    made = (each for each in world.store.all(VOLUME) if claims.class_of(each) == ON_NODE)
    return _VOLUMES_PER_NODE - sum(claims.reaches(node, each) for each in made)
