"""The launcher against a real API server, given commands in orders that a healthy decider would not send."""

import asyncio
import contextlib
import time

import pytest

from deadreckon.cluster.client.https import connect
from deadreckon.cluster.launcher.launcher import Launcher
from deadreckon.cluster.launcher.machines import open_machines
from deadreckon.cluster.launcher.node import Host, Registration
from deadreckon.cluster.launcher.pods import HostPods
from deadreckon.cluster.launcher.recipe import Recipe
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import Command
from tests.cluster.launcher.test_recipe import launch
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def now():
    return time.time_ns() // 1000


async def until(probe, what):
    return await asyncio.to_thread(eventually, probe, what)


class Desk:
    """The launcher's feed and sink."""

    def __init__(self, kube):
        self.kube, self.uids, self.events, self.undone = kube, {}, [], []
        self.queue = asyncio.Queue()

    async def next(self):
        return [await self.queue.get()]

    def done(self, command):
        self.undone.remove(command)

    async def send(self, events):
        self.events += events

    def pod(self, name):
        self.uids[name] = self.kube.create(manifests.pod(name, nodeName="mac-1"))["metadata"]["uid"]

    async def order(self, kind, name, shadow=False, **changes):
        data = launch(name, namespace="default", uid=self.uids[name], **changes).to_json()
        self.undone.append(Command(kind, data, "default", 0, 0, now(), shadow))
        self.queue.put_nowait(self.undone[-1])
        await until(lambda: not self.undone, "taking the command")

    def heard(self, name):
        return [event["type"] for event in self.events if event["data"]["uid"] == self.uids[name]]

    def status(self, name):
        return self.kube.get("Pod", name)["status"]


@pytest.fixture
async def api(kube):
    async with connect(kube.kubeconfig) as connected:
        yield connected


@pytest.fixture
async def desk(kube, api, yard, tmp_path):
    desk = Desk(kube)
    with open_machines(tmp_path / "data", "default", "mac-1") as machines:
        launcher = Launcher("mac-1", 1, Recipe(yard.main, settle_seconds=0), machines, api, desk, desk, now)
        task = asyncio.create_task(launcher.run())
        yield desk
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def test_the_host_runs_no_more_than_its_slots_whatever_it_is_told(desk, yard):
    for name in "ab":
        desk.pod(name)
        await desk.order("vm.launch", name)
    await until(lambda: desk.status("b").get("message") == "Waiting for a free VM slot", "b waiting")
    await until(lambda: desk.status("a")["phase"] == "Running" and yard.alive(), "a running")
    assert yard.alive() == {"a"}
    yard.finish("a")
    await until(lambda: desk.status("b")["phase"] == "Running", "b running")
    yard.finish("b", 9)
    await until(lambda: desk.status("b")["phase"] == "Failed" and len(desk.events) == 4, "b failing")
    assert desk.status("a")["phase"] == "Succeeded"
    assert desk.status("b")["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 9
    assert (desk.heard("a"), desk.heard("b")) == (["vm.started", "vm.stopped"], ["vm.started", "vm.failed"])


async def test_launches_that_are_late_or_not_ours_start_nothing(desk, kube, yard):
    for name in ("stopped", "gone", "elsewhere", "unrecorded", "hostile", "good"):
        desk.pod(name)
    await desk.order("vm.stop", "stopped")
    await until(lambda: desk.heard("stopped"), "an answer with no VM")
    await desk.order("vm.launch", "stopped")
    kube.delete("Pod", "gone")
    await desk.order("vm.launch", "gone")
    for changes in ({"node": "mac-2"}, {"launcher": False}, {"shadow": True}):
        await desk.order("vm.launch", "elsewhere", **changes)
    kube.patch("Pod", "unrecorded", {"status": {"phase": "Running"}}, subresource="status")
    await desk.order("vm.launch", "unrecorded")
    await desk.order("vm.launch", "hostile", image="--dir=x")
    for _ in range(2):
        await desk.order("vm.launch", "good")
    await until(lambda: yard.notes() and all(map(desk.heard, ("good", "gone", "unrecorded", "hostile"))), "answers")
    assert yard.notes() == ["started good"]
    assert desk.heard("stopped") == ["vm.stopped", "vm.stopped"]
    assert [desk.heard(name) for name in ("gone", "elsewhere", "unrecorded", "hostile")] == [
        ["vm.stopped"],
        [],
        ["vm.failed"],
        ["vm.stopped"],
    ]


async def test_a_deletion_is_finished_only_once_the_vm_is_gone(desk, kube, yard):
    desk.pod("holder")
    desk.pod("waiter")
    await desk.order("vm.launch", "holder", image="stubborn")
    await until(lambda: yard.alive() and desk.heard("holder"), "the start")
    for name in ("holder", "waiter"):
        kube.delete("Pod", name, grace=600)
    await until(lambda: kube.get("Pod", "waiter") is None and "ignored holder" in yard.notes(), "the waiter's end")
    await desk.order("vm.launch", "waiter")
    assert kube.get("Pod", "holder")
    assert desk.heard("holder") == ["vm.started"]
    await desk.order("vm.stop", "holder", graceSeconds=0)
    await until(lambda: kube.get("Pod", "holder") is None and "vm.stopped" in desk.heard("holder"), "the holder's end")
    assert yard.alive() == set()
    assert "started waiter" not in yard.notes()


async def test_without_the_api_server_ends_are_reported_and_starts_wait(desk, kube, yard):
    for name in "ab":
        desk.pod(name)
    await desk.order("vm.launch", "a")
    await until(yard.alive, "a running")
    kube.stop_api_server()
    await desk.order("vm.launch", "b")
    yard.finish("a")
    await until(lambda: "vm.stopped" in desk.heard("a"), "a's end")
    assert yard.notes() == ["started a"]
    kube.start_api_server()
    await until(lambda: [desk.status(name)["phase"] for name in "ab"] == ["Succeeded", "Running"], "both statuses")


async def test_the_node_is_registered_and_made_ready_again(kube, api):
    taint = {"key": "vms", "value": "only", "effect": "NoSchedule"}
    await Registration(Host("mac-7", 2, "8", "16Gi", {"rack": "a"}, [taint]), "one", api, now).register()
    kube.patch(
        "Node", "mac-7", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}, subresource="status"
    )
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/mac-7"
    renewed = kube.call("GET", lease)["spec"]["renewTime"]

    await Registration(Host("mac-7", 3, "6", "16Gi"), "one", api, now).register()
    node = kube.get("Node", "mac-7")
    wanted = {"deadreckon.io/launcher": "true", "deadreckon.io/vm-slots": "3", "rack": "a"}
    assert wanted.items() <= node["metadata"]["labels"].items()
    assert node["metadata"]["labels"]["kubernetes.io/os"] in ("linux", "darwin")
    assert (node["status"]["allocatable"]["cpu"], node["spec"]["taints"]) == ("6", [taint])
    assert {each["type"]: each["status"] for each in node["status"]["conditions"]}["Ready"] == "True"
    assert kube.call("GET", lease)["spec"]["renewTime"] > renewed

    with pytest.raises(BadInput, match="another data folder"):
        await Registration(Host("mac-7", 2, "8", "16Gi"), "two", api, now).register()
    await Registration(Host("mac-7", 2, "8", "16Gi"), "two", api, lambda: now() + 41 * SECOND).register()
    assert kube.call("DELETE", lease)


async def test_a_kubelets_node_is_not_taken_over(kube, api):
    kube.create(manifests.node("linux-1"))
    with pytest.raises(BadInput, match="without the label"):
        await Registration(Host("linux-1", 2, "8", "16Gi"), "one", api, now).register()
    assert kube.get("Node", "linux-1")["status"]["allocatable"]["cpu"] == "4"


@pytest.mark.parametrize("turns", range(4))
async def test_a_cancellation_that_meets_a_wake_up_is_not_lost(api, tmp_path, turns):
    with open_machines(tmp_path / "data", "default", "mac-1") as machines:
        pods = HostPods("mac-1", machines, api, now)
        following = asyncio.create_task(pods.follow())
        await until(lambda: pods._woken._waiters, "the end of the first pass")
        pods.wake()
        for _ in range(turns):
            await asyncio.sleep(0)
        following.cancel()
        await asyncio.wait([following], timeout=10)
        assert following.cancelled()


async def test_a_launch_that_comes_during_a_list_does_not_turn_a_running_pod_pending(kube, api, yard, tmp_path):
    uid = kube.create(manifests.pod("p", nodeName="mac-1"))["metadata"]["uid"]
    kube.patch("Pod", "p", {"status": {"phase": "Running"}}, subresource="status")
    with open_machines(tmp_path / "data", "default", "mac-1") as machines:
        pods = HostPods("mac-1", machines, api, now)
        listing = asyncio.create_task(pods._make_pass())
        await asyncio.sleep(0)
        machines.add(Recipe(yard.main).plan(launch("p", namespace="default", uid=uid), now() / SECOND))
        await listing
        await pods._make_pass()
        assert (pods.pending, machines.get(uid).progress.failed) == ({}, True)
