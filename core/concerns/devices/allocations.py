"""What must be written to a pod's claims before its bind: the finalizer, then allocation and reservation at once."""

from collections.abc import Iterator, Sequence

import orjson

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.selectors import matches
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.devices.claims import CLASS, Use
from deadreckon.core.placement.devices.holdings import ADMIN_ACCESS, CLAIM, DEVICE, Purpose
from deadreckon.core.placement.devices.pools import Device
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.core.placement.rules.devices import uses_of
from deadreckon.core.scheduling.awaited import Awaited
from deadreckon.core.scheduling.writes import Write, Writes, guard
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve
from deadreckon.schemas.kinds.resource_claim import CLAIM_FINALIZER
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.limits import CLAIM_CONSUMERS

_ALLOCATING = Reason("AllocatingDevices", 'the allocation of resourceClaim "{claim}"')
_RESERVING = Reason("ReservingDevices", 'its reservation of resourceClaim "{claim}"')
_EARLIER_WRITE = Reason("EarlierWrite", 'the outcome of an earlier write to resourceClaim "{claim}"')
_DELETED = Reason("DeviceClaimDeleted", 'resourceClaim "{claim}" was deleted or replaced')
_DEALLOCATED = Reason("DeviceClaimDeallocated", 'resourceClaim "{claim}" lost its allocation')
_ELSEWHERE = Reason("DevicesOutOfReach", '{node} cannot reach the devices of resourceClaim "{claim}"')
_FULL = Reason("DeviceClaimFull", f'resourceClaim "{{claim}}" would have {CLAIM_CONSUMERS}')
_CLASS_GONE = Reason("DeviceObjectUnknown", 'a class of resourceClaim "{claim}" was deleted')
_WITHDRAWN = Reason("DeviceWithdrawn", "the device {device} is no longer offered to {node}")
_GIVEN_AWAY = Reason("DeviceGivenAway", "the device {device} was given to {rival}")


def consumers_json(consumers: Sequence[Sequence[str]]) -> tuple[Json, ...]:
    return tuple(
        {**({"apiGroup": group} if group else {}), "resource": resource, "name": name, "uid": uid}
        for group, resource, name, uid in consumers
    )


class ClaimWrites:
    def __init__(self, state: State, stock: DeviceStock, writes: Writes) -> None:
        self._state, self._stock, self._writes = state, stock, writes

    def awaits(self, pod: PodInfo) -> list[Awaited]:
        """If one claim has failed, the caller writes to none."""
        return [awaited for use in uses_of(pod.profile) if (awaited := self._of_claim(pod, use))]

    def _of_claim(self, pod: PodInfo, use: Use) -> Awaited | None:
        claim, objects = self._stock.holdings.claim(use.key), (f"{CLAIM}/{use.key}",)
        things = [each for each in things_of(pod) if Purpose.of(each).claim == use.key]
        if failure := self._failure(pod, use, claim, things):
            return Awaited(failure.about(claim=use.claim, node=pod.charged_node), has_failed=True)
        assert claim
        is_reserved = "allocation" in claim and any(uid == pod.uid for *_, uid in claim["reservedFor"])
        # A release that is on its way could still take the devices from under the bound pod.
        if (pending := self._writes.rows.get(objects[0])) and pending.type == ClaimRelease.TYPE:
            return Awaited(_EARLIER_WRITE.about(claim=use.claim), objects)
        if is_reserved:
            return None
        reason = (_RESERVING if "allocation" in claim else _ALLOCATING).about(claim=use.claim)
        return Awaited(reason, objects, () if pending else (self._next_write(pod, use.key, claim, things),))

    def _failure(self, pod: PodInfo, use: Use, claim: Json | None, things: list[Thing]) -> Reason | None:
        if claim is None or "terminating" in claim or "unreadable" in claim:
            return _DELETED
        if use.owner and claim.get("owner") != use.owner:
            return _DELETED
        if "allocation" in claim:
            if not self._reaches(pod.charged_node, claim["allocation"].get("nodeTerms")):
                return _ELSEWHERE
            consumers = [uid for *_, uid in claim["reservedFor"]]
            return _FULL if len(consumers) >= CLAIM_CONSUMERS.most and pod.uid not in consumers else None
        if any(Purpose.of(each).uid != claim["uid"] for each in things):
            return _DELETED
        if claim["spec"]["requests"] and not things:
            return _DEALLOCATED
        classes = self._state.objects[CLASS]
        if any(each["deviceClass"] not in classes for request in claim["spec"]["requests"] for each in request):
            return _CLASS_GONE
        for thing in things:
            device = self._stock.devices.get(thing.name)
            if device is None or "unsupported" in device.fact or not self._reaches(pod.charged_node, device.reach):
                return _WITHDRAWN.about(device=thing.name)
            if thing.kind == DEVICE and (rival := next(self._stock.holdings.rivals(thing.name, use.key), None)):
                return _GIVEN_AWAY.about(device=thing.name, rival=rival)
        return None

    def _reaches(self, name: str, terms: Sequence[Sequence[tuple[str, str, Sequence[str]]]] | None) -> bool:
        """A node that has gone is for the caller to report."""
        if terms is None or (node := self._state.nodes.get(name)) is None:
            return True
        return any(matches(term, {**node["labels"], NODE_NAME: name}) for term in terms)

    def _next_write(self, pod: PodInfo, key: str, claim: Json, things: list[Thing]) -> Write:
        reason, guarded = f"for {pod.full_name} on {pod.charged_node}", guard(claim, pod)
        if "allocation" in claim:
            return Write(ClaimReserve(**guarded, reserved_for=self._consumers(pod, key, claim), reason=reason))
        if CLAIM_FINALIZER not in claim["finalizers"]:
            return Write(ClaimProtect(**guarded, finalizers=(*claim["finalizers"], CLAIM_FINALIZER), reason=reason))
        consumers, allocation = self._consumers(pod, key, claim), self._allocation(claim["spec"], things)
        return Write(ClaimReserve(**guarded, reserved_for=consumers, allocation=allocation, reason=reason), (*things,))

    def _consumers(self, pod: PodInfo, key: str, claim: Json) -> tuple[Json, ...]:
        """One write serves all the pods that wait to share the claim."""
        holders = (each for each in self._state.ledger.holders.get(Thing(CLAIM, key), ()) if isinstance(each, PodInfo))
        waiting = [each for each in holders if each.scheduling and each.scheduling.stage == "preparing"]
        consumers = {each[3]: each for each in claim["reservedFor"]}
        for each in (pod, *sorted(waiting, key=lambda each: each.uid)):
            consumers.setdefault(each.uid, ("", "pods", each.fact["name"], each.uid))
        return consumers_json(list(consumers.values())[: CLAIM_CONSUMERS.most])

    def _allocation(self, spec: Json, things: list[Thing]) -> Json:
        by_request: dict[str, list[Thing]] = {}
        for thing in things:
            by_request.setdefault(Purpose.of(thing).request, []).append(thing)
        chosen = [each for request in spec["requests"] for each in request if each["name"] in by_request]
        devices: Json = {"results": [_result(thing) for each in chosen for thing in by_request[each["name"]]]}
        if config := list(self._config(spec, chosen)):
            devices["config"] = config
        selector = _node_selector([self._stock.devices[thing.name] for thing in things])
        return {"devices": devices, **({"nodeSelector": selector} if selector else {})}

    def _config(self, spec: Json, chosen: list[Json]) -> Iterator[Json]:
        """The classes' first, so that the claim's own takes precedence."""
        by_class: dict[str, list[str]] = {}
        for each in chosen:
            by_class.setdefault(each["deviceClass"], []).append(each["name"])
        for name, requests in by_class.items():
            for opaque in self._state.objects[CLASS][name].fact["config"]:
                yield {"source": "FromClass", "requests": requests, "opaque": orjson.loads(opaque)}
        served = {name for each in chosen for name in (each["name"], each["name"].partition("/")[0])}
        for requests, opaque in spec["config"]:
            if not requests or not served.isdisjoint(requests):
                yield {"source": "FromClaim", "requests": list(requests), "opaque": orjson.loads(opaque)}


def things_of(pod: PodInfo) -> list[Thing]:
    return [each for each in pod.holds if each.kind in (DEVICE, ADMIN_ACCESS)]


def _result(thing: Thing) -> Json:
    driver, _, rest = thing.name.partition("/")
    pool, _, device = rest.rpartition("/")
    result = {"request": Purpose.of(thing).request, "driver": driver, "pool": pool, "device": device}
    return {**result, "adminAccess": True} if thing.kind == ADMIN_ACCESS else result


def _node_selector(devices: list[Device]) -> Json | None:
    """The API server allows a slice's selector one term."""
    confining = [each for each in devices if each.node][:1] or devices
    term: dict[str, list[Json]] = {}
    for key, operator, values in dict.fromkeys(one for each in confining for part in each.reach or () for one in part):
        field, key = ("matchFields", "metadata.name") if key == NODE_NAME else ("matchExpressions", key)
        term.setdefault(field, []).append(
            {"key": key, "operator": operator, **({"values": [*values]} if values else {})}
        )
    return {"nodeSelectorTerms": [term]} if term else None
