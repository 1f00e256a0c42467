"""Which ready rooms go first, when only some may."""

from functools import cache

from deadreckon.core.concerns.fleets.rooms import Rooms, bucket_of
from deadreckon.core.kernel.state import State
from deadreckon.schemas.fleet_rows import FleetRow


def in_order_of_deletion(state: State, rooms: Rooms, fleet: FleetRow, keys: list[str]) -> list[str]:
    """Those that a drain waits for; then, with `pack`, those of the node that is nearest to empty; then as given."""
    if not state.logic.tends_fleets:
        return keys
    scheduler = fleet.declared["template"].get("spec", {}).get("schedulerName", "")
    packs = (fleet.declared.get("scheduling") or state.policy.placement.strategy_of(scheduler)) == "pack"

    @cache
    def fullness(node: str) -> tuple[int, int, str]:
        """A match keeps a node whatever else goes. Rooms that we have deleted are as good as gone."""
        held = [rooms.of_pod(pod) for pod in state.pods.on(node) if pod.is_movable]
        states = [room.state if room else "" for room in held]
        return states.count("busy"), len(states) - states.count("deleting"), node

    def rank(key: str) -> tuple[bool, tuple[int, int, str] | tuple[()]]:
        room = rooms.rows[key]
        pod = rooms.pod_of(room)
        return not bucket_of(room).must_move, fullness(pod.node) if packs and pod else ()

    return sorted(keys, key=rank)
