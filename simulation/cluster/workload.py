"""What people and their tools do to the cluster: a seeded stream of small changes, across the concerns."""

from collections.abc import Callable, Collection

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import autoscaler, checks, fit, manifests, reading
from deadreckon.simulation.cluster.claim_workload import ClaimWorkload
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.controllers import ReplicaSet
from deadreckon.simulation.cluster.pool_workload import ZONES, PoolWorkload
from deadreckon.simulation.cluster.store import merged

CONCERNS = ("placement", "launches", "permits", "rooms", "consolidation", "provisioning")
# What else a real cluster holds, which placement and consolidation can harm. docs/simulation.md says what each does.
SURROUNDINGS = ("other-scheduler", "autoscaler", "jobs", "volumes", "slow-replicas")
FLEET = "arena"

_CHECKS = ("migration", "smoke")
_MOST_WAITING_JOBS = 6
_DAY_SECONDS = 86_400


class Workload:
    def __init__(
        self,
        cluster: SimulatedCluster,
        concerns: Collection[str],
        surroundings: Collection[str] = (),
        needs: Collection[str] = (),
    ) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._random = cluster.random
        self._concerns = concerns
        self._surroundings = surroundings
        self._node_labels = {names.CONSOLIDATE: "true"} if "consolidation" in concerns else {}
        self._serial = 0
        self._releases: list[str] = []
        self._pools = PoolWorkload(cluster)
        self.claims = ClaimWorkload(cluster, needs, self.add_node)
        changes: dict[str, list[Callable[[], object]]] = {
            "placement": [self.run_job, self.run_job, self.run_job, self.rescale, self.delete_pod, self.change_nodes],
            "launches": [self.run_vm, self.run_vm, self.run_vm, self.run_vm, self.pin_vm, self.delete_vm],
            "permits": [self.release, self.release, self.delete_pod],
            "rooms": [self.play, self.play, self.play, self.play, self.roll_out, self.resize_fleet],
            "consolidation": [self.rescale, self.add_node, self.run_job],
            "provisioning": [*self._pools.changes, self.run_job],
            "other-scheduler": [self.run_urgent],
            "autoscaler": [self.run_large],
            "jobs": [self.train],
            "volumes": [self.write_data],
            "slow-replicas": [self.add_node],
        }
        self._changes = [change for part in changes if part in (*concerns, *surroundings) for change in changes[part]]
        self._changes += 2 * self.claims.changes

    def populate(self) -> None:
        """A cluster small enough that its pods compete for room."""
        if "provisioning" in self._concerns:
            self._pools.populate()
            nodes = self._random.choice((0, 0, 1))
        else:
            nodes = self._random.randint(2, 3) + ("consolidation" in self._concerns)
        for _ in range(nodes):
            self.add_node(age=_DAY_SECONDS)
        self.claims.populate()
        if "placement" in self._concerns or "consolidation" in self._concerns:
            for app in self._random.sample(("web", "cache", "proxy"), self._random.randint(1, 2)):
                self.deploy(app, self._random.randint(1, 3))
        if "other-scheduler" in self._surroundings:
            self.deploy_elsewhere()
        if "autoscaler" in self._surroundings:
            self._cluster.autoscaler.start(self._node_labels)
        if "slow-replicas" in self._surroundings:
            self.deploy_slow()
        if "launches" in self._concerns:
            for launcher in self._random.choice(([True], [False], [True, False])):
                self.add_mac(launcher)
        if "rooms" in self._concerns:
            autoscaled = {"autoscaling": {"min": 1, "max": 5, "buffer": self._random.randint(1, 2)}}
            self.add_fleet(self._random.choice(({"replicas": 3}, {"replicas": 4, "maxSurge": 2}, autoscaled)))

    def stir(self) -> None:
        """Make one kind of change, now and then several times at once."""
        change = self._random.choice(self._changes)
        for _ in range(self._random.choice((1, 1, 2, 3)) if change in (self.run_job, self.run_vm, self.play) else 1):
            change()

    def add_node(self, cpu: int = 0, age: int = 0) -> None:
        cpu = cpu or self._random.choice((2, 3, 4))
        labels = self._node_labels | ({names.ZONE: self._random.choice(ZONES)} if self.claims.changes else {})
        node = self._store.create(manifests.node(self._name("node"), cpu, labels), age=age)
        if self._cluster.chance(0.3):
            spec = {
                **manifests.pod_spec(100),
                "schedulerName": manifests.OTHER_SCHEDULER,
                "nodeName": reading.name(node),
            }
            owners = manifests.owned_by("DaemonSet", "logs")
            self._store.create(manifests.pod(self._name("logs"), spec, ownerReferences=owners))

    def change_nodes(self) -> None:
        nodes = [node for node in self._store.all("Node") if not fit.vm_slots(node)]
        if len(nodes) < 3:
            self.add_node()
        elif self._cluster.chance(0.5):
            self._store.remove(self._random.choice(nodes))
        else:
            node = self._random.choice(nodes)
            self._set_ready(node, "Unknown")
            self._cluster.later(self._random.uniform(1, 10), self._set_ready, node, "True")

    def deploy(self, app: str, replicas: int) -> None:
        """`web` has a disruption budget, `cache` is stateful and keeps apart, `proxy` needs a host port."""
        ports = [{"containerPort": 80, "hostPort": 8080}] if app == "proxy" else None
        spec = manifests.pod_spec(self._random.choice((500, 750, 1000)), 512, ports)
        if app == "cache":
            spec |= manifests.apart_from(app)
        template = manifests.pod(app, spec, labels={"app": app})
        self._cluster.replicas.declare(ReplicaSet(app, replicas, template, stateful=app == "cache"))
        if app == "web":
            self._store.create(manifests.budget(app, {"minAvailable": max(replicas // 2, 1)}))

    def deploy_slow(self) -> None:
        """Small replicas that take seconds to become Ready, with a budget of one or with none."""
        annotations = {manifests.READY_SECONDS: f"{self._random.uniform(1, 6):.3f}"}
        template = manifests.pod("api", manifests.pod_spec(250), labels={"app": "api"}, annotations=annotations)
        self._cluster.replicas.declare(ReplicaSet("api", self._random.randint(2, 3), template))
        if self._cluster.chance(0.3):
            self._store.create(manifests.budget("api", {"maxUnavailable": 1}))

    def deploy_elsewhere(self) -> None:
        """Replicas that the other scheduler places. Some tolerate every taint, so nothing keeps them off a node."""
        spec = {**manifests.pod_spec(self._random.choice((500, 1000))), "schedulerName": manifests.OTHER_SCHEDULER}
        spec["nodeSelector"] = {names.OPERATING_SYSTEM: "linux"}
        if self._cluster.chance(0.3):
            spec |= manifests.TOLERATES_ALL
        template = manifests.pod("batch", spec, labels={"app": "batch"})
        self._cluster.replicas.declare(ReplicaSet("batch", self._random.randint(2, 8), template))

    def run_urgent(self) -> None:
        """It needs most of a node, and preempts for it."""
        self._run("urgent", {**manifests.pod_spec(self._random.choice((1900, 2900))), "priority": 1000})

    def run_large(self) -> None:
        """It fits only on a node of the autoscaler's."""
        self._run("large", manifests.pod_spec(1000 * (autoscaler.NODE_CPU - 1)))

    def train(self) -> None:
        annotations = {manifests.RUN_SECONDS: f"{self._random.uniform(10, 40):.3f}"}
        if self._cluster.chance(0.2):
            annotations[names.SAFE_TO_EVICT] = "true"
        self._cluster.jobs.run(manifests.pod(self._name("train"), manifests.pod_spec(500), annotations=annotations))

    def write_data(self) -> None:
        """A pod fills a local volume and finishes, which leaves a node that looks empty."""
        if nodes := [node for node in self._store.all("Node") if fit.is_open(node) and not fit.vm_slots(node)]:
            name = self._name("data")
            self._cluster.tally["local volumes"] += 1
            for manifest in manifests.local_volume(name, reading.name(self._random.choice(nodes))):
                self._store.create(manifest)
            volume = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
            self._run("writer", {**manifests.pod_spec(250), "volumes": [volume]})

    def rescale(self) -> None:
        if sets := list(self._cluster.replicas.sets):
            self._cluster.replicas.scale(self._random.choice(sets), self._random.randint(1, 4))

    def run_job(self) -> None:
        spec = manifests.pod_spec(self._random.choice((500, 1000, 1500, 2000)), self._random.choice((256, 2048)))
        if self._cluster.chance(0.25):
            spec["priority"] = self._random.choice((10, 1000))
        self._run("job", spec)

    def delete_pod(self) -> None:
        self._delete_one([pod for pod in self._store.all("Pod") if not reading.resident(pod)])

    def add_mac(self, launcher: bool) -> None:
        self._store.create(manifests.mac(self._name("mac"), launcher))

    def run_vm(self) -> None:
        self._run("build", {**manifests.pod_spec(2000, 4096), **manifests.ON_MACS})

    def pin_vm(self) -> None:
        """A pod that names its host never meets the scheduler, so only the launch slots hold it back."""
        if hosts := [reading.name(node) for node in self._store.all("Node") if names.LAUNCHER in reading.labels(node)]:
            self._run("build", {**manifests.pod_spec(500), **manifests.ON_MACS, "nodeName": self._random.choice(hosts)})

    def delete_vm(self) -> None:
        self._delete_one([pod for pod in self._store.all("Pod") if reading.name(pod).startswith("build-")])

    def release(self, outcome: tuple[str, ...] | None = None) -> None:
        """A new version of a workload that waits for its checks. The version before the last goes away."""
        version = self._name("r")
        spec = manifests.pod_spec(self._random.choice((250, 1000)))
        if self._cluster.chance(0.3):
            spec["schedulingGates"] = [{"name": names.CHECKS}]
        listed = _CHECKS[: self._random.randint(1, 2)]
        labels = {checks.WORKLOAD: "shop", checks.VERSION: version}
        template = manifests.pod("shop", spec, labels=labels, annotations={names.CHECKS: ",".join(listed)})
        self._releases.append(f"shop-{version}")
        self._cluster.replicas.declare(ReplicaSet(self._releases[-1], self._random.randint(1, 2), template))
        if len(self._releases) > 2 and (old := self._releases.pop(0)) in self._cluster.replicas.sets:
            self._cluster.replicas.scale(old, 0)
        for check in listed:
            self._cluster.checks.run("shop", version, check, outcome or self._random.choice(checks.OUTCOMES))

    def add_fleet(self, sizing: Json) -> None:
        self._store.create(manifests.fleet(FLEET, sizing))

    def play(self) -> None:
        self._cluster.games.request(FLEET)

    def roll_out(self, version: str = "") -> None:
        """Among three versions, so some rollouts are rollbacks."""
        for fleet in self._store.all("Fleet"):
            self._store.patch(fleet, {"spec": {"version": version or self._random.choice(("v1", "v2", "v3"))}})

    def resize_fleet(self) -> None:
        """Or delete it, or declare it anew once it is gone."""
        fleet = self._store.get("Fleet", (manifests.NAMESPACE, FLEET))
        if fleet is None:
            self.add_fleet({"replicas": 2})
        elif self._cluster.chance(0.15):
            self._cluster.server.delete(fleet)
        elif "replicas" in fleet["spec"]:
            self._store.patch(fleet, {"spec": {"replicas": self._random.randint(1, 4)}})

    def _name(self, stem: str) -> str:
        self._serial += 1
        return f"{stem}-{self._serial}"

    def _run(self, stem: str, spec: Json) -> None:
        pending = [pod for pod in self._store.all("Pod") if reading.phase(pod) == "Pending"]
        if sum(reading.name(pod).startswith(stem) for pod in pending) < _MOST_WAITING_JOBS:
            seconds = f"{self._random.uniform(2, 15) * self._cluster.lag:.3f}"
            self._store.create(manifests.pod(self._name(stem), spec, annotations={manifests.RUN_SECONDS: seconds}))

    def _delete_one(self, pods: list[Json]) -> None:
        if pods:
            forced = self._cluster.chance(0.3)
            self._cluster.server.delete(self._random.choice(pods), {"gracePeriodSeconds": 0} if forced else None)

    def _set_ready(self, node: Json, status: str) -> None:
        if latest := self._store.current(node):
            self._store.replace(merged(latest, {"status": {"conditions": [{"type": "Ready", "status": status}]}}))
