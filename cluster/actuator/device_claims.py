"""Writes to ResourceClaims. A merge patch replaces a list whole, which the guard makes safe."""

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.guarded_writes import write
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve


async def protect(calls: Calls, order: ClaimProtect) -> None:
    await write(calls, order, {"metadata": {"finalizers": list(order.finalizers)}})


async def reserve(calls: Calls, order: ClaimReserve) -> None:
    status: Json = {"reservedFor": list(order.reserved_for)}
    if order.allocation is not None:
        status["allocation"] = order.allocation
    await write(calls, order, {"status": status}, "status")


async def release(calls: Calls, order: ClaimRelease) -> None:
    # What a driver has reported of its devices is valid only while they are allocated.
    cleared = {"reservedFor": None, "allocation": None, "devices": None}
    status = {"reservedFor": list(order.reserved_for)} if order.reserved_for else cleared
    await write(calls, order, {"status": status}, "status")
