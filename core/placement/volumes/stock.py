"""The supply of every storage class, and what is already decided for claims that are not yet bound."""

from collections.abc import Set
from typing import NamedTuple

import orjson
from typing_extensions import override

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.stock import Stock
from deadreckon.core.placement.volumes.claims import (
    CHOSEN,
    FAILED,
    ORDERED,
    UNREPORTED,
    Want,
    as_terms,
    claims_of,
    class_name,
    is_reserved_for,
    look_up,
    named_volume,
    reports_capacity,
)
from deadreckon.core.placement.volumes.members import set_member
from deadreckon.core.placement.volumes.supply import ClassSupply, Provisioner
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import CSI_DRIVER, STORAGE_CAPACITY, STORAGE_CLASS
from deadreckon.schemas.kinds.volume import VOLUME

_NONE: Set[str] = frozenset()


class OpenClaims(NamedTuple):
    """A pod's claims of one class for which nothing is decided, the smallest first."""

    storage_class: str
    keys: tuple[str, ...]
    wants: tuple[Want, ...]


class ClaimPlan(NamedTuple):
    # By key: the volume that it is to get, or else the node that its volume is to be made for.
    volumes: dict[str, Json]
    nodes: dict[str, str]
    open: list[OpenClaims]


def unreported(key: str, storage_class: str, node: str, size: int) -> Thing:
    return Thing(UNREPORTED, key, orjson.dumps([storage_class, node, size]).decode())


def has_unbound_claims(profile: Profile, ledger: Ledger) -> bool:
    return any(claim and not named_volume(claim) for _, claim in claims_of(profile, ledger.objects))


class VolumeStock(Stock):
    kinds = (STORAGE_CLASS.name, CSI_DRIVER.name, STORAGE_CAPACITY.name, VOLUME.name, CLAIM.name)
    things = (CHOSEN, ORDERED, FAILED, UNREPORTED)

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._objects = ledger, ledger.objects
        self._supplies: dict[str, ClassSupply] = {}
        # The things that are held, by kind and name, and by kind and purpose.
        self._purposes: dict[tuple[str, str], set[str]] = {}
        self._names: dict[tuple[str, str], set[str]] = {}
        # claim: the volumes whose claimRef names it
        self._reserved: dict[str, set[str]] = {}
        # claim: the class that counts it as in flight, until its selected node is seen
        self._ordered_from: dict[str, str] = {}
        for kind in (STORAGE_CLASS.name, STORAGE_CAPACITY.name, VOLUME.name):
            for key in self._objects[kind]:
                self.object_changed(kind, key, None)
        for thing in ledger.holders:
            if thing.kind in self.things:
                self.holders_changed(thing)

    def supply(self, storage_class: str) -> ClassSupply:
        if storage_class not in self._supplies:
            self._supplies[storage_class] = ClassSupply(self._ledger.grid)
        return self._supplies[storage_class]

    def failed_nodes(self, key: str) -> Set[str]:
        return self._purposes.get((FAILED, key), _NONE)

    def ordered_for(self, node: str) -> Set[str]:
        """The claims that a pod or a write on its way means to provision there."""
        return self._names.get((ORDERED, node), _NONE)

    def plan_for(self, profile: Profile) -> ClaimPlan:
        found, undecided = ClaimPlan({}, {}, []), list[tuple[str, int, str, Want]]()
        for key, claim in claims_of(profile, self._objects):
            if claim is None or named_volume(claim) or "traits" not in claim:
                continue
            want = Want.of(claim)
            if node := claim.get("selectedNode"):
                found.nodes[key] = node
            elif volume := self._volume_for(key, claim, want):
                found.volumes[key] = volume
            elif nodes := self._purposes.get((ORDERED, key)):
                found.nodes[key] = min(nodes)
            else:
                undecided.append((class_name(claim), want.bytes, key, want))
        undecided.sort()
        for name in dict.fromkeys(each[0] for each in undecided):
            keys, wants = zip(*(each[2:] for each in undecided if each[0] == name), strict=True)
            found.open.append(OpenClaims(name, keys, wants))
        return found

    def _volume_for(self, key: str, claim: Json, want: Want) -> Json | None:
        """One whose claimRef names it, or else one that is held for it."""
        volumes = self._objects[VOLUME.name]
        for name in sorted(self._reserved.get(key, ())):
            volume = volumes[name].fact
            is_of_class = class_name(volume) == class_name(claim)
            if is_of_class and is_reserved_for(volume, key, claim) and want.could_use(volume):
                return volume
        held = (volumes[name].fact for name in sorted(self._names.get((CHOSEN, key), ())) if name in volumes)
        return next((volume for volume in held if "isFree" in volume), None)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        now = look_up(self._objects, kind, key)
        if kind == CLAIM.name:
            self._count_order(key)
        elif kind == VOLUME.name:
            self._volume_changed(key, before, now)
        elif kind == STORAGE_CAPACITY.name:
            for capacity, exists in ((before, False), (now, True)):
                if capacity:
                    self.supply(capacity["storageClass"]).set_capacity(key, capacity, exists)
        else:
            for name in [key] if kind == STORAGE_CLASS.name else self._objects[STORAGE_CLASS.name]:
                self.supply(name).set_provisioner(self._provisioner_of(name))
        if now is None and kind != CLAIM.name:
            self._supplies = {name: supply for name, supply in self._supplies.items() if not supply.is_empty()}

    def _provisioner_of(self, name: str) -> Provisioner:
        found = look_up(self._objects, STORAGE_CLASS.name, name)
        if not (found and found["provisioner"]):
            return Provisioner()
        return Provisioner(as_terms(found["topologies"]), reports_capacity(self._objects, name))

    def _volume_changed(self, name: str, before: Json | None, now: Json | None) -> None:
        if before and "isFree" in before:
            self.supply(class_name(before)).remove_volume(name)
        if now and "isFree" in now:
            self.supply(class_name(now)).add_volume(now, (CHOSEN, name) in self._purposes)
        for volume, is_member in ((before, False), (now, True)):
            if volume and "claim" in volume and "traits" in volume:
                set_member(self._reserved, volume["claim"][0], name, is_member)

    @override
    def holders_changed(self, thing: Thing) -> None:
        is_held = thing in self._ledger.holders
        set_member(self._purposes, (thing.kind, thing.name), thing.purpose, is_held)
        set_member(self._names, (thing.kind, thing.purpose), thing.name, is_held)
        if thing.kind == ORDERED:
            self._count_order(thing.name)
        elif thing.kind == UNREPORTED:
            storage_class, node, size = orjson.loads(thing.purpose)
            self.supply(storage_class).set_in_flight(thing, node, size if is_held else 0)
        elif (
            thing.kind == CHOSEN and (volume := look_up(self._objects, VOLUME.name, thing.name)) and "isFree" in volume
        ):
            self.supply(class_name(volume)).set_held(thing.name, (CHOSEN, thing.name) in self._purposes)

    def _count_order(self, key: str) -> None:
        if (counted_by := self._ordered_from.pop(key, None)) is not None:
            self.supply(counted_by).set_in_flight(key, "", 0)
        nodes, claim = self._purposes.get((ORDERED, key)), look_up(self._objects, CLAIM.name, key)
        if nodes and claim and "traits" in claim and not (named_volume(claim) or "selectedNode" in claim):
            self._ordered_from[key] = class_name(claim)
            self.supply(class_name(claim)).set_in_flight(key, min(nodes), claim["traits"]["bytes"])
