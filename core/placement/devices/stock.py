"""The index of devices that the rule and the concern share. It keeps its parts up to date."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.stock import Stock
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.allocator import Grant, allocate
from deadreckon.core.placement.devices.asks import Ask, reads_of
from deadreckon.core.placement.devices.expected import node_of_expected
from deadreckon.core.placement.devices.holdings import (
    ADMIN_ACCESS,
    CLAIM,
    DEPARTURE,
    DEVICE,
    Holdings,
    Purpose,
    devices_of,
)
from deadreckon.core.placement.devices.pools import Device, DevicePools, Reads
from deadreckon.core.placement.devices.shelves import Shelf, Shelves
from deadreckon.core.placement.devices.survey import Survey
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE

SLICE = RESOURCE_SLICE.name
_MOST_SURVEYS = 64


class DeviceStock(Stock):
    kinds = (SLICE, CLAIM)
    things = (DEVICE, ADMIN_ACCESS, CLAIM, DEPARTURE)

    def __init__(self, ledger: Ledger) -> None:
        self._grid = ledger.grid
        self.holdings = Holdings(ledger)
        self._pools = DevicePools(ledger.objects.get(SLICE, {}))
        self._shelves = Shelves(ledger.grid, self._pools)
        self._surveys: LRUCache[Reads, Survey] = LRUCache(_MOST_SURVEYS)
        # Since the surveys were last told.
        self._touched_devices: set[str] = set()
        self._touched_nodes: set[str] = set()
        # The concern answers these from its rows: why the objects of a kind cannot be trusted, and whether CEL is off.
        self.doubt_about: Callable[[str], Reason | None] = lambda _: None
        self.lacks_cel: Callable[[], bool] = bool

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == SLICE:
            self._pools.slice_changed(key, before)
        else:
            self.holdings.claim_changed(key, before)
            self._touch([*devices_of(before), *devices_of(self.holdings.claim(key))])

    @override
    def holders_changed(self, thing: Thing) -> None:
        if thing.kind in (CLAIM, DEPARTURE):
            self._touch(devices_of(self.holdings.claim(thing.name)))
        else:
            self.holdings.thing_changed(thing)
            self._touch([thing.name])

    @override
    def node_changed(self, name: str) -> None:
        self._shelves.forget(name)
        if self._surveys:
            self._touched_nodes.add(name)
            self._bound_backlog()

    @override
    def is_settled(self, thing: Thing) -> bool:
        return thing.kind == DEVICE and Purpose.of(thing).claim in self.holdings.allocated.get(thing.name, ())

    def _touch(self, devices: Iterable[str]) -> None:
        if self._surveys:
            self._touched_devices.update(devices)
            self._bound_backlog()

    def _bound_backlog(self) -> None:
        """Nobody has asked for a long time."""
        if len(self._touched_devices) + len(self._touched_nodes) > 2 * (len(self._pools.devices) + self._grid.size):
            self._surveys.clear()
            self._touched_devices, self._touched_nodes = set(), set()

    def _refresh(self) -> None:
        if not self._pools.stale:
            return
        for node in self._pools.refresh():
            if not node:
                self._surveys.clear()
            self.node_changed(node)

    @property
    def devices(self) -> dict[str, Device]:
        self._refresh()
        return self._pools.devices

    def shelf(self, node: str) -> Shelf:
        self._refresh()
        return self._shelves.of(node)

    def rejected(self, ask: Ask) -> list[tuple[Reason, Mask]]:
        self._refresh()
        self._tell_surveys()
        reads = reads_of(ask)
        if (survey := self._surveys.get(reads)) is None or survey.is_overgrown:
            survey = self._surveys[reads] = Survey(self._grid, self._shelves, self.holdings, reads)
        return survey.rejected(ask)

    def _tell_surveys(self) -> None:
        if not (self._touched_devices or self._touched_nodes):
            return
        devices = self._pools.devices
        nodes = self._touched_nodes | {devices[each].node for each in self._touched_devices if each in devices}
        nodes.update(filter(None, map(node_of_expected, self._touched_devices)))
        for survey in list(self._surveys.values()):
            survey.stale |= nodes
            if "" in nodes:
                survey.shared_device_changed()
        self._touched_devices, self._touched_nodes = set(), set()

    def allocate(self, ask: Ask, node: str) -> list[Grant] | Reason:
        shelf = self.shelf(node)
        devices = shelf.devices
        return allocate(ask, devices, self.holdings.taken_among(devices), shelf.flaw)

    @contextmanager
    def keeping(self, claims: list[str]) -> Iterator[None]:
        """For the pod that is being placed, its own allocated claims stay allocated whoever else goes."""
        devices = [device for key in claims for device in devices_of(self.holdings.claim(key))]
        self.holdings.in_use = set(claims)
        self._touch(devices)
        try:
            yield
        finally:
            self.holdings.in_use = set()
            self._touch(devices)
