"""The recorded cluster with volumes, devices and gangs. Each chapter has nodes of its own, which its pods select."""

from tests.corpus.pool_story import of_pool
from tests.corpus.story import in_pool, pool_node, spare
from tests.support import devices, gangs, volumes
from tests.support.pools import pool
from tests.support.story import answer, event, gone, listed, pod

POLICY = {
    "consolidation": {"quietSeconds": 2, "recheckSeconds": 2, "intervalSeconds": 2, "newNodeSeconds": 0},
    "gangs": {"holdAfterSeconds": 2, "completeSeconds": 3},
}
PROTECTED = {"finalizers": [devices.FINALIZER]}


async def south(tell):
    await tell(
        event("policy.changed", **POLICY),
        *listed("StorageClass", volumes.storage_class("fast"), volumes.local_class()),
        *listed("CSIDriver", volumes.csi_driver()),
        *listed("CSIStorageCapacity"),
        *listed("DeviceClass", devices.device_class()),
        *listed("ResourceClaimTemplate", devices.template()),
        *(each for kind in ("ResourceSlice", "ResourceClaim", "PodGroup", "Node", "Pod") for each in listed(kind)),
    )
    for chapter in (_lost_node, _free_volumes, _new_volumes, _allocated, _released, _moved, _held, _partial, _bought):
        await chapter(tell)
    # Until the selected node has been missed for long enough. A write is on its way when the recording ends.
    await tell(wait=20)
    await tell(volumes.volume("last", on="disks"), volumes.claim("last", "local"), volumes.user("last", "last"))


async def _lost_node(tell):
    await tell(volumes.claim("orphan", selected="nowhere"), volumes.user("orphan", "orphan", **in_pool("none")))


async def _free_volumes(tell):
    """One pod gets its volume, and the other is deleted before its write lands."""
    free = [volumes.volume(f"disk-{n}", on="disks") for n in range(2)]
    await tell(pool_node("disks", "disks"), *free, *(volumes.claim(name, "local") for name in ("kept", "dropped")))
    await tell(volumes.user("db", "kept"), hasty := volumes.user("hasty", "dropped"))
    await tell(gone(hasty), volumes.volume("disk-0", on="disks", claimed="kept"))
    await tell(volumes.claim("kept", "local", volume="disk-0"), gone(free[1]))
    await tell(volumes.user("db", "kept", on="disks"))


async def _new_volumes(tell):
    """The provisioner fails on the first node."""
    names, wanting = ("csi-0", "csi-1"), in_pool("csi")
    await tell(*(pool_node(name, "csi") for name in names))
    await tell(*(each for name in names for each in (volumes.csi_node(name, 1), volumes.capacity("10Gi", on=name))))
    await tell(volumes.claim("logs"), volumes.user("logger", "logs", **wanting))
    await tell(volumes.claim("logs", selected=tell.sent("volume.provision")[-1]["node"]))
    await tell(volumes.claim("logs"), wait=3)
    await tell(volumes.claim("logs", selected=(node := tell.sent("volume.provision")[-1]["node"])))
    await tell(*volumes.bound("logs", on=node))
    await tell(volumes.user("logger", "logs", on=node, **wanting), volumes.attachment("pv-logs", node))


async def _allocated(tell):
    """The device is then taken by preemption, and the victim's claim lingers."""
    wanting = in_pool("gpu")
    await tell(pool_node("gpu", "gpu"), devices.gpus("gpu"), *devices.wanting("train", **wanting))
    await tell(devices.claim("train-gpu", owner="train", metadata=PROTECTED))
    claim, running = devices.running("train", "gpu", "gpu-0", **wanting)
    await tell(claim)
    await tell(running, *devices.wanting("urgent", **wanting, priority=100))
    await tell(gone(running))
    await tell(gone(claim))


async def _released(tell):
    """The claim is reserved for a pod that its node has no space for."""
    claim = devices.claim("idle", has=["small/gpu-0"], on="small", users=["large"])
    await tell(pool_node("small", "small", 1), devices.gpus("small"), claim)
    await tell(devices.user("large", "idle", cpu=2, **in_pool("small")))
    await tell(devices.claim("idle"))


async def _moved(tell):
    """A drain keeps a device for the successor."""
    await tell(
        pool_node("stays", "spare", 16),
        spare("leaves"),
        *(devices.gpus(name) for name in ("stays", "leaves")),
        pod("anchor", 8, on="stays"),
        *devices.running("infer", "leaves", "gpu-0", **in_pool("spare")),
        wait=5,
    )
    plan = [each["plan"] for each in tell.sent("node.cordon") if each["node"] == "leaves"][-1]
    await tell(spare("leaves", taints=[{"key": "deadreckon.io/disrupted", "value": plan, "effect": "NoSchedule"}]))


async def _held(tell):
    """A gang holds a free node until the other is free too. The next one is holding when the recording ends."""
    in_the_way, wanting = pod("in-the-way", 4, on="rack-0"), in_pool("rack")
    await tell(*(pool_node(f"rack-{n}", "rack") for n in range(2)), in_the_way)
    await tell(*gangs.gang("sim", 2, 4, **wanting), wait=4)
    await tell(gone(in_the_way))
    placed = {each["name"]: each["node"] for each in tell.sent("pod.bind")}
    await tell(*(gangs.member("sim", n, 4, on=placed[f"sim-{n}"], **wanting) for n in range(2)))
    await tell(*gangs.gang("next", 2, 4, **wanting))


async def _partial(tell):
    """A Volcano gang loses a node between its two binds, and is released."""

    def worker(number, **fields):
        annotations = {"scheduling.k8s.io/group-name": "mpi"}
        return pod(f"mpi-{number}", 4, annotations=annotations, owner="Job/mpi", **in_pool("mpi"), **fields)

    nodes = {name: pool_node(name, "mpi") for name in ("mpi-a", "mpi-b")}
    await tell(*nodes.values(), gangs.group("mpi", 2, api=gangs.VOLCANO), worker(0), worker(1))
    placed = {each["name"]: each["node"] for each in tell.sent("pod.bind")}
    await tell(worker(0, on=placed["mpi-0"]), answer("rejected", "mpi-1", placed["mpi-1"]), wait=0.1)
    await tell(gone(nodes[placed["mpi-1"]]), wait=6)
    await tell(gone(worker(0)))


async def _bought(tell):
    """A launch keeps a device that its pool declares."""
    declared = pool("accelerated", devices=[{"driver": devices.DRIVER, "count": 1}])
    await tell(declared, *devices.wanting("tune", **of_pool("accelerated")), wait=3)
