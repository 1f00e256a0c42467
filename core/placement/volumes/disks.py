"""How many volumes each CSI driver has attached to each node, or is about to, and how many it can."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.stock import Objects, Stock
from deadreckon.core.placement.volumes.claims import class_name, look_up, named_volume
from deadreckon.core.placement.volumes.members import set_member
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import ATTACHMENT, CSI_NODE, STORAGE_CLASS
from deadreckon.schemas.kinds.volume import MIGRATED_TO, VOLUME
from deadreckon.schemas.quantity import LARGEST

UNLIMITED = LARGEST
_MOST_OUTDATED = 4096

# The kind and the key of a claim or a VolumeAttachment.
_User = tuple[str, str]


class CsiDisk(NamedTuple):
    driver: str
    handle: str
    # The in-tree plug-in that it is written for. It counts only on nodes that have migrated that.
    plugin: str = ""


class _Use(NamedTuple):
    volume: str
    disk: CsiDisk | None
    nodes: frozenset[str]


def disk_of(key: str, claim: Json | None, objects: Objects) -> CsiDisk | None:
    """A claim whose volume is not known counts as one of its class's provisioner."""
    if claim is None:
        return None
    if volume := look_up(objects, VOLUME.name, named_volume(claim)):
        return CsiDisk(*volume["disk"]) if "disk" in volume else None
    storage_class = look_up(objects, STORAGE_CLASS.name, class_name(claim))
    if not (provisioner := storage_class["provisioner"] if storage_class else ""):
        return None
    plugin = provisioner if provisioner in MIGRATED_TO else ""
    return CsiDisk(MIGRATED_TO.get(provisioner, provisioner), f" for {key}", plugin)


class AttachedDisks(Stock):
    kinds = (CLAIM.name, VOLUME.name, STORAGE_CLASS.name, CSI_NODE.name, ATTACHMENT.name)
    things = (CLAIM.name,)

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._objects = ledger, ledger.objects
        self._uses: dict[_User, _Use] = {}
        self._users_of: dict[str, set[_User]] = {}
        self._in_tree: set[_User] = set()
        self._outdated = {(CLAIM.name, thing.name) for thing in ledger.holders if thing.kind == CLAIM.name}
        self._outdated.update((ATTACHMENT.name, key) for key in self._objects[ATTACHMENT.name])
        # (driver, handle): {node: its users there}
        self._attached: dict[tuple[str, str], Counter[str]] = {}
        # driver: {node: distinct disks}
        self._counts: dict[str, Counter[str]] = {}
        # By slot, and only while no node changes: by driver the counts and the limits, and by plug-in who migrated it.
        self._memo: object = None
        self._count_columns: dict[str, Numbers] = {}
        self._limit_columns: dict[str, Numbers] = {}
        self._migrated: dict[str, Mask] = {}
        # driver: {instance type: its lowest limit}, with the highest of all under no type
        self._by_type: dict[str, dict[str, int]] = {}

    @override
    def holders_changed(self, thing: Thing) -> None:
        self._outdate([(CLAIM.name, thing.name)])

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == VOLUME.name:
            self._outdate(self._users_of.get(key, ()))
        elif kind == STORAGE_CLASS.name:
            self._outdate(self._uses)
        elif kind == CSI_NODE.name:
            self._memo = None
            self._outdate(self._in_tree)
        else:
            self._outdate([(kind, key)])

    def _outdate(self, users: Iterable[_User]) -> None:
        self._outdated.update(users)
        if len(self._outdated) > _MOST_OUTDATED:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._memo is not self._ledger.grid.memo:
            self._memo = self._ledger.grid.memo
            self._count_columns, self._limit_columns, self._migrated, self._by_type = {}, {}, {}, {}
        for user in self._outdated:
            before, now = self._uses.get(user), self._use_by(user)
            for use, change in ((before, -1), (now, 1)) if now != before else ():
                if use:
                    self._record(user, use, change)
        self._outdated.clear()

    def _use_by(self, user: _User) -> _Use | None:
        (kind, key), ledger = user, self._ledger
        if (found := look_up(self._objects, kind, key)) is None:
            return None
        if kind == CLAIM.name:
            nodes = {ledger.loads[each][1] for each in ledger.holders.get(Thing(kind, key), ()) if each in ledger.loads}
            name, disk = named_volume(found), disk_of(key, found, self._objects)
        else:
            volume = look_up(self._objects, VOLUME.name, found["volume"])
            nodes, name = {found["node"]}, found["volume"]
            disk = CsiDisk(*volume["disk"]) if volume and "disk" in volume else None
        if not nodes:
            return None
        counted = (node for node in nodes if disk and (not disk.plugin or self._has_migrated(node, disk.plugin)))
        return _Use(name, disk, frozenset(counted))

    def _record(self, user: _User, use: _Use, change: int) -> None:
        self._uses.update({user: use}) if change > 0 else self._uses.pop(user)
        set_member(self._users_of, use.volume, user, change > 0)
        if use.disk is None:
            return
        driver, handle, plugin = use.disk
        if plugin:
            self._in_tree.add(user) if change > 0 else self._in_tree.remove(user)
        users = self._attached.setdefault((driver, handle), Counter())
        counts, column = self._counts.setdefault(driver, Counter()), self._count_columns.get(driver)
        for node in use.nodes:
            users[node] += change
            if users[node] == (1 if change > 0 else 0):
                counts[node] += change
                if column is not None and node in self._ledger.grid.slots:
                    column[self._ledger.grid.slots[node]] += change
            for counter in (users, counts):
                if not counter[node]:
                    del counter[node]
        if not users:
            del self._attached[driver, handle]
        if not counts:
            del self._counts[driver]

    def _has_migrated(self, node: str, plugin: str) -> bool:
        return plugin in (look_up(self._objects, CSI_NODE.name, node) or {}).get("migrated", ())

    def over_limit(self, driver: str, disks: Collection[CsiDisk]) -> Mask:
        """The nodes that cannot attach these too. One that is there already costs nothing more."""
        self._catch_up()
        grid = self._ledger.grid
        more = np.zeros(grid.size, np.int64)
        for _, handle, plugin in disks:
            applies = self._migrating(plugin) if plugin else grid.present
            is_new = applies & ~grid.mask_of(self._attached.get((driver, handle), ()))
            more += is_new
        beyond = self.counts(driver) + more > self.limits(driver)
        over: Mask = beyond & (more > 0)
        # A preemptor's disk counts beside its victim's, and only one of the two can be attached.
        for slot in np.flatnonzero(beyond & (more == 0)):
            node, there = grid.names[slot], self._used_on(grid.names[slot])
            over[slot] = any(node in self._attached.get(disk[:2], ()) and disk not in there for disk in disks)
        return over

    def _used_on(self, node: str) -> set[CsiDisk | None]:
        """By pods that are bound or assumed there."""
        loads = self._ledger.usage(node).loads
        things = (thing for owner, profile in loads.items() if owner.standing != "reserved" for thing in profile.holds)
        return {use.disk for thing in things if (use := self._uses.get((thing.kind, thing.name)))}

    def _migrating(self, plugin: str) -> Mask:
        if plugin not in self._migrated:
            self._migrated[plugin] = np.array([self._has_migrated(name, plugin) for name in self._ledger.grid.names])
        return self._migrated[plugin]

    def counts(self, driver: str) -> Numbers:
        self._catch_up()
        if driver not in self._count_columns:
            grid = self._ledger.grid
            counts = {
                grid.slots[name]: each for name, each in self._counts.get(driver, {}).items() if name in grid.slots
            }
            column = self._count_columns[driver] = np.zeros(grid.size, np.int64)
            column[list(counts)] = list(counts.values())
        return self._count_columns[driver]

    def limits(self, driver: str) -> Numbers:
        self._catch_up()
        if driver in self._limit_columns:
            return self._limit_columns[driver]
        grid, rows = self._ledger.grid, self._objects[CSI_NODE.name]
        limits, by_type, unstated = [UNLIMITED] * grid.size, self._by_type.setdefault(driver, {}), []
        for name, slot in grid.slots.items():
            labels, stated = grid.facts[name]["labels"], rows[name].fact["limits"] if name in rows else {}
            if driver in stated:
                limit = limits[slot] = UNLIMITED if stated[driver] is None else stated[driver]
                if of_type := labels.get(names.INSTANCE_TYPE):
                    by_type[of_type] = min(limit, by_type.get(of_type, limit))
                by_type[""] = max(limit, by_type.get("", limit))
            elif names.POOL in labels:
                unstated.append((slot, labels))
        for slot, labels in unstated:
            limits[slot] = _expected(by_type, labels)
        self._limit_columns[driver] = np.array(limits, np.int64)
        return self._limit_columns[driver]

    def expected_limits(self, driver: str, offers: Grid) -> Numbers:
        """By slot, of nodes that are yet to be bought."""
        self.limits(driver)
        column, by_type = offers.column(names.INSTANCE_TYPE), self._by_type[driver]
        limits = [_expected(by_type, {names.INSTANCE_TYPE: str(of_type or "")}) for of_type in column.id_of]
        expected: Numbers = np.array(limits, np.int64)[column.ids]
        return expected


def _expected(by_type: dict[str, int], labels: dict[str, str]) -> int:
    """Of a pool's node whose driver has yet to say: what its type has shown, or else the most that any node has."""
    return by_type.get(labels.get(names.INSTANCE_TYPE, ""), by_type.get("", UNLIMITED))
