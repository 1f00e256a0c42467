"""What is charged to each node: bound, assumed and reserved pods alike.

The ledger is derived from rows and is none itself, so a trial can change it freely and then put it back.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar, cast

import numpy as np

from deadreckon.core.inventory.census import Census
from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.earmarks import DEVICES, Earmarks
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.inventory.stock import Objects, Stock
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.reasons import Reason
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.quantity import LARGEST

# A resource that a node has one of unless it is closed, so that closing one invalidates no cache.
OPEN = "node open"
_NOBODY_HAS = 0
_LOG_LENGTH = 4096
_FEW_RESOURCES = 64
_NOTHING: Mapping[str, int] = {}

S = TypeVar("S", bound=Stock)

# Its profile, its node, and what it holds beyond the profile's own things.
Charge = tuple[Profile, str, tuple[Thing, ...]]


class Usage:
    __slots__ = ("loads", "requested")

    def __init__(self) -> None:
        self.loads: dict[ChargeOwner, Profile] = {}
        self.requested: dict[str, int] = {}


_UNUSED = Usage()


class Ledger:
    def __init__(self, objects: Objects | None = None) -> None:
        self.objects = objects or {}
        self._stocks: dict[object, Stock] = {}
        self.grid = Grid()
        self.census = Census(self.grid)
        self.loads: dict[ChargeOwner, Charge] = {}
        # The owners that are not pods.
        self.reservations: set[ChargeOwner] = set()
        self.holders: dict[Thing, set[ChargeOwner]] = {}
        # The owners with claims that the open trials have lifted or moved, each with the number of those trials.
        self.lifted: dict[ChargeOwner, int] = {}
        # priority: {node: loads}
        self.priorities: dict[int, dict[str, int]] = {}
        # node: why nothing may be placed there
        self.closed: dict[str, set[Reason]] = {}
        # node: why it is chosen only when no other node fits
        self.offered_last: dict[str, set[Reason]] = {}
        self.earmarks = Earmarks(self.grid)
        # host: its slots, less those taken beyond one per charged pod
        self.vm_capacity: dict[str, int] = {}
        # Rises with every change to what is charged or available.
        self.version = 0
        self._usage: dict[str, Usage] = {}
        self._rows = {OPEN: 1, VM_SLOT: 2}
        self._set_arrays(np.zeros((3, 0), np.int64), np.ones((3, 0), np.int64))
        self._stale: set[str] = set()
        # The needs and priority of the last preemptor, and the nodes that no eviction would make space on for it.
        self._preemptor: tuple[object, int] | None = None
        self._beyond_eviction: set[str] = set()
        self._log: list[int] = []
        self._log_start = 0

    def _set_arrays(self, free: Numbers, allocatable: Numbers) -> None:
        self._free, self.allocatable = free, allocatable
        # Views of the same numbers. For one at a time, they are several times quicker.
        self.free_rows = [row.data for row in free]
        self.allocatable_rows = [row.data for row in allocatable]

    def usage(self, node: str) -> Usage:
        return self._usage.get(node, _UNUSED)

    def stock(self, wanted: Callable[["Ledger"], S]) -> S:
        if wanted not in self._stocks:
            self._stocks[wanted] = wanted(self)
        return cast(S, self._stocks[wanted])

    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        for stock in self._stocks.values():
            if kind in stock.kinds:
                stock.object_changed(kind, key, before)

    def hold(self, owner: ChargeOwner, things: Iterable[Thing]) -> None:
        """A charge holds its things by itself. This is for an owner that takes no space."""
        for thing in things:
            self.holders.setdefault(thing, set()).add(owner)
            self._holders_changed(thing)

    def let_go(self, owner: ChargeOwner, things: Iterable[Thing]) -> None:
        for thing in dict.fromkeys(things):
            self.holders[thing].remove(owner)
            if not self.holders[thing]:
                del self.holders[thing]
            self._holders_changed(thing)

    def is_settled(self, thing: Thing) -> bool:
        return any(stock.is_settled(thing) for stock in self._stocks.values() if thing.kind in stock.things)

    def _holders_changed(self, thing: Thing) -> None:
        self.version += 1
        for stock in self._stocks.values():
            if thing.kind in stock.things:
                stock.holders_changed(thing)

    def capacity(self, node: str, resource: str) -> int:
        if resource == VM_SLOT:
            return self.vm_capacity.get(node, LARGEST)
        return self.grid.facts[node]["allocatable"].get(resource, 0)

    def free_on(self, node: str, resource: str) -> int:
        """Negative when the node is over-committed."""
        return self.capacity(node, resource) - self.usage(node).requested.get(resource, 0)

    def requested_below(self, node: str, priority: int) -> dict[str, int]:
        """What the node's pods of a lower priority take."""
        taken: dict[str, int] = {}
        for profile in self.usage(node).loads.values():
            for resource, amount in profile.needs if profile.priority < priority else ():
                taken[resource] = taken.get(resource, 0) + amount
        return taken

    def has_space(self, node: str, profile: Profile, freed: Mapping[str, int] = _NOTHING) -> bool:
        if node in self.closed:
            return False
        requested = self.usage(node).requested
        for resource, amount in profile.needs:
            if amount > self.capacity(node, resource) - requested.get(resource, 0) + freed.get(resource, 0):
                return False
        return True

    def has_space_by_eviction(self, node: str, profile: Profile) -> bool:
        """Each pod of a burst asks about the nodes that the others took, so a no is kept until the node changes."""
        if (profile.needs, profile.priority) != self._preemptor:
            self._preemptor, self._beyond_eviction = (profile.needs, profile.priority), set()
        if node in self._beyond_eviction:
            return False
        if not (has_space := self.has_space(node, profile, self.requested_below(node, profile.priority))):
            self._beyond_eviction.add(node)
        return has_space

    def earmarked_against(self, profile: Profile) -> Mask | None:
        """The nodes with space kept for a gang where the rest is too little for it. None if there are none."""
        if (withheld := self.earmarks.withheld_from(profile)) is None:
            return None
        free, short = self.free(), np.zeros(len(withheld.slots), np.bool_)
        for resource, amount in profile.needs:
            if (kept := withheld.amounts.get(resource)) is not None:
                short |= free[self.row(resource)].take(withheld.slots) < kept + amount
        if DEVICES in withheld.amounts and "deviceClaims" in profile.shape:
            short |= withheld.amounts[DEVICES] > 0
        if not short.any():
            return None
        nodes = np.zeros(self.grid.size, np.bool_)
        nodes[withheld.slots[short]] = True
        return nodes

    def could_hold(self, profile: Profile) -> Mask:
        """Rules out nodes that are too small for the pod even when empty."""
        large_enough = self.grid.present
        for resource, amount in profile.needs:
            large_enough = large_enough & (self.allocatable[self.row(resource)] >= amount)
        return large_enough

    def charge(self, owner: ChargeOwner, profile: Profile, node: str, holds: tuple[Thing, ...] = ()) -> None:
        """It holds the profile's things, and these too. The owner must have no charge."""
        self.loads[owner] = profile, node, holds
        usage = self._usage.get(node) or self._usage.setdefault(node, Usage())
        usage.loads[owner] = profile
        if not isinstance(owner, PodInfo):
            self.reservations.add(owner)
        if profile.holds or holds:
            self.hold(owner, profile.holds + holds)
        self._adjust(usage, profile, node, 1)

    def charge_all(self, pods: Iterable[PodInfo], node: str) -> None:
        """As `charge` for each of one or more, but what concerns the node is done once."""
        usage = self._usage.setdefault(node, Usage())
        requested, priorities = usage.requested, dict[int, int]()
        for pod in pods:
            profile = usage.loads[pod] = pod.profile
            self.loads[pod] = profile, node, pod.holds
            if profile.holds or pod.holds:
                self.hold(pod, profile.holds + pod.holds)
            for resource, amount in profile.needs:
                requested[resource] = requested.get(resource, 0) + amount
            priorities[profile.priority] = priorities.get(profile.priority, 0) + 1
            self.census.adjust(profile, node, 1)
        for priority, count in priorities.items():
            peers = self.priorities.setdefault(priority, {})
            peers[node] = peers.get(node, 0) + count
        self._changed(node)

    def release(self, owner: ChargeOwner) -> None:
        profile, node, holds = self.loads.pop(owner)
        usage = self._usage[node]
        del usage.loads[owner]
        self.reservations.discard(owner)
        if profile.holds or holds:
            self.let_go(owner, profile.holds + holds)
        self._adjust(usage, profile, node, -1)
        if not usage.loads:
            del self._usage[node]

    def _adjust(self, usage: Usage, profile: Profile, node: str, change: int) -> None:
        requested = usage.requested
        for resource, amount in profile.needs:
            if total := requested.get(resource, 0) + change * amount:
                requested[resource] = total
            else:
                del requested[resource]
        peers = self.priorities.get(profile.priority) or self.priorities.setdefault(profile.priority, {})
        if loads := peers.get(node, 0) + change:
            peers[node] = loads
        else:
            del peers[node]
            if not peers:
                del self.priorities[profile.priority]
        self.census.adjust(profile, node, change)
        self._changed(node)

    def trial(self, without: Iterable[ChargeOwner] = ()) -> Trial:
        """For a `with` block, at whose end the ledger is as it was."""
        return Trial(self, without)

    def set_closed(self, node: str, reason: Reason, closed: bool) -> None:
        reasons = self.closed.pop(node, set()) - {reason} | ({reason} if closed else set())
        if reasons:
            self.closed[node] = reasons
        self._changed(node)

    def set_offered_last(self, node: str, reason: Reason, is_last: bool) -> None:
        if reasons := self.offered_last.pop(node, set()) - {reason} | ({reason} if is_last else set()):
            self.offered_last[node] = reasons

    def set_vm_capacity(self, node: str, capacity: int | None) -> None:
        if capacity is None:
            self.vm_capacity.pop(node, None)
        else:
            self.vm_capacity[node] = capacity
        self._changed(node)

    def put_node(self, fact: NodeFact, is_trial: bool = False) -> None:
        name, size = fact["name"], self.grid.size
        is_new = name not in self.grid.slots
        self.grid.put(fact, is_trial)
        if self.grid.size != size:
            self.census.forget_counts()
        elif is_new:
            self.census.adjust_slot(self.grid.slots[name], self.usage(name).loads.values(), 1)
        for resource in fact["allocatable"]:
            self._rows.setdefault(resource, len(self._rows) + 1)
        rows, slots = self._free.shape
        growth = ((0, len(self._rows) + 1 - rows), (0, self.grid.size - slots))
        if growth != ((0, 0), (0, 0)):
            self._set_arrays(np.pad(self._free, growth), np.pad(self.allocatable, growth, constant_values=1))
        slot = self.grid.slots[name]
        self._free[:, slot] = 0
        # At least 1, because scores divide by it.
        self.allocatable[:, slot] = 1
        for resource, amount in fact["allocatable"].items():
            self.allocatable[self._rows[resource], slot] = max(amount, 1)
        self._changed(name)
        for stock in self._stocks.values():
            stock.node_changed(name)

    def remove_node(self, name: str) -> None:
        self._free[:, self.grid.slots[name]] = 0
        self.census.adjust_slot(self.grid.slots[name], self.usage(name).loads.values(), -1)
        self.grid.remove(name)
        self._beyond_eviction.discard(name)
        self.version += 1
        for stock in self._stocks.values():
            stock.node_changed(name)

    def drop_unused_resources(self) -> None:
        """Right after a node has changed, and never in a trial: rankings remember which row a resource has."""
        if len(self._rows) <= _FEW_RESOURCES:
            return
        used = {OPEN, VM_SLOT}.union(*(fact["allocatable"] for fact in self.grid.facts.values()))
        kept = {resource: row for resource, row in self._rows.items() if resource in used}
        rows = [_NOBODY_HAS, *kept.values()]
        self._set_arrays(self._free[rows], self.allocatable[rows])
        self._rows = {resource: row for row, resource in enumerate(kept, 1)}

    def _changed(self, node: str) -> None:
        self.version += 1
        self._beyond_eviction.discard(node)
        if node in self.grid.slots:
            self._stale.add(node)

    def row(self, resource: str) -> int:
        return self._rows.get(resource, _NOBODY_HAS)

    def free(self) -> Numbers:
        """By resource row and slot; never below zero."""
        if self._stale:
            free, rows, grid = self.free_rows, self._rows, self.grid
            for node in self._stale:
                if (slot := grid.slots.get(node)) is None:
                    continue
                requested = self.usage(node).requested
                for resource, amount in grid.facts[node]["allocatable"].items():
                    left = amount - requested.get(resource, 0)
                    free[rows[resource]][slot] = left if left > 0 else 0
                left = self.vm_capacity.get(node, LARGEST) - requested.get(VM_SLOT, 0)
                free[rows[VM_SLOT]][slot] = left if left > 0 else 0
                free[rows[OPEN]][slot] = node not in self.closed
                self._log.append(slot)
            self._stale.clear()
            if len(self._log) > _LOG_LENGTH:
                self._log_start += len(self._log) - _LOG_LENGTH // 2
                del self._log[: -_LOG_LENGTH // 2]
        return self._free

    def changed_since(self, mark: int) -> tuple[list[int] | None, int]:
        """The slots that `free` has changed, or None if that is too long ago; and the mark for next time."""
        position = mark - self._log_start
        return (self._log[position:] if position >= 0 else None), self._log_start + len(self._log)
