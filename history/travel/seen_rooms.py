"""A fleet's rooms as the cluster has them. The model counts its own commands as done, even if none was sent."""

from collections import Counter

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.tally import LIVING
from deadreckon.core.model import Model
from deadreckon.schemas.fleet_rows import RoomRow


def living_rooms(model: Model, fleet: str, has_record: bool) -> Counter[tuple[str, str]]:
    """By version and state."""
    rooms, found = model.concern(Fleets).rooms, Counter[tuple[str, str]]()
    for bucket, keys in rooms.buckets.get(fleet, {}).items():
        if has_record:
            found[bucket.version, bucket.state] += len(keys)
        else:
            found.update((bucket.version, seen_state(rooms, rooms.rows[key])) for key in keys)
    return Counter({key: count for key, count in found.items() if key[1] in LIVING})


def seen_state(rooms: Rooms, room: RoomRow) -> str:
    """Without our creations, deletions and allocations. Empty for a room that does not exist."""
    pod = rooms.pod_of(room)
    if pod is None:
        return room.state if room.report else ""
    if room.deleted and not (pod.terminating or pod.finished):
        return "busy" if room.report == "occupied" else "ready" if room.deleted == "ready" else "starting"
    return "ready" if room.state == "busy" and room.report == "ready" else room.state
