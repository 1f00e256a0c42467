"""A NodePool's status, with conditions for `kubectl wait`."""

from deadreckon.cluster.actuator.calls import Calls, is_outdated, stamp
from deadreckon.cluster.actuator.conditions import conditions
from deadreckon.cluster.client.api import POOLS
from deadreckon.cluster.messages import printable
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.status import PoolReport, PoolStatus


async def write_pool_status(calls: Calls, order: PoolStatus) -> None:
    pool = await calls.get(POOLS, "", order.pool, order.uid)
    before = (pool or {}).get("status") or {}
    if pool is None or is_outdated(calls.command, before.get("stamp")):
        return
    state, message = order.state, printable(order.message)
    verdicts = (
        ("Accepted", state != "Refused", state, message),
        ("Ready", state in ("Ready", "DryRun", "AtLimit"), state, message),
        ("AtLimit", state == "AtLimit", state, message),
        ("BackingOff", state in ("BackingOff", "SoldOut"), state, message),
    )
    status: Json = order.model_dump(include=set(PoolReport.model_fields), by_alias=True, warnings=False) | {
        "message": message,
        "warnings": [printable(each) for each in order.warnings],
        "observedGeneration": order.generation,
        "conditions": conditions(verdicts, order.generation, before.get("conditions") or [], calls.command.time),
        "stamp": stamp(calls.command),
    }
    # A merge patch keeps the keys that it does not name.
    for field in ("used", "limits"):
        status[field] = dict.fromkeys(before.get(field) or ()) | status[field]
    await calls.patch(POOLS, pool, {"status": status}, "status")
