"""What the corpus is recorded from: clusters that between them send every command and fill every row section."""

from asyncio import sleep
from itertools import groupby

from deadreckon.schemas.events import topic_of
from tests.support.gangs import VOLCANO, group
from tests.support.rooms import RUNNING, exited, with_containers
from tests.support.story import (
    answer,
    ask,
    budget,
    event,
    fleet,
    gone,
    listed,
    next_version,
    node,
    observed,
    ping,
    pod,
    room_pod,
)

POLICY = {
    "consolidation": {
        "quietSeconds": 2,
        "recheckSeconds": 2,
        "intervalSeconds": 2,
        "maxDisruptedPercent": 100,
        "newNodeSeconds": 0,
    },
    "permits": {"timeoutSeconds": 8},
    "placement": {"victimWaitSeconds": 7},
}
HOST = "kubernetes.io/hostname"


class Teller:
    def __init__(self, bench, cluster):
        self._bench, self._cluster = bench, cluster

    async def __call__(self, *events, wait=1.5):
        for _, same_topic in groupby(events, key=topic_of):
            self._bench.send(*same_topic, cluster=self._cluster)
            await sleep(0.01)
        await sleep(wait)

    def sent(self, kind):
        return [command.data for command in self._bench.commands(kind, self._cluster)]


def in_pool(name, **fields):
    return {"nodeSelector": {"pool": name}, **fields}


def pool_node(name, pool, cpu=4, **fields):
    return node(name, cpu, labels={"pool": pool, **fields.pop("labels", {})}, **fields)


def spare(name, pool="spare", **fields):
    return pool_node(name, pool, labels={"deadreckon.io/consolidate": "true"}, **fields)


NODES = (
    *(pool_node(f"web-{zone}", "web", labels={"zone": zone}) for zone in "ab"),
    pool_node("mac", "mac", labels={"deadreckon.io/vm-slots": "1", "deadreckon.io/launcher": "true"}),
    pool_node("n1", "games", 16, status={"addresses": [{"type": "ExternalIP", "address": "192.0.2.7"}]}),
    pool_node("gpu", "gpu"),
)


async def east(tell):
    await tell(event("policy.changed", **POLICY), *listed("Node", *NODES), *listed("Pod"))
    for chapter in (
        _placement,
        _volumes,
        _gangs,
        _preemption,
        _fencing,
        _daemons,
        _launches,
        _permits,
        _consolidation,
        _heartbeats,
        _rooms,
        _maestro,
        _broken_versions,
        _lost_history,
    ):
        await chapter(tell)


async def _gangs(tell):
    """It keeps its minResources for long enough to be in a checkpoint."""
    fields = in_pool("gang", annotations={"scheduling.k8s.io/group-name": "train"}, owner="Job/train")
    first, second = (pod(f"train-{n}", **fields) for n in range(2))
    await tell(
        home := pool_node("trains", "gang"), train := group("train", 2, api=VOLCANO, minResources={"cpu": 3}), first
    )
    await tell(second, wait=6)
    await tell(*(pod(f"train-{n}", on="trains", **fields) for n in range(2)))
    await tell(gone(first), gone(second), gone(train), gone(home))


async def _placement(tell):
    selecting = {"labelSelector": {"matchLabels": {"app": "web"}}}
    apart = {
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **selecting}]}
    }
    spread = [{"maxSkew": 1, "topologyKey": "zone", **selecting}]
    web = in_pool(
        "web", labels={"app": "web"}, owner="ReplicaSet/web", affinity=apart, topologySpreadConstraints=spread
    )
    await tell(observed("namespace", "default", labels={"team": "shop"}), *(pod(f"web-{n}", **web) for n in range(3)))
    await tell(answer("succeeded", "web-0", "web-a"), answer("rejected", "web-1", "web-b"))
    await tell(pod("web-0", on="web-a", **web), pod("web-1", on="web-b", **web), pod("too-big", 64))
    await tell(pod("repelled", labels={"app": "web"}, **in_pool("web")), gone(pod("short-lived")))


async def _volumes(tell):
    uses = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    await tell(pod("db", **uses))
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [_is("zone", "b")]}]}}
    await tell(
        observed("pv", "disk", spec={"nodeAffinity": reach}),
        observed("pvc", "data", spec={"volumeName": "disk"}, status={"phase": "Bound"}),
    )
    await tell(pod("db", on="web-b", **uses))


def _is(key, value):
    return {"key": key, "operator": "In", "values": [value]}


async def _preemption(tell):
    batch = pod("batch", 3, on="gpu", labels={"app": "batch"})
    await tell(batch, budget("batch", 0, app="batch"), pod("urgent", 3, **in_pool("gpu", priority=100)))
    await tell(gone(batch))
    await tell(pod("urgent", 3, on="gpu", **in_pool("gpu", priority=100)))


async def _fencing(tell):
    def theirs(name, on, **fields):
        return pod(name, 4, on=on, schedulerName="default-scheduler", terminationGracePeriodSeconds=0, **fields)

    def fenced(name):
        value = [each["fence"] for each in tell.sent("node.fence") if each["node"] == name][-1]
        return pool_node(
            name, "shared", taints=[{"key": "deadreckon.io/preempting", "value": value, "effect": "NoSchedule"}]
        )

    nodes, urgent = [pool_node(f"shared-{n}", "shared") for n in range(2)], in_pool("shared", priority=100)
    await tell(*nodes, theirs("stuck", "shared-0"), theirs("prompt", "shared-1", priority=1))
    await tell(pod("pressing", 4, **urgent))
    await tell(fenced("shared-0"))
    await tell(theirs("stuck", "shared-0", terminating=True), wait=8)
    await tell(pool_node("shared-0", "shared"), fenced("shared-1"))
    await tell(gone(theirs("prompt", "shared-1")))
    await tell(pod("pressing", 4, on="shared-1", **urgent), pool_node("shared-1", "shared"))


async def _daemons(tell):
    pin = {"matchFields": [_is("metadata.name", "web-a")]}
    pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}}
    refused = pod("refused", on="shared-0", phase="Failed")
    refused["data"]["status"]["reason"] = "OutOfcpu"
    await tell(
        pod("agent", "100m", owner="DaemonSet/agent", schedulerName="default-scheduler", affinity=pinned), refused
    )


async def _launches(tell):
    await tell(*(pod(f"build-{n}", on="mac", phase="Pending") for n in range(2)))
    await tell(event("vm.started", uid="build-0"), pod("build-0", on="mac", phase="Succeeded"))
    await tell(event("vm.stopped", uid="build-0"))
    await tell(event("host.released", node="mac"))
    await tell(pod("build-1", on="mac", phase="Failed"), event("host.readmitted", node="mac"))
    # A warning that arises during a pause waits in a row.
    await tell(event("acting.paused"), pool_node("odd", "odd", labels={"deadreckon.io/vm-slots": "two"}), wait=3)
    await tell(event("acting.resumed"))


async def _permits(tell):
    def release(name, version, **fields):
        labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": version}
        return pod(name, "100m", labels=labels, annotations={"deadreckon.io/checks": "smoke"}, **fields)

    def verdict(version, status):
        return event("check.reported", workload="shop", version=version, check="smoke", status=status)

    gate = {"schedulingGates": [{"name": "deadreckon.io/checks"}]}
    await tell(release("shop-2", "2", **gate), *(release(f"shop-{v}", v, **in_pool("web")) for v in "34"))
    await tell(verdict("2", "succeeded"), verdict("3", "failed"), wait=8)
    await tell(event("checks.misplaced", kind="Deployment", name="cart", checks=["smoke"]))
    await tell(event("checks.misspelt", name="cart-1", key="deadreckon.io/check", meant="deadreckon.io/checks"))


async def _consolidation(tell):
    def cordoned(name):
        plan = [each["plan"] for each in tell.sent("node.cordon") if each["node"] == name][-1]
        return spare(name, taints=[{"key": "deadreckon.io/disrupted", "value": plan, "effect": "NoSchedule"}])

    def api(name, **fields):
        return pod(name, **in_pool("spare", owner="ReplicaSet/api", **fields))

    pods = api("api-0", on="spare-0"), api("api-1", on="spare-1"), pod("anchor", 8, on="stays")
    await tell(pool_node("stays", "spare", 16), *pods, spare("spare-0"), spare("spare-1"), wait=5)
    await tell(cordoned("spare-0"), cordoned("spare-1"), pod("bare", on="spare-1", owner=None), wait=3)
    await tell(gone(pods[0]), api("api-2"), spare("spare-1"))
    await tell(gone(spare("spare-0")), api("api-2", on="stays"))
    # A drain fails, because the replacement comes back.
    clinging = in_pool("spare", owner="ReplicaSet/clinging", tolerations=[{"operator": "Exists"}])
    await tell(spare("spare-2"), pod("clinging-0", on="spare-2", **clinging), wait=5)
    await tell(cordoned("spare-2"), wait=3)
    await tell(gone(pod("clinging-0")), pod("clinging-1", on="spare-2", **clinging))
    await tell(spare("spare-2"))


async def _rooms(tell):
    await tell(fleet("v1", 2), event("fleet.refused", name="other", message="replicas: is required"))
    first = [each["room"] for each in tell.sent("room.create")]
    await tell(*map(_room, first), *map(ping, first))
    await tell(ask("match-1"), event("room.requested", fleet="unknown", request="match-2"))
    taken = tell.sent("room.allocate")[0]["room"]
    await tell(ping(taken, "occupied"), fleet("v2", 2))
    await tell(
        *(each for room in tell.sent("room.create")[2:] for each in (_room(room["room"], "v2"), ping(room["room"])))
    )
    seat = {"selectors": [{"state": "occupied"}], "counters": {"players": {"add": 1}}}
    await tell(ping(taken, "occupied", counters={"players": {"count": 1, "capacity": 2}}), ask("seat-1", **seat))
    await tell(ask("seat-2", **seat), event("room.asked", fleet="duel", room=taken))
    await tell(ping(taken, "occupied", counters={"players": {"count": 2, "capacity": 2}}))
    await tell(ping(taken), ask("match-3"))


async def _maestro(tell):
    lobby = {"namespace": "maestro", "fleet": "duel", "room": "lobby"}
    forwarders = [{"name": "matchmaker", "address": "matchmaker.example:80"}]
    await tell(fleet("v1", 1, namespace="maestro", forwarders=forwarders), room_pod("lobby", namespace="maestro"))
    await tell(event("room.reported", **lobby, status="occupied", sequence=1, maestro={"call": "status"}))
    await tell(event("room.announced", **lobby, event="playerJoin", player="p"))
    await tell(event("fleet.deleted", namespace="maestro", name="duel"), gone(room_pod("lobby", namespace="maestro")))


async def _broken_versions(tell):
    """A version crashes, and the next one's pod is refused. The room that is lost meanwhile comes back as v1."""
    place = {"namespace": "broken"}

    def made(version):
        orders = tell.sent("room.create")
        return [each["room"] for each in orders if (each["namespace"], each["version"]) == ("broken", version)][-1]

    def report(room, status):
        return event("room.reported", **place, fleet="duel", room=room, status=status)

    await tell(room_pod("good", **place), report("good", "ready"), fleet("v1", 1, **place))
    await tell(fleet("v2", 1, **place))
    crashed = with_containers(room_pod(made("v2"), "v2", **place), server=exited(3, reason="Error"), logs=RUNNING)
    await tell(crashed)
    await tell(gone(crashed), gone(room_pod("good", **place)))
    spare_room = room_pod(made("v1"), **place)
    await tell(spare_room, report(made("v1"), "ready"), fleet("v3", 1, **place))
    await tell(event("room.refused", **place, fleet="duel", room=made("v3")))
    await tell(event("fleet.deleted", **place, name="duel"), gone(spare_room))


def _room(name, version="v1"):
    return room_pod(name, version, ports=[{"name": "play", "containerPort": 7777, "hostPort": 7000}])


async def _heartbeats(tell):
    beats = [event("watcher.heartbeat"), event("actuator.heartbeat"), event("launcher.heartbeat", node="mac")]
    await tell(*beats, wait=31)
    await tell(pod("while-stale", **in_pool("web")))
    await tell(event("watcher.heartbeat"))
    await tell(event("heartbeats.ended", role="watcher"))


async def _lost_history(tell):
    held = tell.sent("room.allocate")[-1]
    await tell(event("history.lost", reason="the recording says so", policy=POLICY))
    allocation = {field: held[field] for field in ("namespace", "fleet", "room", "request")}
    barrier = tell.sent("cluster.barrier")[-1]["barrier"]
    await tell(event("barrier.reached", barrier=barrier, allocations=[allocation], resourceVersion=next_version()))
    await tell(*listed("Node", *NODES), *listed("Pod", _room(held["room"], "v2"), pod("too-big", 64)), fleet("v2", 1))
    await tell(ask(held["request"]), pod("after-the-last-checkpoint"), wait=0.1)


async def west(tell):
    """In shadow, with a pass that is too long for one slice, and is paused between two."""
    nodes = [spare(f"node-{n:02}") for n in range(80)]
    pods = [pod(f"app-{n:02}", 1 + 2 * (n % 8 > 0), on=f"node-{n:02}", owner="ReplicaSet/app") for n in range(80)]
    await tell(event("mode.changed", mode="shadow"), event("policy.changed", **POLICY))
    await tell(
        *listed("Node", *nodes), *listed("Pod", *pods, pod("foreign", schedulerName="default-scheduler")), wait=0
    )
    while not tell.sent("node.plan"):
        await sleep(0.005)
    await tell(event("acting.paused"), wait=3)
    await tell(event("acting.resumed"))
