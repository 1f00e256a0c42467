"""Rooms and fleets: their pods, the shield of a busy room, and the Fleet's status and finalizer."""

from collections.abc import Callable

from deadreckon.cluster.actuator.calls import CallRefused, Calls, is_outdated, stamp
from deadreckon.cluster.actuator.notices import Notice, Outcome
from deadreckon.cluster.actuator.room_pods import room_pod
from deadreckon.cluster.actuator.templates import FINALIZER, Templates, add_finalizer, owned_by
from deadreckon.cluster.client.api import BUDGETS, FLEETS, PODS
from deadreckon.cluster.watcher.fleet_events import TEMPLATE_DIGEST
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.fleets import MAX_ROOMS

# The address, with its credential, at which this namespace's fleet's room reports.
RoomAddress = Callable[[str, str, str], str]

_SHIELD_STAMP = "deadreckon.io/shield-stamp"
# Present when do-not-disrupt is ours to take off again, and not the template's.
_ADDED_PROTECTION = "deadreckon.io/added-do-not-disrupt"
_BUDGET_RECHECK = 60 * SECOND
_REMEMBERED_BUDGETS = 10_000
_STATUS = ("version", "desired", "replicas", "ready", "occupied", "updated", "state", "message")


def budget_name(fleet: str) -> str:
    return f"{fleet}-busy-rooms"


class RoomActions:
    def __init__(self, address: RoomAddress | None) -> None:
        self._address = address
        self._templates = Templates()
        # When each fleet's budget was last known to exist.
        self._budgets: dict[tuple[str, str, str], int] = {}

    async def create(self, calls: Calls) -> Outcome | None:
        data = calls.command.data
        namespace, fleet, uid, template = data["namespace"], data["fleet"], data.get("fleetUid"), data["template"]
        digest = ((template.get("metadata") or {}).get("annotations") or {}).get(TEMPLATE_DIGEST)
        address = self._address(namespace, fleet, data["room"]) if self._address else None
        if not (uid and digest):
            await calls.send("POST", PODS.path(namespace), room_pod(data, template, address, []), expect=(409,))
            return None
        try:
            if template := await self._templates.find(calls, namespace, fleet, uid, digest):
                pod = room_pod(data, template, address, owned_by(fleet, uid))
                # Strict, so that a misspelt field of the template is refused by name and not silently dropped.
                strict = {"fieldValidation": "Strict"}
                reply = await calls.send("POST", PODS.path(namespace), pod, params=strict, expect=(403, 409))
                if reply.status == 403:
                    raise CallRefused(reply.message)
        except (AttributeError, KeyError, TypeError):
            return await _report_failure(calls, "the template is not shaped like a pod's")
        except CallRefused as refusal:
            return await _report_failure(calls, str(refusal))
        return None

    async def delete(self, calls: Calls) -> None:
        data = calls.command.data
        uid = data.get("uid")
        if not uid and (pod := await _pod_of(calls)):
            uid = pod["metadata"]["uid"]
        if uid:
            await calls.delete(PODS, data["namespace"], data["room"], uid)

    async def shield(self, calls: Calls) -> None:
        """`room.shield` and `room.unshield`."""
        pod = await _pod_of(calls)
        annotations = (pod["metadata"].get("annotations") or {}) if pod else {}
        if pod is None or is_outdated(calls.command, annotations.get(_SHIELD_STAMP)):
            return
        busy = calls.command.type == "room.shield"
        changes: Json = {_SHIELD_STAMP: stamp(calls.command)}
        if busy and names.DO_NOT_DISRUPT not in annotations:
            changes |= {names.DO_NOT_DISRUPT: "true", _ADDED_PROTECTION: "true"}
        elif not busy and _ADDED_PROTECTION in annotations:
            changes |= {names.DO_NOT_DISRUPT: None, _ADDED_PROTECTION: None}
        labels = {names.BUSY: "true" if busy else None}
        await calls.patch(PODS, pod, {"metadata": {"labels": labels, "annotations": changes}})
        if busy:
            owners = [each for each in pod["metadata"].get("ownerReferences") or () if each["kind"] == "Fleet"]
            await self._ensure_budget(calls, owners)

    async def _ensure_budget(self, calls: Calls, owners: list[Json]) -> None:
        namespace, fleet, time = calls.command.data["namespace"], calls.command.data["fleet"], calls.command.time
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

    async def status(self, calls: Calls) -> None:
        data = calls.command.data
        fleet = await calls.get(FLEETS, data["namespace"], data["fleet"], data["uid"]) if data.get("uid") else None
        if data["state"] == "Deleted":
            await self._let_go(calls, fleet)
        elif fleet and not is_outdated(calls.command, (fleet.get("status") or {}).get("stamp")):
            await self._write_status(calls, fleet)

    async def _write_status(self, calls: Calls, fleet: Json) -> None:
        data, before = calls.command.data, fleet.get("status") or {}
        if data["state"] != "Refused" and data.get("generation") == fleet["metadata"]["generation"]:
            await self._templates.keep(calls, fleet)
        fleet = await add_finalizer(calls, fleet)
        status = {key: data[key] for key in _STATUS} | {
            "observedGeneration": data.get("generation"),
            "selector": f"{names.FLEET}={data['fleet']}",
            "stamp": stamp(calls.command),
        }
        failure = before.get("failure") or {}
        if data["state"] == "Steady" or failure.get("version") != data["version"]:
            status["failure"] = None
        await calls.patch(FLEETS, fleet, {"status": status}, "status")

    async def _let_go(self, calls: Calls, fleet: Json | None) -> None:
        namespace, name, uid = (calls.command.data.get(key) or "" for key in ("namespace", "fleet", "uid"))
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


async def _pod_of(calls: Calls) -> Json | None:
    data = calls.command.data
    pod = await calls.get(PODS, data["namespace"], data["room"], data.get("uid"))
    return pod if pod and (pod["metadata"].get("labels") or {}).get(names.FLEET) == data["fleet"] else None


async def _report_failure(calls: Calls, problem: str) -> Outcome | None:
    data = calls.command.data
    fleet = await calls.get(FLEETS, data["namespace"], data["fleet"], data["fleetUid"])
    if fleet is None:
        return None
    # The same words for every room, so that a fleet of a thousand makes one write and one Event.
    failure = {"version": data["version"], "message": problem.replace(data["room"], "ROOM")}
    if (fleet.get("status") or {}).get("failure") != failure:
        await calls.patch(FLEETS, fleet, {"status": {"failure": failure}}, "status")
    note = f"Cannot create rooms of version {data['version']}: {failure['message']}"
    return Outcome(notices=[Notice("Fleet", fleet["metadata"], "FailedCreate", "Creating", note, True, cause=note)])
