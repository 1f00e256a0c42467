"""What people do to a cluster that buys its nodes: they declare a pool and change it, and their pods come in bursts."""

from collections.abc import Callable

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import manifests
from deadreckon.simulation.cluster.cloud import BOOTING_TAINT, TYPES
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.controllers import ReplicaSet

POOL = "general"
ZONES = ("a", "b")
# Nothing but their requests restricts these.
BURSTING_APPS = {"ingest": 700, "render": 1500, "index": 3500}
# Of every node of the pool. The pool's own label is left out, as DaemonSets seldom name a pool.
BOUGHT = {"tier": "bought"}

_SPOT_DISCOUNT = 0.4
# Longer than a run, so nodes expire only when the clocks jump.
_EXPIRY_SECONDS = 3000
# For a spell only: under it the cluster would never come to rest.
_BRIEF_EXPIRY_SECONDS, _SPELL_SECONDS = 15, 45


def node_type(name: str, capacity_type: str = "on-demand") -> Json:
    cpu, price = TYPES[name]
    return {
        "name": name,
        "price": round(price * (_SPOT_DISCOUNT if capacity_type == "spot" else 1), 4),
        "allocatable": manifests.node(name, cpu)["status"]["allocatable"],
        "capacityType": capacity_type,
    }


def node_pool(**spec: object) -> Json:
    """By default it sells every type in both zones."""
    usual = {
        "types": [node_type(name) for name in TYPES],
        "zones": list(ZONES),
        "labels": BOUGHT,
        "startupTaints": [{"key": BOOTING_TAINT, "effect": "NoSchedule"}],
    }
    return {
        "apiVersion": "deadreckon.io/v1alpha1",
        "kind": "NodePool",
        "metadata": {"name": POOL},
        "spec": usual | spec,
        "status": {},
    }


def roll_out_image(cluster: SimulatedCluster) -> None:
    (pool,) = cluster.store.all("NodePool")
    cluster.tally["drifts"] += 1
    cluster.store.patch(pool, {"spec": {"provider": {"parameters": {"image": f"v{cluster.tally['drifts']}"}}}})


class PoolWorkload:
    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster, self._store, self._random = cluster, cluster.store, cluster.random
        self.changes: list[Callable[[], object]] = [self.burst, self.burst, self.ebb, self.spread, self.change_pool]

    def populate(self) -> None:
        cluster, random = self._cluster, self._random
        spec: Json = {"types": [node_type(name) for name in TYPES]}
        if cluster.chance(0.3):
            spec["types"].append(node_type("medium", "spot") | {"maxNodes": 2})
        if cluster.chance(0.5):
            spec["limits"] = random.choice(({"nodes": 2}, {"nodes": 4}, {"cpu": "8"}, {"cpu": "14"}))
        if cluster.chance(0.2):
            spec["headroom"] = {"count": random.randint(1, 3), "requests": {"cpu": "1"}}
        if cluster.chance(0.3):
            spec["expireAfterSeconds"] = _EXPIRY_SECONDS
        if cluster.chance(0.7):
            spec["budgets"] = [{"nodes": random.choice((2, "100%"))}]
        self._store.create(node_pool(**spec))
        if cluster.chance(0.6):
            self._store.create(manifests.daemon_set("agent", random.choice((100, 400)), BOUGHT))
        if cluster.chance(0.1):
            cluster.cloud.overstated.add(random.choice(("small", "medium")))
        self.burst()
        if cluster.chance(0.5):
            cluster.later(random.uniform(10, 15), self.ebb)

    def burst(self) -> None:
        app, millicores = self._random.choice(list(BURSTING_APPS.items()))
        self._scale(app, self._random.randint(2, 6000 // millicores + 1), manifests.pod_spec(millicores, 512))

    def ebb(self) -> None:
        """It leaves nodes that are too large for what is on them."""
        if apps := [app for app in BURSTING_APPS if app in self._cluster.replicas.sets]:
            self._cluster.replicas.scale(self._random.choice(apps), self._random.randint(0, 1))

    def spread(self) -> None:
        selector = {"matchLabels": {"app": "front"}}
        rule = {
            "maxSkew": 1,
            "topologyKey": names.ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": selector,
        }
        spec = {**manifests.pod_spec(900), "topologySpreadConstraints": [rule]}
        self._scale("front", self._random.randint(1, 4), spec)

    def change_pool(self) -> None:
        """A price changes, or nodes expire early for a while, or a new image makes every node drift."""
        (pool,) = self._store.all("NodePool")
        if self._cluster.chance(0.2):
            self._cluster.tally["spells of expiry"] += 1
            self._expire_after(_BRIEF_EXPIRY_SECONDS)
            self._cluster.later(_SPELL_SECONDS, self._expire_after, _EXPIRY_SECONDS)
            return
        if self._cluster.chance(0.5):
            roll_out_image(self._cluster)
            return
        self._cluster.tally["changed prices"] += 1
        types = list(pool["spec"]["types"])
        index = self._random.randrange(len(types))
        types[index] = types[index] | {"price": round(types[index]["price"] * self._random.choice((0.4, 2.5)), 4)}
        self._store.patch(pool, {"spec": {"types": types}})

    def _expire_after(self, seconds: int) -> None:
        (pool,) = self._store.all("NodePool")
        self._store.patch(pool, {"spec": {"expireAfterSeconds": seconds}})

    def _scale(self, app: str, replicas: int, spec: Json) -> None:
        self._cluster.replicas.declare(ReplicaSet(app, replicas, manifests.pod(app, spec, labels={"app": app})))
