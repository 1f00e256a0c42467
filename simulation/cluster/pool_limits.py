"""Whether machines keep within a pool's limits, worked out plainly, for the limits that the workload uses."""

from collections.abc import Sequence

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.cloud import CloudMachine


def overrun(pool: Json, machines: Sequence[CloudMachine]) -> str:
    """The first limit that they exceed. Empty when there is none."""
    limits = pool["spec"].get("limits", {})
    for measure, used in (("nodes", len(machines)), ("cpu", sum(each.millicores for each in machines) / 1000)):
        if used > int(limits.get(measure, used + 1)):
            return f"its limit of {limits[measure]} {measure}, with {', '.join(each.name for each in machines)}"
    for kind in pool["spec"]["types"]:
        wanted = kind["name"], kind["capacityType"]
        count = sum((each.type, each.labels[names.CAPACITY_TYPE]) == wanted for each in machines)
        if count > kind.get("maxNodes", count):
            return f"its limit of {kind['maxNodes']} {kind['capacityType']} {kind['name']}"
    return ""
