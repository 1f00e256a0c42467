"""Who has which device. The API server would let two claims have one, so only this keeps that from happening.

A device is taken if a claim is seen to have it, or if a `Thing` for it is held: by a pod that is not yet seen bound, by
a write that may still land, or by space that is kept.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.selectors import frozen
from deadreckon.core.placement.devices.expected import as_expected, node_of_expected
from deadreckon.core.placement.devices.pools import Device
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.resource_claim import CLAIM_FINALIZER, RESOURCE_CLAIM

CLAIM = RESOURCE_CLAIM.name
DEVICE = "Device"
# It keeps the device from nobody.
ADMIN_ACCESS = "DeviceAdminAccess"
# Held only in a trial: the claim is as good as rid of the pod whose UID is the purpose.
DEPARTURE = "Departure"
# In place of the UID of a claim that is yet to be made.
SUCCESSOR = "successor"


class Purpose(NamedTuple):
    """Of a device's `Thing`."""

    # NAMESPACE/NAME
    claim: str
    uid: str
    request: str

    @classmethod
    def of(cls, thing: Thing) -> "Purpose":
        claim, _, rest = thing.purpose.partition(" ")
        uid, _, request = rest.rpartition(" ")
        return cls(claim, uid, request)

    def __str__(self) -> str:
        return " ".join(self)


def devices_of(claim: Json | None) -> list[str]:
    """Those that it keeps from others."""
    results = claim["allocation"]["devices"] if claim and "allocation" in claim else ()
    return [device for _, device, is_admin in results if not is_admin]


def reach_of(allocation: Json, grid: Grid) -> Mask:
    return grid.matching_any(tuple(map(frozen, allocation["nodeTerms"]))) if "nodeTerms" in allocation else grid.present


def _remove(index: dict[str, set[str]] | dict[str, set[Thing]], key: str, member: object) -> None:
    if members := index.get(key):
        members.difference_update([member])
        if not members:
            del index[key]


class Holdings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._claims = ledger, ledger.objects.get(CLAIM, {})
        # device: the claims that are seen to have it, and its things that are held
        self.allocated: dict[str, set[str]] = {}
        self.held: dict[str, set[Thing]] = {}
        # A claim's NAMESPACE/NAME: the things that are held for it
        self._promised: dict[str, set[Thing]] = {}
        # node: the things that are held for its expected devices
        self._planned: dict[str, set[Thing]] = {}
        # The claims of the pod that is being placed. No trial frees their devices for it.
        self.in_use: set[str] = set()
        for key in self._claims:
            self.claim_changed(key, None)
        for thing in ledger.holders:
            if thing.kind in (DEVICE, ADMIN_ACCESS):
                self.thing_changed(thing)

    def claim(self, key: str) -> Json | None:
        return row.fact if (row := self._claims.get(key)) else None

    def claim_changed(self, key: str, before: Json | None) -> None:
        for device in devices_of(before):
            _remove(self.allocated, device, key)
        for device in devices_of(self.claim(key)):
            self.allocated.setdefault(device, set()).add(key)

    def thing_changed(self, thing: Thing) -> None:
        # A plan promises nothing, since its pod may yet go to any node.
        node = node_of_expected(thing.name)
        places = [(self._planned, node) if node else (self._promised, Purpose.of(thing).claim)]
        if thing.kind == DEVICE:
            places.append((self.held, thing.name))
        for index, key in places:
            if thing in self._ledger.holders:
                index.setdefault(key, set()).add(thing)
            else:
                _remove(index, key, thing)

    def promised(self, key: str, claim: Json) -> list[Thing]:
        """What another pod has been given for this claim, which has no allocation yet."""
        return sorted(thing for thing in self._promised.get(key, ()) if Purpose.of(thing).uid == claim["uid"])

    def taken_among(self, devices: Sequence[Device]) -> int:
        """Of one node's, its own first. What was planned on the node before its slices came counts too."""
        taken = sum(1 << position for position, device in enumerate(devices) if self.is_taken(device.id))
        if devices and devices[0].node in self._planned:
            taken |= sum(1 << position for position, name in enumerate(as_expected(devices)) if name in self.held)
        return taken

    def is_taken(self, device: str) -> bool:
        return device in self.held or not all(map(self._is_released, self.allocated.get(device, ())))

    def rivals(self, device: str, key: str) -> Iterator[str]:
        """The other claims that have the device, or are to get it."""
        yield from (
            each for each in sorted(self.allocated.get(device, ())) if each != key and not self._is_released(each)
        )
        yield from sorted({Purpose.of(thing).claim for thing in self.held.get(device, ())} - {key})

    def is_idle(self, key: str) -> bool:
        """It confines its pod to some nodes, though no pod that has a node uses it."""
        claim = self.claim(key)
        if claim is None or "nodeTerms" not in claim.get("allocation", ()) or Thing(CLAIM, key) in self._ledger.holders:
            return False
        consumers = [(group, resource) for group, resource, *_ in claim["reservedFor"]]
        return CLAIM_FINALIZER in claim["finalizers"] and consumers in ([], [("", "pods")])

    def _is_released(self, key: str) -> bool:
        """In a trial: whether kube-controller-manager would clear its allocation, once the lifted pods had gone."""
        ledger = self._ledger
        if Thing(CLAIM, key) in ledger.holders or key in self.in_use:
            return False
        claim = self._claims[key].fact
        if CLAIM_FINALIZER not in claim["finalizers"] or not claim["reservedFor"]:
            return False
        # One that is only reserved is lifted to be placed again, not to go.
        lifted = {each.uid for each in ledger.lifted if isinstance(each, PodInfo) and each.standing != "reserved"}
        return all(uid in lifted or Thing(DEPARTURE, key, uid) in ledger.holders for *_, uid in claim["reservedFor"])
