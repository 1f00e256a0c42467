"""The actuator on a VM host: commands become records, records become VMs, and VMs' fates become events.

Four tasks share the records and nothing else, so an outage of Kafka or of the API server holds up only the tasks
that need it. None has state that a restart would lose. Cancelling `run` leaves the VMs running.
"""

import asyncio
import logging
from collections.abc import Callable

from deadreckon.cluster import metrics
from deadreckon.cluster.client.api import KubeApi
from deadreckon.cluster.launcher.admission import PodAdmission
from deadreckon.cluster.launcher.machines import Machines, Vm
from deadreckon.cluster.launcher.pods import HostPods
from deadreckon.cluster.launcher.recipe import Recipe
from deadreckon.cluster.launcher.records import DEADLINE_EXCEEDED, UNSUPPORTED, VmPlan
from deadreckon.cluster.payloads import PayloadReader
from deadreckon.schemas.base import SECOND, BadInput, Json
from deadreckon.schemas.concerns.launches import VmCommand, VmLaunch, VmStop
from deadreckon.streams.ports import CommandFeed, EventSink

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class Launcher:
    def __init__(
        self,
        node: str,
        slots: int,
        recipe: Recipe,
        machines: Machines,
        api: KubeApi,
        feed: CommandFeed,
        sink: EventSink,
        now: Callable[[], int],
        admission: PodAdmission | None = None,
    ) -> None:
        self._node = node
        self._slots = slots
        self._recipe = recipe
        self._machines = machines
        self._feed = feed
        self._sink = sink
        self._now = now
        self._pods = HostPods(node, machines, api, now, admission)
        self._payloads = PayloadReader(now)
        self._announced: set[str] = set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in (self._obey, self._drive, self._report, self._pods.follow):
                    tasks.create_task(job())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _obey(self) -> None:
        while True:
            for command in await self._feed.next():
                order = self._payloads.read(command) if command.type in (VmLaunch.TYPE, VmStop.TYPE) else None
                if isinstance(order, VmCommand) and order.launcher and order.node == self._node:
                    try:
                        await self._take(order)
                    except BadInput as error:
                        self._payloads.warn_malformed(command, error)
                self._feed.done(command)

    async def _take(self, order: VmCommand) -> None:
        now = self._now() / SECOND
        known = self._machines.get(order.uid)
        if known and known.progress.phase == "ended":
            # Whoever asks again has missed the answer.
            await self._sink.send([_ending(known)])
        elif isinstance(order, VmLaunch):
            self._machines.add(self._recipe.plan(order, now))
            self._announced.discard(order.uid)
        else:
            # With no VM this leaves a record all the same, against a launch that is still on its way.
            self._machines.add(VmPlan(order.uid, f"{order.namespace}/{order.name}", now))
            self._machines.stop(order.uid, order.grace_seconds)
            self._machines.cancel(order.uid, "stopped before it was started", failed=False)

    async def _drive(self) -> None:
        seen: list[object] = []
        while True:
            self._machines.tend()
            self._start_what_fits()
            current: list[object] = [
                (vm.plan.uid, vm.progress.phase, vm.progress.started, vm.progress.ip)
                for vm in self._machines.unreported()
            ]
            current.append(self._machines.count_left_behind())
            if current != seen:
                seen = current
                self._count_vms()
                self._pods.wake()
            await asyncio.sleep(_POLL_SECONDS)

    def _count_vms(self) -> None:
        metrics.HOST_VMS.clear()
        for vm in self._machines.unreported():
            metrics.HOST_VMS.labels(vm.progress.phase).inc()
        metrics.HOST_VMS.labels("left_behind").set(self._machines.count_left_behind())

    def _start_what_fits(self) -> None:
        vms = self._machines.unreported()
        # The decider counts slots too, but it may have been told to forget this host's VMs.
        free = self._slots - sum(vm.progress.phase not in ("waiting", "ended") for vm in vms)
        for plan in (vm.plan for vm in vms if vm.progress.phase == "waiting"):
            if plan.refusal or not plan.main:
                self._machines.cancel(
                    plan.uid,
                    plan.refusal or "it was never launched",
                    failed=False,
                    reason=UNSUPPORTED if plan.refusal else "",
                )
            elif self._machines.folder_of(plan.uid).is_past_deadline():
                message = "the pod ran past its activeDeadlineSeconds before its VM was started"
                self._machines.cancel(plan.uid, message, failed=False, reason=DEADLINE_EXCEEDED)
            elif free > 0 and (admitted := self._pods.pending.get(plan.uid)):
                log.info("starting the VM of %s", plan.pod)
                self._machines.start(admitted.plan, admitted.job)
                free -= 1

    async def _report(self) -> None:
        while True:
            for vm in self._machines.unreported():
                uid = vm.plan.uid
                if vm.progress.started is not None and uid not in self._announced:
                    self._announced.add(uid)
                    await self._sink.send([{"type": "vm.started", "data": {"uid": uid}}])
                if vm.progress.phase == "ended":
                    level = logging.WARNING if vm.progress.failed or vm.progress.left_behind else logging.INFO
                    log.log(level, "the VM of %s is gone: %s", vm.plan.pod, vm.progress.message)
                    await self._sink.send([_ending(vm)])
                    self._machines.mark_reported(uid)
                    self._announced.discard(uid)
                    self._pods.wake()
            await asyncio.sleep(_POLL_SECONDS)


def _ending(vm: Vm) -> Json:
    data = {"uid": vm.plan.uid, "reason": vm.progress.message}
    return {"type": "vm.failed" if vm.progress.failed else "vm.stopped", "data": data}
