"""A PodGroup's status, where its scheduler is the one to write it. scheduler-plugins has a controller for that."""

from deadreckon.cluster.actuator.calls import CallRefused, Calls
from deadreckon.cluster.actuator.conditions import conditions
from deadreckon.cluster.actuator.notices import timestamp
from deadreckon.cluster.client.api import MERGE_PATCH, Resource
from deadreckon.cluster.messages import printable
from deadreckon.cluster.rights import Feature, needs
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.concerns.gangs import PodGroupStatus
from deadreckon.schemas.kinds.pod_group import KUBERNETES, VOLCANO

_RESOURCES = {
    version: Resource(api.kind, version, api.plural) for api in (VOLCANO, KUBERNETES) for version in api.versions
}
_OF_VOLCANO = _RESOURCES[VOLCANO.versions[0]]
_PLACED = ("starting", "running", "finished")
# Volcano's Job controller makes no pods while the phase is Pending, so we never write that.
_PHASES = {"running": "Running", "partial": "Unknown", "finished": "Completed"}

STATUS_RIGHTS = [
    *needs(Feature.GANGS, "patch", _OF_VOLCANO),
    *(need for each in _RESOURCES.values() for need in needs(Feature.GANGS, "get", each)),
    *(need for each in _RESOURCES.values() for need in needs(Feature.GANGS, "patch", each, "status")),
]


async def write_group_status(calls: Calls, order: PodGroupStatus) -> None:
    if (resource := _RESOURCES.get(order.api_version)) is None:
        raise CallRefused(f"no status is written for a PodGroup of {quoted(order.api_version)}")
    if (group := await calls.get(resource, order.namespace, order.name, order.uid)) is None:
        return
    before = (group.get("status") or {}).get("conditions") or []
    if resource is not _OF_VOLCANO:
        await calls.patch(resource, group, {"status": _of_kubernetes(calls, order, group, before)}, "status")
        return
    status = _of_volcano(calls, order)
    guarded = {"metadata": {"resourceVersion": group["metadata"]["resourceVersion"]}, "status": status}
    path = resource.path(order.namespace, order.name, "status")
    # Its CRD has a status subresource only in some releases.
    if not (await calls.send("PATCH", path, guarded, content_type=MERGE_PATCH, expect=(404,))).ok:
        await calls.patch(resource, group, {"status": status})


def _of_volcano(calls: Calls, order: PodGroupStatus) -> Json:
    condition = {
        "type": "Scheduled" if order.state in _PLACED else "Unschedulable",
        "status": "True",
        "reason": order.state.capitalize(),
        "message": printable(order.message),
        "transitionID": calls.command.id,
        "lastTransitionTime": timestamp(calls.command.time),
    }
    return {"phase": _PHASES.get(order.state, "Inqueue"), "conditions": [] if order.state == "empty" else [condition]}


def _of_kubernetes(calls: Calls, order: PodGroupStatus, group: Json, before: list[Json]) -> Json:
    name = "PodGroupScheduled" if order.api_version.endswith("v1alpha2") else "PodGroupInitiallyScheduled"
    is_placed = order.state in _PLACED
    if not is_placed and any(each["type"] == name and each["status"] == "True" for each in before):
        # Once true, it stays so.
        return {}
    verdict = name, is_placed, "Scheduled" if is_placed else "Unschedulable", printable(order.message)
    own = conditions([verdict], group["metadata"].get("generation", 0), before, calls.command.time)
    return {"conditions": [*(each for each in before if each["type"] != name), *own]}
