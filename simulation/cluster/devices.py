"""What acts on devices: kube-controller-manager's controller of resource claims, and a driver on every node."""

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claim_manifests, manifests, reading
from deadreckon.simulation.cluster.claims import DEVICE_CLAIM
from deadreckon.simulation.cluster.controllers import ControlLoop
from deadreckon.simulation.cluster.store import Change, merged
from deadreckon.simulation.cluster.world import World


class DeviceClaimController:
    """It makes claims from templates, and takes pods that have ended out of them. It never allocates."""

    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        self._loop = ControlLoop(world, self._reconcile)
        world.store.observe("Pod", self._on_pod)
        world.store.observe(DEVICE_CLAIM, self._loop.wake)

    def _on_pod(self, change: Change) -> None:
        if "resourceClaims" in change.new["spec"]:
            self._loop.wake()

    def _reconcile(self) -> None:
        pods = [pod for pod in self._store.all("Pod") if not reading.finished(pod)]
        living = set(map(reading.uid, pods))
        for claim in self._store.all(DEVICE_CLAIM):
            self._clean(claim, living)
        for pod in pods:
            for use in pod["spec"].get("resourceClaims", ()):
                if "resourceClaimTemplateName" in use and "resourceClaimStatuses" not in pod["status"]:
                    self._make(pod, use)

    def _make(self, pod: Json, use: Json) -> None:
        template = self._store.get("ResourceClaimTemplate", (manifests.NAMESPACE, use["resourceClaimTemplateName"]))
        assert template
        name = f"{reading.name(pod)}-{reading.uid(pod)}"
        own = {"metadata": {"ownerReferences": manifests.owned_by_pod(pod)}, "spec": template["spec"]["spec"]}
        self._store.create(merged(claim_manifests.device_claim(name, 1), own))
        made = [{"name": use["name"], "resourceClaimName": name}]
        self._store.patch(pod, {"status": {"resourceClaimStatuses": made}})

    def _clean(self, claim: Json, living: set[str]) -> None:
        """Like the real one, it deallocates only a claim that has the finalizer."""
        reserved = claim["status"].get("reservedFor", ())
        staying = [each for each in reserved if each["uid"] in living]
        is_protected = claim_manifests.DEVICE_FINALIZER in claim["metadata"].get("finalizers", ())
        if is_protected and not staying and (reserved or reading.terminating(claim)):
            self._store.patch(claim, {"status": {"reservedFor": None, "allocation": None}})
            self._store.patch(claim, {"metadata": {"finalizers": None}})
            if reading.terminating(claim):
                self._store.remove(claim)
        elif len(staying) < len(reserved):
            self._store.patch(claim, {"status": {"reservedFor": staying or None}})
        elif (owner := reading.controller(claim)) and owner["uid"] not in living:
            self._world.server.delete(claim)


class DeviceDriver:
    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        self._loop = ControlLoop(world, self.reconcile)
        world.store.observe("Node", self._on_node)

    def _on_node(self, change: Change) -> None:
        if change.deleted or change.old is None:
            self._loop.wake()

    def reconcile(self) -> None:
        store = self._store
        for found in store.all("ResourceSlice"):
            if "nodeName" in found["spec"] and not store.get("Node", ("", found["spec"]["nodeName"])):
                store.remove(found)
        for host in map(reading.name, store.all("Node")):
            if not store.get("ResourceSlice", ("", host)):
                store.create(claim_manifests.device_slice(host, self._world.random.randint(1, 2)))
