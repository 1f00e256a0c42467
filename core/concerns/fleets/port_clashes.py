"""Makes a room again when only the ports that we chose for it keep it off every node.

Its replacement gets ports that are free on a node where the rest of it fits. So the replacement is made again only if
another pod takes one of those first, and a room that lacks anything besides ports is left waiting.
"""

from collections.abc import Callable, Iterable

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.ports import PortChooser
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.timers import PORT_CHECK, PORT_CHECK_PERIOD
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.rules.host_ports import PORTS_TAKEN
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import FleetRow, RoomRow
from deadreckon.schemas.fleets import port_plan_of
from deadreckon.schemas.port_plans import PortPlan

# In one check of one fleet.
_MOST_ROOMS = 64
_MOST_NODES_WITHOUT_PORTS = 16

# Deletes the room of this key for a reason, and creates one from the declaration with these ports.
Remake = Callable[[Json, str, str, list[Json]], None]


class PortClashes:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms, chooser: PortChooser, remake: Remake) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self._chooser = chooser
        self._remake = remake

    def check(self, key: str) -> None:
        fleet = self._fleets.rows.get(key)
        if fleet and not fleet.deleted:
            for declared in (fleet.last_served, fleet.declared) if fleet.fallback else (fleet.declared,):
                self._check_rooms_of(key, fleet, declared)

    def _check_rooms_of(self, key: str, fleet: FleetRow, declared: Json) -> None:
        if not (waiting := self._unplaced(key, declared["version"], is_fallback=declared is not fleet.declared)):
            return
        state, plan = self._state, port_plan_of(declared)
        if not any(need.numbers for need in plan.needs):
            return
        state.timers.set(PORT_CHECK, key, state.now + PORT_CHECK_PERIOD)
        clashing = [each for each in waiting[:_MOST_ROOMS] if not state.placer.best(each[1].profile, "spread")]
        if not clashing:
            return
        remade = []
        with state.ledger.trial() as trial:
            for room_key, pod in clashing:
                if not (found := self._other_ports(trial, fleet, plan, self._rooms.rows[room_key], pod)):
                    # The others are of the same version, and would fare no better.
                    break
                remade.append((room_key, *found))
        for each in remade:
            self._remake(declared, *each)
        self._fleets.rows.touch(key)

    def _unplaced(self, key: str, version: str, *, is_fallback: bool) -> list[tuple[str, PodInfo]]:
        found = []
        for bucket, keys in self._rooms.buckets.get(key, {}).items():
            is_wanted = (bucket.state, bucket.version, bucket.is_fallback) == ("starting", version, is_fallback)
            for room_key in keys if is_wanted else ():
                pod = self._rooms.pod_of(self._rooms.rows[room_key])
                if pod and pod.awaits_node and not pod.charged_node:
                    found.append((room_key, pod))
        return sorted(found, key=lambda each: each[0])

    def _other_ports(
        self, trial: Trial, fleet: FleetRow, plan: PortPlan, room: RoomRow, pod: PodInfo
    ) -> tuple[str, list[Json]] | None:
        """The reason and the new ports. The trial is charged for them, so that no space is counted twice."""
        state = self._state
        chosen = set(self._rooms.port_numbers(room)) - plan.fixed
        kept = [port for port in pod.profile.shape.get("ports", ()) if port[1] not in chosen]
        without_chosen = self._with_ports(pod, kept)
        for _ in range(_MOST_NODES_WITHOUT_PORTS):
            if (node := state.placer.best(without_chosen, "spread")) is None:
                break
            neighbours = state.ledger.usage(node).loads.values()
            taken = {port[1] for profile in neighbours for port in profile.shape.get("ports", ())}
            if not (clashes := sorted(chosen & taken)):
                break
            ports = self._chooser.choose(fleet, plan, taken)
            new = [
                (port["protocol"], port["hostPort"], "") for port in ports if port["hostPort"] not in (0, *plan.fixed)
            ]
            if taken.isdisjoint(number for _, number, _ in new):
                trial.charge(pod, self._with_ports(pod, [*kept, *new]), node)
                return f"another pod holds its port {clashes[0]} on {node}, where it would fit", ports
            trial.set_closed(node, PORTS_TAKEN, True)
        return None

    def _with_ports(self, pod: PodInfo, ports: Iterable[tuple[str, int, str]]) -> Profile:
        fact = pod.fact.copy()
        fact["shape"] = {**fact["shape"], "ports": sorted((each[0], each[1], each[2]) for each in ports)}
        return self._state.pods.profiles.of(fact)
