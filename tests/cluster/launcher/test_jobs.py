"""What the API server and the decider hear of jobs."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from deadreckon.cluster.launcher.admission import PodAdmission
from deadreckon.cluster.launcher.host_folders import HostFolders
from deadreckon.cluster.launcher.images import keep_listing
from deadreckon.cluster.launcher.launcher import Launcher
from deadreckon.cluster.launcher.machines import open_machines
from deadreckon.cluster.launcher.node import Host, Registration
from deadreckon.cluster.launcher.tart import IMAGES, RECIPE, with_shares
from deadreckon.cluster.watcher.trimming import Trimmed
from deadreckon.schemas.kinds.pod import POD
from tests.cluster.launcher.test_launcher import Desk, api as api, now, until
from tests.support import manifests
from tests.support.tart import IP, MUTE

pytestmark = pytest.mark.integration


@contextlib.asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    yield
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def test_each_end_of_a_job_shows_in_its_pod_and_only_a_lost_vm_counts_as_failed(kube, api, tart, tmp_path):
    desk = Desk(kube)
    (cache := tmp_path / "cache").mkdir()
    admission = PodAdmission(api, folders=with_shares(HostFolders([cache], guest_root=str(tart.shared))))

    async def submit(name, script, image="macos", container=None, **spec):
        pod = manifests.pod(name, nodeName="mac-1", restartPolicy="Never", **spec)
        pod["spec"]["containers"][0] |= {"command": script and ["sh", "-c", script], **(container or {})}
        desk.uids[name] = kube.create(pod)["metadata"]["uid"]
        await desk.order("vm.launch", name, image=image)

    async def end_of(name):
        await until(lambda: desk.status(name)["phase"] in ("Succeeded", "Failed"), f"the end of {name}")
        await until(lambda: {"vm.stopped", "vm.failed"} & set(desk.heard(name)), f"the report on {name}")
        status = desk.status(name)
        code = status["containerStatuses"][0]["state"]["terminated"]["exitCode"]
        return status["phase"], code, status.get("reason"), desk.heard(name)[-1], "DisruptionTarget" in conditions(name)

    def conditions(name):
        return {each["type"]: each.get("message") for each in desk.status(name)["conditions"]}

    with open_machines(tmp_path / "data", "default", "mac-1") as machines:
        launcher = Launcher("mac-1", 9, replace(RECIPE, settle_seconds=0), machines, api, desk, desk, now, admission)
        async with running(launcher.run()):
            mounted = {"volumeMounts": [{"name": "cache", "mountPath": str(tmp_path / "guest" / "cache")}]}
            volumes = [{"name": "cache", "hostPath": {"path": str(cache)}}]
            await submit("green", f"echo built > {tmp_path}/guest/cache/app", container=mounted, volumes=volumes)
            await submit("red", "echo undefined symbol >&2; exit 2")
            await submit("typo", "true", image="macso")
            await submit("mute", "true", image=MUTE, activeDeadlineSeconds=1)
            await submit("refused", "true", hostPID=True)
            await submit("no-secret", "true", container={"envFrom": [{"secretRef": {"name": "absent"}}]})
            assert await end_of("green") == ("Succeeded", 0, None, "vm.stopped", False)
            assert await end_of("red") == ("Failed", 2, None, "vm.stopped", False)
            assert await end_of("typo") == ("Failed", 2, None, "vm.failed", False)
            assert await end_of("refused") == ("Failed", 137, "Unsupported", "vm.stopped", False)
            assert await end_of("no-secret") == ("Failed", 137, "CreateContainerConfigError", "vm.stopped", False)
            assert (await end_of("mute"))[2:] == ("DeadlineExceeded", "vm.stopped", False)
            ended = ("green", "red", "typo", "refused", "no-secret", "mute")
            assert [name for name in ended if "deadreckon.io/LaunchFailed" in conditions(name)] == ["typo"]
            assert ((cache / "app").read_text(), desk.status("green")["podIP"]) == ("built\n", IP)
            assert desk.status("typo")["message"] == (
                'prepare step 1: tart clone exited with code 2: the specified VM "macso" does not exist'
            )
            assert desk.status("red")["message"] == "the job exited with code 2; its stderr ends: undefined symbol"
            assert "undefined symbol" not in str(
                [desk.events, Trimmed(POD).events(kube.get("Pod", "red"), deleted=False)]
            )

            await submit("rebooted", "sleep 600")
            await submit("plain", None, hostPID=True)
            await until(lambda: all(desk.status(name).get("podIP") for name in ("rebooted", "plain")), "both IPs")
            await until(lambda: desk.heard("rebooted"), "the job's start")
            assert conditions("plain")["deadreckon.io/FieldsIgnored"] == "the launcher ignores spec.hostPID"
            registration = Registration(Host("mac-1", 2, "8", "16Gi"), "one", api, now)
            async with running(keep_listing(IMAGES, machines, registration.set_images)), running(registration.keep()):
                await until(lambda: (kube.get("Node", "mac-1") or {}).get("status", {}).get("images"), "the images")
            kube.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/mac-1")
            assert kube.get("Node", "mac-1")["status"]["images"] == [{"names": ["macos"]}, {"names": [MUTE]}]
            tart.reboot()
            for name in ("rebooted", "plain"):
                assert await end_of(name) == ("Failed", 137, None, "vm.failed", True)
    assert tart.vms() == []
