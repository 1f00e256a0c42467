"""Devices for ResourceClaims. The rule in `placement/rules/devices.py` chooses them, and this writes and frees them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.devices import explanation
from deadreckon.core.concerns.devices.allocations import ClaimWrites
from deadreckon.core.concerns.devices.departures import Departures
from deadreckon.core.concerns.devices.releases import CLAIM_IDLE, CLAIM_UNPLACED, Releases
from deadreckon.core.concerns.devices.waking import DEVICES_LEFT, Waking
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.charges import Lingering
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.devices.claims import CLASS, READINESS, TEMPLATE, claims_of
from deadreckon.core.placement.devices.holdings import CLAIM, devices_of, reach_of
from deadreckon.core.placement.devices.stock import SLICE, DeviceStock
from deadreckon.core.placement.rule import Refusal
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.preparations import Preparations
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import CEL_CHECKED, DEVICE_SETTINGS, DEVICES, DeviceSettingsRow
from deadreckon.schemas.kinds.pod import PodFact

_UNLISTED = Reason("KindMissing", "the kind {kind} has not been listed: the cluster lacks it, or we may not list it")
_DOUBTED = Reason("AwaitingLists", "history was lost, and ResourceClaims are yet to be listed again")
_ONLY_HERE = Reason(
    "DevicesOnlyHere",
    '{pod} uses resourceClaim "{claim}", whose devices no other node reaches',
    "a claim's devices",
    is_lasting=True,
)
_NO_SUCCESSOR = Reason(
    "NoDevicesForSuccessor", "a successor of {pod} would get no devices, because {cause}", "a claim's devices"
)
_IN_USE = Reason("DevicesInUse", "its devices are allocated to {claim}, for {consumer}", "a claim's devices")


class Devices(Concern):
    schemas = DEVICES
    gauges = (
        Gauge("devices", "devices", "Devices that drivers offer in ResourceSlices."),
        Gauge("allocatedDevices", "allocated_devices", "Devices that a ResourceClaim is seen to have."),
        Gauge(
            "lingeringClaims", "lingering_claims", "ResourceClaims that are still reserved for a pod that has ended."
        ),
    )

    def __init__(self, context: Context) -> None:
        self._state, self._assumptions = state, _ = context.state, context.assumptions
        self._settings = state.store.table(DEVICE_SETTINGS)
        self._stock = stock = state.ledger.stock(DeviceStock)
        stock.doubt_about, stock.lacks_cel = self._doubt_about, lambda: self.settings.lacks_cel
        writes = context.concerns.get(Preparations).writes
        self._allocations, self._releases = ClaimWrites(state, stock, writes), Releases(state, stock, writes)
        self._departures, self._waking = Departures(state, stock), Waking(context, stock)
        self.listeners = (self._departures,)

    @property
    def settings(self) -> DeviceSettingsRow:
        return self._settings.get("") or DeviceSettingsRow()

    def _set(self, **fields: bool) -> None:
        if (row := replace(self.settings, **fields)) == DeviceSettingsRow():
            self._settings.drop("")
        else:
            self._settings.put("", row)
        self._state.queue.wake_tagged([READINESS])

    def _doubt_about(self, kind: str) -> Reason | None:
        state = self._state
        if not (state.cluster.live and state.policy.placement.require_lists):
            return None
        if not state.lists.complete(kind):
            return _UNLISTED.about(kind=kind)
        return _DOUBTED if kind == CLAIM and self.settings.doubts_claims else None

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        return {CEL_CHECKED: lambda data: self._set(lacks_cel=not data["installed"])}

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {
            CLAIM_UNPLACED: self._releases.review_unplaced,
            CLAIM_IDLE: self._releases.review_idle,
            DEVICES_LEFT: self._waking.wake_rest,
        }

    @override
    def barrier_reached(self, data: Json) -> None:
        if self._state.logic.allocates_devices:
            self._set(doubts_claims=True)

    @override
    def list_ended(self, ended: EndedList) -> None:
        if ended.kind == CLAIM and not 0 < ended.version < self._state.cluster.barrier_version:
            self._set(doubts_claims=False)
        elif ended.kind in (CLAIM, SLICE, CLASS, TEMPLATE):
            self._state.queue.wake_tagged([READINESS])

    @override
    def start_over(self) -> None:
        for key in sorted(self._state.objects[CLAIM]):
            self._releases.watch(key)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == CLAIM:
            self._claim_changed(key, before)
        elif kind == CLASS and (row := self._state.objects[CLASS].get(key)) and "extendedResource" in row.fact:
            name = row.fact["extendedResource"]
            message = f"deadreckon does not implement extendedResourceName, so a request for {name} gets no device."
            self._state.warn(CLASS, row.fact, "Unsupported", message)

    def _claim_changed(self, key: str, before: Json | None) -> None:
        state, stock, claim = self._state, self._stock, self._stock.holdings.claim(key)
        self._releases.watch(key)
        had, has = devices_of(before), devices_of(claim)
        # With fewer consumers, it may be within a preemptor's reach.
        if set(had) - set(has) or (before and claim and len(claim["reservedFor"]) < len(before["reservedFor"])):
            self._waking.devices_freed()
            # For their nominees.
            places = {device.node for device in filter(None, map(stock.devices.get, had))}
            for node in (
                self._assumptions.nominees.keys() if "" in places else self._assumptions.nominees.keys() & places
            ):
                state.queue.space_freed(node)
        for device in sorted(set(has) - set(had)):
            if claim and (others := sorted(stock.holdings.allocated[device] - {key})):
                message = f"The device {device} is also allocated to {words.listed(others)}."
                state.warn(CLAIM, claim, "DeviceAllocatedTwice", f"{message} Two schedulers must not share a pool.")

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.profile.holds:
            for use in uses_of(pod.profile):
                self._releases.watch(use.key)

    @override
    def is_outranked(self, pod: PodInfo) -> bool:
        return self._waking.wake_ahead_of(pod)

    @override
    def pod_unplaced(self, pod: PodInfo, is_first_time: bool) -> None:
        if pod.profile.holds:
            self._releases.pod_unplaced(pod)

    @override
    def awaits(self, pod: PodInfo) -> Sequence[Awaited]:
        return self._allocations.awaits(pod)

    @override
    def lingering(self, node: str | None) -> Sequence[Lingering]:
        return list(self._departures.lingering(node))

    @override
    def move_blocker(self, pod: PodInfo) -> Reason | None:
        if not (pod.profile.holds and (uses := uses_of(pod.profile))):
            return None
        if isinstance(claims := claims_of(uses, self._state.ledger), Refusal):
            return _NO_SUCCESSOR.about(pod=pod.full_name, cause=str(claims.reason))
        for claim in claims.existing.values():
            if "allocation" in claim and reach_of(claim["allocation"], self._state.ledger.grid).sum() <= 1:
                return _ONLY_HERE.about(pod=pod.full_name, claim=claim["name"])
        return None

    @override
    def drain_blocker(self, node: str) -> Reason | None:
        """Its pods answer for themselves."""
        holdings = self._stock.holdings
        for device in self._stock.shelf(node).own if holdings.allocated else ():
            for key in sorted(holdings.allocated.get(device.id, ())):
                for group, resource, name, _ in self._state.objects[CLAIM][key].fact["reservedFor"]:
                    if group or resource != "pods":
                        return _IN_USE.about(claim=key, consumer=f"{resource}/{name}")
        return None

    @override
    def read_gauges(self) -> Mapping[str, int]:
        return {
            "devices": len(self._stock.devices),
            "allocatedDevices": len(self._stock.holdings.allocated),
            "lingeringClaims": len(self._departures.rows),
        }

    @override
    def summarize_node(self, name: str, summary: Json) -> None:
        if self._stock.devices and name in self._state.nodes and (counts := explanation.counts_on(self._stock, name)):
            summary["devices"] = counts

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if "deviceClaims" in pod.profile.shape:
            explanation.explain_pod(answer, self._state, self._stock, pod)

    @override
    def explain_node(self, answer: Answer, name: str) -> None:
        explanation.explain_node(answer, self._stock, name)
