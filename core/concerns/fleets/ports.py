"""Chooses the host ports of new rooms."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import FleetRow
from deadreckon.schemas.fleets import port_plan_of, ports_to_assign
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.port_plans import PortNeed, PortPlan

# What is added to a port's count of rooms, so that it comes after every port that is not held, or not ruled out.
_HELD = 2**32
_RULED_OUT = 2**62


class PortChooser(Listener):
    def __init__(self, state: State, rooms: Rooms) -> None:
        self._state = state
        self._rooms = rooms
        # By port: the pods other than rooms that have it, or wait for a node to have it on.
        self._holders = np.zeros(2**16, np.int64)
        self._held_by: dict[str, list[int]] = {}
        for pod in state.pods.values():
            self.pod_changed(pod, None)

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        self.pod_ended(pod)
        if (ports := pod.profile.shape.get("ports")) and not pod.finished and names.FLEET not in pod.profile.labels:
            numbers = self._held_by[pod.uid] = sorted({port[1] for port in ports})
            self._holders[numbers] += 1

    @override
    @skips_plain_pods()
    def pod_ended(self, pod: PodInfo) -> None:
        if numbers := self._held_by.pop(pod.uid, None):
            self._holders[numbers] -= 1

    def for_new_rooms(self, fleet: FleetRow, declared: Json, count: int) -> Iterator[list[Json]]:
        """The ports of `count` rooms made from `declared`. Add each room before taking the next."""
        plan = port_plan_of(declared) if self._state.logic.avoids_held_ports else _one_number_each(declared)
        for _ in range(count):
            yield self.choose(fleet, plan)

    def choose(self, fleet: FleetRow, plan: PortPlan, avoided: Collection[int] = ()) -> list[Json]:
        """The least used in the cluster, in rotation: rooms with different ports can share any node."""
        by_range: dict[range, list[int]] = {}
        for index, need in enumerate(plan.needs):
            if need.numbers:
                by_range.setdefault(need.numbers, []).append(index)
        chosen: dict[int, int] = {}
        for numbers, indexes in by_range.items():
            ranks = self._ranks(numbers, {*plan.fixed, *avoided, *chosen.values()})
            places = _lowest_in_rotation(ranks, len(indexes), fleet)
            chosen |= {index: numbers[place] for index, place in zip(indexes, places, strict=True)}
        return plan.filled(chosen)

    def _ranks(self, numbers: range, ruled_out: set[int]) -> NDArray[np.int64]:
        ranks = self._rooms.port_use[numbers.start : numbers.stop].astype(np.int64)
        if self._state.logic.avoids_held_ports:
            holders = self._holders[numbers.start : numbers.stop]
            ranks += holders + (holders > 0) * _HELD
            ranks[[number - numbers.start for number in ruled_out if number in numbers]] += _RULED_OUT
        return ranks


def _lowest_in_rotation(ranks: NDArray[np.int64], count: int, fleet: FleetRow) -> list[int]:
    places: list[int] = []
    level = -1
    while len(places) < count:
        # The declaration was checked for enough ports.
        level = ranks[ranks > level].min()
        equal = np.flatnonzero(ranks == level)
        turn = np.searchsorted(equal, fleet.next_port % len(ranks))
        places += np.concatenate((equal[turn:], equal[:turn]))[: count - len(places)].tolist()
        fleet.next_port = places[-1] + 1
    return places


def _one_number_each(declared: Json) -> PortPlan:
    """As before logic 5."""
    numbers = range(declared["portRange"]["start"], declared["portRange"]["end"] + 1)
    return PortPlan([PortNeed(numbers, [port]) for port in ports_to_assign(declared["template"])], frozenset())
