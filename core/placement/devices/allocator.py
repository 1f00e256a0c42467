"""Finds devices for a pod's claims among those that one node reaches: the first solution, in Kubernetes' order.

Sets of devices are integers, with a bit for each position in the node's list.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.asks import Alternative, Ask, alternatives_in
from deadreckon.core.placement.devices.cel.selector import compiled
from deadreckon.core.placement.devices.pools import Device
from deadreckon.schemas.kinds.device_requests import ALL
from deadreckon.schemas.limits import CLAIM_DEVICES, POD_DEVICES, SEARCH_STEPS

DEVICES_TAKEN = Reason("DevicesTaken", "node(s) had too few free devices", "too few free devices")
NO_DEVICES = Reason("NoSuitableDevices", "node(s) lacked the devices that its claims ask for", "lacks the devices")
_SELECTOR_FAILED = Reason(
    "SelectorFailed",
    'node(s) had a device on which a selector for the request "{request}" fails ({error})',
    'a selector for the request "{request}" fails ({error})',
)
_POOL_FLAWED = Reason("DevicePoolFlawed", "node(s) had an {flaw} pool of devices", "has an {flaw} pool of devices")
_UNSUPPORTED = Reason(
    "DevicesUnsupported",
    "node(s) had devices with {field}, which deadreckon does not implement",
    "its devices have {field}, which deadreckon does not implement",
)
_GAVE_UP = Reason(
    "DeviceSearchGaveUp",
    "node(s) were given up, since the search for devices would take {limit}",
    "given up, since the search for devices would take {limit}",
)


class Grant(NamedTuple):
    # Its claim's position in the ask.
    claim: int
    alternative: Alternative
    device: Device


class Suitable(NamedTuple):
    matching: int
    # Those on which a selector fails, with the errors by position.
    failing: int
    errors: dict[int, str]
    # The first field for which a device that would match is left out.
    unsupported: str


class _Abort(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def suitable(alternative: Alternative, devices: Sequence[Device]) -> Suitable:
    selectors = [compiled(expression) for expression in alternative.selectors]
    matching, errors, unsupported = 0, {}, ""
    for position, device in enumerate(devices):
        verdict = next((found for each in selectors if (found := each.verdict(device)) is not True), True)
        if "unsupported" in device.fact:
            unsupported = unsupported or (device.fact["unsupported"] if verdict is True else "")
        elif isinstance(verdict, str):
            errors[position] = verdict
        elif verdict:
            matching |= 1 << position
    return Suitable(matching, sum(1 << position for position in errors), errors, unsupported)


def positions(devices: int) -> Iterator[int]:
    while devices:
        yield (devices & -devices).bit_length() - 1
        devices &= devices - 1


def allocate(ask: Ask, devices: Sequence[Device], taken: int, flaw: str) -> list[Grant] | Reason:
    """`flaw` is that of any pool that the node reaches. A reason names no device, since alike nodes share it."""
    found = {each: suitable(each, devices) for each in dict.fromkeys(alternatives_in(ask))}
    try:
        for alternative, each in found.items():
            if alternative.wanted == ALL and (flaw or each.failing):
                raise _Abort(_POOL_FLAWED.about(flaw=flaw) if flaw else _error(alternative, each, min(each.errors)))
        if (grants := _Search(ask, devices, found, taken).run()) is not None:
            return grants
        if taken and _Search(ask, devices, found, 0).run() is not None:
            return DEVICES_TAKEN
    except _Abort as abort:
        return abort.reason
    if field := next((each.unsupported for each in found.values() if each.unsupported), None):
        return _UNSUPPORTED.about(field=field)
    return _POOL_FLAWED.about(flaw=flaw) if flaw else NO_DEVICES


def _error(alternative: Alternative, found: Suitable, position: int) -> Reason:
    return _SELECTOR_FAILED.about(request=alternative.name, error=found.errors[position])


class _Search:
    def __init__(self, ask: Ask, devices: Sequence[Device], found: dict[Alternative, Suitable], taken: int) -> None:
        self._devices, self._found, self._taken = devices, found, taken
        self._requests = [(claim, request) for claim, requests in enumerate(ask) for request in requests]
        self._attributes = sorted({attribute for each in found for _, attribute in each.agrees_on})
        self._steps = 0
        self._grants: list[Grant] = []
        # By claim: what it has been given so far, and the value that each of its constraints has come to demand.
        self._given = [0] * len(ask)
        self._demanded: list[dict[int, object]] = [{} for _ in ask]

    def run(self) -> list[Grant] | None:
        return self._grants if self._serve(0) else None

    def _serve(self, number: int) -> bool:
        """This request, and all that follow."""
        if number == len(self._requests):
            return True
        claim, alternatives = self._requests[number]
        for alternative in alternatives:
            self._step()
            found, blocked = self._found[alternative], self._given[claim]
            if not alternative.is_admin:
                for given in (self._taken, *self._given):
                    blocked |= given
            wanted = found.matching.bit_count() if alternative.wanted == ALL else alternative.wanted
            if not 0 < wanted <= CLAIM_DEVICES.most - self._given[claim].bit_count():
                continue
            if self._pick(number, alternative, (found.matching | found.failing) & ~blocked, wanted):
                return True
        return False

    def _pick(self, number: int, alternative: Alternative, left: int, wanted: int) -> bool:
        if not wanted:
            return self._serve(number + 1)
        claim, found = self._requests[number][0], self._found[alternative]
        given, demanded, tried = self._given[claim], self._demanded[claim], set()
        for position in positions(left):
            if left.bit_count() < wanted and not left & found.failing:
                break
            left &= left - 1
            if position in found.errors:
                raise _Abort(_error(alternative, found, position))
            device = self._devices[position]
            values = {constraint: device.attribute(attribute) for constraint, attribute in alternative.agrees_on}
            if any(value is None or demanded.get(constraint, value) != value for constraint, value in values.items()):
                continue
            # Where one device has led nowhere, so would its like.
            if (likeness := self._likeness(position)) in tried:
                continue
            tried.add(likeness)
            self._step()
            self._grants.append(Grant(claim, alternative, device))
            self._given[claim], self._demanded[claim] = given | 1 << position, demanded | values
            if self._pick(number, alternative, left, wanted - 1):
                return True
            self._grants.pop()
            self._given[claim], self._demanded[claim] = given, demanded
        return False

    def _likeness(self, position: int) -> tuple[object, ...]:
        sets = (self._taken, *self._given, *(each for found in self._found.values() for each in found[:2]))
        return *(each >> position & 1 for each in sets), *map(self._devices[position].attribute, self._attributes)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > SEARCH_STEPS.most:
            raise _Abort(_GAVE_UP.about(limit=str(SEARCH_STEPS)))
        if len(self._grants) > POD_DEVICES.most:
            raise _Abort(_GAVE_UP.about(limit=str(POD_DEVICES)))
