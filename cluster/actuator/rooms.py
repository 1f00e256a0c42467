"""Rooms and fleets: their pods, the shield of a busy room, and the Fleet's status and finalizer."""

from collections.abc import Callable

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled, is_outdated, stamp
from deadreckon.cluster.actuator.conditions import fleet_conditions
from deadreckon.cluster.actuator.notices import Notice, Outcome
from deadreckon.cluster.actuator.room_crashes import crash_notice
from deadreckon.cluster.actuator.room_pods import room_pod
from deadreckon.cluster.actuator.sidecars import add_sidecar
from deadreckon.cluster.actuator.templates import FINALIZER, Templates, add_finalizer, owned_by
from deadreckon.cluster.client.api import BUDGETS, FLEETS, PODS
from deadreckon.cluster.messages import printable
from deadreckon.cluster.sdk.environment import SidecarOptions
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.fleet_commands import FleetStatus, OnRoom, RoomCreate, RoomDelete, RoomShield, RoomUnshield
from deadreckon.schemas.fleet_objects import TEMPLATE_DIGEST
from deadreckon.schemas.fleets import MAX_ROOMS

# The address, with its credential, at which this namespace's fleet's room reports.
RoomAddress = Callable[[str, str, str], str]

_SHIELD_STAMP = "deadreckon.io/shield-stamp"
# Present when do-not-disrupt is ours to take off again, and not the template's.
_ADDED_PROTECTION = "deadreckon.io/added-do-not-disrupt"
_BUDGET_RECHECK = 60 * SECOND
_REMEMBERED_BUDGETS = 10_000
_STATUS = {"version", "desired", "replicas", "ready", "occupied", "updated", "state"}


def budget_name(fleet: str) -> str:
    return f"{fleet}-busy-rooms"


class RoomActions:
    def __init__(self, address: RoomAddress | None, sidecar: SidecarOptions | None = None) -> None:
        self._sidecar = sidecar
        self._address = address
        self._templates = Templates()
        # When each fleet's budget was last known to exist.
        self._budgets: dict[tuple[str, str, str], int] = {}

    async def create(self, calls: Calls, order: RoomCreate) -> Outcome | None:
        namespace, fleet, uid, template = order.namespace, order.fleet, order.fleet_uid, order.template
        digest = ((template.get("metadata") or {}).get("annotations") or {}).get(TEMPLATE_DIGEST)
        address = self._address(namespace, fleet, order.room) if self._address else None
        if not (uid and digest):
            pod = room_pod(order, template, address, [])
            add_sidecar(pod, order, address, self._sidecar)
            await calls.send("POST", PODS.path(namespace), pod, expect=(409,))
            return None
        try:
            if whole := await self._templates.find(calls, namespace, fleet, uid, digest):
                pod = room_pod(order, whole, address, owned_by(fleet, uid))
                add_sidecar(pod, order, address, self._sidecar)
                # Strict, so that a misspelt field of the template is refused by name and not silently dropped.
                strict = {"fieldValidation": "Strict"}
                reply = await calls.send("POST", PODS.path(namespace), pod, params=strict, expect=(403, 409))
                if reply.status == 403:
                    raise CallRefused(reply.message)
        except (AttributeError, KeyError, TypeError):
            return await _report_failure(calls, order, "the template is not shaped like a pod's")
        except CallRefused as refusal:
            return await _report_failure(calls, order, str(refusal))
        return None

    async def delete(self, calls: Calls, order: RoomDelete) -> Outcome | None:
        pod = await _pod_of(calls, order) if order.crash or not order.uid else None
        if uid := pod["metadata"]["uid"] if pod else order.uid:
            await calls.delete(PODS, order.namespace, order.room, uid)
        return Outcome(notices=[crash_notice(order, order.crash, pod)]) if order.crash else None

    async def shield(self, calls: Calls, order: RoomShield | RoomUnshield) -> None:
        pod = await _pod_of(calls, order)
        annotations = (pod["metadata"].get("annotations") or {}) if pod else {}
        if pod is None or is_outdated(calls.command, annotations.get(_SHIELD_STAMP)):
            return
        busy = isinstance(order, RoomShield)
        changes: Json = {_SHIELD_STAMP: stamp(calls.command)}
        if busy and names.DO_NOT_DISRUPT not in annotations:
            changes |= {names.DO_NOT_DISRUPT: "true", _ADDED_PROTECTION: "true"}
        elif not busy and _ADDED_PROTECTION in annotations:
            changes |= {names.DO_NOT_DISRUPT: None, _ADDED_PROTECTION: None}
        labels = {names.BUSY: "true" if busy else None}
        await calls.patch(PODS, pod, {"metadata": {"labels": labels, "annotations": changes}})
        if busy:
            owners = [each for each in pod["metadata"].get("ownerReferences") or () if each["kind"] == "Fleet"]
            await self._ensure_budget(calls, order, owners)

    async def _ensure_budget(self, calls: Calls, order: OnRoom, owners: list[Json]) -> None:
        namespace, fleet, time = order.namespace, order.fleet, calls.command.time
        key = (namespace, fleet, owners[0]["uid"] if owners else "")
        if key in self._budgets and time < self._budgets[key] + _BUDGET_RECHECK:
            return
        budget = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": budget_name(fleet), "labels": {names.FLEET: fleet}, "ownerReferences": owners},
            # Only a plain minAvailable works for pods whatever owns them. This one can never be met.
            "spec": {
                "minAvailable": MAX_ROOMS + 1,
                "selector": {"matchLabels": {names.FLEET: fleet, names.BUSY: "true"}},
            },
        }
        await calls.send("POST", BUDGETS.path(namespace), budget, expect=(409,))
        if len(self._budgets) >= _REMEMBERED_BUDGETS:
            self._budgets.clear()
        self._budgets[key] = time

    async def status(self, calls: Calls, order: FleetStatus) -> None:
        fleet = await calls.get(FLEETS, order.namespace, order.fleet, order.uid) if order.uid else None
        if order.state == "Deleted":
            await self._finish_deletion(calls, order, fleet)
        elif fleet and not is_outdated(calls.command, (fleet.get("status") or {}).get("stamp")):
            await self._write_status(calls, order, fleet)

    async def _write_status(self, calls: Calls, order: FleetStatus, fleet: Json) -> None:
        before = fleet.get("status") or {}
        if order.state != "Refused" and order.generation == fleet["metadata"]["generation"]:
            await self._templates.keep(calls, fleet)
            await self._templates.prune(calls, fleet, order.served.template if order.served else "")
        fleet = await add_finalizer(calls, fleet)
        status = order.model_dump(include=_STATUS, warnings=False) | {
            "message": printable(order.message),
            "observedGeneration": order.generation,
            "conditions": fleet_conditions(order, before.get("conditions") or [], calls.command.time),
            "selector": f"{names.FLEET}={order.fleet}",
            "stamp": stamp(calls.command),
        }
        failure = before.get("failure") or {}
        if order.state == "Steady" or failure.get("version") != order.version:
            status["failure"] = None
        await calls.patch(FLEETS, fleet, {"status": status}, "status")

    async def _finish_deletion(self, calls: Calls, order: FleetStatus, fleet: Json | None) -> None:
        namespace, name, uid = order.namespace, order.fleet, order.uid or ""
        if fleet and not fleet["metadata"].get("deletionTimestamp"):
            return
        self._budgets.pop((namespace, name, uid), None)
        if budget := await calls.get(BUDGETS, namespace, budget_name(name)):
            metadata = budget["metadata"]
            owner = next((each["uid"] for each in metadata.get("ownerReferences") or ()), "")
            if owner == uid and (metadata.get("labels") or {}).get(names.FLEET) == name:
                await calls.delete(BUDGETS, namespace, metadata["name"], metadata["uid"])
        if fleet and FINALIZER in (finalizers := fleet["metadata"].get("finalizers") or ()):
            await calls.patch(FLEETS, fleet, {"metadata": {"finalizers": [f for f in finalizers if f != FINALIZER]}})


async def _pod_of(calls: Calls, order: OnRoom) -> Json | None:
    pod = await calls.get(PODS, order.namespace, order.room, order.uid)
    return pod if pod and (pod["metadata"].get("labels") or {}).get(names.FLEET) == order.fleet else None


async def _report_failure(calls: Calls, order: RoomCreate, problem: str) -> Outcome | None:
    fleet = await calls.get(FLEETS, order.namespace, order.fleet, order.fleet_uid)
    if fleet is None:
        return None
    # The same words for every room, so that a fleet of a thousand makes one write and one Event.
    failure = {"version": order.version, "message": printable(problem.replace(order.room, "ROOM"))}
    if (fleet.get("status") or {}).get("failure") != failure:
        await calls.patch(FLEETS, fleet, {"status": {"failure": failure}}, "status")
    note = f"Cannot create rooms of version {order.version}: {failure['message']}"
    notice = Notice("Fleet", fleet["metadata"], "FailedCreate", "Creating", note, True, cause=note)
    return Outcome(_refusal(order), [notice])


def creation_failed(_: Command, order: RoomCreate, failure: CallRefused | Unsettled) -> Outcome:
    """After the last attempt. A 403 that has lasted is a quota's or an admission policy's."""
    is_refused = isinstance(failure, CallRefused) or (failure.reply is not None and failure.reply.status == 403)
    return Outcome(_refusal(order) if is_refused else [])


def _refusal(order: RoomCreate) -> list[Json]:
    data = {"namespace": order.namespace, "fleet": order.fleet, "room": order.room}
    return [{"type": "room.refused", "data": data}] if order.report_refusal else []
