"""The devices that a pool declares for a node that is yet to be bought, or whose slices are yet to come."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

import orjson

from deadreckon.core.placement.devices.pools import Device

# In place of a pool's name, which has no space.
_POOL = "/expected on "


def expected_id(driver: str, node: str, number: int) -> str:
    return f"{driver}{_POOL}{node}/{number}"


def node_of_expected(device: str) -> str:
    """Empty for a real device."""
    return device.partition(_POOL)[2].rpartition("/")[0]


def as_expected(devices: Iterable[Device]) -> Iterator[str]:
    """What stood for each of a node's own devices: the n-th that was declared of a driver, for its n-th real one."""
    counts = Counter[str]()
    for device in devices:
        yield expected_id(device.driver, device.node, counts[device.driver])
        counts[device.driver] += 1


@lru_cache(maxsize=4096)
def expected_devices(declared: str, node: str = "") -> tuple[Device, ...]:
    """From a node's `expectedDevices`."""
    groups = orjson.loads(declared) if declared else ()
    devices = [Device("", each["driver"], each, node, None) for each in groups for _ in range(each["count"])]
    return tuple(device._replace(id=name) for device, name in zip(devices, as_expected(devices), strict=True))
