"""The time between a pod's end and the deallocation of its claims, which a preemptor waits for."""

from collections.abc import Iterator

from typing_extensions import override

from deadreckon.core.inventory.charges import Lingering, Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.devices.holdings import CLAIM, DEPARTURE, devices_of
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import DEPARTED, DepartedRow
from deadreckon.schemas.kinds.pod import PodFact


class Departures(Listener):
    def __init__(self, state: State, stock: DeviceStock) -> None:
        self._state, self._stock = state, stock
        self.rows = state.store.table(DEPARTED)

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.finished:
            self.pod_ended(pod)

    @override
    @skips_plain_pods()
    def pod_ended(self, pod: PodInfo) -> None:
        for use in uses_of(pod.profile) if pod.profile.holds else ():
            self._update(use.key, pod.uid)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == CLAIM:
            self._update(key)

    def _update(self, key: str, ended: str = "") -> None:
        state, claim, row = self._state, self._stock.holdings.claim(key), self.rows.get(key)
        known = {ended, *(row.uids if row else ())}
        uids = [
            uid
            for *_, uid in (claim["reservedFor"] if claim else ())
            if (state.pods[uid].finished if uid in state.pods else uid in known or uid in state.tombstones)
        ]
        if not uids:
            self.rows.drop(key)
        elif row is None or row.uids != uids:
            self.rows.put(key, DepartedRow(uids))

    def lingering(self, node: str | None) -> Iterator[Lingering]:
        """On the node, or on the network. For None, anywhere."""
        stock = self._stock
        if node is None:
            keys = set(self.rows)
        elif self.rows and node in self._state.nodes:
            keys = {key for each in stock.shelf(node).devices for key in stock.holdings.allocated.get(each.id, ())}
        else:
            return
        for key in sorted(key for key in keys if key in self.rows):
            devices = filter(None, map(stock.devices.get, devices_of(stock.holdings.claim(key))))
            place = max((device.node for device in devices), default="")
            yield from (Lingering(uid, place, Thing(DEPARTURE, key, uid)) for uid in self.rows[key].uids)
