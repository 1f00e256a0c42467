"""Pods that are not bound yet: saying why, and lifting our gate."""

from contextlib import suppress

from deadreckon.cluster.actuator.calls import Calls, Overtaken, Unsettled
from deadreckon.cluster.actuator.notices import Notice, Outcome, subject_of, timestamp, write_notice
from deadreckon.cluster.client.api import JSON_PATCH, PODS, STRATEGIC_PATCH
from deadreckon.cluster.messages import printable
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import PodUnschedulable
from deadreckon.schemas.concerns.permits import PodPermit, PodReject, PodUngate, PodWait
from deadreckon.schemas.declarations import OnPod


async def unschedulable(calls: Calls, report: PodUnschedulable) -> None:
    """A pod that is bound by now had to wait all the same, so it gets the Event without the condition."""
    with suppress(Overtaken):
        if (pod := await calls.get(PODS, report.namespace, report.name, report.uid)) is None:
            return
        if not pod["spec"].get("nodeName"):
            await _write_condition(calls, pod, report, report.nominated)
    await _write_event(calls.lasting(), report, "FailedScheduling", warning=True)


class UnschedulableReports:
    """They give way to binds, so in a burst most are overtaken by their pod's own, and need not read the pod."""

    def __init__(self) -> None:
        # By the pod's UID. Its reports are applied one at a time.
        self._under_way: dict[str, Calls] = {}

    async def write(self, calls: Calls, report: PodUnschedulable) -> None:
        self._under_way[report.uid] = calls
        try:
            await unschedulable(calls, report)
        finally:
            del self._under_way[report.uid]

    def pod_bound(self, uid: str) -> None:
        if calls := self._under_way.get(uid):
            calls.is_overtaken = True


async def wait(calls: Calls, report: PodWait) -> None:
    await _report_checks(calls, report, warning=False)


async def reject(calls: Calls, report: PodReject) -> None:
    await _report_checks(calls, report, warning=True)


async def _report_checks(calls: Calls, report: PodPermit, *, warning: bool) -> None:
    pod = await _unbound_pod(calls, report)
    if pod is None or (report.gated and names.CHECKS not in _gates(pod)):
        return
    if not report.gated:
        await _write_condition(calls, pod, report, None)
    await _write_event(calls, report, report.code, warning=warning)


async def _unbound_pod(calls: Calls, named: OnPod) -> Json | None:
    pod = await calls.get(PODS, named.namespace, named.name, named.uid)
    return None if pod is None or pod["spec"].get("nodeName") else pod


async def _write_event(calls: Calls, report: PodUnschedulable | PodPermit, reason: str, *, warning: bool) -> None:
    await write_notice(calls, Notice("Pod", subject_of(report), reason, "Scheduling", report.message, warning))


async def _write_condition(
    calls: Calls, pod: Json, report: PodUnschedulable | PodPermit, nominated: str | None
) -> None:
    status = pod.get("status") or {}
    current: Json = next((each for each in status.get("conditions") or () if each["type"] == "PodScheduled"), {})
    wanted = {"type": "PodScheduled", "status": "False", "reason": report.code, "message": printable(report.message)}
    if wanted.items() <= current.items() and status.get("nominatedNodeName") == nominated:
        return
    if current.get("status") != "False":
        wanted["lastTransitionTime"] = timestamp(calls.command.time)
    patch = {"status": {"conditions": [wanted], "nominatedNodeName": nominated}}
    # A bind since the read changes the resourceVersion, so this cannot land on a bound pod.
    await calls.patch(PODS, pod, patch, "status", STRATEGIC_PATCH)


async def ungate(calls: Calls, order: PodUngate) -> Outcome | None:
    pod = await calls.get(PODS, order.namespace, order.name, order.uid)
    if pod and names.CHECKS in _gates(pod):
        await _remove_gate(calls, order, pod)
    if pod is None or not calls.may_have_written:
        return None
    note = f"Removed the scheduling gate {names.CHECKS}: {order.reason}"
    return Outcome(notices=[Notice("Pod", subject_of(order), "ChecksPassed", "Scheduling", note, cause="ungated")])


async def _remove_gate(calls: Calls, order: PodUngate, pod: Json) -> None:
    gate = f"/spec/schedulingGates/{_gates(pod).index(names.CHECKS)}"
    # Gates are removed by position, which shifts when another controller removes its own.
    patch: list[Json] = [
        {"op": "test", "path": "/metadata/uid", "value": order.uid},
        {"op": "test", "path": f"{gate}/name", "value": names.CHECKS},
        {"op": "remove", "path": gate},
    ]
    path = PODS.path(order.namespace, order.name)
    reply = await calls.send("PATCH", path, patch, content_type=JSON_PATCH, expect=(404, 422))
    if not reply.ok:
        raise Unsettled(reply.message, reply)


def _gates(pod: Json) -> list[str]:
    return [gate["name"] for gate in pod["spec"].get("schedulingGates") or ()]
