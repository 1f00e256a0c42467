"""What people run that needs volumes, devices or a gang, alone and together."""

from collections.abc import Callable, Collection

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.simulation.cluster import claim_manifests as made, claims, manifests, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.controllers import ReplicaSet
from deadreckon.simulation.cluster.devices import DeviceClaimController, DeviceDriver
from deadreckon.simulation.cluster.storage import EphemeralVolumes, SimulatedProvisioner, StorageNodes, VolumeController
from deadreckon.simulation.cluster.store import merged

# docs/simulation.md says what each does.
NEEDS = ("storage", "devices", "gangs")

_CLASSES = (made.STATIC, made.ZONAL, made.ZONAL, made.ON_NODE)
_FIRST_STEPS = ("volume.bind", "volume.provision", "resourceclaim.reserve", "pod.bind")
_SHARED = "shared"


class ClaimWorkload:
    def __init__(self, cluster: SimulatedCluster, needs: Collection[str], add_node: Callable[[], None]) -> None:
        self._cluster, self._store, self._random, self._needs = cluster, cluster.store, cluster.random, needs
        self._add_node, self._serial = add_node, 0
        # Each waits for a command, whose data it is given.
        self._interruptions: list[Callable[[Json], None]] = []
        if "gangs" in needs:
            cluster.server.pod_group_api = self._random.choice((made.COSCHEDULING, made.VOLCANO))
        changes: dict[str, list[Callable[[], object]]] = {
            "storage": [self.deploy_stateful, self.run_with_scratch, self.share_volume, self.replace_claim],
            "devices": [self.run_on_devices, self.run_on_devices, self.share_devices, self.deploy_on_devices],
            "gangs": [self.start_gang, self.start_gang, self.start_gang, self.end_gang],
        }
        self.changes = [change for need in needs for change in (*changes[need], self.interrupt)]

    def populate(self) -> None:
        """After the first nodes. A run without these needs has none of their controllers."""
        cluster, store, random = self._cluster, self._store, self._random
        if "storage" in self._needs:
            for controller in (VolumeController, EphemeralVolumes, SimulatedProvisioner):
                controller(cluster)
            StorageNodes(cluster, attach_limit=random.choice((1, 1, 2))).reconcile()
            for manifest in (
                *map(made.storage_class, made.PROVISIONERS),
                *map(made.csi_driver, (made.DISK_DRIVER, made.NODE_DISK_DRIVER)),
            ):
                store.create(manifest)
            for host in map(reading.name, store.all("Node")):
                for _ in range(random.randint(0, 2)):
                    store.create(made.volume(self._name("disk"), made.STATIC, names.HOSTNAME, host))
        if "devices" in self._needs:
            DeviceClaimController(cluster)
            DeviceDriver(cluster).reconcile()
            for manifest in (made.device_class(), *map(made.device_template, (1, 2)), made.device_claim(_SHARED, 1)):
                store.create(manifest)
            if cluster.chance(0.3):
                store.create(made.device_slice("", 1))

    def deploy_stateful(self) -> None:
        name = self._name("db")
        template = manifests.pod(name, self._spec())
        claim = made.claim(name, self._random.choice(_CLASSES))
        self._cluster.replicas.declare(ReplicaSet(name, self._random.randint(2, 4), template, True, claim))

    def run_with_scratch(self) -> None:
        for _ in range(self._random.randint(1, 3)):
            self._run("sort", made.ephemeral(self._random.choice(_CLASSES)))

    def share_volume(self) -> None:
        """Two pods name one claim, which often only one at a time may use."""
        name, mode = self._name("files"), self._random.choice((made.SINGLE_POD, made.SINGLE_POD, "ReadWriteOnce"))
        self._store.create(made.claim(name, self._random.choice(_CLASSES), mode))
        self._run("reader", made.mounting(name))
        self._cluster.later(self._random.choice((0, 5)), self._run, "reader", made.mounting(name))

    def replace_claim(self) -> None:
        """One that is unbound or unused is deleted, and another takes its name."""
        used = {name for pod in self._store.all("Pod") for name in reading.claims(pod)}
        idle = [
            claim
            for claim in self._store.all(claims.CLAIM)
            if not reading.controller(claim) and ("volumeName" not in claim["spec"] or reading.name(claim) not in used)
        ]
        if idle:
            self._store.remove(claim := self._random.choice(idle))
            self._store.create(made.claim(reading.name(claim), claims.class_of(claim), *claim["spec"]["accessModes"]))

    def run_on_devices(self) -> None:
        for _ in range(self._random.randint(1, 3)):
            self._run("tune", made.with_own_devices(self._random.choice((1, 1, 2))))

    def share_devices(self) -> None:
        for _ in range(self._random.randint(1, 2)):
            self._run("notebook", made.with_devices_of(_SHARED))

    def deploy_on_devices(self) -> None:
        name = self._name("infer")
        template = manifests.pod(name, self._spec() | made.with_own_devices(1))
        self._cluster.replicas.declare(ReplicaSet(name, self._random.randint(1, 2), template))

    def start_gang(self) -> None:
        """Its members have whichever claims the cluster can serve. Its PodGroup may come after them."""
        cluster, random, api = self._cluster, self._random, self._cluster.server.pod_group_api
        name, size, spec, claim = self._name("gang"), random.randint(2, 3), self._spec((500, 1000, 1500)), None
        if "devices" in self._needs and cluster.chance(0.6):
            spec |= made.with_own_devices(1)
        if "storage" in self._needs and cluster.chance(0.6):
            claim = made.claim(name, random.choice(_CLASSES))
        cluster.tally["gangs with claims" if claim or "resourceClaims" in spec else "plain gangs"] += 1
        template = merged(manifests.pod(name, spec), {"metadata": made.member_of(api, name)})
        cluster.replicas.declare(ReplicaSet(name, size + cluster.chance(0.2), template, claim is not None, claim))
        cluster.soon(self._store.create, made.pod_group(api, name, size, in_one_zone=cluster.chance(0.25)))

    def end_gang(self) -> None:
        if groups := self._store.all("PodGroup"):
            self._store.remove(group := self._random.choice(groups))
            if reading.name(group) in self._cluster.replicas.sets:
                self._cluster.replicas.scale(reading.name(group), 0)

    def interrupt(self) -> None:
        """New pods come, and one of them or a node goes just as we act for them."""
        self._random.choice([change for change in self.changes if change != self.interrupt])()
        self._interruptions += self._random.sample((self._delete_waiting_pod,) * 3 + (self._replace_node,), 2)

    def end_interruptions(self) -> None:
        self._interruptions.clear()

    def hear(self, command: Command) -> None:
        if self._interruptions and command.type in _FIRST_STEPS and not command.shadow:
            delay = self._random.choice((0, 0, self._random.uniform(0, 1)))
            self._cluster.later(delay, self._interruptions.pop(), command.data)

    def _delete_waiting_pod(self, order: Json) -> None:
        uid = order.get("podUid") or order["uid"]
        for pod in self._store.all("Pod"):
            if reading.uid(pod) == uid and not reading.node_of(pod):
                self._cluster.server.delete(pod)
                # A member is not always made again, so its gang may never be whole.
                if (gang := self._cluster.replicas.sets.get(reading.gang_of(pod))) and self._cluster.chance(0.6):
                    self._cluster.replicas.scale(gang.name, max(gang.replicas - 1, 0))

    def _replace_node(self, order: Json) -> None:
        node = self._store.get("Node", ("", order.get("node", "")))
        if node and names.POOL not in reading.labels(node):
            self._store.remove(node)
            self._add_node()

    def _name(self, stem: str) -> str:
        self._serial += 1
        return f"{stem}-{self._serial}"

    def _spec(self, sizes: tuple[int, ...] = (250, 500)) -> Json:
        priority = {"priority": self._random.choice((10, 1000))} if self._cluster.chance(0.25) else {}
        return manifests.pod_spec(self._random.choice(sizes)) | priority

    def _run(self, stem: str, needs: Json) -> None:
        annotations = {manifests.RUN_SECONDS: f"{self._random.uniform(2, 10):.3f}"}
        self._store.create(manifests.pod(self._name(stem), self._spec() | needs, annotations=annotations))
