"""The pod of a room, made from its fleet's template."""

import copy

from deadreckon.cluster.actuator.room_ports import open_ports, port_annotations, port_variables
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_commands import RoomCreate


def room_pod(order: RoomCreate, template: Json, address: str | None, owners: list[Json]) -> Json:
    given = template.get("metadata") or {}
    spec = copy.deepcopy(template["spec"])
    spec["schedulerName"] = spec.get("schedulerName") or names.SCHEDULER
    # A server that restarts in place has lost its match, and would come back under its old state.
    spec["restartPolicy"] = spec.get("restartPolicy") or "Never"
    variables = {
        "DEADRECKON_FLEET": order.fleet,
        "DEADRECKON_ROOM": order.room,
        "MAESTRO_SCHEDULER_NAME": order.fleet,
        "MAESTRO_ROOM_ID": order.room,
        **({"DEADRECKON_API": address} if address else {}),
        **port_variables(order.ports),
    }
    for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
        own = [each for each in container.get("env") or () if each.get("name") not in variables]
        # Ours come first, so that the template's own can refer to them as $(NAME).
        container["env"] = [{"name": name, "value": value} for name, value in variables.items()] + own
        # The kubelet then puts the end of a crashed container's log in the pod's status.
        container["terminationMessagePolicy"] = container.get("terminationMessagePolicy") or "FallbackToLogsOnError"
    open_ports(spec, order.ports)
    metadata = {
        "name": order.room,
        "labels": {**(given.get("labels") or {}), names.FLEET: order.fleet, names.FLEET_VERSION: order.version},
        # Checks fall back on a hash of the pod, which its variables would make different for each room.
        "annotations": {
            **(given.get("annotations") or {}),
            names.TEMPLATE_HASH: order.version,
            **port_annotations(spec, order.ports),
        },
        "ownerReferences": owners,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
