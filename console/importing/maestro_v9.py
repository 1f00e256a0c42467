"""From the YAML of a scheduler of Maestro 9 to a Fleet."""

from deadreckon.console.importing.fields import REQUIRED, Fields, without_empty
from deadreckon.console.importing.maestro import add_containers, bounds_of, fleet_metadata, placement_of, port_range_of
from deadreckon.schemas.base import Json

_BY_TARGET = "the fleet follows readyTarget both ways, and scales down after the policy's rooms.cooldownSeconds"


def from_maestro_v9(found: Fields) -> tuple[Json, Json]:
    """The Fleet's metadata and spec."""
    name, game = found.take("name", str, REQUIRED), found.take("game", str)
    pod = placement_of(found) | {"terminationGracePeriodSeconds": found.take("shutdownTimeout", int) or None}
    spec = {**_size(found.child("autoscaling", REQUIRED)), "portRange": port_range_of(found, "portRange")}
    if not spec["portRange"]:
        found.note("portRange", "Maestro's global range is not in the scheduler, so rooms get 7000 to 8000")
    spec = without_empty(spec) | {"template": {"spec": without_empty(pod)}}
    # Its older form has one container, whose fields are the scheduler's.
    add_containers(spec, found.children("containers") or [found], name, command="cmd", env="env", port="containerPort")
    if found.take("occupiedTimeout", int):
        found.lost("occupiedTimeout", "a match is never ended for its length; the pod's activeDeadlineSeconds can")
    if found.take("preventRoomsCreationWithError", bool):
        found.lost("preventRoomsCreationWithError", "rooms that fail are replaced after a wait that grows")
    found.lose("forwarders", "their addresses are in Maestro's own configuration; add them to spec.forwarders")
    found.lose("authorizedUsers", "Kubernetes' RBAC says who may edit a Fleet")
    return fleet_metadata(found, name, game), spec


def _size(given: Fields) -> Json:
    bounds, up = bounds_of(given), given.child("up")
    usage = None
    for trigger in [*up.children("metricsTrigger"), up.child("trigger")]:
        if usage is None and trigger.take("type", str, "room") in ("room", "legacy") and "usage" in trigger:
            if not 0 < (usage := trigger.take("usage", int)) <= 100:
                raise trigger.fault("usage", "should be from 1 to 100")
            trigger.note("usage", f"becomes readyTarget {(100 - usage) / 100}")
        trigger.lose_rest("only one usage of rooms is followed, and at once")
    up.lose_rest(_BY_TARGET)
    given.lose("down", _BY_TARGET)
    if given.take("enablePanicScale", bool):
        given.note("enablePanicScale", "left out: a fleet always scales up at once")
    if usage is None:
        given.lost(None, f"no trigger is on the usage of rooms, so the Fleet stays at replicas: {bounds['min']}")
        return {"replicas": bounds["min"]}
    return {"autoscaling": {"readyTarget": (100 - usage) / 100, **bounds}}
