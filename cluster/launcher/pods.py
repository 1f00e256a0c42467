"""The kubelet's duties towards this host's pods: their status follows their VMs, and their deletions are finished.

Each pass works from a fresh list, which is short, so a watch serves only to say when to make the next pass.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

from deadreckon.cluster.client.api import PODS, STRATEGIC_PATCH, ConnectionLost, KubeApi, Reply
from deadreckon.cluster.launcher.admission import AdmittedPod, PodAdmission
from deadreckon.cluster.launcher.machines import Machines
from deadreckon.cluster.launcher.pod_status import essence, status_of
from deadreckon.cluster.launcher.records import VmPlan
from deadreckon.schemas.base import SECOND, Json
from deadreckon.streams.retrying import Retry, TryAgain

log = logging.getLogger(__name__)

# Also how long a watch that has gone silent can delay a pass.
_RESYNC_SECONDS = 30
_FINISHED = ("Succeeded", "Failed")
# The pod is gone, or another has taken its name.
_OVERTAKEN = (404, 409)


class HostPods:
    def __init__(
        self, node: str, machines: Machines, api: KubeApi, now: Callable[[], int], admission: PodAdmission | None = None
    ) -> None:
        # The waiting VMs whose pods, listed after their launch was recorded, still wanted one and may have it.
        self.pending: dict[str, AdmittedPod] = {}
        self._admission = admission or PodAdmission(api)
        self._selector = {"fieldSelector": f"spec.nodeName={node}"}
        self._machines = machines
        self._api = api
        self._now = now
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def follow(self) -> None:
        while True:
            version = await Retry((ConnectionLost,)).run(self._make_pass)
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(self._wake_on_change(version))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RESYNC_SECONDS):
                        await self._woken.wait()
                watch.cancel()

    async def _wake_on_change(self, version: str) -> None:
        event = None
        params = {**self._selector, "resourceVersion": version, "timeoutSeconds": str(_RESYNC_SECONDS)}
        with suppress(ConnectionLost):
            async with aclosing(self._api.watch(PODS.path(), params)) as events:
                event = await anext(events, None)
        if event is None or event["type"] == "ERROR":
            await asyncio.sleep(1)
        self.wake()

    async def _make_pass(self) -> str:
        """Returns the list's resourceVersion. Raises TryAgain if something was left undone."""
        self._woken.clear()
        # A list can prove the absence only of a pod whose launch was recorded before it was asked for.
        recorded = self._machines.unreported()
        listed = await self._api.request("GET", PODS.path(), params=self._selector)
        if not listed.ok:
            log.warning("cannot list this host's pods: %s", listed.message)
            raise TryAgain
        pods = {pod["metadata"]["uid"]: pod for pod in listed.body.get("items") or ()}
        wanted = [vm for vm in recorded if self._is_wanted(vm.plan, pods.get(vm.plan.uid))]
        waiting = {vm.plan.uid: vm.plan for vm in wanted if vm.progress.phase == "waiting" and vm.plan.main}
        self.pending = {uid: admitted for uid, admitted in self.pending.items() if uid in waiting}
        done = [await self._admit(plan, pods[uid]) for uid, plan in waiting.items() if uid not in self.pending]
        judged = {vm.plan.uid for vm in recorded}
        done += [await self._settle(pod, uid in judged) for uid, pod in pods.items()]
        if not all(done):
            raise TryAgain
        return str(listed.body["metadata"]["resourceVersion"])

    def _is_wanted(self, plan: VmPlan, pod: Json | None) -> bool:
        """Stops a VM that has no pod. The decider asks for that too, unless the host's slots were released."""
        phase = pod.get("status", {}).get("phase") if pod else None
        if pod is None or pod["metadata"].get("deletionTimestamp") or phase in _FINISHED:
            grace = pod["metadata"].get("deletionGracePeriodSeconds") if pod else None
            self._machines.stop(plan.uid, plan.grace_seconds if grace is None else grace)
            self._machines.cancel(plan.uid, "its pod ended before it was started", failed=False)
            return False
        if seconds := pod["spec"].get("activeDeadlineSeconds"):
            self._machines.folder_of(plan.uid).set_deadline(plan.accepted + seconds)
        if phase == "Running":
            self._machines.cancel(plan.uid, "its pod has had a VM of which this host has no record", failed=True)
            return False
        return True

    async def _admit(self, plan: VmPlan, pod: Json) -> bool:
        try:
            outcome = await self._admission.admit(pod, plan)
        except TryAgain:
            log.warning("cannot read the Secrets or ConfigMaps of %s, and will try again", plan.pod)
            return False
        if isinstance(outcome, AdmittedPod):
            self.pending[plan.uid] = outcome
        else:
            self._machines.cancel(plan.uid, outcome.message, failed=False, reason=outcome.reason)
        return True

    async def _settle(self, pod: Json, is_judged: bool) -> bool:
        metadata = pod["metadata"]
        uid, namespace, name = metadata["uid"], metadata["namespace"], metadata["name"]
        deleting = bool(metadata.get("deletionTimestamp"))
        if deleting and self._machines.get(uid) is None:
            # A waiter. Record it before it goes, because it may have been given a slot this very moment.
            self._machines.add(VmPlan(uid, f"{namespace}/{name}", self._now() / SECOND))
            self._machines.cancel(uid, "its pod was deleted before it was started", failed=False)
        vm = self._machines.get(uid)
        # A launch that came during the list is for the next pass. Pending would hide that its pod has had a VM.
        if vm is None or (vm.progress.phase == "waiting" and not is_judged):
            return True
        replies: list[Reply] = []
        status, current = status_of(pod, vm, self._now()), pod.get("status", {})
        if current.get("phase") not in _FINISHED and essence(status) != essence(current):
            patch = {"metadata": {"uid": uid}, "status": status}
            path = PODS.path(namespace, name, "status")
            replies.append(await self._api.request("PATCH", path, patch, content_type=STRATEGIC_PATCH))
        # With no grace left, only someone's finalizer is keeping the pod.
        if deleting and vm.progress.phase == "ended" and metadata.get("deletionGracePeriodSeconds") != 0:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            replies.append(await self._api.request("DELETE", PODS.path(namespace, name), options))
        refused = [reply for reply in replies if not reply.ok and reply.status not in _OVERTAKEN]
        for reply in refused:
            log.warning("cannot update pod %s/%s: %s", namespace, name, reply.message)
        return not refused
