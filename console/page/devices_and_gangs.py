"""What the page draws of preparing pods, devices and gangs."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from deadreckon.core.concerns.gangs.concern import Gangs
from deadreckon.core.concerns.gangs.explanation import gang_summary
from deadreckon.core.concerns.gangs.upkeep import standing_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.model import Model
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.schemas.base import Json

# Chosen in place of a resource. No real one has a space in its name.
DEVICES = "claimed devices"

_URGENCY = {"partial": 0, "starting": 2, "running": 3, "empty": 4, "finished": 4}
_WAITING = 1
_GANGS_NAMED = 3


def preparing(model: Model, pod: PodInfo) -> Json:
    row = model.concern(Preparations).rows.get(pod.uid)
    awaited = (row and row.message) or "the rest of its group"
    waited = model.state.now - row.began_at if row else 0
    return {"pod": pod.full_name, "node": pod.charged_node, "awaits": awaited, "waited": waited}


def devices_by_node(model: Model) -> dict[str, Counter[str]]:
    """Of each node's own: their `total`, and how many are `confirmed` by a claim or `reserved` for one."""
    stock = model.state.ledger.stock(DeviceStock)
    counts = defaultdict[str, Counter[str]](Counter)
    for name, device in stock.devices.items():
        standing = "confirmed" if name in stock.holdings.allocated else "reserved" * (name in stock.holdings.held)
        counts[device.node].update(("total", standing))
    return counts


def node_notes(model: Model, resource: str, devices: dict[str, Counter[str]], is_applied: bool) -> dict[str, Json]:
    """Only for the nodes that have devices, or on which a gang keeps space. `kept` is its amount of the resource."""
    state, roster = model.state, model.concern(Gangs).roster
    notes = defaultdict[str, Json](dict)
    for node, counts in devices.items():
        notes[node]["devices"] = [counts["confirmed"] + (counts["reserved"] if is_applied else 0), counts["total"]]
    for key, earmark in sorted(state.ledger.earmarks.items()):
        for node, amounts in earmark.nodes.items():
            note = notes[node]
            note["kept"] = note.get("kept", 0) + amounts.get(resource, 0)
            note["keptFor"] = [*note.get("keptFor", ()), roster.gang(key).full_name][:_GANGS_NAMED]
    return {node: note for node, note in notes.items() if node in state.nodes}


def gangs(model: Model, most: int) -> Json:
    """Those in trouble first. Another scheduler's are left out."""
    concern = model.concern(Gangs)

    def ranked() -> Iterator[tuple[int, str]]:
        for key, row in concern.rows.items():
            gang = concern.roster.gang(key)
            if row.is_ours or not gang.members:
                yield _URGENCY.get(standing_of(gang, row)[0], _WAITING), key

    every = list(ranked())
    first = ((concern.roster.gang(key), concern.rows[key]) for _, key in heapq.nsmallest(most, every))
    items = [
        {
            "gang": gang.full_name,
            **gang_summary(model.state, gang, row),
            "bound": sum(bool(pod.node) for pod in gang.placed.values()),
        }
        for gang, row in first
    ]
    return {"total": len(every), "items": items}


def gang_message(model: Model, pod: PodInfo) -> str:
    """Its members are not told one by one each time that this changes."""
    row = model.concern(Gangs).rows.get(pod.profile.gang)
    return row.message if row else ""
