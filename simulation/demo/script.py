"""The demo's script: a round of changes every 20 seconds, under a policy whose timers are seconds, not minutes."""

from random import Random

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import checks, claim_manifests, fit, manifests, pool_workload, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.controllers import ReplicaSet
from deadreckon.simulation.cluster.store import merged
from deadreckon.simulation.cluster.workload import CONCERNS, Workload

POLICY: Json = {
    "commands": {"repeatSeconds": 5},
    "permits": {"timeoutSeconds": 15, "retentionSeconds": 600},
    "rooms": {"cooldownSeconds": 3},
    "provisioning": {"quietSeconds": 0.5, "soldOutSeconds": 5},
    "consolidation": {
        "quietSeconds": 2,
        "maxDisruptedPercent": 25,
        "intervalSeconds": 1,
        "recheckSeconds": 1,
        "timeoutSeconds": 20,
        "restSeconds": 3,
        # `too-big` is always pending, which would keep every node for as long as it counts as new.
        "newNodeSeconds": 2,
    },
}
# Never fits, so that there is always a pending pod to ask `why` about.
TOO_BIG = "too-big"

_ROUND_SECONDS = 20
_NODES = 7
# The pool is for `render` alone, so that the other pods still compete for their nodes.
_FOR_RENDER = {"key": "render", "effect": "NoSchedule"}
_ZONE = "a"
_GANG, _GANG_SIZE = "train", 2


class DemoScript:
    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster
        self._workload = Workload(cluster, CONCERNS)
        self._rounds = 0
        cluster.lag = 0.4
        cluster.games.match_seconds = (2, 5)
        cluster.games.backfill = Random(1)
        # Otherwise a backfill that comes as its match ends keeps an old room for several rounds.
        cluster.games.sends_seen = 1
        cluster.server.pod_group_api = claim_manifests.COSCHEDULING

    def set_stage(self) -> None:
        workload = self._workload
        self._add_nodes()
        workload.add_mac(launcher=True)
        workload.add_mac(launcher=False)
        for app, replicas in (("web", 10), ("cache", 2), ("proxy", 2)):
            workload.deploy(app, replicas)
        self._start_gang()
        workload.add_fleet({"replicas": 6, "maxSurge": 2, "downSurge": 2})
        # Quiet for long enough that a burst has ebbed before its nodes are looked at.
        terms: Json = {"disruption": {"quietSeconds": 4}, "budgets": [{"nodes": "100%"}]}
        self._cluster.store.create(pool_workload.node_pool(zones=[_ZONE], taints=[_FOR_RENDER], **terms))
        self._cluster.store.create(manifests.pod(TOO_BIG, manifests.pod_spec(6000)))

    def play_round(self) -> None:
        cluster, workload = self._cluster, self._workload
        self._rounds += 1
        self._add_nodes()
        cluster.replicas.scale("web", 10)
        if self._rounds % 2:
            self._render_in_a_burst()
        cluster.later(1, workload.release, checks.SLOWLY_PASSES)
        cluster.later(3, workload.roll_out, f"v{self._rounds + 1}")
        cluster.later(3, cluster.replicas.scale, "web", 3)
        cluster.later(7, workload.release, ("pending", "failed"))
        cluster.later(13, workload.release, checks.SLOWLY_PASSES)
        for second in range(0, _ROUND_SECONDS, 5):
            for change in (workload.run_vm, workload.pin_vm, workload.pin_vm, workload.pin_vm):
                cluster.later(second, change)
        for second in range(2, _ROUND_SECONDS, 2):
            cluster.later(second, workload.play)
        cluster.later(_ROUND_SECONDS, self.play_round)

    def busiest_node(self) -> str:
        store = self._cluster.store
        nodes = [reading.name(node) for node in store.all("Node") if _is_plain(node)]
        return max(nodes, key=lambda name: len(fit.pods_on(store, name)))

    def _add_nodes(self) -> None:
        for _ in range(_NODES - sum(map(_is_plain, self._cluster.store.all("Node")))):
            self._workload.add_node(cpu=4)

    def _start_gang(self) -> None:
        cluster, api = self._cluster, claim_manifests.COSCHEDULING
        cluster.store.create(claim_manifests.pod_group(api, _GANG, _GANG_SIZE, in_one_zone=False))
        member = merged(
            manifests.pod(_GANG, manifests.pod_spec(100)), {"metadata": claim_manifests.member_of(api, _GANG)}
        )
        cluster.replicas.declare(ReplicaSet(_GANG, _GANG_SIZE, member))

    def _render_in_a_burst(self) -> None:
        """Five more pods need two medium nodes and a small one, which is sold out. Later, one pod is left."""
        cluster = self._cluster
        spec = {**manifests.pod_spec(1800), "nodeSelector": pool_workload.BOUGHT, "tolerations": [_FOR_RENDER]}
        template = manifests.pod("render", spec, labels={"app": "render"})
        cluster.replicas.declare(ReplicaSet("render", 5 + (self._rounds > 1), template))
        cluster.cloud.sold_out.add(("small", _ZONE))
        cluster.later(5, cluster.cloud.sold_out.clear)
        cluster.later(6, cluster.replicas.scale, "render", 1)


def _is_plain(node: Json) -> bool:
    return not fit.vm_slots(node) and names.POOL not in reading.labels(node)
